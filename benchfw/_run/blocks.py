"""How long a block of calls is, and what a process's blocks show of page faults."""

import mmap
from collections.abc import Sequence
from itertools import permutations
from statistics import fmean, median

from benchfw._protocol import Block

#: Long against the clock's cost, and short against the machine's noise: the sides of a comparison
#: take turns block by block, and noise that outlasts a turn cancels.
BLOCK_SECONDS = 0.002
#: A step that asks for a number of calls or blocks is cut to this long if the calls are slow.
SLOW_SECONDS = 0.3
#: What a page fault roughly costs, for weighing faults against a time.
FAULT_US = 2.0
#: Page faults, growth and slow calls matter from this share of the time on.
MATERIAL = 0.05


def calls_in_block(call_us: float) -> int:
    return max(1, round(BLOCK_SECONDS * 1e6 / call_us))


def seconds(blocks: Sequence[Block]) -> float:
    # Blocks of cold calls are far shorter than the flushes between them.
    return sum(max(block.calls * block.us_per_call / 1e6, BLOCK_SECONDS) for block in blocks)


def takes_faults(block: Block) -> bool:
    return block.faults_per_call * FAULT_US > MATERIAL * block.us_per_call


def grew(before: Block, blocks: Sequence[Block]) -> bool:
    """Whether these blocks spent time on taking the process's memory to a new peak."""
    pages = (blocks[-1].peak_memory - before.peak_memory) / mmap.PAGESIZE
    return pages * FAULT_US > MATERIAL * seconds(blocks) * 1e6


def faults_vary(blocks: Sequence[Block]) -> bool:
    """Whether some blocks pay for more page faults than others, so that no one block is typical."""
    faults = [block.faults_per_call for block in blocks]
    mean_us = fmean(block.us_per_call for block in blocks)
    return (max(faults) - min(faults)) * FAULT_US > MATERIAL * mean_us


def faults_us(blocks: Sequence[Block]) -> tuple[float, ...]:
    """For each block, the µs per call that it lost by taking more page faults than the fewest.

    A fault's cost is estimated from the blocks whose counts differ most. The result is empty if the
    counts are steady.
    """
    if not faults_vary(blocks):
        return ()
    least = min(block.faults_per_call for block in blocks)
    extra = [(block.faults_per_call - least, block.us_per_call) for block in blocks]
    wide = max(faults for faults, _ in extra) / 2
    costs = [(a - b) / (m - n) for (m, a), (n, b) in permutations(extra, 2) if m - n >= wide]
    cost, quickest = max(median(costs), 0), min(us for _, us in extra)
    return tuple(min(faults * cost, us - quickest) for faults, us in extra)
