"""Which of a group's sides get a loss, against what, and where in a model a large one begins."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from benchfw._core.case import Case
from benchfw._core.precisions import NATIVE, USUAL_MIN_SNR
from benchfw._plan.grouping import Task
from benchfw._protocol import Failure, Mismatch, Outputs, Requests, Role
from benchfw._reports.numbers import decibels
from benchfw._results.figures import Figures, known
from benchfw._results.records import Status
from benchfw._run.side import Side, fresh_side
from benchfw._sources.training import OPTIMIZERS
from benchfw._verify import loss

_RANDOM_INPUTS = "the loss was measured on random inputs, and real ones may lose more or less"
_OUTPUTS_ONLY = "SNR and cosine are of what it returns, and not of its gradients"


class Losses:
    """The first side is the baseline, and is measured first."""

    def __init__(self, sides: Sequence[Side]) -> None:
        self._sides = sides
        self._references: dict[Case, Outputs | Failure] = {}

    def _reference_of(self, side: Side) -> Task | None:
        """The task that the side's loss is measured against, if any. It is never a lossy one."""
        task, baseline = side.task, self._sides[0]
        if task.from_heat:
            return None
        if task.has_heat:
            return None if side is baseline else baseline.task
        is_inexact = bool(side.examined and side.examined.checked.inexact)
        if task.rival and is_inexact:
            return _native(task.rival)
        if not (task.case.is_lossy or task.case.dtype != baseline.task.case.dtype):
            return None
        # Another benchmark, size or revision need not give the same results.
        names = ("benchmark", "config", "revision")
        if all(getattr(task.case, n) == getattr(baseline.task.case, n) for n in names):
            return _native(baseline.task if not baseline.failure or baseline is side else task)
        return _native(task.rival or task)

    def measure(self, side: Side) -> float | None:
        """Add its loss, if it gets one, to what its running worker has found.

        Returns the µs of the call that this took.
        """
        assert side.examined is not None
        others = (self._reference_of(s) for s in self._sides if not (s is side or s.failure))
        if any(other and other.case == side.task.case for other in others):
            self._references[side.task.case] = _asked(side, twice=True)
        if (reference := self._reference_of(side)) is None or reference.case == side.task.case:
            return None
        ours, figures = _asked(side, twice=False), side.examined.figures
        try:
            found = _loss(ours, self._outputs_of(reference, side), side.task, reference)
        except (Failure, Mismatch) as error:  # Rounding may rightly decide an output's shape.
            why = error.reason if isinstance(error, Failure) else error
            notes = [f"its loss is not known: {why}"]
        else:
            figures, notes = replace(figures, **known(found)), _caveats(side.task, ours)
            if not side.task.has_heat:
                notes += where_it_begins(side, reference, found.snr_db, USUAL_MIN_SNR)
        side.examined = replace(side.examined, figures=figures, loss_notes=tuple(notes))
        return None if isinstance(ours, Failure) else ours.call_us

    def _outputs_of(self, reference: Task, like: Side) -> Outputs | Failure:
        if reference.case not in self._references:
            with fresh_side(reference, like) as side:
                try:
                    side.open()
                    self._references[reference.case] = side.ask(Requests.outputs, True)
                except Failure as failure:
                    self._references[reference.case] = failure
        return self._references[reference.case]


def _loss(
    ours: Outputs | Failure, theirs: Outputs | Failure, task: Task, reference: Task
) -> Figures:
    if isinstance(ours, Failure):
        raise ours
    if isinstance(theirs, Failure):
        raise theirs
    if theirs.varies:
        raise Mismatch("the outputs differ from call to call")
    # Not for a rival: the check compared it on the same values, and it may store them in another
    # form.
    if reference.case.benchmark == task.case.benchmark and not loss.had_same_values(ours, theirs):
        raise Mismatch("the baseline has other inputs or weights")
    return loss.loss(ours, theirs)


def _caveats(task: Task, ours: Outputs | Failure) -> list[str]:
    notes = []
    if task.role is Role.MODEL and isinstance(ours, Outputs) and ours.has_random_inputs:
        notes.append(_RANDOM_INPUTS)
    if task.case.mode != "fwd" or task.step in OPTIMIZERS:
        notes.append(_OUTPUTS_ONLY)
    return notes


def _native(task: Task) -> Task:
    return replace(task, case=replace(task.case, precision=NATIVE), skip=None)


def _asked(side: Side, twice: bool) -> Outputs | Failure:
    """The side's outputs, or the failure to get them.

    Only a crash or a time-out is raised: otherwise a case that has passed its check keeps its row.
    """
    try:
        with side.on_own_time():
            return side.ask(Requests.outputs, twice)
    except Failure as failure:
        if failure.status in (Status.CRASHED, Status.TIMEOUT):
            raise
        return failure


def where_it_begins(
    side: Side, reference: Task, snr_db: float | None, least_db: float
) -> Iterator[str]:
    """For a model that is below `least_db`: a sentence on the first layer that is."""
    task = side.task
    if task.role is not Role.MODEL or snr_db is None or snr_db >= least_db:
        return
    # On its own engine, since each has its own names for the layers' outputs.
    exact = replace(task.case, precision=NATIVE, dtype=reference.case.dtype)
    with suppress(Failure):
        ours, theirs = (
            _layer_outputs(replace(task, case=case), side) for case in (task.case, exact)
        )
        if found := loss.first_below(ours, theirs, least_db):
            yield f"the first layer below {least_db:g} dB is {found[0]}, at {decibels(found[1])}"


def _layer_outputs(task: Task, like: Side) -> dict[str, Any]:
    with fresh_side(task, like) as side:
        side.job = replace(side.job, compile_cache=like.job.compile_cache)
        side.open()
        return side.ask(Requests.layer_outputs)
