"""One group on this machine, from its tasks to its records."""

import importlib
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from typing import TypeVar

from benchfw._plan.grouping import Group, Task, Way
from benchfw._plan.request import Settings
from benchfw._protocol import CHECK_IS_OFF, CheckSize
from benchfw._results.records import Record
from benchfw._results.stopping import StoppingRule
from benchfw._run.ceilings import Ceilings, KernelWorkers
from benchfw._run.estimates import Comparisons, Estimates
from benchfw._run.examining import rival_of
from benchfw._run.fastest import Fastest
from benchfw._run.foreign_code import classified
from benchfw._run.host import Host, available_memory
from benchfw._run.race import Race
from benchfw._run.recording import records_of, records_of_comparisons
from benchfw._run.rounds import Rounds
from benchfw._run.shares import Shares
from benchfw._run.side import interpreters_of
from benchfw._run.timed_side import TimedSide
from benchfw._run.trials import Trials

E = TypeVar("E", bound=Estimates)
_LOST = "it lost the race, so it was not checked"


class Measurer:
    """Measures a run's groups on one host, one after another."""

    def __init__(self, host: Host) -> None:
        self._host, self._ceilings = host, Ceilings(host)

    def measure(self, group: Group, rule: StoppingRule | None = None) -> list[Record]:
        """A record for each of the group's tasks, in their order. `rule` replaces the run's."""
        if group.way is Way.CHECKED:
            return [Trials(task, self._host).record() for task in group.tasks]
        own = self._settings(group)
        rule = rule or StoppingRule(
            own.budget, own.least_effect, own.comparisons, own.gate, group.time_factor
        )
        if group.way is Way.FASTEST:
            return Fastest(group, rule, self, self._host).records()
        return self._tune(group, rule) if group.way is Way.RACED else self.compare(group, rule)

    def _settings(self, group: Group) -> Settings:
        own = self._host.settings
        return replace(own, budget=0) if own.budget is None and not group.time_factor else own

    def measured(
        self,
        tasks: Sequence[Task],
        scheme: Callable[[Sequence[TimedSide]], E],
        recorded: Callable[[E, Shares | None], list[Record]],
        settings: Settings,
        kind: Callable[..., Rounds] = Rounds,
    ) -> tuple[E, list[Record]]:
        """`scheme` says which rounds the sides need, and `recorded` what has come of them."""
        host = self._host
        with host.locked():
            host.make_room()
            memory = available_memory()
            sides = [TimedSide(task, settings, host.launcher, memory) for task in tasks]
            estimates = scheme(sides)
            self._prepare([side for side in sides if not side.failure])
            workers = KernelWorkers(host)
            shares = Shares(self._ceilings, workers, sides)
            with workers, kind(estimates, host.launcher, memory, host.progress, shares) as rounds:
                rounds.examine()
                for side in sides if settings.check is not CheckSize.OFF else ():
                    if side.task.tries_hard_inputs and not side.failure:
                        Trials(replace(side.task, rival=rival_of(side, sides)), host).judge(side)
                while True:
                    if all(side.failure or side.usages for side in sides):
                        host.progress.refine(recorded(estimates, None))
                    if not rounds.go_on():
                        break
            for side in sides:
                if side.failure:
                    side.failure = classified(side.failure, side.task, host)
            for side in sides:  # So that sides on one GPU are all held against the highest.
                if side.on_gpu and not side.failure:
                    self._ceilings.ceiling(side)
            return estimates, recorded(estimates, shares)

    def _prepare(self, sides: Sequence[TimedSide]) -> None:
        """Do the group's imports side by side, before any clock runs."""
        with_rates = (side.task for side in sides if side.job.counts_work)
        interpreters = [own for task in with_rates for own in self._ceilings.interpreters(task)]
        interpreters += [own for side in sides for own in side.later_interpreters()]
        if sides:
            self._host.progress.stage("importing", [side.task.case for side in sides])
        with ThreadPoolExecutor() as pool:
            pool.submit(importlib.import_module, "scipy.special")
            self._host.launcher.prepare([*interpreters_of(sides), *interpreters])

    def compare(self, group: Group, rule: StoppingRule) -> list[Record]:
        tasks = [*group.tasks, *(task.previous for task in group.tasks if task.previous)]
        scheme = partial(Comparisons, group=group, rule=rule)
        return self.measured(tasks, scheme, records_of_comparisons, self._settings(group))[1]

    def _tune(self, group: Group, rule: StoppingRule) -> list[Record]:
        """Race the values of `--best`.

        Checks take longer than a race, so by default the race runs unchecked and only the values
        that it chooses are checked. If one of those fails, the race is repeated with checks.
        """
        if self._host.settings.check is None:
            raced = self._races(group, rule, checked=False)
            records = self._confirmed(group, rule, raced, checked=False)
            # A wrong value may have eliminated right ones.
            if all(r.time or not raced.get(r.case.key, r).time for r in records):
                return records
        return self._confirmed(group, rule, self._races(group, rule, checked=True), checked=True)

    def _races(self, group: Group, rule: StoppingRule, checked: bool) -> dict[str, Record]:
        """Run the group's races, and return their records by key. A single value has no race."""
        found, own = {}, self._host.settings
        settings = own if checked else replace(own, check=CheckSize.OFF)
        for tasks in (tasks for tasks in group.contests if len(tasks) > 1):
            race, records = self.measured(tasks, partial(Race, rule=rule), records_of, settings)
            leader = race.leader
            ratios = race.behind(race.sides, leader) if leader else {}
            for side, record in zip(race.sides, records, strict=True):
                ratio = ratios.get(side)
                notes = [_LOST if n == CHECK_IS_OFF and not checked else n for n in record.notes]
                found[record.case.key] = replace(
                    record,
                    notes=tuple(notes),
                    best=side is leader,
                    over_best=ratio.value if ratio else None,
                )
        return found

    def _confirmed(
        self, group: Group, rule: StoppingRule, raced: Mapping[str, Record], checked: bool
    ) -> list[Record]:
        """Winners are measured anew, since the luck that made one win is in its race's time."""
        finals = _finals(group, raced)
        anew = [record for final in finals for record in self.compare(final, rule)]
        if not checked:
            done = {record.case.key for record in anew}
            close = {key for key, r in raced.items() if r.is_as_good(rule.least_effect)}
            wanted = (close | _slowest_to_check(group, raced)) - done
            for task in (task for task in group.tasks if task.case.key in wanted):
                anew += self.compare(Group((task,)), replace(rule, budget=0))
        found = dict(raced)
        for record in anew:
            if (earlier := raced.get(record.case.key)) and record.time:
                record = replace(record, best=earlier.best, over_best=earlier.over_best)
            found[record.case.key] = replace(record, best=bool(record.best) if earlier else None)
        return [replace(found[task.case.key], tuned=group.tuned) for task in group.tasks]


