"""What went on on a case's GPU while it was timed."""

from collections.abc import Iterator, Sequence
from statistics import fmean, median

from benchfw._protocol import Block

_THROTTLED_SHARE = 0.25


class GpuFlags:
    """Collects what each replicate saw of the card."""

    def __init__(self) -> None:
        self._throttled: list[bool] = []
        self._other_processes: list[int] = []

    def add(self, blocks: Sequence[Block], other_processes: int) -> None:
        """`other_processes` counts those on the card that are not this run's."""
        self._throttled += [block.throttled for block in blocks]
        self._other_processes.append(other_processes)

    def __iter__(self) -> Iterator[str]:
        if self._throttled and fmean(self._throttled) >= _THROTTLED_SHARE:
            yield "throttled"
        # A worker that has just been ended may still be listed.
        if self._other_processes and median(self._other_processes) >= 1:
            yield "shared-gpu"
