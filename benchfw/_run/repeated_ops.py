"""An op that a model has at several sizes, or in several revisions, is measured once."""

from collections.abc import Callable
from dataclasses import replace

from benchfw._core.case import Case
from benchfw._plan.grouping import Group, Task
from benchfw._protocol import Role
from benchfw._results.records import Record


class RepeatedOps:
    """Stands in for `measure`, and keeps the records of ops."""

    def __init__(self, measure: Callable[[Group], list[Record]]) -> None:
        self._measure = measure
        self._measured: dict[tuple[tuple[Case, str], ...], list[Record]] = {}

    def __call__(self, group: Group) -> list[Record]:
        if not all(task.role is Role.OP for task in group.tasks) or group.tasks[0].skip:
            return self._measure(group)
        key = tuple(map(_as_measured, group.tasks))
        if key not in self._measured:
            self._measured[key] = self._measure(group)
        pairs = zip(self._measured[key], group.tasks, strict=True)
        return [_as_row(record, task, group.tasks[0]) for record, task in pairs]


def _as_measured(task: Task) -> tuple[Case, str]:
    """What makes two ops the same. The digest covers values, such as indices, that a name omits."""
    case = replace(task.case, benchmark=task.benchmark.name, family="", revision=None)
    return case, task.benchmark.digest


def _as_row(record: Record, task: Task, baseline: Task) -> Record:
    comparison = record.comparison
    if comparison:
        comparison = replace(comparison, baseline=baseline.case.key)
    return replace(record, case=task.case, comparison=comparison, **task.facts)
