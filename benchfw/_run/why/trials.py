"""Tries remedies on one case: each in a heat, and those that gain in an ordinary comparison."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from benchfw._core import machine
from benchfw._core.case import CHANGE, IN_EVERY_CALL
from benchfw._plan.changes import Subject, Trial
from benchfw._plan.grouping import Task
from benchfw._protocol import CHECK_IS_OFF, Checked, Requests, Role
from benchfw._reports.comparisons import ratio_of
from benchfw._reports.numbers import decibels
from benchfw._results.kinds import LOOP, REUSED, TimeKind
from benchfw._results.records import (
    WORTHWHILE,
    Check,
    Comparison,
    Estimate,
    Judged,
    Record,
    Status,
    Verdict,
)
from benchfw._results.stopping import StoppingRule
from benchfw._run import overlap
from benchfw._run.estimates import Estimates, Need
from benchfw._run.heats import Heats, run_heats, with_cache_in
from benchfw._run.host import Host
from benchfw._run.measuring import Measurer
from benchfw._run.recording import compared, records_of
from benchfw._run.shares import Shares
from benchfw._run.timed_side import TimedSide

#: Gains are large, so an op's remedies get this share of the usual time, and one that has a verdict
#: gets only these seconds.
_TIME_FACTOR, _SECONDS_PER_SIDE = 0.4, 1.2
#: A remedy that compiles is confirmed only if it is among this many fastest, since that takes
#: seconds.
_TOP_PLACES = 3
_ONE_PROCESS = "it was timed in one process only, and not checked"


def with_cache(task: Task, folder: str) -> Task:
    """The task with its engine's cache, so that an engine's trials share compiled code."""
    return with_cache_in(folder, task.case.engine, task)


class _HeatsReusingMemory(Heats):
    """Heats with freed memory reused: one process's page faults depend on its heap's layout."""

    def _once_set_up(self, side: TimedSide) -> overlap.Steps[None]:
        if _reuses_memory(self.sides[0]):
            yield from overlap.asked(side, Requests.reuse_memory)


def _reuses_memory(given: TimedSide) -> bool:
    return machine.can_reuse_memory() and not (given.on_gpu or given.always_maps_its_outputs)


def _converts(side: TimedSide) -> bool:
    return IN_EVERY_CALL in side.task.case.changes


class _Gains(Estimates):
    """Times each remedy until it has a verdict.

    Its variant that converts the inputs in every call is timed in the same rounds, and needs none.
    """

    def __init__(self, sides: Sequence[TimedSide], rule: StoppingRule) -> None:
        super().__init__(sides, rule)
        self._share_slow_starts()

    def _faults_are_certain(self) -> bool:
        return self.sides[0].always_maps_its_outputs

    def _ratios_to_settle(
        self, kind: TimeKind, sides: Sequence[TimedSide]
    ) -> Iterator[tuple[TimedSide, TimedSide, Estimate | None]]:
        given, *others = sides
        for side in (side for side in others if not _converts(side)):
            yield side, given, self.ratio(kind, side, given)

    def needs(self) -> list[Need]:
        needs = super().needs()
        timed = {(*side.task.case.changes, IN_EVERY_CALL) for side, _ in needs}
        along = (side for side in self.sides if side.task.case.changes in timed)
        able = (side for side in along if not side.failure and side.has_time_for(LOOP))
        return list(dict.fromkeys([*needs, *((side, LOOP) for side in able)]))


def _records_of(gains: Estimates, shares: Shares | None) -> list[Record]:
    return compared(records_of(gains, None), CHANGE, gains)


def _ratio(record: Record) -> float:
    ratio = ratio_of(record)
    return ratio.value if ratio else float("inf")


def _refused(record: Record, reason: str) -> Record:
    comparison = Comparison(CHANGE, record.comparison.baseline) if record.comparison else None
    record = replace(record, time=None, replicates=(), others={}, comparison=comparison)
    return replace(record, status=Status.MISMATCH, reason=reason, check=Check.FAILED)


class Trials:
    """The experiments on one case."""

    def __init__(self, subject: Subject, measurer: Measurer, host: Host, folder: str) -> None:
        """`folder` is for compiled code."""
        self._subject, self._measurer, self._host, self._folder = subject, measurer, host, folder
        own, is_pass = host.settings, subject.task.role is Role.MODEL
        # The user is going to run it in a loop, with whatever page faults that takes.
        self._rule = StoppingRule(
            own.budget,
            own.least_effect,
            time_factor=1 if is_pass else _TIME_FACTOR,
            kind=LOOP,
            seconds_per_side=_SECONDS_PER_SIDE,
        )
        self._given = replace(subject.task, checked=Checked())
        self._heats_reuse_memory = False
        #: By the cases' keys.
        self._trials: dict[str, Trial] = {}
        self._tasks: dict[str, Task] = {}
        self._heats: dict[str, Record] = {}
        self._confirmed: dict[str, Record] = {}

    def records(self, trials: Sequence[Trial]) -> list[Record]:
        sure = [trial for trial in trials if not trial.needs_heat]
        compiling = [trial for trial in trials if trial.needs_heat and trial.compiles]
        self._run_heats([trial for trial in trials if trial not in (*sure, *compiling)])
        self._run_heats([*self._pairs(compiling), *compiling])
        singles = (
            self._trials[key] for key in self._leaders() if "+" not in self._trials[key].name
        )
        best = next((trial for trial in singles if trial.combines), None)
        sure += [both for trial in sure if best and (both := trial.together_with(best))]
        keys = [*self._leaders(), *map(self._add, sure)]
        while keys:  # If one proves wrong or no faster, its remedy's next variant is tried.
            self._confirm(keys)
            keys = [key for key in self._leaders() if key not in self._confirmed]
        found = {key: self._unconfirmed(record) for key, record in self._heats.items()}
        found |= self._confirmed
        failed = [self._trials[key] for key, record in found.items() if record.status.failed]
        return [
            _refused(record, "one of its two parts has failed")
            if record.time and any(part.is_part_of(self._trials[key]) for part in failed)
            else record
            for key, record in found.items()
        ]

    def _add(self, trial: Trial) -> str:
        task = trial.task()
        self._trials[task.case.key] = trial
        self._tasks[task.case.key] = with_cache(task, self._folder)
        return task.case.key

    def _run_heats(self, trials: Sequence[Trial]) -> None:
        if not trials:
            return
        tasks = [self._subject.task, *(self._tasks[self._add(trial)] for trial in trials)]
        (given, *sides), (_, *records) = run_heats(
            tasks, _HeatsReusingMemory, CHANGE, self._rule, self._measurer, self._host
        )
        self._given = replace(self._given, from_heat=given.examined)
        self._heats_reuse_memory = bool(given.examined) and _reuses_memory(given)
        for side, record in zip(sides, records, strict=True):
            self._tasks[record.case.key] = replace(side.task, from_heat=side.examined)
            self._heats[record.case.key] = self._unless_changed(record)

    def _unless_changed(self, record: Record) -> Record:
        """The record, or a mismatch if the remedy changes the results too much."""
        if record.snr_db is None or record.snr_db >= self._trials[record.case.key].least_snr:
            return record
        loss = decibels(record.snr_db)
        return _refused(record, f"it changes the results, to {loss} of signal over error")

    def _leaders(self) -> list[str]:
        """Of each remedy, the form that was fastest in its heat, if that gained. The best first."""
        found: dict[str, str] = {}
        for key in sorted(self._heats, key=lambda key: _ratio(self._heats[key])):
            trial, heat = self._trials[key], self._heats[key]
            has_held = _ratio(self._confirmed.get(key, heat)) < WORTHWHILE
            if has_held and _ratio(heat) < WORTHWHILE * self._to_beat(trial):
                found.setdefault(trial.name, key)
        ranked = enumerate(found.values())
        return [
            key for place, key in ranked if place < _TOP_PLACES or not self._trials[key].compiles
        ]

    def _to_beat(self, trial: Trial) -> float:
        """The ratio that a trial must beat: 1 or, for two remedies together, the best of either."""
        parts = (key for key in self._heats if self._trials[key].is_part_of(trial))
        return min([1, *(_ratio(self._heats[key]) for key in parts)])

    def _pairs(self, untried: Sequence[Trial]) -> list[Trial]:
        """Trials of the best remedy so far with the second best, and with each untried one.

        Pairing them before their own heats lets all that compile do so at the same time.
        """
        leaders = [self._trials[key] for key in self._leaders() if self._trials[key].combines]
        partners = [*leaders[1:2], *untried] if leaders else []
        return list(filter(None, (leaders[0].together_with(other) for other in partners)))

    def _confirm(self, keys: Sequence[str]) -> None:
        """In fresh processes, since the luck that made one gain is in its heat's time."""
        tasks, converting = [self._tasks[key] for key in keys], {}
        for key in keys:
            if trial := self._trials[key].with_conversion_on_clock():
                converting[key] = own = self._add(trial)
                heat = self._tasks[key].from_heat
                tasks.append(replace(self._tasks[own], from_heat=heat, checked=Checked()))
        scheme = partial(_Gains, rule=replace(self._rule, comparisons=len(keys)))
        gains, records = self._measurer.measured(
            [self._given, *tasks], scheme, _records_of, self._host.settings
        )
        found = {record.case.key: record for record in records}
        faults_can_vary = bool(gains.sides[0].examined) and _reuses_memory(gains.sides[0])
        for key in keys:
            record = self._with_kernels(self._unless_changed(found[key]), faults_can_vary)
            self._confirmed[key] = record
            if key in converting and record.time:
                self._confirmed[converting[key]] = _checked_as(record, found[converting[key]])

    def _with_kernels(self, record: Record, faults_can_vary: bool) -> Record:
        """Add the ratio without page faults, if those may differ from process to process."""
        if not (record.comparison and record.time and self._subject.on_cpu):
            return record
        has_faults = self._subject.has_page_faults or "page-faults" in record.flags
        ratio = self._without_faults(self._trials[record.case.key])
        others = {REUSED: Judged(ratio, None)} if ratio and faults_can_vary and has_faults else {}
        return replace(record, comparison=replace(record.comparison, others=others))

    def _without_faults(self, trial: Trial) -> Estimate | None:
        """The ratio in its heat, or in that of its part. It is 1 for the allocator alone."""
        if not any(change.needs_heat for change in trial.changes.values()):
            return Estimate(1, 1, 1, assumed=True)
        heats = {self._trials[key]: heat for key, heat in self._heats.items()}
        part = next((each for each in heats if each.is_part_of(trial)), trial)
        return ratio_of(heats[trial if trial in heats else part])

    def _unconfirmed(self, record: Record) -> Record:
        """A heat's record, noted as unconfirmed and with no verdict other than `slower`."""
        note = _ONE_PROCESS
        if self._heats_reuse_memory:
            note += "; both sides reused their memory"
        notes = tuple(note if each == CHECK_IS_OFF else each for each in record.notes)
        comparison = record.comparison
        if comparison and comparison.verdict is not Verdict.SLOWER:
            comparison = replace(comparison, verdict=None, others={})
        return replace(record, notes=notes, comparison=comparison)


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
        notes=tuple(note for note in converting.notes if note != CHECK_IS_OFF),
    )
