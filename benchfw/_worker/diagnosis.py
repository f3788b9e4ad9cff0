"""A case's graph, generated code and profile."""

import tempfile
from collections import defaultdict
from pathlib import Path

from benchfw._binding.prepared import PreparedCase
from benchfw._protocol import Diagnosis
from benchfw.engines._framework import Staged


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
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "trace.json")
        if profiled_calls and (times := framework.profile(run, file)) is not None:
            totals: defaultdict[str, float] = defaultdict(float)
            for op, us in times:
                totals[str(op)] += us
            each = [(op, us / profiled_calls) for op, us in totals.items() if us > 0]
            ops, trace = tuple(sorted(each, key=lambda item: -item[1])), file.read_bytes()
    return Diagnosis(
        framework.graph(step) if graph else None,
        framework.kernel(step) if kernel else None,
        ops,
        trace,
    )
