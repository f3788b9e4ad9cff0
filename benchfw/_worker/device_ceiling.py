"""Measures what a GPU can deliver: copies over a range of sizes, and a matrix multiply."""

from dataclasses import replace
from functools import partial

from benchfw._binding.feed import Feed
from benchfw._binding.prepared import PreparedCase
from benchfw._binding.probe import Probe
from benchfw._binding.program import Program
from benchfw._core.case import Case
from benchfw._core.cuda import Gpu
from benchfw._core.dtypes import FLOATS
from benchfw._core.errors import Unsupported
from benchfw._results.records import Ceiling, falling
from benchfw._worker.device_clock import DeviceClock
from benchfw.engines._engine import ENGINES, FRAMEWORKS
from benchfw.engines._framework import Call, Framework

_TRIES, _CALLS = 4, 8
#: No call here takes the host longer to launch, in µs.
_LAUNCH_US = 500.0


def _least_us(clock: DeviceClock, call: Call) -> float | None:
    """Noise can only add to it."""
    times = (clock.us_per_call([call] * _CALLS, _LAUNCH_US) for _ in range(_TRIES))
    return min(filter(None, times), default=None)


def _copy_rates(clock: DeviceClock, gpu: Gpu, sizes: list[int]) -> list[float]:
    """GB/s of the driver's own copy, which owes nothing to any engine."""
    source, target = (gpu.allocate(max(sizes) // 2) for _ in range(2))
    times = [
        _least_us(clock, partial(gpu.copy, target, source, n // 2, clock.stream)) for n in sizes
    ]
    gpu.free(source)
    gpu.free(target)
    return [size / us / 1e3 if us else 0 for size, us in zip(sizes, times, strict=True)]


def _probe_us(clock: DeviceClock, framework: Framework, dtype: str, *config: int) -> float | None:
    case = Case("probe", config, dtype=dtype, device=framework.setup.device)
    engine = ENGINES.built_in[FRAMEWORKS[framework.engine.framework].default_engine]
    eager = framework.under(engine(framework.engine.options))
    eager.setup = replace(framework.setup, dtype=dtype)
    probe = PreparedCase([Feed(Program(Probe, case, threads=framework.setup.threads), eager)])
    return _least_us(clock, probe.calls[0])


def measure(framework: Framework, largest: int = 1 << 31, side: int = 8192) -> Ceiling:
    """At each size, the faster of the driver's copy and the framework's pass over memory."""
    if (gpu := framework.gpu) is None:
        raise Unsupported("that needs NVIDIA's driver on Linux")
    while largest > gpu.free_memory() // 4:
        largest, side = largest // 4, side // 2
    sizes = [largest >> shift for shift in range(10, -1, -1)]
    copies = _copy_rates(DeviceClock(gpu), gpu, sizes)
    clock, curve, gflops = DeviceClock(gpu, framework), [], {}
    for size, copy in zip(sizes, copies, strict=True):
        us = _probe_us(clock, framework, "float32", size // 8)
        curve.append((size, max(copy, size / us / 1e3 if us else 0)))
    for dtype in {"float32", framework.setup.dtype} & set(FLOATS):
        # Most cards multiply float64 at a small part of their other rates.
        n = side // 4 if dtype == "float64" else side
        if us := _probe_us(clock, framework, dtype, n, True):
            gflops[dtype] = 2 * n**3 / us / 1e3
    return Ceiling(falling(curve), gflops, gpu.l2_bytes)
