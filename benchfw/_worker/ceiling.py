"""Measures what a CPU can deliver: copies over a range of sizes, and a matrix multiply.

Each figure is the best of several tries, since noise can only lower it.
"""

import os
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import accumulate, repeat
from time import perf_counter

import numpy as np

from benchfw._binding import values
from benchfw._core import machine
from benchfw._results.records import Ceiling
from benchfw.engines._framework import Array, Call

_TRIES = 4
#: A product is over in milliseconds, and one disturbed thread holds the others up.
_PRODUCT_TRIES = 24
#: Each try moves at least this much on each thread.
_BYTES_PER_TRY = 24 << 20
#: Smaller slices live in a core's own cache, and threads would mostly wait for the GIL.
_PRIVATE = 128 << 10


def _best(measure: Callable[[], float], tries: int = _TRIES) -> float:
    return min(measure() for _ in range(tries))


def _timed(work: Call) -> float:
    start = perf_counter()
    work()
    return perf_counter() - start


def _private_rate(source: Array, target: Array) -> float:
    reader, writer = source.data, target.data
    rounds = _BYTES_PER_TRY // source.nbytes

    def copy() -> None:
        for _ in repeat(None, rounds):
            writer[:] = reader

    return 2 * source.nbytes * rounds / _best(lambda: _timed(copy)) / 1e9


def copy_curve(threads: int, largest: int) -> list[tuple[int, float]]:
    """GB/s, read plus written, by working set. For large slices libc uses non-temporal stores."""
    cpus, most = machine.allowed_cpus(), largest // 2 // threads
    buffers = [
        (values.untracked(most, "uint8"), values.untracked(most, "uint8")) for _ in range(threads)
    ]
    together = threading.Barrier(threads)

    def copy(thread: int, size: int, rounds: int) -> tuple[float, float]:
        if hasattr(os, "sched_setaffinity"):
            os.sched_setaffinity(0, [cpus[thread % len(cpus)]])
        source, target = (buffer[:size] for buffer in buffers[thread])
        if not rounds:  # Each thread touches its own pages, which places them near it.
            source.fill(1)
            target.fill(1)
        together.wait()
        start = perf_counter()
        for _ in repeat(None, rounds):
            np.copyto(target, source)
        return start, perf_counter()

    with ThreadPoolExecutor(threads) as pool:

        def seconds(size: int, rounds: int) -> float:
            spans = list(pool.map(copy, range(threads), repeat(size), repeat(rounds)))
            return max(end for _, end in spans) - min(start for start, _ in spans)

        def rate(size: int) -> float:
            if size <= _PRIVATE:
                own = _private_rate(*(buffer[:size] for buffer in buffers[0]))
                return own * min(threads, machine.cores())
            rounds = max(1, _BYTES_PER_TRY // size)
            return 2 * size * threads * rounds / _best(lambda: seconds(size, rounds)) / 1e9

        seconds(most, 0)
        sizes = [size for size in (8 << 10, 32 << 10, _PRIVATE) if size < most]
        sizes += [size for power in range(19, 40) if (size := 1 << power) <= most // 4]
        return [(2 * size * threads, rate(size)) for size in [*sizes, most]]


def falling(curve: list[tuple[int, float]]) -> tuple[tuple[int, float], ...]:
    """What a larger working set reaches, a smaller one could too."""
    rates = list(accumulate((rate for _, rate in reversed(curve)), max))
    return tuple(zip((size for size, _ in curve), reversed(rates), strict=True))


def _matmul_rate(dtype: str, threads: int) -> float:
    side = 192 * int(3 * threads ** (1 / 3))
    a, out = np.full((side, side), 0.5, dtype), np.ones((side, side), dtype)
    b = a.copy()
    seconds = _best(lambda: _timed(lambda: np.matmul(a, b, out=out)), _PRODUCT_TRIES)
    return 2 * side**3 / seconds / 1e9


def cpu_ceiling(threads: int, memory: int) -> Ceiling:
    cache = machine.cache_bytes()
    largest = min(max(8 * cache, 256 << 20, threads * (64 << 20)), memory // 2)
    curve = falling(copy_curve(threads, largest))
    gflops = {dtype: _matmul_rate(dtype, threads) for dtype in ("float32", "float64")}
    return Ceiling(curve, gflops, cache)
