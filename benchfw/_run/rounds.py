"""Measures a group: each side is examined, then timed in rounds of fresh, interleaved processes."""

import random
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from typing import Self

import psutil

from benchfw._core import cuda, machine
from benchfw._core.scratch import scratch_folder
from benchfw._protocol import Requests
from benchfw._results.kinds import LOOP, REUSED, TimeKind
from benchfw._run import overlap, verifying
from benchfw._run.estimates import Estimates, Need
from benchfw._run.examining import Examining
from benchfw._run.losses import Losses
from benchfw._run.processes.launcher import MOST_AT_ONCE, Launcher
from benchfw._run.processes.suspension import running_time
from benchfw._run.progress import Progress
from benchfw._run.shares import Shares, borrow_flops
from benchfw._run.side import interpreters_of
from benchfw._run.timed_side import TimedSide

#: For calls this slow the examining process is also the first replicate. For faster ones the
#: check leaves malloc in a state that a user's process would not be in, which shows in the time.
_EXAMINER_TIMES_ABOVE_US = 200e3
#: Sides run together if they take no more than this share of the free memory.
_FILL = 0.7


class _OtherProcesses:
    """How much of our cores everything but this run has taken since construction."""

    def __init__(self, sides: Sequence[TimedSide]) -> None:
        self._workers = [side.worker for side in sides if side.worker]
        self._cpus = machine.allowed_cpus()
        self._start, self._used = time.monotonic(), self._seconds()

    def _seconds(self) -> float:
        every = psutil.cpu_times(percpu=True)
        times = [every[cpu] for cpu in self._cpus if cpu < len(every)]
        busy = sum(
            t.user + t.system + getattr(t, "nice", 0) + getattr(t, "steal", 0) for t in times
        )
        return busy - time.process_time() - sum(worker.cpu_seconds() for worker in self._workers)

    def share(self) -> float:
        # The counters tick every 10 ms, which short replicates must not mistake for load.
        seconds = self._seconds() - self._used - 0.01
        return min(max(seconds / (time.monotonic() - self._start) / len(self._cpus), 0.0), 1.0)


