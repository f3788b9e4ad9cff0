"""Runs groups on this machine, and turns what was measured into records."""

import math
import platform
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cache
from typing import Any, Self

import psutil

from benchfw._core import machine
from benchfw._core.case import Case
from benchfw._core.version import VERSION
from benchfw._results import guards, statistics
from benchfw._results.records import (
    Ceiling,
    Check,
    Comparison,
    Kernel,
    Record,
    Replicate,
    Status,
    Verdict,
)
from benchfw._results.stopping import StoppingRule
from benchfw._run.catalogue import Notify
from benchfw._run.interpreters import blas_environment, threads_of
from benchfw._run.lock import machine_lock
from benchfw._run.plan import Group, Task
from benchfw._run.processes import Interpreter, Launcher
from benchfw._run.questions import Questions, kernel, plain
from benchfw._run.request import Settings
from benchfw._run.rounds import Rounds
from benchfw._run.side import Side
from benchfw._worker import describe
from benchfw._worker.messages import Failure, Job
from benchfw.engines._engine import ENGINES

_CEILING_SECONDS = 300.0
#: This many of the latest cases show how the machine scatters.
_RECENT = 6
_TWO_SPEEDS = (
    "some processes keep taking page faults and others take none, by the luck of the heap's "
    "layout; the time lies between them, and your own loop may get either"
)


def available_memory() -> int:
    return min(psutil.virtual_memory().available, machine.memory_headroom())


@cache
def host_environment() -> dict[str, str]:
    total = min(psutil.virtual_memory().total, machine.memory_limit() or 2**63)
    return {
        "cpu": machine.cpu_name(),
        "cores": str(machine.cores()),
        "memory": machine.gibibytes(total),
        "os": f"{platform.system()} {platform.release().partition('-')[0]} {platform.machine()}",
        "benchfw": VERSION,
        "host": machine.host_digest(),
    }


