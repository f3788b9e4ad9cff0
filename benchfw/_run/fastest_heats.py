"""The heats of `--fastest`.

Candidates that are quick to set up run first, and their results rule out others that cannot win.
Those that are close to the leader keep their workers for the race.
"""

import math
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

from benchfw._core import machine
from benchfw._core.case import Case
from benchfw._core.memory import available_memory
from benchfw._core.precisions import INT8_WEIGHTS
from benchfw._plan.candidates import ARITHMETIC
from benchfw._protocol import Requests
from benchfw._reports.numbers import decibels, factor
from benchfw._results.flags import OTHER_PRECISION
from benchfw._results.kinds import LOOP
from benchfw._results.records import Status
from benchfw._run import overlap
from benchfw._run.heats import FAR_BEHIND, LONG_US, Heats
from benchfw._run.timed_side import TimedSide

_MOST_KEPT_WORKERS = 6
#: Compiling changes a precision's loss by less than this.
_MARGIN_DB = 3.0


def _changes(case: Case, baseline: Case) -> set[tuple[str, str]]:
    """The options and precision in which a case differs from the baseline."""
    own, theirs = ({*each.options, ("precision", each.precision)} for each in (case, baseline))
    return own - theirs


def _is_too_lossy(side: TimedSide) -> bool:
    snr = side.examined.figures.snr_db if side.examined else None
    return side.task.case.is_lossy and (snr is None or snr < (side.task.min_snr or 0))


class RaceHeats(Heats):
    def __init__(self, kept_workers: ExitStack, *arguments: Any) -> None:
        """`kept_workers` ends the workers kept for the race. The rest is as for `Rounds`."""
        super().__init__(*arguments)
        self._kept_workers = kept_workers

    def _stages(self, others: Sequence[TimedSide]) -> list[Sequence[TimedSide]]:
        """Quick candidates come first, since their results may save minutes of compiling."""
        self._first_stage = [*self._exporting, *filter(self._is_quick, others)]
        rest = [side for side in others if side not in self._first_stage]
        rest.sort(
            key=lambda side: (side.task.engine.runs_onnx, side.task.engine.name != "pt-compile")
        )
        return [self._first_stage, rest]

    def _is_quick(self, side: TimedSide) -> bool:
        """Whether it compiles nothing, and differs from the baseline in one setting."""
        baseline = self.sides[0].task.case
        return not side.task.engine.compiles and len(_changes(side.task.case, baseline)) == 1

    def _once_set_up(self, side: TimedSide) -> overlap.Steps[None]:
        assert side.examined is not None
        lines = yield from overlap.asked(side, Requests.key_lines)
        side.examined = replace(side.examined, key_lines=lines)

    def _leave(self, side: TimedSide) -> None:
        """Keep the workers of those that may win, since a new one would have to compile again."""
        if side.worker:
            side.kept_worker, side.worker = self._kept_workers.enter_context(side.worker), None
        ratios = {s: self._ratio(s) for s in self.sides if s.kept_worker and not _is_too_lossy(s)}
        leading = sorted(ratios, key=ratios.__getitem__)[:_MOST_KEPT_WORKERS]
        least = min([1, *(ratios[s] for s in leading if not s.task.case.is_lossy)])
        is_memory_low = available_memory() < self._memory / 2
        for each in self.sides:
            is_close = each in leading and self._estimates.rule.is_close_in_heat(
                ratios[each] / least
            )
            if each.kept_worker and (not is_close or (is_memory_low and each is side)):
                each.kept_worker.close()
                each.kept_worker = None

    def _ratio(self, side: TimedSide) -> float:
        ratio = self._estimates.ratio(LOOP, side, self.sides[0])
        return ratio.value if ratio else math.inf

    def _why_left_out(self, side: TimedSide) -> str | None:
        baseline, case = self.sides[0], side.task.case
        is_emulated = (
            side.task.needs_arithmetic and machine.cpu_has(*ARITHMETIC[case.precision]) is False
        )
        if is_emulated and not baseline.failure:
            flag = f"--precision={case.precision}"
            return f"this CPU only emulates {case.precision}; {flag} tries it all the same"
        if baseline.failure or side.task.engine.runs_onnx:
            return super()._why_left_out(side)
        own = _changes(case, baseline.task.case)
        for earlier in filter(self._is_quick, self._first_stage):
            is_part = earlier is not side and _changes(earlier.task.case, baseline.task.case) <= own
            is_alike = earlier.task.engine.framework == side.task.engine.framework
            if is_part and is_alike and (reason := self._why_change_cannot_win(earlier)):
                return reason
        return None

    def _why_change_cannot_win(self, earlier: TimedSide) -> str | None:
        """Why no candidate with the change of `earlier` can win, if its heat shows that."""
        if earlier.failure:
            return earlier.failure.reason if earlier.failure.status is Status.SKIPPED else None
        baseline = self.sides[0]
        if not (earlier.examined and (ratio := self._estimates.ratio(LOOP, earlier, baseline))):
            return None
        case, snr = earlier.task.case, earlier.examined.figures.snr_db
        change = case.precision if case.is_lossy else "=".join(case.options[-1])
        if OTHER_PRECISION in earlier.examined.flags:
            return f"on {case.engine}, little of it ran in {change}"
        if snr is not None and snr < (earlier.task.min_snr or 0) - _MARGIN_DB and case.is_lossy:
            return f"on {case.engine}, {change} gave only {decibels(snr)}"
        # Eager code unpacks such weights in each call, which a compiler does not.
        is_slow = ratio.value > FAR_BEHIND and case.precision != INT8_WEIGHTS
        if is_slow and self._baseline_us > LONG_US:
            return f"on {case.engine}, {change} took {factor(ratio.value)} times as long"
        return None
