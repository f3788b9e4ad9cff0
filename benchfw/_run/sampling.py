"""The timed blocks of one replicate: how many there are, and how long."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import pairwise

from benchfw._protocol import Block
from benchfw._results.statistics import ALIKE
from benchfw._run.blocks import (
    BLOCK_SECONDS,
    SLOW_SECONDS,
    calls_in_block,
    faults_vary,
    grew,
    takes_faults,
)
from benchfw._run.warm_up import WarmUp

#: A replicate times calls for this many seconds. Slower calls still get a few blocks, as far as
#: `SLOW_SECONDS` allows.
_REPLICATE_SECONDS, _FEW_BLOCKS = 0.04, 6
#: Untimed calls lead into a block for this long.
_LEAD_IN_US = 500.0


def blocks_for(call_us: float) -> int:
    block = max(call_us / 1e6, BLOCK_SECONDS)
    few = min(_FEW_BLOCKS, round(SLOW_SECONDS / block))
    return max(1, few, round(_REPLICATE_SECONDS / block))


@dataclass
class Sampler:
    """Times a worker that has warmed up: `plan`, and then `time_block` that often."""

    #: Given the calls to time and the untimed ones before them, it has the worker make them.
    block: Callable[[int, int], Block]
    warm: WarmUp
    least_calls: float = 1
    cold: bool = False
    reuses_memory: bool = False
    #: If some calls may be much slower than others: how many calls it took to show that. A mean
    #: needs as many.
    uneven_calls: int = 0
    #: The blocks that have been timed.
    blocks: list[Block] = field(default_factory=list)

    def plan(self, baseline_us: float, alone: bool) -> int:
        """How many blocks to time.

        A side about as fast as the baseline gets as many as the baseline, so that blocks pair up.
        """
        warm, seconds = self.warm, self.warm.us / 1e6
        paired = not alone and 1 / ALIKE <= warm.us / baseline_us <= ALIKE
        blocks = blocks_for(baseline_us if paired else warm.us)
        affordable = round(SLOW_SECONDS * 1e6 / warm.elapsed_us)
        self._uneven_calls = min(self.uneven_calls, affordable)
        calls = max(self.least_calls, self._uneven_calls)
        # Untimed calls warm the caches after another side's turn. A long call has no need of that.
        self._leads_in = not (alone or self.cold or seconds > _REPLICATE_SECONDS)
        self._latest, self._retries = warm.steady[-1], blocks if warm.settled else 0
        slow = SLOW_SECONDS if paired else _REPLICATE_SECONDS / _FEW_BLOCKS
        if warm.settled and seconds > slow:
            # With no pairs to form, the warm-up's steady blocks are as good as any.
            steady = pairwise([warm.steady[0], *warm.steady])
            self.blocks = [block for before, block in steady if self._is_usable(block, before)]
            self._calls = 1
            return max(max(blocks, math.ceil(calls)) - len(self.blocks), 0)
        # A cold call waits for a flush.
        usual = 1 if self.cold else calls_in_block(warm.elapsed_us)
        self._calls = max(usual, math.ceil(calls / blocks))
        return blocks

    def time_block(self, chance: float = 0) -> None:
        """Time one block.

        `chance`, from 0 to 1, varies the number of untimed calls before it. Otherwise a slow call
        that recurs regularly could always, or never, fall into a block.
        """
        lead_in = math.ceil(_LEAD_IN_US / self.warm.elapsed_us) if self._leads_in else 0
        if self.uneven_calls and not self.blocks:
            lead_in += round(chance * self._uneven_calls)
        elif lead_in and (self.uneven_calls or faults_vary([*self.warm.steady, *self.blocks])):
            lead_in += round(chance)
        before, self._latest = self._latest, self.block(self._calls, lead_in)
        if self._retries and not self._is_usable(self._latest, before):
            self._retries -= 1
            self.time_block(chance)
        else:
            self.blocks.append(self._latest)

    def _is_usable(self, block: Block, before: Block) -> bool:
        """A heap that has settled still grows now and then, which a long loop hardly pays for."""
        return not (takes_faults(block) and (self.reuses_memory or grew(before, [block])))
