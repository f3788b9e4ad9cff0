"""Timed blocks of calls.

Eager TensorFlow records the Python stack for every op, and each frame adds up to 2% to a small
one's time. So as few frames as can be stand between the worker's script and the timed loop.
"""

import gc
import math
import sys
from collections.abc import Callable, Sequence
from time import perf_counter
from typing import Any

from benchfw._core import machine
from benchfw._results.stopping import BLOCK_SECONDS
from benchfw._worker import values
from benchfw._worker.messages import Block
from benchfw.engines._framework import Call

_WARM_UP_SECONDS = 0.03
_LEAD_IN_SECONDS = 0.001
#: A call that takes longer than this finds nothing of use in the caches anyway.
_LEAD_IN_BELOW = 0.03


def _usage() -> tuple[int, float, float]:
    """Page faults, user seconds and system seconds so far."""
    if sys.platform == "win32":
        return 0, 0.0, 0.0
    import resource

    used = resource.getrusage(resource.RUSAGE_SELF)
    return used.ru_minflt + used.ru_majflt, used.ru_utime, used.ru_stime


def cpu_cache_flush(threads: int) -> Call:
    """Returns what pushes everything else out of every core's caches."""
    from concurrent.futures import ThreadPoolExecutor

    size = max(2 * machine.cache_bytes(), 64 << 20) // 8 // threads
    parts = [values.untracked(size, "int64") for _ in range(threads)]
    for part in parts:
        part.fill(1)
    pool = ThreadPoolExecutor(threads)
    # Reading leaves clean lines, which the timed call can drop without writing them back.
    return lambda: list(pool.map(lambda part: part.sum(), parts))


class Timer:
    def __init__(
        self, calls: Sequence[Call], wait: Callable[[Any], None], flush: Call | None = None
    ) -> None:
        """`calls` are run in turn; `flush`, if given, before each of them and off the clock."""
        self._calls, self._wait, self._flush = list(calls), wait, flush
        #: Turns through the calls: in a block, and untimed before it.
        self._cycles, self._lead_in = 1, 0

    def warm_up(self, least_cycles: int, least_block: int, rough_seconds: float) -> int:
        """Reach the steady state and size the blocks. Returns the calls in a block."""
        gc.collect()
        gc.freeze()
        count = len(self._calls)
        seconds = rough_seconds * count
        for _ in range(least_cycles):
            self.block()
        start = perf_counter()
        while rough_seconds < _LEAD_IN_BELOW and perf_counter() - start < _WARM_UP_SECONDS:
            seconds = self.block().us_per_call / 1e6 * count
            if self._flush is None:
                self._cycles = min(self._cycles * 4, math.ceil(BLOCK_SECONDS / seconds))
        if self._flush is None:
            self._cycles = max(1, round(BLOCK_SECONDS / seconds))
            # Another process has had the cores and the caches since the last block.
            if seconds < _LEAD_IN_BELOW:
                self._lead_in = max(1, round(_LEAD_IN_SECONDS / seconds))
        self._cycles = max(self._cycles, math.ceil(least_block / count))
        return self._cycles * count

    def block(self) -> Block:
        calls = self._calls * self._cycles
        stretches = [[call] for call in calls] if self._flush else [calls]
        seconds, used = 0.0, [0.0, 0.0, 0.0]
        gc.collect()
        gc.disable()
        try:
            if self._lead_in:
                for call in (self._calls * self._lead_in)[:-1]:
                    call()
                self._wait(self._calls[-1]())
            for *others, last in stretches:
                if self._flush:
                    self._flush()
                before, start = _usage(), perf_counter()
                # Each result is freed before the next call, as in a user's loop, and on the clock.
                for call in others:
                    call()
                self._wait(last())
                seconds += perf_counter() - start
                used = [total + b - a for total, a, b in zip(used, before, _usage(), strict=True)]
        finally:
            gc.enable()
        faults, user, system = used
        return Block(seconds / len(calls) * 1e6, faults / len(calls), user, system)
