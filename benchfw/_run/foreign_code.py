"""Tells code that is written for another framework's tensors from code that is broken."""

from contextlib import suppress
from dataclasses import replace

from benchfw._plan.grouping import Task
from benchfw._protocol import Failure, Requests
from benchfw._results.records import Status
from benchfw._run.host import Host
from benchfw._sources import describe
from benchfw.engines._engine import ENGINES


def classified(failure: Failure, task: Task, host: Host) -> Failure:
    """Code that fails on this framework's tensors and works on PyTorch's is PyTorch code."""
    portable = task.benchmark.source is not None and task.benchmark.framework is None
    if not (failure.foreign and portable and task.engine.framework != "torch"):
        return failure
    case = replace(task.case, engine="pt", options=())
    on_torch = Task(case, task.benchmark, describe.engine_info(ENGINES.built_in["pt"], None))
    with suppress(Failure), host.worker_for(on_torch) as side:
        side.ask(Requests.open, side.job)
        side.ask(Requests.check)
        reason = f"it uses PyTorch's tensor methods, which this engine lacks ({failure.reason})"
        return Failure(Status.SKIPPED, reason)
    return failure
