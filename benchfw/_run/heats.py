"""The first stage of `--fastest`: each candidate is set up, and timed once beside the baseline.

Set-ups overlap. While one candidate is timed, the others' workers stand still.
"""

import math
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any

from benchfw._core import machine
from benchfw._core.case import Case
from benchfw._core.memory import available_memory
from benchfw._core.precisions import INT8_WEIGHTS
from benchfw._plan.candidates import ARITHMETIC
from benchfw._protocol import Cost, Failure, Requests
from benchfw._reports.numbers import decibels, factor
from benchfw._results.flags import OTHER_PRECISION
from benchfw._results.kinds import LOOP
from benchfw._results.records import Status
from benchfw._run import overlap
from benchfw._run.losses import Losses
from benchfw._run.rounds import Rounds
from benchfw._run.timed_side import TimedSide
from benchfw._run.verifying import Examiner
from benchfw.engines._onnx.base import CANNOT_EXPORT

#: Set-ups that run at once. Each may hold several copies of the model, and a compiler.
_MOST_AT_ONCE, _COPIES = 4, 4
_MOST_PARKED = 6
#: A pass this long is about its kernels, and takes long to compile. What is slower than it by that
#: factor is not going to win, whatever compiles it.
_LONG_US, _FAR_BEHIND = 10e3, 2.0
#: Compiling changes a precision's loss by less than this.
_MARGIN_DB = 3.0
_NO_BASELINE = "there is no baseline to hold it against"


def _changes(case: Case, baseline: Case) -> set[tuple[str, str]]:
    """What it does otherwise than the baseline, apart from its engine."""
    own, theirs = ({*each.options, ("precision", each.precision)} for each in (case, baseline))
    return own - theirs


def _is_too_lossy(side: TimedSide) -> bool:
    snr = side.examined.figures.snr_db if side.examined else None
    return side.task.case.is_lossy and (snr is None or snr < (side.task.min_snr or 0))


