"""Tells calls that are slow by the code's own doing from those that the machine has disturbed.

The machine's noise follows the clock, and hits other calls each time. What is in the code follows
the count of calls. So if some of the first process's blocks are slow, later processes time the very
same calls, for as long as the same ones are slow in all.
"""

from collections.abc import Sequence
from statistics import fmean

from benchfw._protocol import Block
from benchfw._results.kinds import TimeKind
from benchfw._run.blocks import MATERIAL, faults_vary, takes_faults

#: Bursts of noise can fall on the same calls in two or three processes.
_ENOUGH_PROCESSES = 4


class SlowCalls:
    """Keeps the blocks that a case's processes have timed of the same calls."""

    def __init__(self) -> None:
        self._processes: list[Sequence[Block]] = []

    @property
    def first_blocks(self) -> Sequence[Block]:
        return self._processes[0]

    @property
    def calls(self) -> int:
        return sum(block.calls for block in self.first_blocks)

    def add(self, blocks: Sequence[Block]) -> None:
        """The first process's steady blocks, or another's for the same calls."""
        self._processes.append(blocks)

    def are_suspected(self, kind: TimeKind) -> bool:
        """Whether the same blocks have been slow in every process so far."""
        if not (times := self._times(kind)):
            return False
        means = [fmean(own) for own in zip(*times, strict=True)]
        least = (min(us / mean for us, mean in zip(each, means, strict=True)) for each in times)
        return fmean(max(share - 1, 0) for share in least) > MATERIAL

    def are_confirmed(self, kind: TimeKind) -> bool:
        return len(self._processes) > 1 and self.are_suspected(kind)

    def are_in_doubt(self, kind: TimeKind) -> bool:
        return len(self._processes) < _ENOUGH_PROCESSES and self.are_suspected(kind)

    def _times(self, kind: TimeKind) -> list[list[float]]:
        """For each block of calls, its time in each process."""
        usable = [_times_apart_from_faults(blocks, kind) for blocks in self._processes]
        return [list(each) for each in zip(*usable, strict=True) if all(each)]


def _times_apart_from_faults(blocks: Sequence[Block], kind: TimeKind) -> list[float]:
    """0 where page faults that come and go may explain the time. Unmapping slows a neighbour."""
    faulting = [takes_faults(block) for block in blocks] if faults_vary(blocks) else []
    return [
        0.0 if any(faulting[max(index - 1, 0) : index + 2]) else block.time(kind)
        for index, block in enumerate(blocks)
    ]
