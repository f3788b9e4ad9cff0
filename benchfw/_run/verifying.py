"""The parent's part of a check: its size, a case against its rival, and results after timing."""

import math
import os
import tempfile
from dataclasses import replace
from typing import Generic, TypeVar

from benchfw._core.case import LAST_RIGHT, Case
from benchfw._plan.grouping import Task
from benchfw._protocol import (
    HOOK,
    Checked,
    CheckSize,
    Cost,
    Disagreement,
    Examined,
    Failure,
    Method,
    Reply,
    Requests,
    Role,
)
from benchfw._results.figures import known
from benchfw._results.records import Check, Status
from benchfw._run.overlap import Steps, asked
from benchfw._run.processes.suspension import time_stopped
from benchfw._run.side import Side, fresh_side

S = TypeVar("S", bound=Side)
#: The share of the time-out after which a check at full size gives way to a smaller one.
_FOR_FULL_SIZE = 1 / 3
#: Results are checked again once a worker has made this many times the calls of the last recheck.
_RECHECK_GROWTH = 1.5


class Examiner(Generic[S]):
    """One side's examination. `whole` runs its steps in order; `Examining` interleaves several.

    The side is left with the worker that examined it.
    """

    _examined: Examined

    def __init__(self, side: S, folder: str) -> None:
        """Opens the case. `folder` is the side's own."""
        self.side, self._folder = side, folder
        cache = side.task.cache or tempfile.mkdtemp(dir=folder)
        side.job = job = replace(side.job, compile_cache=cache)
        side.open()
        self._tell_files()
        self._stopped = time_stopped()
        # On an eager engine a whole model is its own reference, and nothing is checked.
        is_checked = job.role is not Role.MODEL or side.task.engine.compiles
        by_default = job.check is None and job.is_users and is_checked
        #: A user's reference may be far too slow or too large at the size that is timed.
        self._has_smaller_size = by_default and side.ask(Requests.extents).config != job.case.config
        #: Why the check at full size was given up, if it was.
        self._full_size_failure: str | None = None
        self.cost: Cost | None = None

    def whole(self, rival: Task | None) -> Steps[Examined]:
        yield from self.first_call()
        yield from self.own_check()
        return (yield from self.against(rival))

    def begin(self) -> Steps[None]:
        yield from self._at_full_size(Requests.begin_examination)

    def first_call(self) -> Steps[None]:
        """It is timed, so nothing else should run."""
        self.cost = yield from self._at_full_size(Requests.first_call)

    def own_check(self) -> Steps[None]:
        side = self.side
        examined = yield from self._at_full_size(Requests.examine)
        examined = examined or (yield from self._at_a_smaller_size())
        if time_stopped() != self._stopped:  # The run was suspended, as by Ctrl-Z.
            figures = replace(examined.figures, first_call_us=None)
            examined = replace(examined, figures=figures, rough_us=0)
        if heat := side.task.from_heat:  # Its heat made the first call, and measured the loss.
            figures = replace(examined.figures, **known(heat.figures))
            examined = replace(
                examined, figures=figures, loss_notes=heat.loss_notes, key_lines=heat.key_lines
            )
        if side.task.tree:
            side.revision_digest = side.ask(Requests.revision_digest)
        self._tell_files()
        self._examined = replace(examined, checked=side.task.checked or examined.checked)

    def against(self, rival: Task | None) -> Steps[Examined]:
        side, examined = self.side, self._examined
        try:
            checked = yield from against_rival(side, examined.checked, self._folder, rival)
        except Disagreement as disagreement:
            if not examined.took_weights:
                raise
            # It was given the reference model's weights, which may have overwritten ones that its
            # constructor had packed or folded. So try again with its own.
            side.job = replace(side.job, own_weights=True)
            side.stop()
            try:
                return (yield from Examiner(side, self._folder).whole(rival))
            except Failure:
                raise disagreement from None
        side.take(examined := replace(examined, checked=checked))
        return examined

    def _tell_files(self) -> None:
        if self.side.task.on_files:
            self.side.task.on_files(self.side.ask(Requests.used_files))

    def _at_full_size(self, method: Method[[], Reply]) -> Steps[Reply | None]:
        """The worker's reply, or None once the check at full size has been given up."""
        if self._full_size_failure:
            return None
        if not self._has_smaller_size:
            return (yield from asked(self.side, method))
        try:
            with self.side.on_own_time(_FOR_FULL_SIZE):
                return (yield from asked(self.side, method))
        except Failure as failure:
            if failure.status not in (Status.TIMEOUT, Status.CRASHED):
                raise
            self._full_size_failure = (
                "took too long" if failure.status is Status.TIMEOUT else "crashed"
            )
        self.side.stop()
        return None

    def _at_a_smaller_size(self) -> Steps[Examined]:
        side, cache = self.side, tempfile.mkdtemp(dir=self._folder)
        side.job = replace(side.job, check=CheckSize.SMALL, compile_cache=cache)
        side.open()
        examined = yield from asked(side, Requests.examine)
        note = f"the check at full size {self._full_size_failure}; --check=small saves the attempt"
        return replace(examined, checked=examined.checked.merged(Checked(notes=(note,))))


