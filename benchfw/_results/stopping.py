"""When a time or a ratio has had enough rounds.

Rounds go on until the figure is settled or its time is up. Figures that are not even of use yet,
because they are rough or have no verdict, share some more time. A figure also stops once its
scatter shows that the time which is left would not get it there.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

from benchfw._results.kinds import TimeKind
from benchfw._results.records import Estimate, Verdict
from benchfw._results.statistics import verdict

#: A figure that is still rough or has no verdict goes on until its group has spent these seconds on
#: that kind of time.
_GROUP_SECONDS = 16.0
#: An interval that reaches further than this factor is rough.
_ROUGH = 1.15
#: Fewer processes say next to nothing of how far processes differ.
_LEAST_ROUNDS = 3
#: Where page faults depend on the heap's layout, fewer processes may all have escaped them.
_ROUNDS_IF_FAULTS_VARY = 10
#: A value leaves a race if it is this far behind, divided by the number of rounds.
_RACE_MARGIN = 0.35
#: A large ratio is settled once its interval reaches this share of its way from 1.
_FAR = 1 / 8
#: The standard errors that the interval of a time spans after many rounds, and that of a ratio.
_TIME_ERRORS, _RATIO_ERRORS = 2.0, 3.3


@dataclass(frozen=True)
class Effort:
    """What has gone into a figure so far."""

    rounds: int
    #: The seconds spent: the mean for one side, and the sum over the group's sides.
    seconds: float
    group_seconds: float
    #: Page faults that differ between processes scatter this figure, and another kind of time
    #: decides the comparison. So it gets less time.
    is_secondary: bool = False
    #: How far its logarithm differs from round to round.
    spread: float = 0.0


@dataclass(frozen=True)
class StoppingRule:
    """Decides when a time or a ratio needs no more replicates."""

    budget: float | None
    least_effect: float
    comparisons: int = 1
    #: The slowdown that trips `--fail-above`.
    gate: float | None = None
    #: The share of the default seconds that a case gets.
    time_factor: float = 1
    #: Says when a ratio is known, in place of its verdict.
    until: Callable[[Estimate], bool] | None = None
    #: The one kind of time to measure, if the others are of no interest.
    kind: TimeKind | None = None
    #: Whether a verdict is no answer until its interval has been measured.
    needs_interval: bool = False
    #: Without a budget, for each side of a figure.
    seconds_per_side: float = 2.0

    def time_is_known(self, time: Estimate, effort: Effort, faults_may_vary: bool = False) -> bool:
        """Whether a case that is in no comparison has had enough rounds."""
        too_few = faults_may_vary and effort.rounds < _ROUNDS_IF_FAULTS_VARY
        settled = time.reach <= 1 + self.least_effect and not too_few
        is_of_use = time.reach <= _ROUGH
        aim = 1 + self.least_effect if is_of_use else _ROUGH
        best = _TIME_ERRORS * self._least_error(effort, is_of_use)
        is_stuck = best > math.log(aim) and not (too_few or time.assumed)
        return self._is_over(effort, settled or is_stuck, is_of_use)

    def ratio_is_known(self, ratio: Estimate, effort: Effort) -> bool:
        if self.until:
            return self._is_over(effort, self.until(ratio), self.until(ratio))
        answered, distance = self._is_answered(ratio), abs(math.log(ratio.value))
        best = _RATIO_ERRORS * self._least_error(effort, answered)
        if answered:
            is_far = math.log(ratio.reach) <= _FAR * distance
            is_stuck = best > math.log(_ROUGH)
            settled = ratio.reach <= _ROUGH or ((is_far or is_stuck) and not ratio.assumed)
        else:  # Neither `same` nor a difference may be in reach, wherever the ratio truly lies.
            furthest = distance + effort.spread / math.sqrt(effort.rounds)
            settled = best > max(math.log1p(self.least_effect), furthest) and not ratio.assumed
        return self._is_over(effort, settled, is_of_use=answered)

    def _least_error(self, effort: Effort, is_of_use: bool) -> float:
        """The standard error that the figure would have once its time is up.

        It is 0 under `--budget`, so that no figure gives up early.
        """
        if self.budget is not None or not (effort.spread and effort.seconds):
            return 0.0
        spread, more = effort.spread, self.seconds_per_side * self.time_factor / effort.seconds
        if not is_of_use:
            # Giving up costs the answer, and a few rounds may well overstate the scatter.
            spread *= 1 - 1 / math.sqrt(effort.rounds)
            more = max(more, _GROUP_SECONDS * self.time_factor / effort.group_seconds)
        return spread / math.sqrt(effort.rounds * max(more, 1))

    def is_out_of_race(self, behind: Estimate, rounds: int) -> bool:
        margin = max(_RACE_MARGIN / rounds, self.least_effect)
        return behind.value > 1 + margin or verdict(behind, self.least_effect) is Verdict.SLOWER

    def is_close_in_heat(self, behind: float) -> bool:
        """Whether a heat's time over the leader's is within the margin of a race's first round."""
        return behind <= 1 + max(_RACE_MARGIN, self.least_effect)

    def race_is_over(self, effort: Effort) -> bool:
        """Whether the time is up for values that are still close."""
        return self._is_over(effort, settled=False, is_of_use=True)

    def _is_answered(self, ratio: Estimate) -> bool:
        """Whether it has a verdict, and either trips the gate or rules that out."""
        if self.needs_interval and ratio.assumed:
            return False
        found = verdict(ratio, self.least_effect)
        if found is Verdict.SLOWER and self.gate is not None:
            return ratio.value > 1 + self.gate or ratio.high <= 1 + self.gate
        return found is not Verdict.UNCLEAR

    def _is_over(self, effort: Effort, settled: bool, is_of_use: bool) -> bool:
        if self.budget == 0:
            return True
        has_seconds = effort.seconds < self.seconds_per_side * self.time_factor
        if self.budget is not None:
            goes_on = effort.seconds < self.budget
        elif effort.is_secondary:
            goes_on = effort.group_seconds < self.seconds_per_side * self.time_factor
        elif is_of_use:
            goes_on = has_seconds
        else:
            goes_on = has_seconds or effort.group_seconds < _GROUP_SECONDS * self.time_factor
        least_rounds = _LEAST_ROUNDS if has_seconds and not effort.is_secondary else 2
        return effort.rounds >= least_rounds and (settled or not goes_on)