class Rounds:
    """Examines a group's sides, then runs rounds of replicates. Leaving it ends their workers."""

    def __init__(
        self,
        estimates: Estimates,
        launcher: Launcher,
        memory: int,
        progress: Progress,
        shares: Shares | None = None,
    ) -> None:
        """`memory` is what all sides may take together."""
        self.sides, self._estimates = estimates.sides, estimates
        self._launcher, self._memory, self._progress = launcher, memory, progress
        # Not the run's seed: the same order in every run would turn its effect into a bias.
        self._random = random.Random()
        self._rounds = 0
        self._shares, self._turn_seconds = shares, 0.0

    def __enter__(self) -> Self:
        self._cleanup = ExitStack()
        self._folder = self._cleanup.enter_context(scratch_folder())
        for side in self.sides:
            self._cleanup.callback(side.stop)
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def examine(self) -> None:
        losses = Losses(self.sides)
        for side in Examining(self.sides, self._folder, self._progress):
            borrow_flops(side, self.sides)
            with side.isolated():
                losses.measure(side)
            if side.worker and side.examined and side.examined.rough_us > _EXAMINER_TIMES_ABOVE_US:
                self._progress.stage("timing", [side.task.case])
                with side.isolated():
                    start = self._own_time()
                    side.latest = side.ask(Requests.start_timer)
                    self._time([side], 0)
                    side.charge(self._own_time() - start)
                    self._retire(side)
            side.stop()

    def go_on(self) -> bool:
        """Run another round, unless the estimates need no more."""
        if needs := self._estimates.needs():
            self._rounds += 1
            self._round(needs, self._rounds)
        return bool(needs)

    def _retire(self, side: TimedSide) -> None:
        """End a worker that has been timed."""
        if side.keeps_worker:
            return
        with side.isolated():
            verifying.recheck(side)
        side.stop()

    def _round(self, needs: Sequence[Need], round: int) -> None:
        needed = dict(needs)
        sides = [side for side in self.sides if side in needed]
        for batch in self._batches(self._random.sample(sides, len(sides))):
            batch = [side for side in sides if side in batch]
            self._progress.stage(f"round {round}", [side.task.case for side in batch])
            self._replicate([side for side in batch if (side, LOOP) in needs], LOOP, round)
            needs = [*needs, *self._estimates.add_reused()]
            again = [side for side in batch if (side, REUSED) in needs]
            for side in batch:
                if not (side in again and side.can_go_on_with(REUSED)):
                    self._retire(side)
            self._replicate([side for side in again if not side.failure], REUSED, round)
            for side in again:
                self._retire(side)

    def _replicate(self, sides: Sequence[TimedSide], kind: TimeKind, round: int) -> None:
        # With one layout, the sides share their luck with page faults.
        heap_seed = self._random.getrandbits(32)
        for side in sides:
            side.turn_to(kind, heap_seed)
        self._launcher.prepare(interpreters_of(sides))
        start = self._own_time()
        self._start([side for side in sides if side.worker is None])
        self._time([side for side in sides if side.worker], round)
        elapsed, worked = self._own_time() - start, sum(side.last_round[kind] for side in sides)
        for side in sides:
            side.charge(elapsed * side.last_round[kind] / (worked or 1))

    def _start(self, batch: Sequence[TimedSide]) -> None:
        """Give each side a worker and have that make its first call, which no clock depends on."""

        def started(side: TimedSide) -> overlap.Steps[None]:
            with side.isolated():
                side.open()
                side.latest = yield from overlap.asked(side, Requests.start_timer)

        together = all(side.may_start_beside_others for side in batch)
        in_random_order = self._random.sample(batch, len(batch))
        overlap.together(map(started, in_random_order), machine.cores() if together else 1)

    def _batches(self, sides: Sequence[TimedSide]) -> Iterator[list[TimedSide]]:
        """Sides take turns if they are too many, or cannot share the memory or their GPU."""
        batch: list[TimedSide] = []
        for side in sides:
            if len(batch) == MOST_AT_ONCE or (batch and not self._fit([*batch, side])):
                yield batch
                batch = []
            batch.append(side)
        yield batch

    def _fit(self, sides: Sequence[TimedSide]) -> bool:
        if self._exclude_each_other(sides):
            return False
        return sum(side.footprint.host for side in sides) <= _FILL * self._memory and all(
            sum(other.footprint.device for other in _on_gpu_of(side, sides))
            <= _FILL * side.examined.free_device_memory
            for side in sides
            if side.examined
        )

    def _exclude_each_other(self, sides: Sequence[TimedSide]) -> bool:
        """Whether two are on a GPU that admits one process at a time."""
        return any(
            self._launcher.gpu_workers.is_exclusive(side.task.case.device)
            and len(_on_gpu_of(side, sides)) > 1
            for side in sides
        )

    def _turn_of_ceiling(self, batch: Sequence[TimedSide], round: int) -> None:
        start = running_time()
        if len(batch) == 1 and batch[0].worker:  # Of several, each is paused after its step.
            batch[0].worker.pause()
        if self._shares:
            self._shares.take_turn(batch, round)
        self._turn_seconds += running_time() - start

    def _own_time(self) -> float:
        """The clock of the sides' budgets."""
        return running_time() - self._turn_seconds

    def _time(self, batch: Sequence[TimedSide], round: int) -> None:
        """Warm the sides up, and time their blocks in turns. The first sets the pace.

        Sides that cannot be on their GPU together are timed one after the other. A side that
        fails on the way has no worker any more.
        """
        if self._exclude_each_other(batch):
            for side in sorted(batch, key=lambda side: side.is_evicted):
                self._time([side], round)
            return
        self._start([side for side in batch if side.is_evicted])
        if not (batch := [side for side in batch if side.worker]):
            return
        self._turn_of_ceiling(batch, round)
        alone, others = len(batch) == 1, _OtherProcesses(batch)
        samplers = {}
        for side in self._random.sample(batch, len(batch)):
            with side.isolated(alone):
                samplers[side] = side.warm_up()
        baseline_us = next((samplers[side].warm.us for side in batch if side in samplers), 0.0)
        blocks = {side: sampler.plan(baseline_us, alone) for side, sampler in samplers.items()}
        turns = max(blocks.values(), default=0)
        for turn in range(turns):
            chance = self._random.random()
            for side in self._random.sample(batch, len(batch)):
                # A side with fewer blocks spreads them over the turns.
                if side.worker and (turn + 1) * blocks[side] % turns < blocks[side]:
                    with side.isolated(alone):
                        samplers[side].time_block(chance)
        busy = others.share() if all(side.worker for side in batch) else 0.0
        self._turn_of_ceiling(batch, round)
        for side in (side for side in batch if side.worker):
            with side.isolated():
                side.add(samplers[side], round, busy)
                if side.on_gpu:
                    # Under `benchfw.run`, the caller's process may hold the card too.
                    workers = self._launcher.gpu_workers.on(side.task.case.device)
                    ours = len(workers) + cuda.is_started()
                    side.gpu_flags.add(samplers[side].blocks, side.usages[-1].gpu_processes - ours)


def _on_gpu_of(side: TimedSide, sides: Sequence[TimedSide]) -> list[TimedSide]:
    return [s for s in sides if s.on_gpu and s.task.case.device == side.task.case.device]