def against_rival(side: Side, checked: Checked, folder: str, rival: Task | None) -> Steps[Checked]:
    """`checked`, and what the rival says of the results that the side's worker has just checked."""
    # What a hook confirms is right, whatever an earlier version gave.
    if rival is None or (rival.case.revision == LAST_RIGHT and checked.against == HOOK):
        return checked
    path, name = os.path.join(folder, "results"), name_of(rival.case, side.task.case)
    with side.on_own_time():
        yield from asked(side, Requests.save_results, path)
    if not os.path.exists(path):
        return checked
    try:
        found = yield from _judged(side, rival, path, name)
        if found.rival_has_state:
            with fresh_side(side.task, side) as own:
                own.job = side.job
                own.open()
                yield from asked(own, Requests.save_first_call, path, checked.config)
            if (yield from _judged(side, rival, path, name)).check is Check.PASSED:
                doubt = f"only its first call was held against {name}, which keeps state"
                found = Checked(name, doubts=(doubt,))
        return checked.merged(found)
    except Failure as failure:
        if failure.status is not Status.MISMATCH:
            doubt = f"it could not be held against {name} ({failure.reason})"
            return checked.merged(Checked(doubts=(doubt,)))
        reason = f"its values are not those of {name}: {failure.reason}"
        if other := side.task.other_baseline:
            reason += f"; --different-values --baseline={other} compares each with itself instead"
        else:
            reason += "; --different-values times it anyway"
        raise Disagreement(Status.MISMATCH, reason) from None
    finally:
        os.remove(path)


def _judged(side: Side, rival: Task, path: str, name: str) -> Steps[Checked]:
    with fresh_side(rival, side) as judge:
        judge.job = replace(judge.job, hard_inputs=side.job.hard_inputs)
        judge.open()
        return (yield from asked(judge, Requests.judge_results, path, name))


def name_of(rival: Case, *others: Case) -> str:
    """A name for `rival`: its benchmark, or the axes on which it differs from the other cases."""
    if any(case.benchmark != rival.benchmark for case in others):
        return rival.benchmark
    theirs = [case.axes() for case in others]
    axes = rival.axes().items()
    name = " ".join(f"{k}={v}" for k, v in axes if any(own.get(k) != v for own in theirs))
    return name or "the case as given"


def recheck(side: Side) -> None:
    """After timing, have the worker give the checked results again.

    That is done whenever a worker has made clearly more calls than those before it.
    """
    expected = side.examined.expected if side.examined else None
    calls = side.calls
    if not (side.worker and expected) or calls <= _RECHECK_GROWTH * side.rechecked_calls:
        return
    side.rechecked_calls = calls
    with side.on_own_time():
        if not side.ask(Requests.recheck, expected):
            return
        # Processes may rightly differ, as with unseeded weights. So compare a fresh one's results
        # with its own after as many calls.
        side.rechecked_calls = math.inf
        side.stop()
        side.open()
        expected = side.ask(Requests.expectation)
        side.ask(Requests.start_timer)
        side.block(calls)
        if expected and (found := side.ask(Requests.recheck, expected)):
            reason = f"it is right at first, but after {calls:,} timed calls {found}"
            raise Failure(Status.MISMATCH, reason)


def reason_with_advice(failure: Failure) -> str:
    """A failure's reason. That of a mismatch says how to get a time all the same."""
    if failure.status is not Status.MISMATCH or isinstance(failure, Disagreement):
        return failure.reason
    return f"{failure.reason}; --check=off times it unchecked"
