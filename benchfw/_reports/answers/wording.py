"""A ranking in words. Every ratio is against the ranking's reference, and names it."""

from collections.abc import Iterable, Sequence

from benchfw._reports.answers.question import listed
from benchfw._reports.comparisons import is_baseline
from benchfw._reports.numbers import bracketed, counted, decibels, duration, factor
from benchfw._reports.ranking import Ranking
from benchfw._results.flags import CHANGE_NOT_TIMED, WORK_IN_DOUBT
from benchfw._results.kinds import DEVICE, kernel_kind
from benchfw._results.records import Check, Record, Verdict


def caveat(records: Sequence[Record]) -> str:
    """What follows the name of these rows, where it could make their speed worthless."""
    if lossy := [record for record in records if record.case.is_lossy]:
        known = [record.snr_db for record in lossy if record.snr_db is not None]
        return f" (at {decibels(min(known))})" if len(known) == len(lossy) else " (lossy)"
    if flags := [f for f in (*WORK_IN_DOUBT, "inexact") if any(f in r.flags for r in records)]:
        return f" (flagged {listed(flags)})"
    if any(CHANGE_NOT_TIMED in record.flags for record in records):
        return " (whose change to the benchmark's file was not timed)"
    # A baseline is what the others are checked against.
    if any(record.check is Check.UNCHECKED and not is_baseline(record) for record in records):
        return " (unchecked)"
    return ""


def _with_caveat(ranking: Ranking, name: str) -> str:
    return name + caveat([case[name] for case in ranking.common])


def _within(ranking: Ranking) -> str:
    return f"within {ranking.rules.least_effect * 100:g}%"


def fastest(ranking: Ranking) -> str:
    """Only a measured equality is called equal."""
    equal, noisy = ranking.that_are(Verdict.SAME), ranking.that_are(Verdict.UNCLEAR)
    leaders = listed([_with_caveat(ranking, name) for name in (ranking.best, *equal)])
    tie = f", equal {_within(ranking)}" if equal else ""
    if noisy:
        return f"{leaders} measured fastest{tie}, but it is too noisy to rule out {listed(noisy)}"
    return f"{leaders} {'are' if equal else 'is'} fastest{tie}"


def last_against_first(ranking: Ranking) -> str:
    """Of revisions, one asks whether the latest is slower, and not which is fastest."""
    name, first = _with_caveat(ranking, ranking.timed[-1]), ranking.reference
    verdict = ranking.standing(ranking.timed[-1], first).verdict
    if verdict is Verdict.UNCLEAR:
        return f"It is too noisy to tell whether {name} is faster or slower than {first}"
    if verdict is Verdict.SAME:
        return f"{name} is as fast as {first}, {_within(ranking)}"
    return f"{name} is {verdict} than {first}"


def by_kernels(records: Iterable[Record]) -> str:
    """What a sentence on the times of these rows' kernels starts with."""
    kinds = dict.fromkeys(kernel_kind(record.case) for record in records)
    left_out = " and ".join(kind.leaves_out for kind in kinds)
    return f"By the GPU's clock, without {left_out}" if DEVICE in kinds else f"Without {left_out}"


def cases_of(ranking: Ranking) -> str:
    """Those that its means are over."""
    common, total = len(ranking.common), len(ranking.cases)
    if common < total:
        return f"the {common:,} of {total:,} cases that all ran"
    return counted(total, "case")


def ratios(ranking: Ranking, names: Sequence[str]) -> str:
    """`a takes 0.50x the time of pt (0.45-0.55), and b 0.80x (0.75-0.85)`, or "" for no name."""
    said: list[str] = []
    for name in (name for name in names if name != ranking.reference):
        ratio = ranking.standing(name, ranking.reference).ratio
        times = f"{factor(ratio.value)}x"
        if said:
            said.append(f"{name} {times}{bracketed(ratio)}")
            continue
        if len(ranking.cases) == 1:
            times = f"{duration(ranking.common[0][name].us or 0)}, {times}"
        said.append(f"{name} takes {times} the time of {ranking.reference}{bracketed(ratio)}")
    if len(said) > 1:
        said[-1] = f"and {said[-1]}"
    return ", ".join(said)
