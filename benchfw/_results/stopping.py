"""How long a replicate times, and when a time or a ratio has had enough replicates."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from benchfw._results.records import Estimate, Verdict
from benchfw._results.statistics import verdict

#: Long against the clock's cost, and short against the machine's noise: the sides of a comparison
#: take turns block by block, and noise that outlasts a turn cancels.
BLOCK_SECONDS = 0.003
#: A replicate times this long. Slower calls still get a few blocks, within the second limit.
_REPLICATE_SECONDS, _FEW_BLOCKS, _SLOW_REPLICATE_SECONDS = 0.06, 6, 0.3
#: Where only some calls are slow, the mean of a long loop takes this many, within these seconds.
_UNEVEN_CALLS, _UNEVEN_SECONDS = 24, 0.3
#: Default seconds for a case that stands alone: in general, and while its time is not yet precise.
_ALONE, _ALONE_IMPRECISE = 2.0, 8.0
#: Default seconds for a side of a comparison: in general, while it is open after few rounds, and
#: while a large difference is in sight but not yet certain.
_COMPARED, _PROMISING, _LARGE = 3.0, 6.0, 15.0
#: The factor within which a time or a ratio should be known, and that of a large difference.
_PRECISE, _FAR = 1.15, 1.25
#: An open comparison gets the longest time for this many rounds, an imprecise time for twice that.
_SLOW_ROUNDS = 4
#: An open comparison gets the middle time for this many rounds. More would raise false alarms.
_PROMISING_ROUNDS = 16
#: A case gets two replicates, not three, if each takes longer than this.
_COSTLY_SECONDS = 0.6
#: A value leaves a race if it is this far behind after one round. The margin shrinks with more.
_FIRST_MARGIN, _MARGIN_SHRINKS, _RACE_ROUNDS = 0.35, 1.25, 8


def blocks_for(call_us: float) -> int:
    block = max(call_us / 1e6, BLOCK_SECONDS)
    few = min(_FEW_BLOCKS, round(_SLOW_REPLICATE_SECONDS / block))
    return max(1, few, round(_REPLICATE_SECONDS / block))


def calls_for(call_us: float, uneven: bool) -> int:
    """The calls that one replicate times."""
    enough = min(_UNEVEN_CALLS, round(_UNEVEN_SECONDS * 1e6 / call_us)) if uneven else 0
    return max(enough, blocks_for(call_us), round(_REPLICATE_SECONDS * 1e6 / call_us))


def is_out_of_race(behind: Estimate, rounds: int, least_effect: float) -> bool:
    margin = max(_FIRST_MARGIN / rounds**_MARGIN_SHRINKS, least_effect)
    return behind.value > 1 + margin or verdict(behind, least_effect) is Verdict.SLOWER


@dataclass(frozen=True)
class StoppingRule:
    """Decides when a time or a ratio needs no more replicates."""

    budget: float | None
    least_effect: float
    comparisons: int = 1
    #: The slowdown that trips `--fail-above`.
    gate: float | None = None
    #: The share of the default seconds for a case that stands alone.
    patience: float = 1
    #: Says when a ratio is known, in place of its verdict.
    until: Callable[[Estimate], bool] | None = None

    def race_is_over(self, rounds: int, seconds: float) -> bool:
        """For values that are still close after `rounds`, which took `seconds` for each."""
        if rounds < self._least_rounds(seconds / rounds):
            return False
        return rounds >= _RACE_ROUNDS or seconds >= self._limit(_COMPARED)

    def time_is_known(self, time: Estimate, rounds: int, seconds: float) -> bool:
        """For a case that stands alone, whose `rounds` have taken `seconds`."""
        if rounds < self._least_rounds(seconds / rounds):
            return False
        reach = time.high / time.value
        imprecise = _ALONE_IMPRECISE if rounds >= 2 * _SLOW_ROUNDS else _LARGE
        default = _ALONE if reach <= _PRECISE else imprecise
        return reach <= 1 + self.least_effect or seconds >= self._limit(default * self.patience)

    def ratio_is_known(
        self, ratio: Estimate, rounds: int, seconds: float, share: float = 1, decisive: bool = True
    ) -> bool:
        """For a comparison whose `rounds` have taken `seconds` for each side.

        It gets `share` of the default seconds. It is not `decisive` if page faults scatter it and
        the kernels are compared as well.
        """
        if rounds < self._least_rounds(seconds / rounds):
            return False
        if self.until:
            return self.until(ratio) or seconds >= self._limit(_LARGE)
        if decisive and self._leaves_gate_open(ratio):
            return seconds >= self._limit(_LARGE)
        distance = abs(math.log(ratio.value))
        if verdict(ratio, self.least_effect) is not Verdict.UNCLEAR:
            # With little time to go round, a ratio that is sure to be beyond 2 can stay rough.
            rough = share < 1 and (ratio.low > 2 or ratio.high < 1 / 2)
            precise = rough or ratio.high / ratio.value <= _PRECISE
            return precise or seconds >= self._limit(_COMPARED * share)
        if decisive and (distance > math.log(_FAR) or rounds < _SLOW_ROUNDS * share):
            return seconds >= self._limit(_LARGE)
        in_sight = distance > (2 * math.log1p(self.least_effect) if decisive else math.log(2))
        longer = (in_sight or share == 1) and rounds < _PROMISING_ROUNDS
        return seconds >= self._limit((_PROMISING if longer else _COMPARED) * share)

    def _leaves_gate_open(self, ratio: Estimate) -> bool:
        """Whether it neither trips the gate nor rules that out."""
        if self.gate is None or verdict(ratio, self.least_effect) is Verdict.SAME:
            return False
        return ratio.high > 1 + self.gate and not (ratio.low > 1 and ratio.value > 1 + self.gate)

    def _least_rounds(self, seconds_each: float) -> int:
        return 1 if self.budget == 0 else 2 if seconds_each > _COSTLY_SECONDS else 3

    def _limit(self, default: float) -> float:
        return default if self.budget is None else self.budget
