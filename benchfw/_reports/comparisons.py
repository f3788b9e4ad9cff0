"""Records that were compared with each other: their groups and geometric means."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from statistics import geometric_mean

from benchfw._reports.axes import axes_of
from benchfw._results.records import Estimate, Record, Status


@dataclass(frozen=True)
class GeometricMeans:
    """How the values of one axis compare, over the cases that all of them ran."""

    axis: str
    baseline: str
    #: Each other value's time over the baseline's.
    ratios: Mapping[str, float]
    #: How many cases the means are over, and how many were compared.
    cases: int
    total: int
    #: Values that have a ratio in no case at all; waiting for them would leave nothing.
    left_out: tuple[str, ...]


def is_baseline(record: Record) -> bool:
    return record.comparison is not None and record.comparison.baseline == record.case.key


def compared_axis(record: Record) -> str | None:
    """The name, in `axes_of`, of the axis that the record is compared along."""
    if record.comparison is None:
        return None
    axis = record.comparison.axis
    return "benchmark" if axis == "expr" and record.case.family == "expr" else axis


def compared_value(record: Record) -> str:
    return axes_of(record.case).get(compared_axis(record) or "", "default")


def groups(records: Iterable[Record]) -> list[list[Record]]:
    """Each comparison, baseline first. A record that is in none is a group by itself."""
    found: dict[str | int, list[Record]] = {}
    for index, record in enumerate(records):
        found.setdefault(record.comparison.baseline if record.comparison else index, []).append(
            record
        )
    return [sorted(group, key=lambda r: not is_baseline(r)) for group in found.values()]


def ratio_of(record: Record) -> Estimate | None:
    return record.comparison.ratio if record.comparison and record.status is Status.OK else None


def has_kernels(group: Iterable[Record]) -> bool:
    """Whether a side's kernel was measured apart, so that the comparison has two rankings."""
    return any(record.kernel and record.time for record in group)


def geometric_means(records: Iterable[Record]) -> list[GeometricMeans]:
    """One summary per axis and baseline. Give it the records of one host (`axes.by_host`)."""
    kinds: dict[tuple[str, str], list[dict[str, Estimate | None]]] = {}
    for baseline, *others in groups(records):
        if is_baseline(baseline) and others:
            kind = (compared_axis(baseline) or "", compared_value(baseline))
            kinds.setdefault(kind, []).append({compared_value(r): ratio_of(r) for r in others})
    return [_means(axis, baseline, cases) for (axis, baseline), cases in kinds.items()]


def _means(
    axis: str, baseline: str, cases: Sequence[Mapping[str, Estimate | None]]
) -> GeometricMeans:
    values = {value: None for case in cases for value in case}
    measured = [{value: ratio.value for value, ratio in case.items() if ratio} for case in cases]
    ran = {value for case in measured for value in case}
    common = [case for case in measured if case and len(case) == len(ran)]
    ratios = {
        value: geometric_mean(case[value] for case in common)
        for value in values
        if common and value in ran
    }
    left_out = tuple(value for value in values if value not in ran)
    return GeometricMeans(axis, baseline, ratios, len(common), len(cases), left_out)
