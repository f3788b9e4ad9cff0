"""Heats: each way to run a case is set up, and timed once beside the baseline, in that process.

Set-ups overlap. While one way is timed, the others' workers stand still.
"""

import os
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from benchfw._core import machine
from benchfw._plan.grouping import Task
from benchfw._protocol import CheckSize, Cost, Failure, Requests
from benchfw._results.kinds import LOOP
from benchfw._results.records import Record, Status
from benchfw._results.stopping import StoppingRule
from benchfw._run import overlap
from benchfw._run.estimates import Estimates, Need
from benchfw._run.host import Host
from benchfw._run.losses import Losses
from benchfw._run.recording import records_of, with_ratios
from benchfw._run.rounds import Rounds
from benchfw._run.shares import Shares
from benchfw._run.timed_side import TimedSide
from benchfw._run.verifying import Examiner
from benchfw.engines._onnx.base import CANNOT_EXPORT

if TYPE_CHECKING:
    from benchfw._run.measuring import Measurer

#: How many set-ups run at once, and how many copies of the model each may hold, beside a compiler.
_MOST_AT_ONCE, _COPIES = 4, 4
#: A pass that takes over `LONG_US` spends its time in kernels, and takes long to compile. A
#: candidate that is `FAR_BEHIND` times slower than such a baseline will not win, even if compiled.
LONG_US, FAR_BEHIND = 10e3, 2.0
_NO_BASELINE = "there is no baseline to hold it against"


class _Once(Estimates):
    """Asks for no rounds, since the heats do all the timing."""

    def needs(self) -> list[Need]:
        return []


def with_cache_in(folder: str, name: str, task: Task) -> Task:
    """The task with a subfolder for its compiled code. ONNX runtimes share one, for one export."""
    cache = os.path.join(folder, "onnx" if task.engine.runs_onnx else name)
    os.makedirs(cache, exist_ok=True)
    return replace(task, cache=cache)


def run_heats(
    tasks: Sequence[Task],
    kind: Callable[..., "Heats"],
    axis: str,
    rule: StoppingRule,
    measurer: "Measurer",
    host: Host,
) -> tuple[Sequence[TimedSide], list[Record]]:
    """The first task is the baseline, and each has a `cache`. Nothing is checked."""

    def recorded(estimates: Estimates, shares: Shares | None) -> list[Record]:
        return with_ratios(records_of(estimates, None), axis, estimates)

    unchecked = replace(host.settings, check=CheckSize.OFF)
    heats, records = measurer.measured(tasks, partial(_Once, rule=rule), recorded, unchecked, kind)
    return heats.sides, records


class Heats(Rounds):
    """Leaves each side with a replicate, paired with one of the baseline's, or with a failure."""

    def examine(self) -> None:
        baseline, *others = self.sides
        self._losses, self._busy = Losses(self.sides), list[TimedSide]()
        overlap.alone(self._heat(baseline))
        # The runtimes share one export.
        self._exporting = [side for side in others if side.task.engine.runs_onnx][:1]
        for stage in self._stages(others):
            overlap.together(map(self._heat, stage), self._at_once())
        self._leave(baseline)

    def _stages(self, others: Sequence[TimedSide]) -> list[Sequence[TimedSide]]:
        """The sides in stages, which run one after another. In each, slow set-ups start first."""
        later = [s for s in others if s.task.engine.runs_onnx and s not in self._exporting]
        first = (side for side in others if side not in later)
        return [sorted(first, key=lambda side: not side.task.engine.compiles), later]

    def _leave(self, side: TimedSide) -> None:
        """Dispose of a side's worker once its heat is over."""
        side.stop()

    def _at_once(self) -> int:
        """How many set-ups may overlap.

        Only one on a GPU, where a compiler times its kernels, and on Windows, which cannot pause a
        process.
        """
        baseline = self.sides[0]
        if baseline.failure or baseline.on_gpu or sys.platform == "win32":
            return 1
        fitting = self._memory // max(_COPIES * baseline.footprint.host, 1)
        return max(min(machine.cores(), fitting, _MOST_AT_ONCE), 1)

    def _heat(self, side: TimedSide) -> overlap.Steps[None]:
        if side.failure:
            return
        if side is not self.sides[0] and (reason := self._why_left_out(side)):
            side.fail(Failure(Status.SKIPPED, reason))
            return
        self._busy.append(side)
        self._show("setting up", self._busy)
        with side.isolated():
            examiner = Examiner(side, tempfile.mkdtemp(dir=self._folder))
            examined = yield from examiner.whole(None)
            # Nothing ran in its precision, so it repeats another candidate.
            if examined.not_lowered:
                raise Failure(Status.SKIPPED, examined.not_lowered)
            us = examined.figures.first_call_us
            if us and examiner.cost:
                us -= _held_us(side, examiner.cost)
            side.examined = replace(examined, figures=replace(examined.figures, first_call_us=us))
            yield from self._once_set_up(side)
            with self._others_held(side):
                self._time_briefly(side)
        self._busy.remove(side)
        self._show("setting up", self._busy)
        if side is not self.sides[0]:
            self._leave(side)

    def _once_set_up(self, side: TimedSide) -> overlap.Steps[None]:
        """A hook for further requests to the side's worker before it is timed."""
        yield from ()

    def _show(self, stage: str, sides: Sequence[TimedSide]) -> None:
        self._progress.stage(stage, [side.task.case for side in sides])

    @contextmanager
    def _others_held(self, side: TimedSide) -> Iterator[None]:
        with ExitStack() as stack:
            for other in self._busy:
                if other is not side and other.worker:
                    stack.enter_context(other.held())
            yield

    def _time_briefly(self, side: TimedSide) -> None:
        baseline, round = self.sides[0], self.sides.index(side)
        self._show("timing", [side])
        side.latest = side.ask(Requests.start_timer)
        us = self._losses.measure(side)
        if side is baseline:
            self._time([side], round)
            return
        if baseline.failure:
            raise Failure(Status.SKIPPED, _NO_BASELINE)
        assert side.worker is not None
        side.worker.pause()
        side.alike = [baseline]
        with baseline.on_own_time():
            if us and us > max(FAR_BEHIND * self._baseline_us, LONG_US) * FAR_BEHIND:
                self._time([baseline], round)
                with side.isolated():
                    side.add_single_call(us, round)
            else:
                self._time([baseline, side], round)

    @property
    def _baseline_us(self) -> float:
        return self.sides[0].measurements[LOOP].replicates[-1].us

    def _why_left_out(self, side: TimedSide) -> str | None:
        if self.sides[0].failure:
            return _NO_BASELINE
        if side.task.engine.runs_onnx:
            reasons = (first.failure.reason for first in self._exporting if first.failure)
            return next((each for each in reasons if each.startswith(CANNOT_EXPORT)), None)
        return None


def _held_us(side: TimedSide, cost: Cost) -> float:
    """How long the worker was paused during its first call, while other sides were timed."""
    start, end = cost.span
    return sum(max(min(end, until) - max(start, since), 0) for since, until in side.holds) * 1e6
