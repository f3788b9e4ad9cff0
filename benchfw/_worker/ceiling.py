"""Kernels that show what a CPU can deliver: traffic over a range of sizes, and products.

Each thread runs one of its own on its own data, so that none waits for another.
"""

import os
import sys
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import cycle, repeat
from time import perf_counter

import numpy as np

from benchfw._binding import values
from benchfw._core import machine
from benchfw._protocol import PeakKernel
from benchfw._results.records import Ceiling, Traffic, falling, is_traffic
from benchfw.engines._framework import Array, Call

#: Noise can only lower a rate, so the ceiling is the best of this many.
_TRIES = 4
#: Each try moves at least this much on each thread.
_BYTES_PER_TRY = 24 << 20
#: Slices up to this size fit in a core's own cache. One thread times them, since several would
#: mostly wait for the GIL.
_PRIVATE = 128 << 10
#: Main memory is split into this many parts. Each try takes the next, which has left the cache
#: since it was last used.
_PARTS = 4
#: Large enough for a library's best kernel, and over in milliseconds.
_SIDE = 768
#: Given n, a call that multiplies an n x n/2 matrix by an n/2 x n one.
Product = Callable[[int], Call]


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

    return 2 * source.nbytes * rounds / _timed(copy) / 1e9


def _traffic(kind: Traffic, memory: Array) -> tuple[Call, int]:
    """One pass over the memory, and the bytes that it reads and writes."""
    floats = memory.view(np.float32)
    if kind is Traffic.READ:  # A core fetches more from two streams than from one.
        return partial(np.dot, *np.split(floats, 2)), memory.nbytes
    if kind is Traffic.UPDATE:
        return partial(np.negative, floats, out=floats), 2 * memory.nbytes
    source, target = np.split(memory, 2)
    return partial(np.copyto, target, source), memory.nbytes


def _numpy_product(dtype: str, side: int) -> Call:
    shapes = [(side, side // 2), (side // 2, side), (side, side)]
    a, b, out = (np.full(shape, 0.5, dtype) for shape in shapes)
    return partial(np.matmul, a, b, out=out)


class PeakKernels:
    """Keeps its threads and their memory from one try to the next."""

    def __init__(self, threads: int, memory: int) -> None:
        """`memory` is what it may take. Products are PyTorch's where that is imported."""
        self._threads, self._cpus = threads, machine.allowed_cpus()
        self._largest = min(max(8 * machine.cache_bytes(), 256 << 20, threads << 26), memory // 2)
        self._pool, self._together = ThreadPoolExecutor(threads), threading.Barrier(threads)
        self._memory = [values.untracked(self._largest // threads, "uint8") for _ in range(threads)]
        self._touched = 0
        #: By the kernel: each thread's call for one try, and the bytes or FLOPs of such a call.
        self._made: dict[PeakKernel, tuple[list[Call], float]] = {}

    def _seconds(self, calls: list[Call]) -> float:
        def run(thread: int) -> tuple[float, float]:
            if hasattr(os, "sched_setaffinity"):
                os.sched_setaffinity(0, [self._cpus[thread % len(self._cpus)]])
            self._together.wait()
            start = perf_counter()
            calls[thread]()
            return start, perf_counter()

        spans = list(self._pool.map(run, range(self._threads)))
        return max(end for _, end in spans) - min(start for start, _ in spans)

    def _slices(self, size: int) -> list[Array]:
        """Each thread touches its own pages, which places them near it."""
        size = max(size // 256, 1) * 256
        if size > self._touched:
            fresh = (own[self._touched : size].view(np.float32) for own in self._memory)
            self._seconds([partial(own.fill, 1) for own in fresh])
            self._touched = size
        return [own[:size] for own in self._memory]

    def _in_main_memory(self, kind: Traffic) -> tuple[list[Call], float]:
        def walking(memory: Array) -> Call:
            passes = cycle([_traffic(kind, part)[0] for part in np.split(memory, _PARTS)])
            return lambda: next(passes)()

        slices = self._slices(self._largest // self._threads)
        return list(map(walking, slices)), _traffic(kind, slices[0])[1] / _PARTS

    def _in_cache(self, kind: Traffic, size: int) -> tuple[list[Call], float]:
        def repeated(call: Call) -> None:
            for _ in repeat(None, rounds):
                call()

        size = min(size // (2 if kind is Traffic.UPDATE else 1), self._largest)
        passes = [_traffic(kind, own) for own in self._slices(size // self._threads)]
        rounds = max(1, 2 * _BYTES_PER_TRY // passes[0][1])
        return [partial(repeated, call) for call, _ in passes], rounds * passes[0][1]

    def _products(self, dtype: str) -> tuple[list[Call], float]:
        product: Product = partial(_numpy_product, dtype)
        if "torch" in sys.modules:
            from benchfw.engines._torch.products import fastest

            product = fastest(dtype)
        return [product(_SIDE) for _ in range(self._threads)], _SIDE**3

    def _make(self, kernel: PeakKernel) -> tuple[list[Call], float]:
        if not is_traffic(kernel.kind):
            return self._products(kernel.kind)
        if kernel.size is None:
            return self._in_main_memory(Traffic(kernel.kind))
        return self._in_cache(Traffic(kernel.kind), kernel.size)

    def rates(self, kernel: PeakKernel, tries: int) -> list[float]:
        """GB/s, read plus written, or GFLOP/s. An untimed try fills the caches first."""
        if kernel.size and kernel.size <= 2 * _PRIVATE * self._threads:
            halves = np.split(self._slices(kernel.size // self._threads)[0], 2)
            return [
                _private_rate(*halves) * min(self._threads, machine.cores()) for _ in range(tries)
            ]
        if kernel not in self._made:
            self._made[kernel] = self._make(kernel)
        calls, amount = self._made[kernel]
        self._seconds(calls)
        return [amount * self._threads / self._seconds(calls) / 1e9 for _ in range(tries)]

    def ceiling(self) -> Ceiling:
        """The ceiling for copies, and for products in float32 and float64."""

        def best(kind: str, size: int | None = None) -> float:
            return max(self.rates(PeakKernel(kind, size), _TRIES))

        halves = [8 << 10, 32 << 10, _PRIVATE, *(1 << power for power in range(19, 40))]
        sizes = [2 * half * self._threads for half in halves]
        curve = [(n, best(Traffic.COPY, n)) for n in sizes if n <= self._largest // _PARTS]
        curve.append((self._largest, best(Traffic.COPY)))
        gflops = {dtype: best(dtype) for dtype in ("float32", "float64")}
        return Ceiling(falling(curve), gflops, machine.cache_bytes())
