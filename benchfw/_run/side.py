"""One case while it is being measured: its workers, its time-out and what is known so far."""

import os
import time
from dataclasses import replace
from statistics import fmean, median
from typing import Any

from benchfw._core import machine
from benchfw._results.records import Replicate, Status
from benchfw._run.plan import Task
from benchfw._run.processes import Interpreter, Launcher, Worker
from benchfw._run.request import Settings
from benchfw._worker.messages import Block, Examined, Failure, Job, Usage
from benchfw.engines._engine import ENGINES, FRAMEWORKS

_BLAS_THREADS = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
)


def blas_environment(threads: int) -> dict[str, str]:
    return dict.fromkeys(_BLAS_THREADS, str(threads))


def threads_of(task: Task) -> int:
    # Setting every core over it would make `--env OMP_NUM_THREADS=1,2` compare nothing.
    asked = dict(task.case.env).get("OMP_NUM_THREADS", "")
    return task.case.threads or (int(asked) if asked.isdecimal() else 0) or machine.cores()


def _preload(task: Task) -> list[str]:
    """The parent cannot ask a user's engine, so that gets what its framework's built-in ones do."""
    engines = [
        engine
        for engine in ENGINES.built_in.values()
        if (
            engine.framework == task.engine.framework
            if task.engine.source
            else engine.name == task.case.engine
        )
    ]
    options = {} if task.engine.source else dict(task.case.options)
    return list(dict.fromkeys(name for engine in engines for name in engine(options)._preload()))


def interpreter_of(task: Task) -> Interpreter:
    case, framework = task.case, FRAMEWORKS[task.engine.framework]
    env = blas_environment(threads_of(task)) if task.engine.framework == "numpy" else {}
    env |= dict(case.env)
    if case.allocator == "hugepages":
        if not machine.has_huge_pages():
            reason = "huge pages need glibc 2.35 and Linux with transparent huge pages turned on"
            raise Failure(Status.SKIPPED, reason)
        others = env.get("GLIBC_TUNABLES", os.environ.get("GLIBC_TUNABLES"))
        env["GLIBC_TUNABLES"] = ":".join(filter(None, [others, "glibc.malloc.hugetlb=1"]))
    modules = [framework.adapter.partition(":")[0], *_preload(task)]
    modules += [name for name in task.imports if name not in (task.engine.framework, "numpy")]
    return Interpreter(case.python, tuple(sorted(env.items())), tuple(modules))


class Side:
    def __init__(self, task: Task, settings: Settings, launcher: Launcher, memory: int) -> None:
        self.task, self._launcher, self._timeout = task, launcher, settings.timeout
        self.job = Job(
            task.case,
            threads_of(task),
            settings.seed,
            task.engine.source,
            task.benchmark.source,
            memory,
            settings.dynamic_shapes,
        )
        self.worker: Worker | None = None
        self.examined: Examined | None = None
        self.failure: Failure | None = None
        self.replicates: list[Replicate] = []
        self.usages: list[Usage] = []
        self.notes: list[str] = []
        #: Seconds in this case's workers, which is what the time-out limits.
        self.spent = 0.0
        self._round_began = self._last_round = 0.0
        self._blocks: list[Block] = []
        self._calls_per_block = 0

    def start(self) -> None:
        """Take a fresh worker."""
        self._round_began = self.spent
        self.worker = self._launcher.start(interpreter_of(self.task))

    def ask(self, method: str, *arguments: Any) -> Any:
        assert self.worker is not None
        start = time.monotonic()
        try:
            return self.worker.ask(method, *arguments, timeout=self._timeout - self.spent)
        except Failure as failure:
            if failure.status is Status.TIMEOUT:
                reason = f"not finished after {self._timeout:g} s; --timeout allows more"
                raise Failure(Status.TIMEOUT, reason) from None
            raise
        finally:
            self.spent += time.monotonic() - start

    def stop(self) -> None:
        if self.worker is not None:
            self.worker.close()
            self.worker = None

    def examine(self) -> Examined:
        self.start()
        self.ask("open", self.job)
        examined: Examined = self.ask("examine")
        self.examined = examined
        self.job = replace(self.job, output_types=examined.output_types)
        return examined

    @property
    def rough_us(self) -> float:
        if self.replicates:
            return median(self.replicates[-1].samples_us)
        assert self.examined is not None
        return self.examined.rough_us

    @property
    def peak_memory(self) -> int:
        """A replicate's; until there is one, the checking process's, which is higher."""
        assert self.examined is not None
        return max((usage.peak_memory for usage in self.usages), default=self.examined.peak_memory)

    @property
    def has_time_for_a_round(self) -> bool:
        """A healthy case should end with fewer replicates, not with a time-out."""
        return not self.replicates or self.spent + 2 * self._last_round + 1 < self._timeout

    def warm_up(self, blocks_in_all: int) -> None:
        assert self.examined is not None
        least_block = -(-self.examined.least_calls // blocks_in_all)
        self._calls_per_block = self.ask("warm_up", self.rough_us, least_block)
        self._blocks = []

    def time_block(self) -> None:
        self._blocks.append(self.ask("block"))

    def finish_replicate(self, round: int, busy_share: float) -> None:
        self.usages.append(self.ask("usage"))
        system = sum(block.system_seconds for block in self._blocks)
        total = system + sum(block.user_seconds for block in self._blocks)
        self.replicates.append(
            Replicate(
                round,
                self._calls_per_block,
                tuple(block.us_per_call for block in self._blocks),
                fmean(block.faults_per_call for block in self._blocks),
                system / total if total else 0.0,
                busy_share,
            )
        )
        self._last_round = self.spent - self._round_began
