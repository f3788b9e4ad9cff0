"""A case on hard inputs, and `benchfw check`, which tries those and times nothing."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from benchfw._core import machine
from benchfw._core.case import spell
from benchfw._core.scratch import scratch_folder
from benchfw._plan.grouping import Task
from benchfw._protocol import Checked, CheckSize, Extents, Failure, Hard, Requests
from benchfw._results.records import Check, Record, Status
from benchfw._run import overlap, verifying
from benchfw._run.examining import may_overlap
from benchfw._run.foreign_code import classified
from benchfw._run.host import Host
from benchfw._run.processes.suspension import running_time
from benchfw._run.recording import planned_record, with_check
from benchfw._run.side import Side

Config = tuple[Any, ...]
#: The search for a smaller failing case ends after this long.
_SEARCH_SECONDS = 60


def _at(task: Task, config: Config) -> Task:
    rival = _at(task.rival, config) if task.rival else None
    return replace(task, case=replace(task.case, config=config), rival=rival)


def _with(config: Config, index: int, value: int) -> Config:
    return (*config[:index], value, *config[index + 1 :])


def _is_fault(found: Checked | Failure) -> bool:
    """An exception is no fault on hard inputs: code may refuse what it cannot compute."""
    return isinstance(found, Failure) and found.status in (Status.MISMATCH, Status.CRASHED)


class _HardFault(Exception):
    """A case is wrong, or crashes, on hard inputs."""

    def __init__(self, failure: Failure, config: Config, hard: Hard | None) -> None:
        self.failure, self.config, self.hard = failure, config, hard


class Trials:
    """Checks one case again and again, each time in a fresh worker."""

    def __init__(self, task: Task, host: Host) -> None:
        self._task, self._host = task, host
        self._extents = Extents(task.case.config, ())
        #: From the ordinary check: whether the case keeps its own weights, and how many trials may
        #: run at once.
        self._own_weights, self._at_once = False, 1

    def record(self) -> Record:
        """Check on ordinary and on hard inputs. On a fault, find the smallest failing case."""
        task, host = self._task, self._host
        record = replace(planned_record(task), timed=False)
        if task.skip:
            return replace(record, status=Status.SKIPPED, reason=task.skip)
        host.make_room()
        host.progress.stage("checking", [task.case])
        try:
            self._find_extents()
            with host.worker_for(task) as side, scratch_folder() as folder:
                examiner = verifying.Examiner(side, folder)
                examined = overlap.alone(examiner.whole(task.rival))
                side.may_overlap = may_overlap(side, examiner.cost)
            checked = self._with_hard_inputs(side, examined.checked)
        except Failure as failure:
            return self._failed(record, classified(failure, task, host), task.case.config)
        except _HardFault as fault:
            return self._failed(record, fault.failure, fault.config, fault.hard)
        return with_check(record, replace(examined, checked=checked), task)

    def judge(self, side: Side) -> None:
        """Add what hard inputs show to a side that has been examined, or fail it."""
        assert side.examined is not None
        try:
            self._find_extents()
            checked = self._with_hard_inputs(side, side.examined.checked)
        except Failure as failure:
            side.fail(failure)
        except _HardFault as fault:
            reason = self._reason(fault.failure, fault.config, fault.hard)
            side.fail(type(fault.failure)(fault.failure.status, reason))
        else:
            side.examined = replace(side.examined, checked=checked)

    def _find_extents(self) -> None:
        with self._host.worker_for(self._task) as side:
            side.open()
            self._extents = side.ask(Requests.extents)

    def _with_hard_inputs(self, side: Side, checked: Checked) -> Checked:
        """`checked` is what the side's ordinary check has found. Raises `_HardFault`."""
        self._own_weights = side.job.own_weights
        self._at_once = machine.cores() if side.may_overlap else 1
        self._host.progress.stage("hard inputs", [side.task.case])
        notes = []
        left_out: dict[str, list[str]] = {}
        for inputs, at, hard, found in self._hard_trials():
            if isinstance(found, Failure) and _is_fault(found):
                raise _HardFault(found, at, hard)
            if isinstance(found, Failure):
                left_out.setdefault(found.reason, []).append(inputs)
            elif found.inexact:
                notes.append(f"inexact with {inputs}: {found.inexact}")
            elif checked.against and not found.against:
                left_out.setdefault("no reference ran", []).append(inputs)
        notes += [f"not checked with {', '.join(each)}: {why}" for why, each in left_out.items()]
        return checked.merged(Checked(notes=tuple(notes)))

    def _hard_trials(self) -> Iterator[tuple[str, Config, Hard | None, Checked | Failure]]:
        full = self._host.settings.check is CheckSize.FULL
        config = self._task.case.config if full else self._extents.config
        has_views = self._task.engine.framework == "torch" and not self._task.engine.runs_onnx
        trials: list[tuple[str, Config, Hard | None]] = [
            (hard, config, hard) for hard in Hard if hard is not Hard.STRIDED or has_views
        ]
        even = [index for index in self._extents.dimensions if config[index] % 2 == 0]

        def with_odd(indices: Sequence[int]) -> tuple[str, Config, Hard | None]:
            odd = tuple(value + 1 if i in indices else value for i, value in enumerate(config))
            return f"odd extents ({self._named(odd, indices)})", odd, None

        # All extents at once and, if the code refuses that, one by one.
        further = [with_odd([index]) for index in even] if len(even) > 1 else []
        for part in ([*trials, with_odd(even)] if even else trials, further):
            found = self._tried([(at, hard) for _, at, hard in part])
            yield from ((*trial, each) for trial, each in zip(part, found, strict=True))
            if not further or isinstance(found[-1], Checked):
                return

    def _tried(self, trials: Sequence[tuple[Config, Hard | None]]) -> list[Checked | Failure]:
        with self._host.locked():
            return overlap.together((self._trial(*trial) for trial in trials), self._at_once)

    def _named(self, config: Config, indices: Sequence[int]) -> str:
        names = self._task.case.parameters
        return ", ".join(f"{names[index]}={spell(config[index])}" for index in indices)

    def _trial(self, config: Config, hard: Hard | None) -> overlap.Steps[Checked | Failure]:
        task = _at(self._task, config)
        try:
            with self._host.worker_for(task) as side, scratch_folder() as folder:
                side.job = replace(side.job, hard_inputs=hard, own_weights=self._own_weights)
                side.open()
                checked = yield from overlap.asked(side, Requests.check)
                return (yield from verifying.against_rival(side, checked, folder, task.rival))
        except Failure as failure:
            return failure

    def _reason(self, failure: Failure, config: Config, hard: Hard | None) -> str:
        where = [str(hard)] if hard else []
        if config != self._task.case.config:
            where += [self._named(config, self._extents.dimensions or range(len(config)))]
        return f"with {' and '.join(where)}, {failure.reason}" if where else failure.reason

    def _failed(
        self, record: Record, failure: Failure, config: Config, hard: Hard | None = None
    ) -> Record:
        smallest, reason = None, failure.reason
        if _is_fault(failure):
            self._host.progress.stage("looking for a smaller failing case", [record.case])
            smallest, failure = self._smallest(config, hard, failure)
            reason = self._reason(failure, smallest, hard)
        check = Check.FAILED if failure.status is Status.MISMATCH else Check.UNCHECKED
        return replace(
            record, status=failure.status, reason=reason, check=check, failing_config=smallest
        )

    def _smallest(
        self, config: Config, hard: Hard | None, failure: Failure
    ) -> tuple[Config, Failure]:
        """Shrink each extent in turn: try 1, 2, 3, 5, 9 and so on until one fails, then bisect."""
        deadline = running_time() + _SEARCH_SECONDS
        for index in self._extents.dimensions:
            passes, growing = 0, True
            while passes + 1 < config[index] and running_time() < deadline:
                grown = max(2 * passes - 1, passes + 1)
                growing &= grown < config[index]
                value = grown if growing else (passes + config[index]) // 2
                (found,) = self._tried([(_with(config, index, value), hard)])
                if isinstance(found, Failure) and found.status is failure.status:
                    config, failure, growing = _with(config, index, value), found, False
                else:
                    passes = value
        return config, failure
