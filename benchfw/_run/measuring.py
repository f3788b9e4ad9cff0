"""One group on this machine, from its tasks to its records."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

from benchfw._plan.grouping import Group, Task
from benchfw._results.records import Record, Replicate
from benchfw._results.stopping import StoppingRule
from benchfw._run.ceilings import Ceilings
from benchfw._run.foreign_code import classified
from benchfw._run.host import Host, available_memory
from benchfw._run.questions import Questions
from benchfw._run.race import Race
from benchfw._run.recording import comparison_of, record_of
from benchfw._run.rounds import Rounds
from benchfw._run.side import Side

Asked = TypeVar("Asked", bound=Questions)
#: This many of the latest cases show how the machine scatters.
_RECENT = 6


class Measurer:
    """Measures a run's groups on one host, one after another."""

    def __init__(self, host: Host) -> None:
        self._host, self._ceilings = host, Ceilings(host)
        self._recent: list[list[Replicate]] = []

    def measure(self, group: Group, rule: StoppingRule | None = None) -> list[Record]:
        """A record for each of the group's tasks, in their order. `rule` replaces the run's."""
        own = self._host.settings
        rule = rule or StoppingRule(
            own.budget, own.least_effect, own.comparisons, own.gate, group.patience
        )
        return self._tune(group, rule) if group.tuned else self._compare(group, rule)

    def _measured(
        self, tasks: Sequence[Task], kind: type[Asked], rule: StoppingRule
    ) -> tuple[Asked, list[Record]]:
        host = self._host
        with host.locked():
            host.launcher.trim()
            memory = available_memory()
            sides = [Side(task, host.settings, host.launcher, memory) for task in tasks]
            questions = kind(sides, rule, self._recent)
            Rounds(questions, host.launcher, memory).run()
            for side in sides:
                side.failure = side.failure and classified(side.failure, side.task, host)
            records = [record_of(side, questions, self._ceilings) for side in sides]
        self._recent = [*self._recent, *(s.replicates for s in questions.measured)][-_RECENT:]
        return questions, records

    def _compare(self, group: Group, rule: StoppingRule) -> list[Record]:
        questions, records = self._measured(group.tasks, Questions, rule)
        if group.axis is None:
            return records
        return [
            replace(record, comparison=comparison_of(side, group.axis, questions, records[0]))
            for side, record in zip(questions.sides, records, strict=True)
        ]

    def _tune(self, group: Group, rule: StoppingRule) -> list[Record]:
        """Winners are measured anew, since the luck that made one win is in its race's time."""
        found = {r.case.key: r for tasks in group.contests for r in self._race(tasks, rule)}
        for final in _finals(group, found):
            for record in self._compare(final, rule):
                if (raced := found.get(record.case.key)) and record.time:
                    record = replace(record, best=raced.best, over_best=raced.over_best)
                found[record.case.key] = replace(record, best=bool(record.best) if raced else None)
        return [replace(found[task.case.key], tuned=group.tuned) for task in group.tasks]

    def _race(self, tasks: Sequence[Task], rule: StoppingRule) -> Iterator[Record]:
        """Nothing for a single value."""
        if len(tasks) > 1:
            race, records = self._measured(tasks, Race, rule)
            leader = race.leader
            for side, record in zip(race.sides, records, strict=True):
                ratio = race.behind(side, leader) if leader else None
                yield replace(record, best=side is leader, over_best=ratio.value if ratio else None)


def _finals(group: Group, raced: Mapping[str, Record]) -> list[Group]:
    """The baseline with the winners, and with those that had no race. Without it, each is alone."""

    def goes_on(task: Task) -> bool:
        record = raced.get(task.case.key)
        is_baseline = group.axis in group.tuned and task is group.tasks[0]
        return record is None or bool(record.best or (is_baseline and record.time))

    tasks = tuple(task for contest in group.contests for task in contest if goes_on(task))
    baselines = group.tasks[:1] if group.axis in group.tuned else group.contests[0]
    if len(tasks) > 1 and tasks[0] in baselines:
        return [Group(tasks, group.axis)]
    return [Group((task,)) for task in tasks]
