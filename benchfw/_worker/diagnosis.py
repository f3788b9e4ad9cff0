"""A case's graph, generated code and profile."""

import math
from collections.abc import Iterable
from functools import partial
from pathlib import Path

from benchfw._binding.prepared import PreparedCase
from benchfw._core.scratch import scratch_folder
from benchfw._protocol import Diagnosis
from benchfw._results.records import ProfiledOp
from benchfw.engines._framework import Repeated, Staged
from benchfw.engines._profiles import OpTime, summed

#: The heap grows during the first calls under a profiler, so the quickest of these profiles counts.
_PROFILES = 4
#: The ops of one call, the slowest first, and a trace.
Profile = tuple[tuple[ProfiledOp, ...], bytes]


def diagnose(prepared: PreparedCase, graph: bool, kernel: bool, profiled_calls: int) -> Diagnosis:
    framework, step = prepared.framework, prepared.step
    for _ in range(framework.warm_up_calls):
        prepared.finish(prepared.calls[0])
    found = profile(prepared, profiled_calls) if profiled_calls else None
    ops, trace = found or (None, None)
    return Diagnosis(
        framework.graph(step) if graph else None,
        framework.kernel(step) if kernel else None,
        ops,
        trace,
    )


def profile(prepared: PreparedCase, calls: int, tries: int = _PROFILES) -> Profile | None:
    """The quickest of `tries` profiles. None if the engine has no profiler."""
    found = filter(None, (_profile(prepared, calls) for _ in range(tries)))
    return min(found, key=lambda each: sum(op.us for op in each[0]) or math.inf, default=None)


def _profile(prepared: PreparedCase, count: int) -> Profile | None:
    call = prepared.calls[0]
    if isinstance(call, Staged):  # What is off the clock stays out of the profile.
        call, count = call.prepare(), 1
    run = Repeated(partial(prepared.finish, call), count)
    with scratch_folder() as folder:
        file = Path(folder, "trace.json")
        times = prepared.framework.profile(run, file, prepared.step)
        return None if times is None else (_per_call(times, count), file.read_bytes())


def _per_call(times: Iterable[OpTime], count: int) -> tuple[ProfiledOp, ...]:
    ops = [ProfiledOp(t.name, t.shapes, t.calls / count, t.us / count) for t in summed(times)]
    return tuple(sorted((op for op in ops if op.us > 0), key=lambda op: -op.us))