def _slowest_to_check(group: Group, raced: Mapping[str, Record]) -> set[str]:
    """The keys of the slowest values, in races where only other values can confirm the first.

    Values that skip work are fast and may agree with one another, so a slow one is checked too.
    """
    slowest = set()
    for first, *others in group.contests:
        if first.rival or first.is_trusted or not any(task.rival for task in others):
            continue
        records = (raced[task.case.key] for task in (first, *others))
        if losers := {r.case.key: r.over_best for r in records if r.over_best and not r.best}:
            slowest |= {max(losers, key=losers.__getitem__)} - {first.case.key}
    return slowest


def _finals(group: Group, raced: Mapping[str, Record]) -> list[Group]:
    """The groups to time after the races: the baseline, the winners and those that had no race.

    If the baseline is not among them, each is timed alone.
    """

    def goes_on(task: Task) -> bool:
        record = raced.get(task.case.key)
        is_baseline = group.axis in group.tuned and task is group.tasks[0]
        return record is None or bool(record.best or (is_baseline and record.time))

    tasks = tuple(task for contest in group.contests for task in contest if goes_on(task))
    baselines = group.tasks[:1] if group.axis in group.tuned else group.contests[0]
    if len(tasks) > 1 and tasks[0] in baselines:
        return [Group(tasks, group.axis)]
    return [Group((task,)) for task in tasks]
