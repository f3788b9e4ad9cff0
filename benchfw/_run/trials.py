"""`benchfw check`: a case on its ordinary inputs and on hard ones, without timing."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from benchfw._core.case import spell
from benchfw._core.scratch import scratch_folder
from benchfw._plan.grouping import Task
from benchfw._protocol import Checked, CheckSize, Extents, Failure, Hard, Requests
from benchfw._results.records import Check, Record, Status
from benchfw._run import verifying
from benchfw._run.foreign_code import classified
from benchfw._run.host import Host
from benchfw._run.processes.suspension import running_time
from benchfw._run.recording import planned_record, with_check

Config = tuple[Any, ...]
#: The search for a smaller failing case ends after this long.
_SEARCH_SECONDS = 60


def _at(task: Task, config: Config) -> Task:
    rival = task.rival and _at(task.rival, config)
    return replace(task, case=replace(task.case, config=config), rival=rival)


def _with(config: Config, index: int, value: int) -> Config:
    return (*config[:index], value, *config[index + 1 :])


def _is_fault(found: Checked | Failure) -> bool:
    """An exception is no fault on hard inputs: code may refuse what it cannot compute."""
    return isinstance(found, Failure) and found.status in (Status.MISMATCH, Status.CRASHED)


class Trials:
    """Checks one case again and again, each time in a fresh worker."""

    def __init__(self, task: Task, host: Host) -> None:
        self._task, self._host = task, host
        #: As the ordinary check has found it to need.
        self._own_weights = False

    def record(self) -> Record:
        task, config = self._task, self._task.case.config
        record = replace(planned_record(task), timed=False)
        self._host.launcher.trim()
        extents = Extents(config, ())
        try:
            with self._host.worker_for(task) as side, scratch_folder() as folder:
                side.open()
                extents = side.ask(Requests.extents)
                side.stop()
                examined = verifying.examine(side, folder, task.rival)
                self._own_weights = side.job.own_weights
        except Failure as failure:
            return self._failed(record, classified(failure, task, self._host), extents, config)
        checked, notes = examined.checked, []
        left_out: dict[str, list[str]] = {}
        for inputs, at, hard, found in self._hard_trials(extents):
            if isinstance(found, Failure) and _is_fault(found):
                return self._failed(record, found, extents, at, hard)
            if isinstance(found, Failure):
                left_out.setdefault(found.reason, []).append(inputs)
            elif found.inexact:
                notes.append(f"inexact with {inputs}: {found.inexact}")
            elif checked.against and not found.against:
                left_out.setdefault("no reference ran", []).append(inputs)
        notes += [f"not checked with {', '.join(each)}: {why}" for why, each in left_out.items()]
        checked = checked.merged(Checked(notes=tuple(notes)))
        return with_check(record, replace(examined, checked=checked), task)

    def _hard_trials(
        self, extents: Extents
    ) -> Iterator[tuple[str, Config, Hard | None, Checked | Failure]]:
        full = self._host.settings.check is CheckSize.FULL
        config = self._task.case.config if full else extents.config
        for hard in Hard:
            if hard is not Hard.STRIDED or self._task.engine.framework == "torch":
                yield hard, config, hard, self._trial(config, hard)
        even = [index for index in extents.dimensions if config[index] % 2 == 0]
        # All at once and, if the code refuses that, one by one.
        for indices in [even, *([index] for index in even if len(even) > 1)] if even else ():
            odd = tuple(value + 1 if i in indices else value for i, value in enumerate(config))
            found = self._trial(odd, None)
            yield f"odd extents ({self._named(odd, indices)})", odd, None, found
            if indices is even and isinstance(found, Checked):
                return

    def _named(self, config: Config, indices: Sequence[int]) -> str:
        names = self._task.case.parameters
        return ", ".join(f"{names[index]}={spell(config[index])}" for index in indices)

    def _trial(self, config: Config, hard: Hard | None) -> Checked | Failure:
        task = _at(self._task, config)
        try:
            with self._host.worker_for(task) as side, scratch_folder() as folder:
                side.job = replace(side.job, hard_inputs=hard, own_weights=self._own_weights)
                side.open()
                return verifying.against_rival(side, side.ask(Requests.check), folder, task.rival)
        except Failure as failure:
            return failure

    def _failed(
        self,
        record: Record,
        failure: Failure,
        extents: Extents,
        config: Config,
        hard: Hard | None = None,
    ) -> Record:
        smallest, reason = None, failure.reason
        if _is_fault(failure):
            where = [str(hard)] if hard else []
            config, failure = self._smallest(config, extents.dimensions, hard, failure)
            smallest = config
            if config != record.case.config:
                where += [self._named(config, extents.dimensions or range(len(config)))]
            reason = f"with {' and '.join(where)}, {failure.reason}" if where else failure.reason
        check = Check.FAILED if failure.status is Status.MISMATCH else Check.UNCHECKED
        return replace(
            record, status=failure.status, reason=reason, check=check, failing_config=smallest
        )

    def _smallest(
        self, config: Config, dimensions: Sequence[int], hard: Hard | None, failure: Failure
    ) -> tuple[Config, Failure]:
        """Each extent in turn: the first of 1, 2, 3, 5, 9 and so on that fails, then bisected."""
        deadline = running_time() + _SEARCH_SECONDS
        for index in dimensions:
            passes, growing = 0, True
            while passes + 1 < config[index] and running_time() < deadline:
                grown = max(2 * passes - 1, passes + 1)
                growing &= grown < config[index]
                value = grown if growing else (passes + config[index]) // 2
                found = self._trial(_with(config, index, value), hard)
                if isinstance(found, Failure) and found.status is failure.status:
                    config, failure, growing = _with(config, index, value), found, False
                else:
                    passes = value
        return config, failure
