"""Measures a group: each side is examined, then timed in rounds of fresh, interleaved processes."""

import os
import random
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace

import psutil

from benchfw._core import machine
from benchfw._protocol import Block, Failure, Requests
from benchfw._results.records import Check, Status
from benchfw._run.processes.launcher import Launcher
from benchfw._run.questions import Questions
from benchfw._run.side import Side

#: For calls this slow the examining process is also the first replicate. For faster ones the
#: check leaves malloc in a state that a user's process would not be in, which shows in the time.
_EXAMINER_TIMES_ABOVE_US = 200e3


@contextmanager
def _isolated(side: Side, alone: bool = False) -> Iterator[None]:
    """Run a step of one side while the others are paused. Its failure is its own."""
    try:
        if side.worker:
            side.worker.resume()
        yield
        if side.worker and not alone:
            side.worker.pause()
    except Failure as failure:
        side.failure = failure
        side.stop()


class _OtherProcesses:
    """How much of our cores everything but this run has taken since construction."""

    def __init__(self, sides: Sequence[Side]) -> None:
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
    """Examines a group's sides, then runs rounds of replicates until its questions are answered."""

    def __init__(self, questions: Questions, launcher: Launcher, memory: int) -> None:
        """`memory` is what all sides may take together."""
        self.sides, self._questions = questions.sides, questions
        self._launcher, self._memory = launcher, memory
        # Not the run's seed: the same order in every run would turn its effect into a bias.
        self._random = random.Random()

    def run(self, same_values: bool) -> None:
        with tempfile.TemporaryDirectory(prefix="benchfw-", ignore_cleanup_errors=True) as folder:
            try:
                values = os.path.join(folder, "values") if same_values else None
                self._prepare(self.sides)
                for index, side in enumerate(self.sides):
                    with _isolated(side):
                        self._examine(side, values, os.path.join(folder, str(index)))
                    side.stop()
                round = 1
                while open_sides := self._questions.open_sides():
                    self._round(open_sides, round)
                    round += 1
            finally:
                for side in self.sides:
                    side.stop()
                    if side.twin:
                        side.twin.stop()

    def _prepare(self, sides: Sequence[Side]) -> None:
        interpreters = []
        for side in sides:
            with suppress(Failure):  # Starting the side reports it.
                interpreters.append(side.interpreter())
        self._launcher.prepare(interpreters)

    def _examine(self, side: Side, values: str | None, compile_cache: str) -> None:
        examined = side.examine(compile_cache)
        if values and side is self.sides[0]:
            side.ask(Requests.save_values, values)
        elif values and os.path.exists(values) and not self.sides[0].failure:
            self._match(side, values)
        if examined.rough_us > _EXAMINER_TIMES_ABOVE_US:
            start = time.monotonic()
            side.latest = side.ask(Requests.start_timer)
            self._time([side], 0)
            side.seconds += time.monotonic() - start

    def _match(self, side: Side, values: str) -> None:
        baseline = self.sides[0].task.case.benchmark
        try:
            side.ask(Requests.match_values, values)
        except Failure as failure:
            if failure.status is not Status.MISMATCH:
                raise
            reason = (
                f"its values are not those of {baseline}: {failure.reason}; "
                "--different-values times it anyway"
            )
            raise Failure(Status.MISMATCH, reason) from None
        assert side.examined is not None
        if side.examined.checked.check is Check.UNCHECKED:
            agreed = replace(side.examined.checked, check=Check.PASSED, against=baseline)
            side.examined = replace(side.examined, checked=agreed)

    def _round(self, needed: Sequence[Side], round: int) -> None:
        cases = [side for side in self.sides if side in needed or side.twin in needed]
        for batch in self._batches(self._random.sample(cases, len(cases))):
            batch = [side for side in cases if side in batch]
            self._replicate([side for side in batch if side in needed], round)
            needed = [*needed, *self._questions.add_twins()]
            twins = [side.twin for side in batch if side.twin and side.twin in needed]
            for side in batch:
                if side.twin in twins:
                    side.twin.take_over()
                side.stop()
            self._replicate([twin for twin in twins if not twin.side.failure], round)
            for twin in twins:
                twin.stop()

    def _replicate(self, sides: Sequence[Side], round: int) -> None:
        self._prepare(sides)
        start = time.monotonic()
        self._start([side for side in sides if side.worker is None])
        self._time([side for side in sides if not side.failure], round)
        elapsed, worked = time.monotonic() - start, sum(side.last_round for side in sides)
        for side in sides:
            side.seconds += elapsed * side.last_round / (worked or 1)

    def _start(self, batch: Sequence[Side]) -> None:
        """Give each side a worker and have that make its first call, which no clock depends on."""
        together = all(side.may_start_beside_others for side in batch)
        starting: list[tuple[Side, Callable[[], Block]]] = []

        def finish_until(count: int) -> None:
            while len(starting) > count:
                side, wait = starting.pop(0)
                with _isolated(side):
                    side.latest = wait()

        for side in self._random.sample(batch, len(batch)):
            with _isolated(side, alone=True):
                side.start()
                side.ask(Requests.open, side.job)
                starting.append((side, side.request(Requests.start_timer)))
            finish_until(machine.cores() if together else 0)
        finish_until(0)

    def _batches(self, sides: Sequence[Side]) -> Iterator[list[Side]]:
        """Sides that do not fit in memory together take turns."""
        batch: list[Side] = []
        for side in sides:
            # No framework says how much of a GPU another will leave, so large cases go alone.
            room = self._memory * 0.7 if side.task.case.device == "cpu" else 2 << 30
            if batch and sum(s.peak_memory for s in [*batch, side]) > room:
                yield batch
                batch = []
            batch.append(side)
        yield batch

    def _time(self, batch: Sequence[Side], round: int) -> None:
        """Warm the sides up, and time their blocks in turns. The first sets the pace."""
        if not batch:
            return
        alone, others = len(batch) == 1, _OtherProcesses(batch)
        samplers = {}
        for side in self._random.sample(batch, len(batch)):
            with _isolated(side, alone):
                samplers[side] = side.warm_up()
        lead_us = next((samplers[side].warm.us for side in batch if side in samplers), 0.0)
        blocks = {side: sampler.plan(lead_us, alone) for side, sampler in samplers.items()}
        turns = max(blocks.values(), default=0)
        for turn in range(turns):
            shift = self._random.randrange(2)
            for side in self._random.sample(batch, len(batch)):
                # A side with fewer blocks spreads them over the turns.
                if not side.failure and (turn + 1) * blocks[side] % turns < blocks[side]:
                    with _isolated(side, alone):
                        samplers[side].time_block(shift)
        busy = 0.0 if any(side.failure for side in batch) else others.share()
        for side in batch:
            if not side.failure:
                with _isolated(side):
                    side.add(samplers[side].replicate(round, busy))
