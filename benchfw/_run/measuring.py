"""One group on this machine, from its tasks to its records."""

from dataclasses import replace

from benchfw._plan.grouping import Group
from benchfw._results.records import Record, Replicate
from benchfw._results.stopping import StoppingRule
from benchfw._run.ceilings import Ceilings
from benchfw._run.foreign_code import classified
from benchfw._run.host import Host, available_memory
from benchfw._run.questions import Questions
from benchfw._run.recording import comparison_of, record_of
from benchfw._run.rounds import Rounds
from benchfw._run.side import Side

#: This many of the latest cases show how the machine scatters.
_RECENT = 6


class Measurer:
    """Measures a run's groups on one host, one after another."""

    def __init__(self, host: Host) -> None:
        self._host, self._ceilings = host, Ceilings(host)
        self._recent: list[list[Replicate]] = []

    def measure(self, group: Group) -> list[Record]:
        """A record for each of the group's tasks, in their order."""
        host, settings = self._host, self._host.settings
        with host.locked():
            host.launcher.trim()
            memory = available_memory()
            sides = [Side(task, settings, host.launcher, memory) for task in group.tasks]
            rule = StoppingRule(settings.budget, settings.least_effect, settings.comparisons)
            questions = Questions(sides, rule, self._recent)
            Rounds(questions, host.launcher, memory).run()
            for side in sides:
                side.failure = side.failure and classified(side.failure, side.task, host)
            records = [record_of(side, questions, self._ceilings) for side in sides]
        self._recent = [*self._recent, *(s.replicates for s in questions.measured)][-_RECENT:]
        if group.axis is None:
            return records
        return [
            replace(record, comparison=comparison_of(side, group.axis, questions, records[0]))
            for side, record in zip(sides, records, strict=True)
        ]
