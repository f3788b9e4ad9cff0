"""One case while it is being measured: its workers, its time-out and what is known so far."""

import mmap
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from benchfw._core.machine import can_reuse_memory
from benchfw._plan.grouping import Task
from benchfw._plan.request import Settings
from benchfw._protocol import (
    Block,
    Examined,
    Failure,
    Footprint,
    Job,
    Method,
    P,
    Reply,
    Requests,
    Role,
    Usage,
)
from benchfw._results import guards
from benchfw._results.records import Replicate, Status
from benchfw._results.statistics import has_slow_blocks, skew
from benchfw._run.on_device import OnDevice
from benchfw._run.processes.interpreters import interpreter_of, threads_of
from benchfw._run.processes.launcher import Interpreter, Launcher, Worker
from benchfw._run.processes.suspension import running_time, time_stopped
from benchfw._run.sampling import Sampler
from benchfw._run.warm_up import WarmUp, warm_up

#: From this much traffic on, the layout of the heap decides whether calls take page faults.
_LARGE_BYTES = 2 << 20
#: glibc maps blocks from this size on one by one, so its heap has no room for them.
_MAPPED_BYTES = 32 << 20
#: The first process makes the most calls. With this skew, the others make enough to confirm it.
_SUSPECT_SKEW = 0.15


class Side:
    """Measures one case in one fresh worker after another, and keeps their replicates."""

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
            check=settings.check,
            tolerance=settings.tolerance,
            role=task.role,
            registered_as=task.benchmark.name,
            tree=task.tree,
        )
        self.reuses_memory = task.case.allocator == "reuse"
        self.worker: Worker | None = None
        self.examined: Examined | None = None
        #: Of the files that it uses from its revision.
        self.revision_digest: str | None = None
        self.failure = Failure(Status.SKIPPED, task.skip) if task.skip else None
        self.replicates: list[Replicate] = []
        self.usages: list[Usage] = []
        self.twin: Twin | None = None
        self.on_device = OnDevice(self) if task.case.device != "cpu" else None
        #: The calls that the worker has made, and the most after which results were checked again.
        self.calls, self.rechecked_calls = 0, 0.0
        #: The worker's latest call before its warm-up.
        self.latest: Block | None = None
        #: The first process's, which found how many calls a slow start lasts.
        self.first_warm_up: WarmUp | None = None
        #: Cases whose slow start is taken for this one's, until it has warmed up itself.
        self.alike: Sequence[Side] = ()
        #: Seconds in this case's workers, which is what the time-out limits.
        self.spent = 0.0
        #: This side's part of the rounds' wall-clock time, which is what the budget limits.
        self.seconds = 0.0
        #: Seconds in the latest replicate's worker.
        self.last_round = self._round_began = 0.0
        self._as_measured: list[Replicate] = []
        #: Each process's, in the steady part of its warm-up or in its timed blocks.
        self._skews: list[float] = []

    def interpreter(self) -> Interpreter:
        return interpreter_of(self.task)

    def start(self) -> None:
        """Take a fresh worker."""
        self._round_began, self.calls = self.spent, 0
        self.worker = self.launcher.start(self.interpreter())

    def open(self) -> None:
        """Have the worker, or a fresh one if there is none, load the case."""
        if self.worker is None:
            self.start()
        self.ask(Requests.open, self.job)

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
        assert self.worker is not None
        start, timeout = running_time(), self.settings.timeout
        receive = self.worker.request(method, *arguments, **keywords)

        def wait() -> Reply:
            try:
                return receive(timeout - self.spent - (running_time() - start))
            except Failure as failure:
                if failure.status is Status.TIMEOUT:
                    reason = f"not finished after {timeout:g} s; --timeout allows more"
                    raise Failure(Status.TIMEOUT, reason) from None
                raise
            finally:
                self.spent += running_time() - start

        return wait

    def block(self, calls: int, lead_in: int = 0) -> Block:
        """One that a stop of the run has fallen into is timed again."""
        self.calls += calls + lead_in
        stopped = time_stopped()
        block = self.ask(Requests.block, calls, lead_in)
        return block if time_stopped() == stopped else self.block(calls, lead_in)

    def stop(self) -> None:
        if self.worker is not None:
            self.worker.close()
            self.worker = None

    def take(self, examined: Examined) -> None:
        """Keep what the examination found, and tell later workers what they need of it."""
        self.examined = examined
        traffic = examined.workload.sol or 2 * self._largest_output()
        shuffle = traffic >= _LARGE_BYTES and not (self.reuses_memory or self.on_device)
        self.job = replace(
            self.job,
            output_types=examined.output_types,
            changed_inputs=examined.changed_inputs,
            kernels=examined.kernels,
            shuffle_heap=shuffle,
        )

    def _largest_output(self) -> int:
        assert self.examined is not None
        return max((y.nbytes for types in self.examined.output_types for y in types), default=0)

    @property
    def fault_share(self) -> float:
        return guards.page_fault_share(self.replicates) if self.replicates else 0.0

    @property
    def footprint(self) -> Footprint:
        """A replicate's; until there is one, the checking process's, which is higher."""
        assert self.examined is not None
        seen = [usage.footprint for usage in self.usages] or [self.examined.footprint]
        return Footprint(max(each.host for each in seen), max(each.device for each in seen))

    @property
    def timed_in(self) -> "Side":
        """The side whose rounds give it replicates, as for `OnDevice`."""
        return self

    @property
    def has_time_for_a_round(self) -> bool:
        """A healthy case should end with fewer replicates, not with a time-out."""
        return not self.replicates or self.spent + 2 * self.last_round + 1 < self.settings.timeout

    @property
    def may_start_beside_others(self) -> bool:
        """A first call on a GPU, or of users' code, may choose its kernels by timing them."""
        task = self.task
        is_users = task.benchmark.source and task.role is not Role.OP
        return not (self.on_device or is_users or task.engine.source)

    @property
    def _least_replicates(self) -> int:
        return 1 if self.settings.budget == 0 else 2

    def _slow_calls(self) -> int | None:
        known = (side.first_warm_up for side in (self, *self.alike))
        return next((warm.slow_calls for warm in known if warm), None)

    def warm_up(self) -> Sampler:
        """Bring the worker to its steady state, and return what times it there."""
        assert self.examined is not None and self.latest is not None
        seconds = (self.settings.timeout - self.spent) / 3
        warm = warm_up(self.block, self.latest, self._slow_calls(), seconds)
        self.first_warm_up = self.first_warm_up or warm
        self.latest = warm.blocks[-1]
        clean = warm.usable(self.reuses_memory) or warm.steady
        self._skews.append(skew([block.us_per_call for block in clean]))
        return Sampler(
            self.block,
            warm,
            least_calls=self.examined.least_calls / self._least_replicates,
            cold=self.task.case.cache == "cold",
            uneven=has_slow_blocks(self._skews) or self._skews[0] > _SUSPECT_SKEW,
            reuses_memory=self.reuses_memory,
        )

    def add(self, replicate: Replicate) -> None:
        self.usages.append(self.ask(Requests.usage))
        self.last_round = self.spent - self._round_began
        self._as_measured.append(replicate)
        self._skews[-1] = max(self._skews[-1], skew(replicate.samples_us))
        slow = has_slow_blocks(self._skews)
        self.replicates = [replace(r, uneven=r.uneven or slow) for r in self._as_measured]


