"""`--fail-above`: a sentence for each case that trips the gate, or that comes close."""

from collections.abc import Iterable, Sequence

from benchfw._core.case import Case
from benchfw._results.compare import Fate, RunComparison
from benchfw._results.records import Estimate, Record, Status, Verdict
from benchfw._results.titles import title


def regressions(records: Sequence[Record], threshold: float) -> list[str]:
    """Cases that are surely slower than their baseline by over `threshold`, or fail beside it."""
    ok = {record.case.key for record in records if record.status is Status.OK}
    sentences = []
    for record in records:
        if not (comparison := record.comparison):
            continue
        if record.status.failed and comparison.baseline in ok:
            sentences.append(f"{title(record.case)} failed, unlike its baseline: {_why(record)}")
        elif comparison.verdict is Verdict.SLOWER:
            sentences += _above(record.case, comparison.ratio, threshold, "its baseline's time")
    return sentences


def doubts(records: Iterable[Record], threshold: float) -> list[str]:
    """Cases that measured above `threshold` without being called slower. They do not trip."""
    return [
        f"{sentence}, but the verdict is {comparison.verdict}"
        for record in records
        if (comparison := record.comparison) and comparison.verdict is not Verdict.SLOWER
        for sentence in _above(record.case, comparison.ratio, threshold, "its baseline's time")
    ]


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
    return [
        sentence
        for change in comparison.changes
        if change.verdict is Verdict.SLOWER
        for sentence in _above(change.case, change.ratio, threshold, "its old time")
    ]


def possible_slowdowns(comparison: RunComparison, threshold: float) -> list[str]:
    """`doubts`, for two saved runs."""
    return [
        f"{sentence}, but the verdict is {change.verdict}"
        for change in comparison.changes
        if change.verdict is not Verdict.SLOWER
        for sentence in _above(change.case, change.ratio, threshold, "its old time")
    ]


def _above(case: Case, ratio: Estimate | None, threshold: float, what: str) -> list[str]:
    if ratio is None or ratio.value <= 1 + threshold:
        return []
    return [
        f"{title(case)} takes {ratio.value:.2f}x {what} ({ratio.low:.2f} to {ratio.high:.2f}), "
        f"over the limit of {threshold * 100:g}%"
    ]


def _why(record: Record) -> str:
    return f"{record.status} ({record.reason})" if record.reason else str(record.status)
