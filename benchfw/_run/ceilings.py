"""What a time is held against: the device's ceiling, and the engine's cost for a trivial call."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

from benchfw._core import machine
from benchfw._core.case import Case
from benchfw._plan.grouping import Task
from benchfw._protocol import Failure, Job, Requests
from benchfw._results.records import Ceiling
from benchfw._run.host import Host, available_memory
from benchfw._run.processes.interpreters import blas_environment, threads_of
from benchfw._run.processes.launcher import Interpreter
from benchfw._run.side import Side

_CEILING_SECONDS = 300.0


def measure_ceiling(host: Host, task: Task) -> Ceiling:
    if task.case.device != "cpu":
        with host.worker_for(task) as side:
            return side.ask(Requests.ceiling, side.job)
    job = Job(task.case, threads_of(task), memory=available_memory())
    with host.launcher.start(_interpreter(job.threads)) as worker:
        return worker.request(Requests.ceiling, job)(_CEILING_SECONDS)


def _interpreter(threads: int) -> Interpreter:
    # glibc turns to non-temporal stores by the size of the host's cache, of which a virtual
    # machine has a part; below that size its copies reach two thirds of the memory's rate.
    streaming = f"glibc.cpu.x86_non_temporal_threshold={machine.cache_bytes() // 2 // threads}"
    env = blas_environment(threads) | {"GLIBC_TUNABLES": streaming}
    return Interpreter(env=tuple(env.items()), modules=("numpy",))


class Ceilings:
    """Measures each ceiling once on a host, and each overhead once in a run. None is on disk."""

    def __init__(self, host: Host) -> None:
        self._host = host
        self._ceilings = host.ceilings
        self._attempts: set[tuple[Any, ...]] = set()
        self._overheads: dict[Case, float | None] = {}

    def interpreters(self, task: Task) -> list[Interpreter]:
        """What measuring its ceiling is going to need, to be imported beside its framework."""
        threads = threads_of(task)
        is_needed = task.case.device == "cpu" and (threads,) not in self._ceilings
        return [_interpreter(threads)] if is_needed else []

    def ceiling(self, side: Side, doubt: bool = False) -> Ceiling | None:
        """With `doubt`, it is measured a second time, once, and the higher figures are kept.

        So they are on a GPU, where each framework measures it with its own kernels.
        """
        assert side.examined is not None
        task, tf32 = side.task, side.examined.versions.get("tf32")
        case = replace(task.case, threads=min(side.examined.threads or 1, threads_of(task)))
        if tf32:  # As it was read back, whatever was asked for.
            case = replace(case, options=tuple((dict(case.options) | {"tf32": tf32}).items()))
        on_cpu = case.device == "cpu"
        key = (case.threads,) if on_cpu else (case.device, case.dtype, tf32)
        attempt = (key, on_cpu or task.engine.framework, doubt)
        if attempt in self._attempts or (on_cpu and not doubt and key in self._ceilings):
            return self._ceilings.get(key)
        self._attempts.add(attempt)
        self._host.progress.stage("measuring the ceiling")
        try:
            measured = measure_ceiling(self._host, replace(task, case=case))
            self._ceilings[key] = _higher(measured, self._ceilings.get(key))
        except Failure as failure:
            self._host.notify(f"cannot measure the ceiling of {case.device}: {failure.reason}")
        return self._ceilings.get(key)

    def overhead(self, task: Task) -> float | None:
        """µs for a trivial call on the task's engine."""
        case = replace(task.case, benchmark="probe", config=(1,), parameters=(), family="")
        # The engine's own code and data are as cold as the case's.
        case, calls = replace(case, dtype="float32"), 1 if case.cache == "cold" else 50
        if case not in self._overheads:
            self._overheads[case] = None
            with suppress(Failure), self._host.worker_for(replace(task, case=case)) as side:
                side.ask(Requests.open, replace(side.job, benchmark_source=None), probe=True)
                side.ask(Requests.start_timer)
                self._overheads[case] = min(side.block(calls).us_per_call for _ in range(8))
        return self._overheads[case]


def _higher(new: Ceiling, old: Ceiling | None) -> Ceiling:
    if old is None or dict(old.curve).keys() != dict(new.curve).keys():
        return new
    curve = tuple((size, max(a, b)) for (size, a), (_, b) in zip(new.curve, old.curve, strict=True))
    gflops = {dtype: max(rate, old.gflops.get(dtype, 0)) for dtype, rate in new.gflops.items()}
    return replace(new, curve=curve, gflops=gflops)