class Twin(Side):
    """A side's case with freed memory reused, which shows its kernel without page faults.

    Where it can, it switches malloc over in a worker like the side's, or in that very one when the
    side is done with it. Otherwise its workers are those of `--allocator=reuse`.
    """

    def __init__(self, side: Side) -> None:
        super().__init__(side.task, side.settings, side.launcher, 0)
        self.side, self.examined, self.reuses_memory = side, side.examined, True
        self.job = replace(side.job, shuffle_heap=False)
        # A switched heap has to grow to many times such a block before it has room for the next.
        faulted = max((r.faults_per_call for r in side.replicates), default=0) * mmap.PAGESIZE
        small = self._largest_output() < _MAPPED_BYTES and faulted < 8 * _MAPPED_BYTES
        self._switches = small and can_reuse_memory()
        self._took_over = False

    @property
    def is_usable(self) -> bool:
        """One process may just have been growing still, so it takes two to give up."""
        young = len(self.replicates) < self._least_replicates and self.has_time_for_a_round
        return not self.failure and (young or self.fault_share < guards.MANY_FAULTS)

    def interpreter(self) -> Interpreter:
        return interpreter_of(self.task, reuse=not self._switches)

    def take_over(self) -> None:
        """Go on in the side's worker, if it has one and that can be switched."""
        self._took_over = self._switches and self.side.worker is not None
        if self._took_over:
            self._round_began, self.latest = self.spent, self.side.latest
            self.calls = self.side.calls
            self.worker, self.side.worker = self.side.worker, None

    def _slow_calls(self) -> int | None:
        first = self.side.first_warm_up
        if self._took_over:
            return 0
        return first.slow_calls_without_faults if first else None

    def warm_up(self) -> Sampler:
        if self._switches:
            self.ask(Requests.reuse_memory)
        return super().warm_up()

    def add(self, replicate: Replicate) -> None:
        if self._switches and guards.page_fault_share([replicate]) >= guards.MANY_FAULTS:
            self._switches = False
        else:
            super().add(replicate)
