"""One kind of time of one case while it is being measured: its processes' blocks, as replicates."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean

from benchfw._protocol import Block, Failure
from benchfw._results import guards
from benchfw._results.kinds import DEVICE, LOOP, TimeKind
from benchfw._results.records import Replicate
from benchfw._run.blocks import faults_us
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
        self._as_measured: list[Replicate | None] = []

    @property
    def fault_share(self) -> float:
        return guards.page_fault_share(self.replicates) if self.replicates else 0.0

    def replicate_of(self, sampler: Sampler, round: int, busy_share: float) -> Replicate | None:
        """None unless most of the blocks have this kind of time."""
        blocks = [block for block in sampler.blocks if block.time(self.kind)]
        if len(blocks) <= len(sampler.blocks) / 2:
            return None
        samples, settled = tuple(block.time(self.kind) for block in blocks), sampler.warm.settled
        if self.kind is DEVICE:
            return Replicate(round, blocks[0].device_calls, samples, settled=settled)
        return Replicate(
            round,
            blocks[0].calls,
            samples,
            fmean(block.faults_per_call for block in blocks),
            _system_share(blocks),
            busy_share,
            warm_up_calls=blocks[0].calls_before,
            settled=settled,
            faults_us=() if sampler.reuses_memory else faults_us(blocks),
        )

    def add(self, replicate: Replicate | None, has_slow_calls: bool) -> None:
        """`has_slow_calls` holds for the earlier replicates too."""
        self._as_measured.append(replicate)
        found = [replace(r, uneven=has_slow_calls) for r in self._as_measured if r]
        self.replicates = found if len(found) > len(self._as_measured) / 2 else []


def _system_share(blocks: Sequence[Block]) -> float:
    system = sum(block.system_seconds for block in blocks)
    total = system + sum(block.user_seconds for block in blocks)
    return system / total if total else 0.0
