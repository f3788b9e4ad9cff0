"""Tells code that is written for another framework's tensors from code that is broken."""

from contextlib import suppress
from dataclasses import replace

from benchfw._plan.grouping import Task
from benchfw._protocol import Failure, Requests
from benchfw._results.records import Status
from benchfw._run.host import Host
from benchfw._sources import describe
from benchfw.engines._engine import ENGINES, FRAMEWORKS


def classified(failure: Failure, task: Task, host: Host) -> Failure:
    """Portable code that fails here and works on another framework's tensors is skipped."""
    # On its default engine's framework, an error is the code's own.
    own, usual = task.engine.framework, task.benchmark.framework
    if failure.status is not Status.ERROR or not task.benchmark.source or own == (usual or "torch"):
        return failure
    # Not TensorFlow, which is slow to start and whose tensors have next to no methods.
    others = [usual, *(["torch", "numpy", "jax"] if failure.foreign else [])]
    for other in (FRAMEWORKS[name] for name in dict.fromkeys(others) if name and name != own):
        engine = describe.engine_info(ENGINES.built_in[other.default_engine], None)
        case = replace(task.case, engine=engine.name, options=())
        trial = Task(case, task.benchmark, engine, tree=task.tree)
        with suppress(Failure), host.worker_for(trial) as side:
            side.ask(Requests.open, side.job)
            side.ask(Requests.check)
            lacking = f"{other.title}'s tensor methods or constants, which this engine lacks"
            return Failure(Status.SKIPPED, f"it uses {lacking} ({failure.reason})")
    return failure
