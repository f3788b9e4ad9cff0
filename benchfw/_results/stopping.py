"""How many blocks make a replicate, and when a case has had enough replicates."""

from collections.abc import Sequence
from dataclasses import dataclass

from benchfw._results.records import Replicate, Verdict
from benchfw._results.statistics import estimate_ratio, estimate_time, verdict

#: Long against the clock's cost, and short against the machine's noise: the sides of a comparison
#: take turns block by block, and noise that outlasts a turn cancels.
BLOCK_SECONDS = 0.003
#: A replicate times this long. Slower calls still get a few blocks, within the second limit.
_REPLICATE_SECONDS, _FEW_BLOCKS, _SLOW_REPLICATE_SECONDS = 0.06, 6, 0.2
#: Default seconds for each case, alone and in a comparison.
_ALONE, _COMPARED = 2.0, 3.0
#: By default an open comparison of slow cases goes on to this many rounds, within these seconds.
_SLOW_ROUNDS, _SLOW_SECONDS = 6, 15.0
#: A large difference has its verdict long before its ratio is known to within this factor.
_PRECISE = 1.15
#: Calls above this get two processes, not three.
_VERY_SLOW_US = 2e6


def blocks_for(call_us: float) -> int:
    block = max(call_us / 1e6, BLOCK_SECONDS)
    few = min(_FEW_BLOCKS, round(_SLOW_REPLICATE_SECONDS / block))
    return max(1, few, round(_REPLICATE_SECONDS / block))


@dataclass(frozen=True)
class StoppingRule:
    budget: float | None
    least_effect: float
    comparisons: int = 1

    def least_rounds(self, slowest_us: float) -> int:
        if self.budget == 0:
            return 1
        return 2 if slowest_us > _VERY_SLOW_US else 3

    def time_is_known(self, replicates: Sequence[Replicate], seconds: float) -> bool:
        """For a case that stands alone and has had its least rounds in `seconds`."""
        if seconds >= (_ALONE if self.budget is None else self.budget):
            return True
        time = estimate_time(replicates)
        return time.high / time.value <= 1 + self.least_effect

    def ratio_is_known(
        self, side: Sequence[Replicate], baseline: Sequence[Replicate], seconds: float
    ) -> bool:
        """For a compared case that has had its least rounds, in `seconds` for each side."""
        default = _COMPARED if len(side) >= _SLOW_ROUNDS else _SLOW_SECONDS
        if seconds >= (default if self.budget is None else self.budget):
            return True
        ratio = estimate_ratio(side, baseline, self.comparisons)
        if ratio is None or verdict(ratio, self.least_effect) is Verdict.UNCLEAR:
            return False
        return ratio.high / ratio.value <= _PRECISE
