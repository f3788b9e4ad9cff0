"""A run that is still going on: short names for its cases, and a line for each of its rows."""

from collections.abc import Sequence

from benchfw._core.case import Case, without_home
from benchfw._reports import numbers
from benchfw._reports.axes import describe, shown_axes, split_axes
from benchfw._reports.escape import plain, width
from benchfw._results.records import Record, Status

_MOST_NAMED = 3
_LONGEST_NAME = 44


def subject(cases: Sequence[Case]) -> str:
    """Their benchmarks, and where they run."""

    def listed(names: Sequence[str]) -> str:
        return numbers.first_few(list(dict.fromkeys(names)), _MOST_NAMED)

    benchmarks, engines = [case.benchmark for case in cases], [case.engine for case in cases]
    if len({case.name for case in cases}) == 1:
        benchmarks = [cases[0].name]
    return plain(without_home(f"{listed(benchmarks)} on {listed(engines)}"))


def rows(records: Sequence[Record]) -> list[str]:
    """Of those that have something to show."""
    records = [r for r in records if r.time or r.status.failed or not r.timed]
    if not records:
        return []
    axes = shown_axes(records)
    names = dict.fromkeys(["benchmark", *split_axes(axes)[1]])
    cells = [
        [_cut(plain(describe({name: own[name] for name in names if name in own}))), *_figures(r)]
        for r, own in zip(records, axes, strict=True)
    ]
    widths = [max(map(width, column)) for column in zip(*cells, strict=True)]
    padded = ((c + " " * (w - width(c)) for c, w in zip(row, widths, strict=True)) for row in cells)
    return ["  ".join(row).rstrip() for row in padded]


def _cut(name: str) -> str:
    """Its middle goes, since the axis that is compared along comes last."""
    half = _LONGEST_NAME // 2 - 1
    return name if len(name) <= _LONGEST_NAME else f"{name[:half]}..{name[-half:]}"


def _figures(record: Record) -> list[str]:
    """The time, the ratio, and the check or the failure."""
    time, comparison = record.time, record.comparison
    ratio = comparison.ratio if comparison else None
    check = "lossy" if record.case.is_lossy else record.check
    return [
        f"{numbers.duration(time.value)} {numbers.margin(time)}" if time else "",
        f"{numbers.factor(ratio.value)}x {comparison.verdict}" if comparison and ratio else "",
        str(check if record.status is Status.OK else record.status),
    ]
