"""Timed blocks of calls.

Eager TensorFlow records the Python stack for every op, and each frame adds up to 2% to a small
one's time. So as few frames as can be stand between the worker's script and the timed loop.
"""

import gc
import math
import os
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from time import perf_counter
from typing import Any

from benchfw._binding import values
from benchfw._core import machine
from benchfw._protocol import Block
from benchfw._worker.device_clock import DeviceClock
from benchfw.engines._framework import Call, Staged


def _usage() -> tuple[int, float, float]:
    """Page faults, user seconds and system seconds so far."""
    if sys.platform == "win32":
        return 0, 0.0, 0.0
    import resource

    used = resource.getrusage(resource.RUSAGE_SELF)
    return used.ru_minflt + used.ru_majflt, used.ru_utime, used.ru_stime


def _peak_memory() -> int:
    """Unlike `machine.peak_memory`, this leaves the heap as it is."""
    if sys.platform != "linux":
        return machine.peak_memory()
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024


def _move_to_first_core() -> None:
    """Start every side on the same core: cores differ, and a thread tends to stay where it is.

    It is not pinned there, since the threads that it starts would be too.
    """
    with suppress(AttributeError, OSError):
        allowed = os.sched_getaffinity(0)
        os.sched_setaffinity(0, [min(allowed)])
        os.sched_setaffinity(0, allowed)


class CacheFlush:
    """Calling it pushes everything else out of every core's caches."""

    def __init__(self, threads: int) -> None:
        from concurrent.futures import ThreadPoolExecutor

        size = max(2 * machine.cache_bytes(), 64 << 20) // 8 // threads
        self._parts = [values.untracked(size, "int64") for _ in range(threads)]
        for part in self._parts:
            part.fill(1)
        self.nbytes = sum(part.nbytes for part in self._parts)
        self._pool = ThreadPoolExecutor(threads)

    def __call__(self) -> None:
        # Reading leaves clean lines, which the timed call can drop without writing them back.
        list(self._pool.map(lambda part: part.sum(), self._parts))


class Timer:
    """Times blocks of calls, as many and as long as the parent asks for."""

    def __init__(
        self,
        calls: Sequence[Call],
        wait: Callable[[Any], None],
        flush: Call | None = None,
        device: DeviceClock | None = None,
    ) -> None:
        """`calls` are run in turn; `flush`, if given, before each of them and off the clock."""
        self._calls, self._wait, self._flush, self._device = list(calls), wait, flush, device
        self._staged = isinstance(calls[0], Staged)
        gc.collect()
        gc.freeze()

    def first_call(self, us: float) -> Block:
        """A block for a call that has been made already."""
        return Block(us, 0, 0, 0, 1, _peak_memory())

    def block(self, least_calls: int = 1, lead_in: int = 0) -> Block:
        """Time that many calls after `lead_in` untimed ones, each rounded up to whole turns."""
        calls, untimed = (
            self._calls * math.ceil(count / len(self._calls)) for count in (least_calls, lead_in)
        )
        stretches = [[call] for call in calls] if self._flush or self._staged else [calls]
        seconds, preparing, used = 0.0, 0.0, [0.0, 0.0, 0.0]
        gc.collect()
        _move_to_first_core()
        gc.disable()
        try:
            if untimed:
                for call in untimed[:-1]:
                    call()
                self._wait(untimed[-1]())
            for *others, last in stretches:
                if isinstance(last, Staged):
                    start, last = perf_counter(), last.prepare()
                    preparing += perf_counter() - start
                if self._flush:
                    self._flush()
                before, start = _usage(), perf_counter()
                # Each result is freed before the next call, as in a user's loop, and on the clock.
                for call in others:
                    call()
                self._wait(last())
                seconds += perf_counter() - start
                used = [total + b - a for total, a, b in zip(used, before, _usage(), strict=True)]
            count, (faults, user, system) = len(calls), used
            us, untimed_us = seconds / count * 1e6, preparing / count * 1e6
            block = Block(us, faults / count, user, system, count, _peak_memory(), untimed_us)
            if self._device:
                calls = [*self._device.some_of(calls, len(self._calls))]
                device_us = self._device.us_per_call(calls, us)
                throttled = self._device.card.is_throttled()
                return replace(
                    block, device_us=device_us, device_calls=len(calls), throttled=throttled
                )
            return block
        finally:
            gc.enable()
