"""A case's graph, generated code and profile."""

import tempfile
from dataclasses import replace
from pathlib import Path

from benchfw._binding.prepared import PreparedCase
from benchfw._protocol import Diagnosis


def diagnose(prepared: PreparedCase, graph: bool, kernel: bool, profiled_calls: int) -> Diagnosis:
    engine = prepared.framework.engine
    for _ in range(engine._warm_up_calls):
        prepared.finish(prepared.calls[0])
    found = Diagnosis()
    if profiled_calls:
        with tempfile.TemporaryDirectory() as folder:
            trace = Path(folder, "trace.json")

            def run() -> None:
                for _ in range(profiled_calls):
                    prepared.finish(prepared.calls[0])

            if (ops := prepared.framework.profile(run, trace)) is not None:
                each = tuple((str(op), float(us) / profiled_calls) for op, us in ops)
                found = Diagnosis(ops=each, trace=trace.read_bytes())
    step = prepared.step
    return replace(
        found,
        graph=engine._graph(step.compiled, step.arguments) if graph else None,
        kernel=engine._kernel(step.compiled, step.arguments) if kernel else None,
    )
