"""What a time is held against: the device's ceiling, and the engine's cost for a trivial call."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from typing import Any

from benchfw._core import machine
from benchfw._core.case import Case
from benchfw._core.dtypes import FLOATS
from benchfw._plan.grouping import Task
from benchfw._protocol import Failure, Job, PeakKernel, Requests
from benchfw._results.records import Ceiling, Traffic, is_traffic
from benchfw._run.host import Host, available_memory
from benchfw._run.processes.interpreters import base_interpreter, blas_environment, threads_of
from benchfw._run.processes.launcher import Interpreter, Worker
from benchfw._run.side import Side

_CEILING_SECONDS = 300.0


def measure_ceiling(host: Host, task: Task) -> Ceiling:
    if task.case.device != "cpu":
        with host.worker_for(task) as side:
            return side.ask(Requests.ceiling, side.job)
    job = Job(task.case, threads_of(task), memory=available_memory())
    with host.launcher.start(_interpreter(job.threads)) as worker:
        return worker.request(Requests.ceiling, job)(_CEILING_SECONDS)


class KernelWorkers(ExitStack):
    """Times the ceiling's own kernels on a CPU. Leaving it ends its workers."""

    def __init__(self, host: Host) -> None:
        super().__init__()
        self._host = host
        self._workers: dict[Interpreter, Worker] = {}

    def rates(
        self, kernel: PeakKernel, threads: int, tries: int, has_torch: bool = False
    ) -> list[float]:
        """The kernel's rate in each of `tries` runs.

        `has_torch` says that the group imports PyTorch anyway, whose products then replace NumPy's.
        """
        is_product = not is_traffic(kernel.kind)
        if is_product and (has_torch or kernel.kind not in ("float32", "float64")):
            interpreter = base_interpreter("torch", threads, None, ())
        else:
            interpreter = _interpreter(threads)
        if interpreter not in self._workers:
            launcher = self._host.launcher
            worker = launcher.start(launcher.with_imports_of(interpreter))
            self._workers[interpreter] = self.enter_context(worker)
        # Half of the memory, since the cases' own workers are alive at the same time.
        job = Job(Case("probe"), threads, memory=available_memory() // 2)
        worker = self._workers[interpreter]
        return worker.request(Requests.peak_rates, job, kernel, tries)(_CEILING_SECONDS)


def with_kinds(ceiling: Ceiling, host: Host, threads: int, kinds: Iterable[str]) -> Ceiling:
    """`ceiling` with a measured peak for each of `kinds`: a dtype, or traffic in main memory."""
    with KernelWorkers(host) as workers:
        for kind in kinds:
            ceiling = ceiling.raised(kind, None, max(workers.rates(PeakKernel(kind), threads, 8)))
    return ceiling


def _interpreter(threads: int) -> Interpreter:
    # glibc turns to non-temporal stores by the size of the host's cache, of which a virtual
    # machine has a part; below that size its copies reach two thirds of the memory's rate.
    streaming = f"glibc.cpu.x86_non_temporal_threshold={machine.cache_bytes() // 2 // threads}"
    env = blas_environment(1) | {"GLIBC_TUNABLES": streaming}
    return Interpreter(env=tuple(env.items()), modules=("numpy",))


class Ceilings:
    """Measures each ceiling once on a host, and each overhead once in a run. None is on disk."""

    def __init__(self, host: Host) -> None:
        self._host = host
        self._ceilings = host.ceilings
        self._attempts: set[tuple[Any, ...]] = set()
        self._overheads: dict[Case, float | None] = {}
        #: By a kernel and its threads: the factor by which honest code has surely beaten it.
        self.gains: dict[tuple[PeakKernel, int], float] = {}

    def interpreters(self, task: Task) -> list[Interpreter]:
        """The interpreter that will measure the task's ceiling, so that it can be started early."""
        threads = threads_of(task)
        is_needed = task.case.device == "cpu" and (threads,) not in self._ceilings
        return [_interpreter(threads)] if is_needed else []

    def ceiling(self, side: Side, remeasure: bool = False) -> Ceiling | None:
        """The ceiling of the side's device, with a peak for each dtype of its products if possible.

        With `remeasure`, it is measured a second time, once, and the higher figures are kept.
        """
        assert side.examined is not None
        case = _in_effect(side)
        if (found := self._measured(side, case, remeasure)) is None:
            return None
        for dtype in side.examined.workload.flops_by_dtype.keys() - found.gflops.keys():
            if not side.on_gpu:
                with self._notifying(case):
                    found = with_kinds(found, self._host, case.threads or 1, [dtype])
            elif dtype in FLOATS and (other := self._measured(side, replace(case, dtype=dtype))):
                found = replace(found, gflops={**other.gflops, **found.gflops})
        self._ceilings[_key(case)] = found
        return found

    def _measured(self, side: Side, case: Case, remeasure: bool = False) -> Ceiling | None:
        """On a GPU, each framework measures it with its own kernels, and the highest is kept."""
        key = _key(case)
        attempt = (key, side.task.engine.framework if side.on_gpu else None, remeasure)
        if attempt in self._attempts or (
            not side.on_gpu and not remeasure and key in self._ceilings
        ):
            return self._ceilings.get(key)
        self._attempts.add(attempt)
        with self._notifying(case):
            measured = measure_ceiling(self._host, replace(side.task, case=case))
            self._ceilings[key] = _higher(measured, self._ceilings.get(key))
        return self._ceilings.get(key)

    @contextmanager
    def _notifying(self, case: Case) -> Iterator[None]:
        self._host.progress.stage("measuring the ceiling")
        try:
            yield
        except Failure as failure:
            self._host.notify(f"cannot measure the ceiling of {case.device}: {failure.reason}")

    def note_rate(self, side: Side, kernel: PeakKernel, rate: float) -> None:
        """Raise the ceiling, which is measured already, to a rate that the device has reached."""
        key = _key(_in_effect(side))
        self._ceilings[key] = self._ceilings[key].raised(kernel.kind, kernel.size, rate)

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


def _in_effect(side: Side) -> Case:
    """Its case with the threads and the TF32 that are in effect."""
    assert side.examined is not None
    task, tf32 = side.task, side.examined.versions.get("tf32")
    case = replace(task.case, threads=threads_in_effect(side))
    if tf32:
        case = replace(case, options=tuple((dict(case.options) | {"tf32": tf32}).items()))
    return case


def threads_in_effect(side: Side) -> int:
    assert side.examined is not None
    return min(side.examined.threads or 1, threads_of(side.task))


def _key(case: Case) -> tuple[Any, ...]:
    if case.device == "cpu":
        return (case.threads,)
    return case.device, case.dtype, dict(case.options).get("tf32")


def _higher(new: Ceiling, old: Ceiling | None) -> Ceiling:
    if old is None:
        return new
    for size, rate in new.curve:
        old = old.raised(Traffic.COPY, size, rate)
    for dtype, rate in new.gflops.items():
        old = old.raised(dtype, None, rate)
    return old
