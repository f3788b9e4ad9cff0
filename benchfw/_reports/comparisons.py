"""Records that were compared with each other, or raced."""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import replace
from typing import TypeVar

from benchfw._reports.axes import axes_of, describe
from benchfw._reports.escape import plain
from benchfw._results.records import Estimate, Record, Status

T = TypeVar("T")


def grouped(things: Iterable[T], key: Callable[[T], Hashable]) -> list[list[T]]:
    found: dict[Hashable, list[T]] = {}
    for thing in things:
        found.setdefault(key(thing), []).append(thing)
    return list(found.values())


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


def with_speed_if_ok(record: Record) -> Record:
    """The speed of a wrong result is never shown."""
    return record if record.status is Status.OK else replace(record, time=None, replicates=())


def ratio_of(record: Record) -> Estimate | None:
    return record.comparison.ratio if record.comparison and record.status is Status.OK else None


def has_kernels(group: Iterable[Record]) -> bool:
    """Whether a side's kernel was measured apart, so that the comparison has two rankings."""
    return any(record.kernel and record.time for record in group)


def races(records: Iterable[Record]) -> list[list[Record]]:
    """The values that `--best` has raced for each setting."""
    raced = (record for record in records if record.best is not None)
    return grouped(raced, lambda record: record.case.apart_from(record.tuned))


def baseline_name(winner: Record, records: Iterable[Record]) -> str:
    """What a race's winner is compared with, by the axes on which that differs from it."""
    key = winner.comparison.baseline if winner.comparison else None
    baseline = next((record for record in records if record.case.key == key), None)
    if baseline is None:
        return ""
    own, theirs = axes_of(winner.case), axes_of(baseline.case)
    ignored = () if baseline.best is not None else winner.tuned
    return plain(
        describe({k: v for k, v in theirs.items() if own.get(k) != v and k not in ignored})
    )
