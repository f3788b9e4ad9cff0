"""One kind of time of one case while it is being measured: its processes' blocks, as replicates."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean

from benchfw._protocol import Block, Failure
from benchfw._results import guards
from benchfw._results.kinds import DEVICE, LOOP, TimeKind
from benchfw._results.records import Replicate
from benchfw._run.blocks import faults_vary, slow_blocks_recur
from benchfw._run.sampling import Sampler


class Measurement:
    """Collects a replicate from each process."""

    def __init__(self, kind: TimeKind) -> None:
        self.kind = kind
        #: The kind whose calls give this one's samples too.
        self.timed_with = LOOP if kind is DEVICE else kind
        #: Empty unless most processes had this kind of time.
        self.replicates: list[Replicate] = []
        #: Why there will be no more replicates, if the case itself has not failed.
        self.failure: Failure | None = None
        #: Its part of the rounds' wall-clock time, which is what the budget limits.
        self.seconds = 0.0
        self._processes = 0
        self._as_measured: list[Replicate] = []
        #: Of each process that timed some of the same calls as the first.
        self._blocks: list[Sequence[Block]] = []

    @property
    def fault_share(self) -> float:
        return guards.page_fault_share(self.replicates) if self.replicates else 0.0

    @property
    def suspect_blocks(self) -> Sequence[Block]:
        """The first process's blocks, as long as the same ones have been slow in every process."""
        if self._blocks and slow_blocks_recur(self._shared_times(self._blocks)):
            return self._blocks[0]
        return ()

    def add(self, sampler: Sampler, round: int, busy_share: float) -> None:
        self._processes += 1
        blocks = [block for block in sampler.blocks if block.time(self.kind)]
        if len(blocks) > len(sampler.blocks) / 2:
            self._as_measured.append(self._replicate(blocks, sampler, round, busy_share))
            if self._shared_times([*self._blocks, blocks])[0]:
                self._blocks.append(blocks)
        self._derive()

    def drop_latest(self) -> None:
        self._processes -= 1
        del self._as_measured[-1], self._blocks[len(self._as_measured) :]
        self._derive()

    def _derive(self) -> None:
        in_the_code = len(self._blocks) > 1 and bool(self.suspect_blocks)
        kept = self._as_measured if len(self._as_measured) > self._processes / 2 else []
        self.replicates = [replace(each, uneven=each.uneven or in_the_code) for each in kept]

    def _shared_times(self, processes: Sequence[Sequence[Block]]) -> list[list[float]]:
        """Each process's times for the blocks of calls that all have timed."""
        times = [{(b.calls_before, b.calls): b.time(self.kind) for b in own} for own in processes]
        shared = [calls for calls in times[0] if all(calls in own for own in times)]
        return [[own[calls] for calls in shared] for own in times]

    def _replicate(
        self, blocks: Sequence[Block], sampler: Sampler, round: int, busy_share: float
    ) -> Replicate:
        samples, settled = tuple(block.time(self.kind) for block in blocks), sampler.warm.settled
        if self.kind is DEVICE:
            return Replicate(round, blocks[0].device_calls, samples, settled=settled)
        system = sum(block.system_seconds for block in blocks)
        total = system + sum(block.user_seconds for block in blocks)
        return Replicate(
            round,
            blocks[0].calls,
            samples,
            fmean(block.faults_per_call for block in blocks),
            system / total if total else 0.0,
            busy_share,
            uneven=faults_vary(blocks) and not sampler.reuses_memory,
            warm_up_calls=blocks[0].calls_before,
            settled=settled,
        )
