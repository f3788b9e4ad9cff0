"""The timed blocks of one replicate: how many there are, how long, and what they come to."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from statistics import fmean

from benchfw._protocol import Block
from benchfw._results.records import Replicate
from benchfw._results.stopping import blocks_for, calls_for
from benchfw._run.warm_up import WarmUp, is_usable, takes_faults

#: Untimed calls lead into a block for this long.
_LEAD_IN_US = 1e3
#: A call that takes longer than this finds nothing of use in the caches anyway.
_SLOW_US = 30e3
#: Taking turns matters for sides within this factor of each other, and not for very slow calls.
_NEAR, _VERY_SLOW_US = 2.0, 1e6
#: A heap that reuses memory still grows now and then. Such a block is timed again.
_TRIES = 3


@dataclass
class Sampler:
    """Times a worker that has warmed up: `plan`, then `time_block` that often, then `replicate`."""

    #: Given the calls to time and the untimed ones before them, it has the worker make them.
    block: Callable[[int, int], Block]
    warm: WarmUp
    least_calls: float = 1
    cold: bool = False
    #: Whether the processes so far have shown that only some calls are slow.
    uneven: bool = False
    reuses_memory: bool = False
    #: Those that have been timed.
    blocks: list[Block] = field(default_factory=list)

    def plan(self, lead_us: float, alone: bool) -> int:
        """The blocks to time. Sides near the speed `lead_us` get equally many, which form pairs."""
        us, self._alone = self.warm.us, alone
        near = 1 / _NEAR <= us / lead_us <= _NEAR
        blocks = blocks_for(lead_us if near else us)
        uneven = self.uneven or (takes_faults(self.warm.steady) and not self.reuses_memory)
        # A cold call waits for a flush.
        calls = blocks if self.cold else calls_for(self.warm.elapsed_us, uneven)
        self._calls = max(round(calls / blocks), math.ceil(self.least_calls / blocks))
        if self.warm.settled and us > (_VERY_SLOW_US if near and not alone else _SLOW_US):
            # With no pairs to form, the warm-up's steady blocks are as good as any.
            self.blocks = self.warm.usable(self.reuses_memory)
            self._calls = self.warm.steady[0].calls
            blocks = math.ceil(max(calls, self.least_calls) / self._calls) - len(self.blocks)
        self._untimed = sum(b.calls for b in self.warm.blocks) - sum(b.calls for b in self.blocks)
        return max(blocks, 0)

    def time_block(self, shift: int = 0) -> None:
        """`shift` more untimed calls keep a slow call that recurs from always being untimed."""
        lead_in = round(_LEAD_IN_US / self.warm.elapsed_us)
        # Another process has had the cores and the caches since the last block.
        if self.warm.us < _SLOW_US and (lead_in or not self._alone):
            lead_in = max(lead_in, 1) + shift
        for _ in range(_TRIES):
            block = self.block(self._calls, lead_in)
            if is_usable(block, self.reuses_memory):
                break
        self.blocks.append(block)

    def replicate(self, round: int, busy_share: float) -> Replicate:
        blocks = self.blocks
        system = sum(block.system_seconds for block in blocks)
        total = system + sum(block.user_seconds for block in blocks)
        return Replicate(
            round,
            blocks[0].calls,
            tuple(block.us_per_call for block in blocks),
            fmean(block.faults_per_call for block in blocks),
            system / total if total else 0.0,
            busy_share,
            uneven=takes_faults(blocks) and not self.reuses_memory,
            warm_up_calls=self._untimed,
            settled=self.warm.settled,
        )
