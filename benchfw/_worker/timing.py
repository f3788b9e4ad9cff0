"""Timed blocks of calls.

Eager TensorFlow records the Python stack for every op, and each frame adds about 0.6% to a small
one's time. So as few frames as can be stand between the worker's script and the timed loop.
"""

import gc
import math
import sys
from collections.abc import Callable, Sequence
from functools import partial
from itertools import repeat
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
        self._calls, self._wait, self._flush = calls, wait, flush
        #: Seconds for that many turns through the calls.
        self._run = partial(self._time_cold, flush) if flush else partial(self._time, calls)
        self._cycles = 1
        self._seconds = math.inf

    def _time_cold(self, flush: Call, cycles: int) -> float:
        total = 0.0
        for call in list(self._calls) * cycles:
            flush()
            total += self._time([call], 1)
        return total

    def _time(self, calls: Sequence[Call], cycles: int) -> float:
        # Each result is freed before the next call, as in a user's loop, and on the clock.
        *others, last = list(calls) * cycles if len(calls) > 1 else calls
        count = cycles - 1 if len(calls) == 1 else 0
        start = perf_counter()
        for call in others:
            call()
        for _ in repeat(None, count):
            last()
        self._wait(last())
        return perf_counter() - start

    def warm_up(self, least_cycles: int, least_block: int, rough_seconds: float) -> int:
        """Reach the steady state and size the blocks. Returns the calls in a block."""
        gc.collect()
        gc.freeze()
        self._seconds = rough_seconds * len(self._calls)
        for _ in range(least_cycles):
            self._run(1)
        start, cycles = perf_counter(), 1
        while rough_seconds < _LEAD_IN_BELOW and perf_counter() - start < _WARM_UP_SECONDS:
            self._seconds = self._run(cycles) / cycles
            if self._flush is None:
                cycles = min(cycles * 4, math.ceil(BLOCK_SECONDS / self._seconds))
        if self._flush is None:
            self._cycles = max(1, round(BLOCK_SECONDS / self._seconds))
        self._cycles = max(self._cycles, math.ceil(least_block / len(self._calls)))
        return self._cycles * len(self._calls)

    def block(self) -> Block:
        gc.collect()
        gc.disable()
        try:
            # Another process has had the cores and the caches since the last block.
            if self._flush is None and self._seconds < _LEAD_IN_BELOW:
                self._run(max(1, round(_LEAD_IN_SECONDS / self._seconds)))
            before = _usage()
            seconds = self._run(self._cycles)
            faults, user, system = (b - a for a, b in zip(before, _usage(), strict=True))
        finally:
            gc.enable()
        calls = self._cycles * len(self._calls)
        return Block(seconds / calls * 1e6, faults / calls, user, system)
