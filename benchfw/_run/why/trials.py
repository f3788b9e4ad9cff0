"""Tries remedies on one case: each in a heat, and then those that gain in an ordinary comparison."""

import os
from collections.abc import Sequence
from dataclasses import replace

from benchfw._core.case import CHANGE
from benchfw._plan.changes import Subject, Trial
from benchfw._plan.grouping import Group, Task
from benchfw._protocol import CHECK_IS_OFF, Checked
from benchfw._reports.comparisons import ratio_of
from benchfw._reports.numbers import decibels
from benchfw._results.kinds import LOOP
from benchfw._results.records import Check, Record, Status, Verdict
from benchfw._results.stopping import StoppingRule
from benchfw._run.heats import Heats, run_heats
from benchfw._run.host import Host
from benchfw._run.measuring import Measurer

#: A heat's ratio from which on a remedy is worth confirming. A smaller gain is no advice.
_WORTHWHILE = 0.9
#: Gains are large, so they need less time than two versions of a kernel do.
_PATIENCE = 0.25
_ONE_PROCESS = "it was timed in one process only, and not checked"


def _ratio(record: Record) -> float:
    ratio = ratio_of(record)
    return ratio.value if ratio else float("inf")


def _checked_as(checked: Record, converting: Record) -> Record:
    """The check of a remedy calls it with its conversions, which is what this row has timed."""
    if not converting.time:
        return converting
    return replace(
        converting,
        check=checked.check,
        checked_against=checked.checked_against,
        checked_config=checked.checked_config,
        error=checked.error,
    )


class Trials:
    """The experiments on one case."""

    def __init__(self, subject: Subject, measurer: Measurer, host: Host, folder: str) -> None:
        """`folder` is for compiled code."""
        self._subject, self._measurer, self._host, self._folder = subject, measurer, host, folder
        own = host.settings
        # The user's loop decides. Where that has page faults, the kernels are compared too.
        kind = None if "page-faults" in subject.record.flags else LOOP
        self._rule = StoppingRule(own.budget, own.least_effect, patience=_PATIENCE, kind=kind)
        #: By the cases' keys.
        self._trials: dict[str, Trial] = {}
        self._tasks: dict[str, Task] = {}
        self._records: dict[str, Record] = {}
        self._confirmed: set[str] = set()

    def records(self, trials: Sequence[Trial]) -> list[Record]:
        compiling = [trial for trial in trials if trial.task().engine.compiles]
        self._heats([trial for trial in trials if trial not in compiling])
        self._heats([*self._pairs(compiling), *compiling])
        while keys := [key for key in self._leaders() if key not in self._confirmed]:
            self._confirm(keys)
        return [self._finished(key) for key in self._records]

    def _added(self, trial: Trial) -> Task:
        task = trial.task()
        # The runtimes share one export.
        cache = os.path.join(self._folder, "onnx" if task.engine.runs_onnx else task.case.engine)
        os.makedirs(cache, exist_ok=True)
        self._trials[task.case.key] = trial
        return replace(task, cache=cache)

    def _heats(self, trials: Sequence[Trial]) -> None:
        if not trials:
            return
        tasks = [self._subject.task, *map(self._added, trials)]
        sides, records = run_heats(tasks, Heats, CHANGE, self._rule, self._measurer, self._host)
        self._given = replace(sides[0].task, from_heat=sides[0].examined, checked=Checked())
        for side, record in list(zip(sides, records, strict=True))[1:]:
            self._tasks[record.case.key] = replace(side.task, from_heat=side.examined)
            self._records[record.case.key] = self._unless_changed(record)

    def _unless_changed(self, record: Record) -> Record:
        """One that loses much is no remedy, whatever its speed."""
        if record.snr_db is None or record.snr_db >= self._trials[record.case.key].least_snr:
            return record
        reason = f"it changes the results, to {decibels(record.snr_db)} of signal over error"
        comparison = record.comparison and replace(record.comparison, ratio=None, verdict=None)
        return replace(
            record,
            status=Status.MISMATCH,
            reason=reason,
            check=Check.FAILED,
            time=None,
            replicates=(),
            comparison=comparison,
        )

    def _leaders(self) -> list[str]:
        """Of each remedy the fastest form, if that gains. Two together must beat each alone."""
        found: dict[str, str] = {}
        for key in sorted(self._records, key=lambda key: _ratio(self._records[key])):
            trial, record = self._trials[key], self._records[key]
            is_idle = key in self._confirmed and not record.is_faster
            if not (trial.on_clock or is_idle) and _ratio(record) < _WORTHWHILE * self._bar(trial):
                found.setdefault(trial.name, key)
        return list(found.values())

    def _bar(self, trial: Trial) -> float:
        """The ratio of the best of its parts, or else the case's own."""
        parts = [Trial(self._subject, {name: change}) for name, change in trial.changes.items()]
        keys = (key for key, each in self._trials.items() if each in parts and each != trial)
        return min([1, *(_ratio(self._records[key]) for key in keys)])

    def _pairs(self, untried: Sequence[Trial]) -> list[Trial]:
        """The best so far with each that may turn out to be second, or else first.

        Those that compile then do so side by side, and not after one another.
        """
        leaders = [self._trials[key] for key in self._leaders()]
        partners = [*leaders[1:2], *untried] if leaders else []
        return list(filter(None, (leaders[0].together_with(other) for other in partners)))

    def _confirm(self, keys: Sequence[str]) -> None:
        """In fresh processes, since the luck that made one gain is in its heat's time."""
        converting = {
            key: replace(self._added(twin), from_heat=self._tasks[key].from_heat, checked=Checked())
            for key in keys
            if (twin := self._trials[key].with_conversion_on_clock())
        }
        tasks = (self._given, *(self._tasks[key] for key in keys), *converting.values())
        rule = replace(self._rule, comparisons=len(tasks) - 1)
        records = {r.case.key: r for r in self._measurer.compare(Group(tasks, CHANGE), rule)}
        found = [records[key] for key in keys]
        found += [
            _checked_as(records[key], records[twin.case.key])
            for key, twin in converting.items()
            if records[key].time
        ]
        self._records |= {record.case.key: record for record in found}
        self._confirmed |= {record.case.key for record in found}

    def _finished(self, key: str) -> Record:
        record = self._records[key]
        if key in self._confirmed or not record.time:
            return record
        notes = [_ONE_PROCESS if note == CHECK_IS_OFF else note for note in record.notes]
        comparison = record.comparison
        if comparison and comparison.verdict is not Verdict.SLOWER:  # Nothing is claimed for it.
            comparison = replace(comparison, verdict=None)
        return replace(record, notes=tuple(notes), comparison=comparison)
