"""Measures a group: each side is examined, then timed in rounds of fresh, interleaved processes."""

import os
import random
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

import psutil

from benchfw._core import machine
from benchfw._results.records import Check, Status
from benchfw._results.stopping import StoppingRule, blocks_for
from benchfw._run.side import Side
from benchfw._worker.messages import Failure

#: For calls this slow the examining process is also the first replicate. For faster ones the
#: check leaves malloc in a state that a user's process would not be in, which shows in the time.
_REUSE_ABOVE_US = 50e3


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
    def __init__(self, sides: Sequence[Side], rule: StoppingRule, memory: int) -> None:
        """The first side is the baseline. `memory` is what all of them may take together."""
        self.sides, self._rule, self._memory = sides, rule, memory
        # Not the run's seed: the same order in every run would turn its effect into a bias.
        self._random = random.Random()

    def run(self, same_values: bool) -> None:
        try:
            with tempfile.TemporaryDirectory(prefix="benchfw-") as folder:
                values = os.path.join(folder, "values") if same_values else None
                for side in self.sides:
                    with _isolated(side):
                        self._examine(side, values)
                    side.stop()
            start, round = time.monotonic(), 1
            while open_sides := self._open_sides(time.monotonic() - start):
                self._round(open_sides, round)
                round += 1
        finally:
            for side in self.sides:
                side.stop()

    def _examine(self, side: Side, values: str | None) -> None:
        examined = side.examine()
        if values and side is self.sides[0]:
            side.ask("save_values", values)
        elif values and os.path.exists(values) and not self.sides[0].failure:
            self._match(side, values)
        if examined.rough_us > _REUSE_ABOVE_US:
            blocks = blocks_for(examined.rough_us)
            side.warm_up(blocks)
            self._time([side], blocks, 0)

    def _match(self, side: Side, values: str) -> None:
        baseline = self.sides[0].task.case.benchmark
        try:
            side.ask("match_values", values)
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

    def _open_sides(self, seconds: float) -> list[Side]:
        """The sides that the next round needs."""
        alive = [side for side in self.sides if not side.failure]
        if not alive:
            return []
        baseline, rule = self.sides[0], self._rule
        least = rule.least_rounds(max(side.rough_us for side in alive))
        seconds /= len(alive)
        if baseline.failure or len(alive) == 1 or not baseline.has_time_for_a_round:
            return [
                side
                for side in alive
                if side.has_time_for_a_round
                and (
                    len(side.replicates) < least or not rule.time_is_known(side.replicates, seconds)
                )
            ]
        rounds = {replicate.round for replicate in baseline.replicates}
        unsettled = [
            side
            for side in alive[1:]
            if side.has_time_for_a_round
            and (
                sum(replicate.round in rounds for replicate in side.replicates) < least
                or not rule.ratio_is_known(side.replicates, baseline.replicates, seconds)
            )
        ]
        return [baseline, *unsettled] if unsettled or not baseline.replicates else []

    def _round(self, sides: list[Side], round: int) -> None:
        slowest = max(side.rough_us for side in sides)
        blocks = blocks_for(slowest)
        for batch in self._batches(self._random.sample(sides, len(sides))):
            for side in batch:
                with _isolated(side, len(batch) == 1):
                    side.start()
                    side.ask("open", side.job)
                    side.warm_up(blocks * self._rule.least_rounds(slowest))
            self._time(batch, blocks, round)
            for side in batch:
                side.stop()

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

    def _time(self, batch: Sequence[Side], blocks: int, round: int) -> None:
        others = _OtherProcesses(batch)
        for _ in range(blocks):
            for side in self._random.sample(batch, len(batch)):
                if not side.failure:
                    with _isolated(side, len(batch) == 1):
                        side.time_block()
        busy = 0.0 if any(side.failure for side in batch) else others.share()
        for side in batch:
            if not side.failure:
                with _isolated(side):
                    side.finish_replicate(round, busy)
