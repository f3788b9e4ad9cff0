"""`--fail-above`: a sentence for each case that trips the gate, or that comes close."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from benchfw._core.case import Case
from benchfw._results.compare import Fate, RunComparison
from benchfw._results.kinds import LOOP, kinds_of
from benchfw._results.records import Check, Estimate, Record, Status, Verdict
from benchfw._results.titles import title

NOTHING_COMPARED = "no case has a time beside its baseline's, so the gate compared nothing"


def regressions(records: Sequence[Record], threshold: float) -> list[str]:
    """Cases that are surely slower than their baseline by over `threshold`, or fail beside it."""
    ok = {record.case.key for record in records if record.status is Status.OK}
    sentences = []
    for record in records:
        if not (comparison := record.comparison):
            continue
        if record.status.failed and comparison.baseline in ok:
            sentences.append(f"{title(record.case)} failed, unlike its baseline: {_why(record)}")
        sentences += _sure(_against_baselines([record]), threshold)
    return sentences


def failures(records: Sequence[Record]) -> list[str]:
    """What keeps a run from passing whatever its times."""
    sentences = [f"{title(r.case)}: {_why(r)}" for r in records if r.status.failed]
    if sentences:
        return sentences
    if all(record.status is not Status.OK for record in records):
        return ["no case ran"]
    return [] if has_ratio(records) else [NOTHING_COMPARED]


def failed(records: Iterable[Record]) -> list[Record]:
    """A candidate that `--fastest` has tried in vain is no failure, if another was chosen."""
    records = list(records)
    chosen = {r.comparison.baseline for r in records if r.best and r.is_candidate and r.comparison}
    return [
        record
        for record in records
        if record.status.failed and not (record.comparison and record.comparison.baseline in chosen)
    ]


def has_ratio(records: Iterable[Record]) -> bool:
    """Whether anything was compared. In a race that the baseline wins, `over_best` counts."""
    return any(r.over_best or (r.comparison and r.comparison.ratio) for r in records)


def doubts(records: Sequence[Record], threshold: float) -> list[str]:
    """A sentence for each case that does not trip the gate, but has not been shown to pass it."""
    sentences = _unsure(_against_baselines(records), threshold)
    by_key = {record.case.key: record for record in records}
    for record in records:
        baseline = by_key.get(record.comparison.baseline) if record.comparison else None
        if not baseline or baseline is record or record.status.failed:
            continue
        if record.status is not Status.OK:
            sentences.append(f"{title(record.case)} was not compared: {_why(record)}")
        elif baseline.status is not Status.OK:
            why = f"its baseline is {_why(baseline)}"
            sentences.append(f"{title(record.case)} was not compared: {why}")
        elif record.check is Check.UNCHECKED:
            sentences.append(f"{title(record.case)} is unchecked, so its result may be wrong")
    return sentences


def losses(comparison: RunComparison) -> list[str]:
    """What keeps two saved runs from passing whatever their times."""
    if not any(change.old and change.new for change in comparison.changes):
        return ["the runs have no case in common"]
    sentences = []
    for change in comparison.changes:
        if change.fate is Fate.MISSING:
            sentences.append(f"{title(change.case)} was ok and is missing from the new run")
        elif change.fate is Fate.BROKEN and change.new:
            sentences.append(f"{title(change.case)} was ok and is now {_why(change.new)}")
    if not sentences and not comparison.pairs:
        return ["no case is ok in both runs, so nothing was compared"]
    return sentences


def slowdowns(comparison: RunComparison, threshold: float) -> list[str]:
    """`regressions`, for the times of two saved runs."""
    return _sure(_against_old(comparison), threshold)


def possible_slowdowns(comparison: RunComparison, threshold: float) -> list[str]:
    """`doubts`, for two saved runs."""
    return _unsure(_against_old(comparison), threshold)


@dataclass(frozen=True)
class _Finding:
    case: Case
    ratio: Estimate | None
    verdict: Verdict | None
    #: What the ratio is over.
    over: str

    def above(self, threshold: float) -> list[str]:
        if (ratio := self.ratio) is None or ratio.value <= 1 + threshold:
            return []
        return [
            f"{title(self.case)} takes {ratio.value:.2f}x {self.over} "
            f"({ratio.low:.2f} to {ratio.high:.2f}), over the limit of {threshold * 100:g}%"
        ]


def _against_baselines(records: Iterable[Record]) -> Iterator[_Finding]:
    for record in records:
        if loop := record.comparison:
            for kind in kinds_of(record.case):
                own = loop.by(kind)
                if kind is LOOP or own.ratio != loop.ratio:
                    over = f"its baseline's {kind.name}"
                    yield _Finding(record.case, own.ratio, own.verdict, over)


def _against_old(comparison: RunComparison) -> Iterator[_Finding]:
    for changes, what in ((comparison.changes, "time"), (comparison.kernels, "kernel time")):
        yield from (_Finding(c.case, c.ratio, c.verdict, f"its old {what}") for c in changes)


def _sure(findings: Iterable[_Finding], threshold: float) -> list[str]:
    slower = (finding for finding in findings if finding.verdict is Verdict.SLOWER)
    return [sentence for finding in slower for sentence in finding.above(threshold)]


def _unsure(findings: Iterable[_Finding], threshold: float) -> list[str]:
    return [
        f"{sentence}, but the verdict is {finding.verdict}"
        for finding in findings
        if finding.verdict is not Verdict.SLOWER
        for sentence in finding.above(threshold)
    ]


def _why(record: Record) -> str:
    return f"{record.status} ({record.reason})" if record.reason else str(record.status)
