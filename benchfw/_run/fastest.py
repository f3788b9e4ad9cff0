"""`--fastest`: each candidate is timed once, the close ones race, and winners are timed afresh."""

import math
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from benchfw._core.dtypes import roundoff
from benchfw._core.scratch import scratch_folder
from benchfw._plan.grouping import Group, Task
from benchfw._protocol import CHECK_IS_OFF, CheckSize
from benchfw._results import statistics
from benchfw._results.kinds import LOOP
from benchfw._results.records import Check, Comparison, Estimate, Record
from benchfw._results.stopping import StoppingRule
from benchfw._run.fastest_heats import RaceHeats
from benchfw._run.heats import run_heats, with_cache_in
from benchfw._run.host import Host
from benchfw._run.losses import where_it_begins
from benchfw._run.race import Race
from benchfw._run.recording import records_of
from benchfw._run.timed_side import TimedSide

if TYPE_CHECKING:
    from benchfw._run.measuring import Measurer

_ONE = Estimate(1, 1, 1)
#: The winners get this many times the usual seconds. Starting a model's process takes seconds, so
#: the usual time would give too few processes for an interval.
_TIME_FACTOR_FOR_WINNERS = 2


def _ratio(record: Record) -> Estimate:
    """Its time over the baseline's."""
    if record.comparison and record.comparison.ratio:
        return record.comparison.ratio
    return _ONE


def _is_lossy_by_design(record: Record) -> bool:
    """Whether it computes in a lower precision on purpose."""
    return record.case.is_lossy or ("tf32", "on") in record.case.options


def _product(a: Estimate, b: Estimate) -> Estimate:
    return Estimate(a.value * b.value, a.low * b.low, a.high * b.high, a.assumed or b.assumed)


