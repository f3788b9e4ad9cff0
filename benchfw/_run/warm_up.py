"""Warms a process up until its blocks of calls show that it has settled.

The rule is the same on every engine: the latest blocks take as long as those before them, and the
process has stopped growing. A start that is slow but level passes that test, so a case's first
process looks further, and the later ones make at least the calls that it found to be slow.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import accumulate
from statistics import fmean, pvariance

from benchfw._protocol import Block
from benchfw._results.statistics import FAULT_US
from benchfw._results.stopping import BLOCK_SECONDS

_PAGE_BYTES = 4096
#: Each of the two windows that are compared has this many blocks, or this long for slow calls.
_WINDOW_BLOCKS, _WINDOW_SECONDS = 4, 0.3
#: Their means may differ by this factor, and by this many standard errors more.
_LEVEL, _ERRORS = 1.08, 1.0
#: Mapping new memory may take this share of the latest window's time.
_GROWTH = 0.05
#: Every process warms up this long.
_LEAST_SECONDS = 0.03
#: The first one looks this long, and then on to that many calls within the second limit.
_LOOK_SECONDS, _LOOK_CALLS, _SLOW_LOOK_SECONDS = 0.15, 32, 0.9
#: A process that has not settled after both of these is timed as it is.
_MOST_SECONDS, _MOST_BLOCKS = 3.0, 6
#: Blocks belong to a slow start if they take this much longer than the steady ones.
_SLOW = 1.15


@dataclass(frozen=True)
class WarmUp:
    """The blocks that one process ran before it was timed."""

    blocks: Sequence[Block]
    #: How many of them came before the steady state.
    slow: int
    settled: bool

    @property
    def steady(self) -> Sequence[Block]:
        return self.blocks[self.slow :]

    def usable(self, reuses_memory: bool) -> list[Block]:
        return [block for block in self.steady if is_usable(block, reuses_memory)]

    @property
    def us(self) -> float:
        return _mean_us(self.steady)

    @property
    def elapsed_us(self) -> float:
        """A call's time with that of its preparation."""
        return self.us + fmean(block.untimed_us for block in self.steady)

    @property
    def slow_calls(self) -> int:
        """The calls before the steady state; 0 if there is none to wait for."""
        return sum(block.calls for block in self.blocks[: self.slow]) if self.settled else 0

    @property
    def slow_calls_without_faults(self) -> int:
        """`slow_calls`, unless it was page faults that made them slow."""
        if not (start := self.blocks[: self.slow]):
            return 0
        faults = _fault_us(start) - _fault_us(self.steady)
        return 0 if faults > (_mean_us(start) - self.us) / 3 else self.slow_calls


def takes_faults(blocks: Sequence[Block]) -> bool:
    return _fault_us(blocks) > _GROWTH * _mean_us(blocks)


def is_usable(block: Block, reuses_memory: bool) -> bool:
    """Where memory is reused, a block in which the heap still grew is not."""
    return not (reuses_memory and takes_faults([block]))


def _mean_us(blocks: Sequence[Block]) -> float:
    return fmean(block.us_per_call for block in blocks)


def _fault_us(blocks: Sequence[Block]) -> float:
    return fmean(block.faults_per_call for block in blocks) * FAULT_US


def _seconds(blocks: Sequence[Block]) -> float:
    # Blocks of cold calls are far shorter than the flushes between them.
    return sum(max(block.calls * block.us_per_call / 1e6, BLOCK_SECONDS) for block in blocks)


def _window(blocks: Sequence[Block]) -> int:
    """It grows with the warm-up, so that a slow change shows too."""
    usual = round(_WINDOW_SECONDS / _seconds(blocks[-1:]))
    return max(1, min(usual, _WINDOW_BLOCKS), len(blocks) // 3)


def _is_steady(blocks: Sequence[Block]) -> bool:
    size = _window(blocks)
    if len(blocks) < 2 * size:
        return False
    earlier, latest = blocks[-2 * size : -size], blocks[-size:]
    grown = (latest[-1].peak_memory - earlier[-1].peak_memory) / _PAGE_BYTES * FAULT_US
    if grown > _GROWTH * _seconds(latest) * 1e6:
        return False
    logs = [[math.log(block.us_per_call) for block in window] for window in (earlier, latest)]
    # The quieter window's noise: a step inside the other would pass for noise too.
    error = math.sqrt(2 * min(map(pvariance, logs)) / size)
    return abs(fmean(logs[0]) - fmean(logs[1])) <= math.log(_LEVEL) + _ERRORS * error


def _slow_start(blocks: Sequence[Block]) -> int:
    """The number of leading blocks that are, taken together, slower than the latest ones."""
    size = _window(blocks)
    bar = _SLOW * _mean_us(blocks[-size:])
    # Bounded, so that one disturbed block does not take all before it along.
    excess = (min(math.log(block.us_per_call / bar), 0.3) for block in blocks[:-size])
    totals = list(accumulate(excess, initial=0.0))
    return totals.index(max(totals))


def warm_up(
    block: Callable[[int], Block], latest: Block, slow_calls: int | None, most_seconds: float
) -> WarmUp:
    """`block(n)` times `n` calls, and `latest` is the call before the first of them.

    `slow_calls` is what the case's first process found; None if this is that process.
    """
    blocks: list[Block] = []
    known_slow = calls = 0
    while True:
        last = blocks[-1] if blocks else latest
        blocks.append(block(_calls_for(last.us_per_call + last.untimed_us, 4 * last.calls)))
        known_slow += calls < (slow_calls or 0)
        calls, seconds = calls + blocks[-1].calls, _seconds(blocks)
        if slow_calls is None:
            enough = seconds >= (_LOOK_SECONDS if calls >= _LOOK_CALLS else _SLOW_LOOK_SECONDS)
        else:
            enough = seconds >= _LEAST_SECONDS and len(blocks) > known_slow
        evidence = blocks[known_slow:] if known_slow else [latest, *blocks]
        settled = enough and _is_steady(evidence)
        weary = _seconds(evidence[1:]) >= _MOST_SECONDS and len(evidence) > _MOST_BLOCKS
        if settled or weary or seconds >= most_seconds:
            slow = min(max(known_slow, _slow_start(blocks)), len(blocks) - 1)
            return WarmUp(blocks, slow, settled)


def _calls_for(call_us: float, most: int) -> int:
    """The calls in a block, at most `most`."""
    return max(1, min(round(BLOCK_SECONDS * 1e6 / call_us), most))
