"""One case while it runs: its workers, its time-out and what its check has found."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from time import perf_counter

from benchfw._plan.grouping import Task
from benchfw._plan.request import Settings
from benchfw._protocol import (
    Block,
    CheckSize,
    Examined,
    Failure,
    Job,
    Method,
    P,
    Reply,
    Requests,
)
from benchfw._results.records import Status
from benchfw._run.processes.interpreters import interpreter_of, threads_of
from benchfw._run.processes.launcher import Interpreter, Launcher, Worker
from benchfw._run.processes.suspension import running_time, time_stopped


class Side:
    """Runs one case in one fresh worker after another."""

    def __init__(self, task: Task, settings: Settings, launcher: Launcher, memory: int) -> None:
        self.task, self.settings, self.launcher = task, settings, launcher
        self.job = Job(
            task.case,
            threads_of(task),
            settings.seed,
            task.engine.source,
            task.benchmark.source,
            memory,
            settings.dynamic_shapes,
            check=CheckSize.OFF if task.checked else settings.check,
            tolerance=settings.tolerance,
            role=task.role,
            step=task.step,
            registered_as=task.benchmark.registered_as or task.benchmark.name,
            tree=task.tree,
            lists_files=task.on_files is not None,
            draws=launcher.draws.address(memory),
            compile_cache=task.cache,
            # Heats overlap first calls, and only the winners of `--fastest` show rates.
            starts_compiler=not task.has_heat,
            counts_work=not task.has_heat or None not in (task.min_snr, task.from_heat),
            rewrite=task.rewrite,
        )
        self.on_gpu = task.case.device != "cpu"
        self.worker: Worker | None = None
        self.examined: Examined | None = None
        #: Whether its checks can run beside others, which its first call shows.
        self.may_overlap = False
        #: The digest of the files that it uses from its revision.
        self.revision_digest: str | None = None
        self.failure = Failure(Status.SKIPPED, task.skip) if task.skip else None
        #: The calls that the worker has made, and the most after which results were checked again.
        self.calls, self.rechecked_calls = 0, 0.0
        #: The worker's latest block; None until its timer has been started.
        self.latest: Block | None = None
        #: Seconds in this case's workers, which is what the time-out limits.
        self.spent = 0.0
        #: When the time-out ends the latest request.
        self._deadline = 0.0
        #: The start and end of each time that it was `held`, by `perf_counter`.
        self.holds: list[tuple[float, float]] = []

    def interpreter(self) -> Interpreter:
        return interpreter_of(self.task)

    def start(self) -> None:
        """Take a fresh worker."""
        self.calls, self.latest = 0, None
        self.launcher.gpu_workers.make_room(self.task.case.device)
        self.worker = self.launcher.start(self.interpreter())

    def open(self) -> None:
        """Have the worker, or a fresh one if there is none, load the case."""
        if self.worker is None or self.is_evicted:
            self.start()
        is_exclusive = self.ask(Requests.open, self.job)
        if self.worker and self.on_gpu:
            self.launcher.gpu_workers.add(self.task.case.device, self.worker, is_exclusive)

    @property
    def is_evicted(self) -> bool:
        """Whether its worker was ended to free its GPU. The next request then gets a new one."""
        return self.worker is not None and self.worker.is_evicted

    def _replace_worker(self) -> None:
        had_timer = self.latest is not None
        self.open()
        if had_timer:
            self.latest = self.ask(Requests.start_timer)

    def fail(self, failure: Failure) -> None:
        self.failure = failure
        self.stop()

    @contextmanager
    def isolated(self, alone: bool = False) -> Iterator[None]:
        """For a step of this side, which is paused between its steps. Its failure is its own."""
        try:
            if self.worker:
                self.worker.resume()
            yield
            if self.worker and not alone:
                self.worker.pause()
        except Failure as failure:
            self.fail(failure)

    @contextmanager
    def held(self) -> Iterator[None]:
        """Its worker, which is busy with a request, stands still meanwhile, off its time-out."""
        assert self.worker is not None
        start, clock = running_time(), perf_counter()
        self.worker.pause()
        try:
            yield
        finally:
            self.worker.resume()
            self.holds.append((clock, perf_counter()))
            self._deadline += running_time() - start
            self.spent -= running_time() - start

    @contextmanager
    def on_own_time(self, share: float = 1) -> Iterator[None]:
        """For work that does not count against the time-out, and may take that share of one."""
        spent, self.spent = self.spent, (1 - share) * self.settings.timeout
        try:
            yield
        finally:
            self.spent = spent

    def ask(self, method: Method[P, Reply], *arguments: P.args, **keywords: P.kwargs) -> Reply:
        return self.request(method, *arguments, **keywords)()

    def request(
        self, method: Method[P, Reply], *arguments: P.args, **keywords: P.kwargs
    ) -> Callable[[], Reply]:
        """Set the worker going. Call the result to wait for its reply."""
        if self.is_evicted:
            self._replace_worker()
        assert self.worker is not None
        start, timeout = running_time(), self.settings.timeout
        self._deadline = start + self.time_left
        receive = self.worker.request(method, *arguments, **keywords)

        def wait() -> Reply:
            try:
                return receive(self._deadline - running_time())
            except Failure as failure:
                if failure.status is Status.TIMEOUT:
                    reason = f"not finished after {timeout:g} s; --timeout allows more"
                    raise Failure(Status.TIMEOUT, reason) from None
                raise
            finally:
                self.spent += running_time() - start

        return wait

    @property
    def is_overdue(self) -> bool:
        return running_time() >= self._deadline

    @property
    def time_left(self) -> float:
        return self.settings.timeout - self.spent

    def block(self, calls: int, lead_in: int = 0) -> Block:
        """One that a stop of the run has fallen into is timed again."""
        stopped = time_stopped()
        block = replace(self.ask(Requests.block, calls, lead_in), calls_before=self.calls + lead_in)
        self.calls, self.latest = block.calls_made, block
        return block if time_stopped() == stopped else self.block(calls, lead_in)

    def stop(self) -> None:
        if self.worker is not None:
            self.worker.close()
            self.worker = None

    def take(self, examined: Examined) -> None:
        """Keep what the examination found, and tell later workers what they need of it."""
        self.examined = examined
        self.job = replace(
            self.job,
            output_types=examined.output_types,
            changed_inputs=examined.changed_inputs,
            results_in=examined.results_in,
            kernels=examined.kernels,
            constants=examined.constants,
        )


@contextmanager
def fresh_side(task: Task, like: Side) -> Iterator[Side]:
    side = Side(task, like.settings, like.launcher, like.job.memory or 0)
    try:
        yield side
    finally:
        side.stop()


def interpreters_of(sides: Sequence[Side]) -> list[Interpreter]:
    found = []
    for side in sides:
        with suppress(Failure):  # Starting the side reports it.
            found.append(side.interpreter())
    return found