class Host:
    """Ceilings are measured once for each host object and never stored, so none can go stale."""

    def __init__(self, settings: Settings, notify: Notify) -> None:
        self.settings = settings
        self._notify = cache(notify)
        self._launcher = Launcher(settings.verbose)
        self._ceilings: dict[tuple[Any, ...], Ceiling | None] = {}
        self._doubted: set[tuple[Any, ...]] = set()
        self._overheads: dict[Case, float | None] = {}
        self._recent: list[list[Replicate]] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._launcher.trim(0)

    def locked(self) -> Any:
        return machine_lock(self._notify)

    def run(self, group: Group) -> list[Record]:
        """A record for each of the group's tasks, in their order."""
        with self.locked():
            self._launcher.trim()
            memory, settings = available_memory(), self.settings
            sides = [Side(task, settings, self._launcher, memory) for task in group.tasks]
            rule = StoppingRule(settings.budget, settings.least_effect, settings.comparisons)
            questions = Questions(sides, rule, self._recent)
            Rounds(questions, self._launcher, memory).run(group.same_values)
            records = [self._record(side, questions) for side in sides]
            self._recent = [*self._recent, *(s.replicates for s in questions.measured)][-_RECENT:]
        if group.axis is None:
            return records
        return [
            replace(record, comparison=self._comparison(group.axis, questions, side, records[0]))
            for side, record in zip(sides, records, strict=True)
        ]

    @contextmanager
    def worker_for(self, task: Task) -> Iterator[Side]:
        """A fresh worker in the task's environment, for requests other than timing."""
        side = Side(task, self.settings, self._launcher, available_memory())
        try:
            side.start()
            yield side
        finally:
            side.stop()

    def environment(self, task: Task) -> dict[str, str]:
        """What a record of this task would say. Raises `Failure` if its framework cannot start."""
        with self.worker_for(task) as side:
            return host_environment() | side.ask("versions", side.job)

    def _record(self, side: Side, questions: Questions) -> Record:
        task, examined = side.task, side.examined
        record = Record(
            task.case,
            Status.OK,
            threads=side.job.threads,
            environment=host_environment() | dict(examined.versions if examined else {}),
            source=task.benchmark.digest,
        )
        if side.failure:
            failure = self._classified(side.failure, task)
            check = Check.FAILED if failure.status is Status.MISMATCH else Check.UNCHECKED
            return replace(record, status=failure.status, reason=failure.reason, check=check)
        assert examined is not None
        notes = [*examined.notes, *_thread_notes(side.job.threads, examined.threads)]
        if side.fault_share >= guards.MANY_FAULTS and guards.has_two_speeds(side.replicates):
            notes.append(_TWO_SPEEDS)
        if kernel(side) is None:
            notes.append(f"no time for the kernel alone: {_why_no_kernel(side)}")
        twin = _shown_twin(side)
        record = replace(
            record,
            check=examined.checked.check,
            checked_against=examined.checked.against,
            checked_config=examined.checked.config,
            replicates=tuple(side.replicates),
            time=questions.time(side),
            kernel=Kernel(questions.time(twin), tuple(twin.replicates)) if twin else None,
            threads=examined.threads,
            workload=examined.workload,
            first_call_us=examined.first_call_us,
            peak_memory_bytes=side.usages[-1].peak_memory or None,
            recompiles=side.usages[-1].recompiles,
            flags=examined.flags,
            notes=tuple(notes),
        )
        return self._guarded(record, task)

    def _guarded(self, record: Record, task: Task) -> Record:
        overhead = None
        if record.workload.sol is not None:
            threads = min(record.threads or 1, threads_of(task))
            record = replace(record, machine=self.ceiling(task, threads))
            if guards.above_ceiling(record):  # A disturbed ceiling must not accuse anyone.
                record = replace(record, machine=self.ceiling(task, threads, doubt=True))
            small = (record.us or 0) < guards.MOST_OVERHEAD_US
            if small and (record.workload.sol or 0) >= guards.TRIVIAL_BYTES:
                overhead = self._overhead(task)
        flags = (*record.flags, *guards.timing_flags(record, overhead))
        return replace(
            record, flags=flags, page_fault_share=guards.page_fault_share(record.replicates)
        )

    def _classified(self, failure: Failure, task: Task) -> Failure:
        """Code that fails on this framework's tensors and works on PyTorch's is PyTorch code."""
        portable = task.benchmark.source is not None and task.benchmark.framework is None
        if not (failure.foreign and portable and task.engine.framework != "torch"):
            return failure
        case = replace(task.case, engine="pt", options=())
        on_torch = Task(case, task.benchmark, describe.engine_info(ENGINES.built_in["pt"], None))
        with suppress(Failure), self.worker_for(on_torch) as side:
            side.ask("open", side.job)
            side.ask("check")
            reason = f"it uses PyTorch's tensor methods, which this engine lacks ({failure.reason})"
            return Failure(Status.SKIPPED, reason)
        return failure

    def ceiling(self, task: Task, threads: int, doubt: bool = False) -> Ceiling | None:
        """With `doubt`, it is measured a second time, once, and the higher figures are kept."""
        case = task.case
        key = (threads,) if case.device == "cpu" else (case.device, case.dtype)
        if key in self._ceilings and (not doubt or key in self._doubted):
            return self._ceilings[key]
        if doubt:
            self._doubted.add(key)
        try:
            measured = self.measure_ceiling(replace(task, case=replace(case, threads=threads)))
            self._ceilings[key] = _higher(measured, self._ceilings.get(key))
        except Failure as failure:
            self._notify(f"cannot measure the ceiling of {case.device}: {failure.reason}")
        return self._ceilings.setdefault(key, None)

    def measure_ceiling(self, task: Task) -> Ceiling:
        if task.case.device != "cpu":
            with self.worker_for(task) as side:
                return side.ask("ceiling", side.job)
        threads = threads_of(task)
        job = Job(task.case, threads, memory=available_memory())
        # glibc turns to non-temporal stores by the size of the host's cache, of which a virtual
        # machine has a part; below that size its copies reach two thirds of the memory's rate.
        streaming = f"glibc.cpu.x86_non_temporal_threshold={machine.cache_bytes() // 2 // threads}"
        env = blas_environment(threads) | {"GLIBC_TUNABLES": streaming}
        interpreter = Interpreter(env=tuple(env.items()))
        with self._launcher.start(interpreter) as worker:
            return worker.ask("ceiling", job, timeout=_CEILING_SECONDS)

    def _overhead(self, task: Task) -> float | None:
        """µs for a trivial call on the task's engine."""
        case = replace(task.case, benchmark="probe", config=(1,), parameters=(), family="")
        case = replace(case, cache="warm", dtype="float32")
        if case not in self._overheads:
            self._overheads[case] = None
            with suppress(Failure), self.worker_for(replace(task, case=case)) as side:
                side.ask("open_probe", replace(side.job, benchmark_source=None))
                side.ask("start_timer")
                self._overheads[case] = min(side.ask("block", 50).us_per_call for _ in range(8))
        return self._overheads[case]

    def _comparison(
        self, axis: str, questions: Questions, side: Side, baseline: Record
    ) -> Comparison:
        comparison, base = Comparison(axis, baseline.case.key), questions.sides[0]
        if side is base or (ratio := questions.ratio(plain, side, base)) is None:
            return comparison
        assert side.examined is not None
        verdict, calls = statistics.verdict(ratio, self.settings.least_effect), None
        if side.task.engine.compiles and axis == "engine" and verdict is Verdict.FASTER:
            extra = side.examined.first_call_us - (baseline.first_call_us or 0)
            calls = max(1, 1 + math.ceil(extra / ((baseline.us or 0) * (1 - ratio.value))))
        comparison = replace(comparison, ratio=ratio, verdict=verdict, break_even_calls=calls)
        if ratio := questions.ratio(kernel, side, base):
            verdict = statistics.verdict(ratio, self.settings.least_effect)
            comparison = replace(comparison, kernel_ratio=ratio, kernel_verdict=verdict)
        return comparison


def _thread_notes(asked: int, in_effect: int) -> Iterator[str]:
    if in_effect != asked:
        yield f"its own code changed the thread count from {asked} to {in_effect}"
    if in_effect > (cores := min(asked, machine.cores())):
        yield f"{in_effect} threads share {cores} core{'s' * (cores > 1)}"


def _shown_twin(side: Side) -> Side | None:
    """With next to no faults the plain time is the kernel's, unless the twin knows it better."""
    twin = side.twin
    if twin is None or kernel(side) is not twin:
        return None
    better = len(twin.replicates) > len(side.replicates)
    return twin if better or side.fault_share >= guards.FEW_FAULTS else None


def _why_no_kernel(side: Side) -> str:
    if side.twin and side.twin.failure:
        return side.twin.failure.reason
    return "it takes page faults even when malloc reuses memory, so it gets its memory elsewhere"


def _higher(new: Ceiling, old: Ceiling | None) -> Ceiling:
    if old is None or len(old.curve) != len(new.curve):
        return new
    curve = tuple((size, max(a, b)) for (size, a), (_, b) in zip(new.curve, old.curve, strict=True))
    gflops = {dtype: max(rate, old.gflops.get(dtype, 0)) for dtype, rate in new.gflops.items()}
    return replace(new, curve=curve, gflops=gflops)
