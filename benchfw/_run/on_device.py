"""What a case on a GPU shows besides the host's time."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from statistics import fmean, median
from typing import TYPE_CHECKING

from benchfw._protocol import Block
from benchfw._results.records import Replicate
from benchfw._results.statistics import has_slow_blocks, skew

if TYPE_CHECKING:
    from benchfw._run.side import Side

_THROTTLED_SHARE = 0.25


class OnDevice:
    """A side's times between device events, which come from the same blocks as its host's."""

    def __init__(self, side: "Side") -> None:
        #: The side whose rounds give it replicates.
        self.timed_in = side
        self._as_measured: list[Replicate] = []
        self._throttled: list[bool] = []
        self._strangers: list[int] = []

    def add(self, host: Replicate, blocks: Sequence[Block], strangers: int) -> None:
        """`strangers` are the processes on the card that are not this run's."""
        self._throttled += [block.throttled for block in blocks]
        self._strangers.append(strangers)
        samples = tuple(block.device_us for block in blocks if block.device_us)
        if len(samples) > len(blocks) / 2:
            calls = blocks[0].device_calls
            self._as_measured.append(Replicate(host.round, calls, samples, settled=host.settled))

    @property
    def replicates(self) -> list[Replicate]:
        """None at all unless most processes had device times."""
        if len(self._as_measured) <= len(self._strangers) / 2:
            return []
        uneven = has_slow_blocks([skew(each.samples_us) for each in self._as_measured])
        return [replace(each, uneven=uneven) for each in self._as_measured]

    @property
    def seconds(self) -> float:
        return self.timed_in.seconds

    @property
    def has_time_for_a_round(self) -> bool:
        return self.timed_in.has_time_for_a_round

    def flags(self) -> Iterator[str]:
        if self._throttled and fmean(self._throttled) >= _THROTTLED_SHARE:
            yield "throttled"
        # A worker that has just been ended may still be listed.
        if self._strangers and median(self._strangers) >= 1:
            yield "shared-gpu"
