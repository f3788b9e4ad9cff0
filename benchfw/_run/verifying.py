"""The parent's part of a check: its size, a case against its rival, and results after timing."""

import math
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from benchfw._core.case import Case
from benchfw._plan.grouping import Task
from benchfw._protocol import Checked, CheckSize, Disagreement, Examined, Failure, Requests, Role
from benchfw._results.records import Check, Status
from benchfw._run.processes.suspension import time_stopped
from benchfw._run.side import Side

#: The share of the time-out after which a check at full size gives way to a smaller one.
_FOR_FULL_SIZE = 1 / 3


def examine(side: Side, folder: str, rival: Task | None) -> Examined:
    """Leaves the side with the worker that examined it. `folder` is the side's own."""
    side.job = replace(side.job, compile_cache=tempfile.mkdtemp(dir=folder))
    side.open()
    stopped = time_stopped()
    examined = _at_a_bearable_size(side, folder)
    if time_stopped() != stopped:  # Its times may include the stop.
        figures = replace(examined.figures, first_call_us=None)
        examined = replace(examined, figures=figures, rough_us=0)
    if side.task.tree:
        side.revision_digest = side.ask(Requests.revision_digest)
    try:
        examined = replace(examined, checked=against_rival(side, examined.checked, folder, rival))
    except Disagreement as disagreement:
        if not examined.took_weights:
            raise
        # Its constructor may have packed or folded its weights, which the model's then undid.
        side.job = replace(side.job, own_weights=True)
        side.stop()
        try:
            return examine(side, folder, rival)
        except Failure:
            raise disagreement from None
    side.take(examined)
    return examined


def _at_a_bearable_size(side: Side, folder: str) -> Examined:
    """A user's reference may be far too slow or too large at the size that is timed."""
    job = side.job
    # On an eager engine a whole model is its own reference, and nothing is checked.
    is_checked = job.role is not Role.MODEL or side.task.engine.compiles
    by_default = job.check is None and job.is_users and is_checked
    if not by_default or side.ask(Requests.extents).config == job.case.config:
        return side.ask(Requests.examine)
    try:
        with side.on_own_time(_FOR_FULL_SIZE):
            return side.ask(Requests.examine)
    except Failure as failure:
        if failure.status not in (Status.TIMEOUT, Status.CRASHED):
            raise
        why = "took too long" if failure.status is Status.TIMEOUT else "crashed"
    side.job = replace(job, check=CheckSize.SMALL, compile_cache=tempfile.mkdtemp(dir=folder))
    side.stop()
    side.open()
    examined = side.ask(Requests.examine)
    note = f"the check at full size {why}; --check=small saves the attempt"
    return replace(examined, checked=examined.checked.merged(Checked(notes=(note,))))


def against_rival(side: Side, checked: Checked, folder: str, rival: Task | None) -> Checked:
    """`checked`, and what the rival says of the results that the side's worker has just checked."""
    if rival is None:
        return checked
    path, name = os.path.join(folder, "results"), name_of(rival.case, side.task.case)
    with side.on_own_time():
        side.ask(Requests.save_results, path)
    if not os.path.exists(path):
        return checked
    try:
        found = _judged(side, rival, path, name)
        if found.rival_has_state:
            with _fresh(side.task, side) as own:
                own.job = side.job
                own.open()
                own.ask(Requests.save_first_call, path, checked.config)
            if _judged(side, rival, path, name).check is Check.PASSED:
                doubt = f"only its first call was held against {name}, which keeps state"
                found = Checked(name, doubts=(doubt,))
        return checked.merged(found)
    except Failure as failure:
        if failure.status is not Status.MISMATCH:
            doubt = f"it could not be held against {name} ({failure.reason})"
            return checked.merged(Checked(doubts=(doubt,)))
        reason = f"its values are not those of {name}: {failure.reason}"
        reason += "; --different-values times it anyway"
        raise Disagreement(Status.MISMATCH, reason) from None
    finally:
        os.remove(path)


@contextmanager
def _fresh(task: Task, like: Side) -> Iterator[Side]:
    side = Side(task, like.settings, like.launcher, like.job.memory or 0)
    try:
        yield side
    finally:
        side.stop()


def _judged(side: Side, rival: Task, path: str, name: str) -> Checked:
    with _fresh(rival, side) as judge:
        judge.job = replace(judge.job, hard_inputs=side.job.hard_inputs)
        judge.open()
        return judge.ask(Requests.judge_results, path, name)


def name_of(rival: Case, *others: Case) -> str:
    """What tells it from the others."""
    if any(case.benchmark != rival.benchmark for case in others):
        return rival.benchmark
    theirs = [case.axes() for case in others]
    axes = rival.axes().items()
    return " ".join(f"{k}={v}" for k, v in axes if any(own.get(k) != v for own in theirs))


def recheck(side: Side) -> None:
    """After timing, have the worker give the checked results again.

    That is done whenever a worker has made clearly more calls than those before it.
    """
    expected = side.examined and side.examined.expected
    calls = side.calls
    if not (side.worker and expected) or calls <= 1.5 * side.rechecked_calls:
        return
    side.rechecked_calls = calls
    with side.on_own_time():
        if not side.ask(Requests.recheck, expected):
            return
        # Processes may rightly differ, by unseeded weights for one. So one is held to itself.
        side.rechecked_calls = math.inf
        side.stop()
        side.open()
        expected = side.ask(Requests.expectation)
        side.ask(Requests.start_timer)
        side.block(calls)
        if expected and (found := side.ask(Requests.recheck, expected)):
            reason = f"it is right at first, but after {calls:,} timed calls {found}"
            raise Failure(Status.MISMATCH, reason)


def with_way_on(failure: Failure) -> str:
    """A failure's reason. That of a mismatch says how to get a time all the same."""
    if failure.status is not Status.MISMATCH or isinstance(failure, Disagreement):
        return failure.reason
    return f"{failure.reason}; --check=off times it unchecked"