class Heats(Rounds):
    """Leaves each side with a replicate, paired with one of the baseline's, or with a failure."""

    def __init__(self, parking: ExitStack, *arguments: Any) -> None:
        """`parking` ends the workers that are kept for the race. The rest is as for `Rounds`."""
        super().__init__(*arguments)
        self._parking = parking

    def examine(self) -> None:
        baseline, *others = self.sides
        self._losses, self._busy = Losses(self.sides), list[TimedSide]()
        self._run([baseline], 1)
        # What is quick to try comes first, and may spare a compiler its minutes.
        first_export = [side for side in others if side.task.engine.runs_onnx][:1]
        self._scouts = [*first_export, *filter(self._is_quick, others)]
        self._run(self._scouts, self._at_once())
        rest = [side for side in others if side not in self._scouts]
        rest.sort(
            key=lambda side: (side.task.engine.runs_onnx, side.task.engine.name != "pt-compile")
        )
        self._run(rest, self._at_once())
        self._park(baseline)

    def _is_quick(self, side: TimedSide) -> bool:
        baseline = self.sides[0].task.case
        return not side.task.engine.compiles and len(_changes(side.task.case, baseline)) == 1

    def _at_once(self) -> int:
        """On a GPU a compiler times its kernels, and Windows cannot hold a process still."""
        baseline = self.sides[0]
        if baseline.failure or baseline.on_gpu or sys.platform == "win32":
            return 1
        fitting = self._memory // max(_COPIES * baseline.footprint.host, 1)
        return max(min(machine.cores(), fitting, _MOST_AT_ONCE), 1)

    def _run(self, sides: Sequence[TimedSide], at_once: int) -> None:
        overlap.together(map(self._heat, sides), at_once)

    def _heat(self, side: TimedSide) -> overlap.Steps[None]:
        if side.failure:
            return
        if reason := self._why_left_out(side):
            side.fail(Failure(Status.SKIPPED, reason))
            return
        self._busy.append(side)
        self._show("setting up", self._busy)
        with side.isolated():
            examiner = Examiner(side, tempfile.mkdtemp(dir=self._folder))
            examined = yield from examiner.whole(None)
            if examined.not_lowered:  # It is another candidate under a false name.
                raise Failure(Status.SKIPPED, examined.not_lowered)
            lines = yield from overlap.asked(side, Requests.key_lines)
            us = examined.figures.first_call_us
            if us and examiner.cost:
                us -= _held_us(side, examiner.cost)
            figures = replace(examined.figures, first_call_us=us)
            side.examined = replace(examined, figures=figures, key_lines=lines)
            with self._others_held(side):
                self._time_briefly(side)
        self._busy.remove(side)
        self._show("setting up", self._busy)
        if side is not self.sides[0]:
            self._park(side)

    def _park(self, side: TimedSide) -> None:
        """Keep the workers of those that may win, since a new one would have to compile again."""
        if side.worker:
            side.parked, side.worker = self._parking.enter_context(side.worker), None
        ratios = {s: self._ratio(s) for s in self.sides if s.parked and not _is_too_lossy(s)}
        leading = sorted(ratios, key=ratios.__getitem__)[:_MOST_PARKED]
        least = min([1, *(ratios[s] for s in leading if not s.task.case.is_lossy)])
        is_tight = available_memory() < self._memory / 2
        for each in self.sides:
            is_close = each in leading and self._estimates.rule.is_close_in_heat(
                ratios[each] / least
            )
            if each.parked and (not is_close or (is_tight and each is side)):
                each.parked.close()
                each.parked = None

    def _ratio(self, side: TimedSide) -> float:
        ratio = self._estimates.ratio(LOOP, side, self.sides[0])
        return ratio.value if ratio else math.inf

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
            if us and us > max(_FAR_BEHIND * self._baseline_us, _LONG_US) * _FAR_BEHIND:
                self._time([baseline], round)
                with side.isolated():
                    side.add_single_call(us, round)
            else:
                self._time([baseline, side], round)

    @property
    def _baseline_us(self) -> float:
        return self.sides[0].measurements[LOOP].replicates[-1].us

    def _why_left_out(self, side: TimedSide) -> str | None:
        baseline, case = self.sides[0], side.task.case
        if side is baseline:
            return None
        if baseline.failure:
            return _NO_BASELINE
        if side.task.needs_arithmetic and machine.cpu_has(*ARITHMETIC[case.precision]) is False:
            flag = f"--precision={case.precision}"
            return f"this CPU only emulates {case.precision}; {flag} tries it all the same"
        if side.task.engine.runs_onnx:
            reasons = (scout.failure.reason for scout in self._scouts if scout.failure)
            return next((each for each in reasons if each.startswith(CANNOT_EXPORT)), None)
        own = _changes(case, baseline.task.case)
        for scout in filter(self._is_quick, self._scouts):
            is_part = scout is not side and _changes(scout.task.case, baseline.task.case) <= own
            is_alike = scout.task.engine.framework == side.task.engine.framework
            if is_part and is_alike and (reason := self._lesson_of(scout)):
                return reason
        return None

    def _lesson_of(self, scout: TimedSide) -> str | None:
        """Why nothing can win that has the scout's change."""
        if scout.failure:
            return scout.failure.reason if scout.failure.status is Status.SKIPPED else None
        if not (scout.examined and (ratio := self._estimates.ratio(LOOP, scout, self.sides[0]))):
            return None
        case, snr = scout.task.case, scout.examined.figures.snr_db
        change = case.precision if case.is_lossy else "=".join(case.options[-1])
        if OTHER_PRECISION in scout.examined.flags:
            return f"on {case.engine}, little of it ran in {change}"
        if snr is not None and snr < (scout.task.min_snr or 0) - _MARGIN_DB and case.is_lossy:
            return f"on {case.engine}, {change} gave only {decibels(snr)}"
        # Eager code unpacks such weights in each call, which a compiler does not.
        is_slow = ratio.value > _FAR_BEHIND and case.precision != INT8_WEIGHTS
        if is_slow and self._baseline_us > _LONG_US:
            return f"on {case.engine}, {change} took {factor(ratio.value)} times as long"
        return None


def _held_us(side: TimedSide, cost: Cost) -> float:
    """Of its first call."""
    start, end = cost.span
    return sum(max(min(end, until) - max(start, since), 0) for since, until in side.holds) * 1e6
