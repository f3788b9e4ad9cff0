"""A case's graph, generated code and profile."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from benchfw._binding.prepared import PreparedCase
from benchfw._core.scratch import scratch_folder
from benchfw._protocol import Diagnosis
from benchfw._results.records import ProfiledOp
from benchfw.engines._framework import Staged
from benchfw.engines._profiles import OpTime


def diagnose(prepared: PreparedCase, graph: bool, kernel: bool, profiled_calls: int) -> Diagnosis:
    framework, step, call = prepared.framework, prepared.step, prepared.calls[0]

    def run() -> None:
        for _ in range(profiled_calls):
            prepared.finish(call)

    for _ in range(framework.warm_up_calls):
        prepared.finish(call)
    if isinstance(call, Staged):  # What is off the clock stays out of the profile.
        call, profiled_calls = call.prepare(), min(profiled_calls, 1)
    ops = trace = None
    with scratch_folder() as folder:
        file = Path(folder, "trace.json")
        if profiled_calls and (times := framework.profile(run, file, step)) is not None:
            ops, trace = _per_call(times, profiled_calls), file.read_bytes()
    return Diagnosis(
        framework.graph(step) if graph else None,
        framework.kernel(step) if kernel else None,
        ops,
        trace,
    )


def _per_call(times: Iterable[OpTime], count: int) -> tuple[ProfiledOp, ...]:
    alike: defaultdict[tuple[str, str], list[OpTime]] = defaultdict(list)
    for each in times:
        alike[str(each.name), each.shapes].append(each)
    ops = [
        ProfiledOp(*key, sum(t.calls for t in parts) / count, sum(t.us for t in parts) / count)
        for key, parts in alike.items()
    ]
    return tuple(sorted((op for op in ops if op.us > 0), key=lambda op: -op.us))