class Fastest:
    """Finds the fastest way to run one case: with the same results, and within `--min-snr`."""

    def __init__(self, group: Group, rule: StoppingRule, measurer: "Measurer", host: Host) -> None:
        self._group, self._measurer, self._host = group, measurer, host
        # The user is going to run it in a loop, with whatever page faults that takes.
        self._rule = replace(rule, kind=LOOP)
        self._baseline = group.tasks[0].case.key
        self._min_snr = group.tasks[0].min_snr or 0.0
        self._unchecked = replace(host.settings, check=CheckSize.OFF)
        #: By the cases' keys: the side of each heat, its task with what the heat found, and its
        #: latest record.
        self._sides: dict[str, TimedSide] = {}
        self._tasks: dict[str, Task] = {}
        self._records: dict[str, Record] = {}
        self._checked: set[str] = set()

    def records(self) -> list[Record]:
        with scratch_folder() as folder, ExitStack() as self._kept_workers:
            self._heats(folder)
            heats = dict(self._records)
            winners = self._winners() if self._records[self._baseline].time else []
            best = self._chosen([key for key in winners if self._meets_min_snr(key)])
            best_exact = self._chosen([key for key in winners if self._is_exact(key)])
            self._name_lossy_layer(best)
        if not self._records[self._baseline].time:
            best = best_exact = ""
        return [self._finished(key, heats[key], best, best_exact) for key in self._records]

    def _heats(self, folder: str) -> None:
        tasks = [with_cache_in(folder, str(i), task) for i, task in enumerate(self._group.tasks)]
        kind = partial(RaceHeats, self._kept_workers)
        sides, records = run_heats(tasks, kind, "engine", self._rule, self._measurer, self._host)
        for side, record in zip(sides, records, strict=True):
            self._tasks[record.case.key] = replace(side.task, from_heat=side.examined)
            self._sides[record.case.key], self._records[record.case.key] = side, record

    def _is_exact(self, key: str) -> bool:
        """Whether it gives the same results within rounding, as far as is known yet."""
        record = self._records[key]
        if key == self._baseline:
            return True
        if _is_lossy_by_design(record):
            return False
        if record.check is Check.PASSED or "inexact" in record.flags:
            return "inexact" not in record.flags
        if record.snr_db is None:
            return key not in self._checked
        # Exact enough if the results agree in half of the dtype's digits.
        return record.snr_db >= -10 * math.log10(roundoff(record.case.dtype) or roundoff("float32"))

    def _meets_min_snr(self, key: str) -> bool:
        snr = self._records[key].snr_db
        return self._is_exact(key) if snr is None else snr >= self._min_snr

    def _eligibility(self) -> dict[str, tuple[bool, bool]]:
        """For each candidate that can win: whether it is exact, and whether within `--min-snr`."""
        timed = (key for key, record in self._records.items() if record.time)
        found = {key: (self._is_exact(key), self._meets_min_snr(key)) for key in timed}
        return {key: own for key, own in found.items() if any(own)}

    def _relative_time(self, key: str) -> float:
        return _ratio(self._records[key]).value

    def _winners(self) -> list[str]:
        """The keys of the winners, which are measured afresh and checked.

        A winner may turn out wrong, or slower than in its heat. The candidates that it had
        eliminated then race again.
        """
        self._check_unexpected_losses()
        tried = {self._baseline}
        while self._records[self._baseline].time:
            eligibility, contests = self._eligibility(), self._contests()
            races = list(map(self._raced, contests))
            winners = [leader for leader, _ in races]
            self._end_kept_workers()
            rule = replace(self._rule, needs_interval=True, time_factor=_TIME_FACTOR_FOR_WINNERS)
            self._compare([self._baseline, *winners], rule)
            for leader, behind in races:
                self._place_behind(leader, behind)
            tried.update(*contests)
            ahead = {min(each, key=self._relative_time) for each in self._contests()}
            if ahead <= tried and all(
                self._eligibility().get(k) == eligibility[k] for k in winners
            ):
                return winners
        return []

    def _end_kept_workers(self) -> None:
        self._kept_workers.close()
        for side in self._sides.values():
            side.kept_worker = None

    def _check_unexpected_losses(self) -> None:
        """Check the candidates that should give the same results, but did not in their heats."""
        for key, record in list(self._records.items()):
            if record.time and not (_is_lossy_by_design(record) or self._is_exact(key)):
                found = self._compare([key], replace(self._rule, budget=0))[0]
                kept = (
                    replace(found, comparison=record.comparison)
                    if found.time
                    else self._records[key]
                )
                self._records[key] = kept

    def _contests(self) -> list[list[str]]:
        """The keys that race, with a list for each kind of eligibility.

        A candidate races if its heat was close to the fastest of those that are eligible for the
        same, or for both.
        """
        eligibility = self._eligibility()

        def is_close(key: str) -> bool:
            rivals = (
                k for k, own in eligibility.items() if own in (eligibility[key], (True, True))
            )
            least = min(map(self._relative_time, rivals))
            return self._rule.is_close_in_heat(self._relative_time(key) / least)

        contests: dict[tuple[bool, bool], list[str]] = {}
        for key in filter(is_close, eligibility):
            contests.setdefault(eligibility[key], []).append(key)
        return list(contests.values())

    def _raced(self, keys: Sequence[str]) -> tuple[str, dict[str, Estimate]]:
        """Race these candidates. Returns the leader, and each other's time over the leader's."""
        if len(keys) == 1:
            return keys[0], {}

        def scheme(sides: Sequence[TimedSide]) -> Race:
            for key, side in zip(keys, sides, strict=True):
                side.go_on_from(self._sides[key])
            return Race(sides, self._rule)

        tasks = [self._tasks[key] for key in keys]
        race, records = self._measurer.measured(tasks, scheme, records_of, self._unchecked)
        for record in records:
            if not record.time:
                self._keep(record)
        if (leader := race.leader) is None:
            return self._baseline, {}
        behind = race.behind((side for side in race.sides if side is not leader), leader)
        return leader.task.case.key, {side.task.case.key: ratio for side, ratio in behind.items()}

    def _compare(self, keys: Sequence[str], rule: StoppingRule) -> list[Record]:
        group = Group(tuple(self._tasks[key] for key in dict.fromkeys(keys)), "engine")
        records = self._measurer.compare(group, rule)
        self._checked.update(keys)
        for record in records:
            self._keep(record)
        return records

    def _keep(self, record: Record) -> None:
        """Store a newer record. One that has failed keeps the loss that was measured before."""
        earlier = self._records[record.case.key]
        if not record.time:
            record = replace(
                record, snr_db=earlier.snr_db, cosine=earlier.cosine, top1=earlier.top1
            )
            record = replace(record, comparison=Comparison("engine", self._baseline))
        self._records[record.case.key] = record

    def _place_behind(self, leader: str, behind: dict[str, Estimate]) -> None:
        """Give a race's losers their ratios via the leader, which is more precise than a heat."""
        for key, ratio in behind.items():
            record = self._records[key]
            if key != self._baseline and record.time and self._records[leader].time:
                ratio = _product(ratio, _ratio(self._records[leader]))
                verdict = statistics.verdict(ratio, self._rule.least_effect)
                comparison = Comparison("engine", self._baseline, ratio, verdict)
                self._records[key] = replace(record, comparison=comparison)

    def _chosen(self, winners: Sequence[str]) -> str:
        """The winner to recommend.

        An exact one must beat the baseline by more than the least effect, and a lossy one must beat
        that choice by as much.
        """
        best = self._baseline
        for key in sorted(winners, key=lambda key: not self._is_exact(key)):
            if self._relative_time(key) / self._relative_time(best) < 1 - self._rule.least_effect:
                best = key
        return best

    def _name_lossy_layer(self, best: str) -> None:
        """If its loss ruled the fastest candidate out, note the layer where that loss begins."""
        timed = (key for key, record in self._records.items() if record.time)
        key = min(timed, key=self._relative_time, default=best)
        if key != best and (record := self._records[key]).case.is_lossy:
            side, baseline = self._sides[key], self._tasks[self._baseline]
            with self._host.locked():
                found = tuple(where_it_begins(side, baseline, record.snr_db, self._min_snr))
            self._records[key] = replace(record, notes=(*record.notes, *found))

    def _finished(self, key: str, heat: Record, best: str, best_exact: str) -> Record:
        record, examined = self._records[key], self._tasks[key].from_heat
        is_off = self._host.settings.check is CheckSize.OFF
        over_best = (
            _ratio(record).value / _ratio(self._records[best]).value
            if best and record.time
            else None
        )
        return replace(
            record,
            tuned=self._group.tuned,
            best=key == best,
            best_exact=key == best_exact,
            over_best=over_best,
            code=examined.key_lines if examined and key in (best, best_exact) else (),
            notes=tuple(note for note in record.notes if note != CHECK_IS_OFF or is_off),
            # From the heat's process, which set it up, so that all rows are measured alike.
            peak_memory_bytes=heat.peak_memory_bytes if record.time else None,
        )
