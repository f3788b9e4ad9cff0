"""Warms a process up until its blocks of calls show that it has settled.

The rule is the same on every engine: the latest blocks take as long as those before them, and the
process has stopped growing. A start that is slow but level passes that test, so a case's first
process runs for longer, and the later ones make at least the calls that it found to be slow.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import dropwhile
from statistics import median

from benchfw._protocol import Block
from benchfw._run.blocks import (
    SLOW_SECONDS,
    calls_in_block,
    grew,
    seconds,
)

#: Each of the two windows that are compared has this many blocks.
_WINDOW_BLOCKS = 3
#: Times within this factor are level.
_LEVEL = 1.08
#: A case's first process warms up for at least these seconds and calls. If the calls are slow, the
#: second number of seconds is enough.
_FIRST_SECONDS, _FIRST_CALLS, _FIRST_SECONDS_IF_SLOW = 0.15, 32, 0.9
#: A process that has not settled after this long, and two whole windows, is timed as it is.
_MOST_SECONDS = 3.0


@dataclass(frozen=True)
class WarmUp:
    """The blocks that one process ran between its slow start and being timed."""

    steady: Sequence[Block]
    settled: bool

    @property
    def us(self) -> float:
        return _typical_us(self.steady)

    @property
    def elapsed_us(self) -> float:
        """A call's time with that of its preparation."""
        return median(block.elapsed_us for block in self.steady)

    @property
    def slow_start(self) -> int:
        """The calls before the steady state; 0 if there is none to wait for."""
        return self.steady[0].calls_before if self.settled else 0


def _typical_us(blocks: Sequence[Block]) -> float:
    return median(block.us_per_call for block in blocks)


def _window(blocks: Sequence[Block]) -> int:
    """The blocks in each of the two windows. It grows with the warm-up, so a slow change shows."""
    affordable = round(SLOW_SECONDS / seconds(blocks[-1:]))
    return max(1, min(affordable, _WINDOW_BLOCKS), len(blocks) // 3)


def _is_steady(blocks: Sequence[Block]) -> bool:
    size = _window(blocks)
    if len(blocks) < 2 * size:
        return False
    earlier, latest = blocks[-2 * size : -size], blocks[-size:]
    is_level = 1 / _LEVEL <= _typical_us(earlier) / _typical_us(latest) <= _LEVEL
    return is_level and not grew(earlier[-1], latest)


def _without_slow_start(blocks: Sequence[Block]) -> Sequence[Block]:
    """The blocks from the first one that is as quick as the latest ones."""
    bar = _LEVEL * _typical_us(blocks[-_window(blocks) :])
    return list(dropwhile(lambda block: block.us_per_call > bar, blocks))


def _is_enough_for_first_process(blocks: Sequence[Block]) -> bool:
    many = sum(block.calls for block in blocks) >= _FIRST_CALLS
    return seconds(blocks) >= (_FIRST_SECONDS if many else _FIRST_SECONDS_IF_SLOW)


def warm_up(
    block: Callable[[int], Block],
    so_far: Sequence[Block],
    slow_start: int | None,
    most_seconds: float,
) -> WarmUp:
    """`block(n)` times `n` calls. The first of `so_far` came before the warm-up.

    `slow_start` is what the case's first process found; None if this is that process.
    """
    blocks = list(so_far)
    while True:
        evidence = [each for each in blocks if each.calls_before >= (slow_start or 0)]
        own = [each for each in evidence if each is not so_far[0]]
        enough = _is_enough_for_first_process(own) if slow_start is None else bool(own)
        settled = enough and _is_steady(evidence)
        too_long = seconds(own) >= _MOST_SECONDS and len(own) >= 2 * _WINDOW_BLOCKS
        if settled or too_long or (len(blocks) > 1 and seconds(blocks[1:]) >= most_seconds):
            return WarmUp(_without_slow_start(own or blocks[-1:]), settled)
        blocks.append(block(calls_in_block(blocks[-1].elapsed_us)))
