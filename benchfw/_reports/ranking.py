"""What a comparison comes to: which side is fastest, and by how much."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from benchfw._reports.comparisons import is_baseline, ratio_of
from benchfw._reports.numbers import bracketed, decibels, factor
from benchfw._results.compare import DRIFT
from benchfw._results.records import Check, Estimate, Record, Verdict
from benchfw._results.statistics import estimate_ratio, verdict

Name = Callable[[Record], str]
_OPPOSITE = {Verdict.FASTER: Verdict.SLOWER, Verdict.SLOWER: Verdict.FASTER}
_MOST_NAMED = 4


@dataclass(frozen=True)
class Standing:
    """One side's time over another's."""

    record: Record
    ratio: Estimate
    verdict: Verdict


class Ranking:
    """The timed sides of one comparison, fastest first. There must be one."""

    def __init__(self, group: Sequence[Record], least_effect: float, comparisons: int = 1) -> None:
        self._least_effect, self._comparisons = least_effect, comparisons
        timed = [record for record in group if record.time]
        # Ratios come from paired rounds, so they are sharper than the times.
        self._paired = all(
            _took_turns(record, timed[0]) and (is_baseline(record) or ratio_of(record))
            for record in timed
        )
        self.records = sorted(timed, key=lambda record: self._level(record).value)
        self.best = self.records[0]

    @cached_property
    def others(self) -> list[Standing]:
        return [self.standing(record, self.best) for record in self.records[1:]]

    def _level(self, record: Record) -> Estimate:
        assert record.time is not None
        return (ratio_of(record) or Estimate(1, 1, 1)) if self._paired else record.time

    def standing(self, record: Record, over: Record) -> Standing:
        """Where one of the two is the baseline, this is what the table's row says."""
        if not _took_turns(record, over):
            # The machine may have changed in between.
            assert record.time and over.time
            ratio = _quotient(record.time, over.time)
            ratio = replace(ratio, low=ratio.low / (1 + DRIFT), high=ratio.high * (1 + DRIFT))
            return Standing(record, ratio, verdict(ratio, self._least_effect))
        own, theirs = record.comparison, over.comparison
        if is_baseline(over) and own and own.ratio and own.verdict:
            return Standing(record, own.ratio, own.verdict)
        if is_baseline(record) and theirs and theirs.ratio and theirs.verdict:
            ratio = _quotient(Estimate(1, 1, 1), theirs.ratio)
            return Standing(record, ratio, _OPPOSITE.get(theirs.verdict, theirs.verdict))
        rest = [r.replicates for r in self.records if r is not record and r is not over]
        # From their own samples, since the baseline's noise is in both of their ratios.
        direct = estimate_ratio(record.replicates, over.replicates, self._comparisons, rest)
        ratio = direct or _quotient(self._level(record), self._level(over))
        return Standing(record, ratio, verdict(ratio, self._least_effect))

    def outcome(self, standing: Standing) -> Verdict:
        """Of one of `others`: slower than the best, the same, or unclear."""
        own = standing.record.comparison if _took_turns(standing.record, self.best) else None
        # What is slower than the baseline is not among the fastest.
        if Verdict.SLOWER in (standing.verdict, own and own.verdict):
            return Verdict.SLOWER
        return Verdict.SAME if standing.verdict is Verdict.SAME else Verdict.UNCLEAR

    def words(self, name: Name) -> str:
        equal = [each.record for each in self.others if self.outcome(each) is Verdict.SAME]
        noisy = [each for each in self.others if self.outcome(each) is Verdict.UNCLEAR]
        leaders = listed([name(record) + caveat(record) for record in (self.best, *equal)])
        text = f"{leaders} {'measured' if noisy else 'are' if equal else 'is'} fastest"
        if equal:
            text += f", equal within {self._least_effect * 100:g}%"
        if noisy:
            rivals = [name(each.record) + bracketed(each.ratio, "x") for each in noisy]
            text += f", but it is too noisy to tell it from {listed(rivals)}"
        if behind := [each for each in self.others if self.outcome(each) is Verdict.SLOWER]:
            first, *rest = behind
            text += f"; {name(first.record)} takes {factor(first.ratio.value)}x as long"
            text += bracketed(first.ratio) * (first.ratio.low > 1)
            for each in (each for each in rest if is_baseline(each.record)):
                text += f", and {name(each.record)} {factor(each.ratio.value)}x"
        return f"{text}."


def caveat(record: Record) -> str:
    """What follows a side's name. A baseline needs none, since the others are held against it."""
    if record.case.is_lossy:
        return " (lossy)" if record.snr_db is None else f" (at {decibels(record.snr_db)})"
    return " (unchecked)" if record.check is Check.UNCHECKED and not is_baseline(record) else ""


def _took_turns(a: Record, b: Record) -> bool:
    return bool(a.comparison and b.comparison and a.comparison.baseline == b.comparison.baseline)


def _quotient(a: Estimate, b: Estimate) -> Estimate:
    reach = math.exp(math.hypot(math.log(a.high / a.low), math.log(b.high / b.low)) / 2)
    value = a.value / b.value
    return Estimate(value, value / reach, value * reach, a.assumed or b.assumed)


def listed(names: Sequence[str]) -> str:
    if len(names) > _MOST_NAMED:
        names = [*names[: _MOST_NAMED - 1], f"{len(names) - _MOST_NAMED + 1} more"]
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


@dataclass(frozen=True)
class Reversal:
    """Two sides that surely compare in one way in a loop, and in another by their kernels."""

    record: Record
    over: Record
    loop: Verdict
    alone: Verdict

    @property
    def cause(self) -> str:
        """The kernel alone is without page faults on a CPU, and without its launch on a GPU."""
        on_cpu = {record.case.device == "cpu" for record in (self.record, self.over)}
        if len(on_cpu) > 1:
            return "Page faults or launching change the ranking"
        return f"{'Page faults change' if all(on_cpu) else 'Launching changes'} the ranking"


def reversal(plain: Ranking, kernel: Ranking) -> Reversal | None:
    """The first that involves the baseline or the leader of either ranking."""
    kernels = {record.case.key: record for record in kernel.records}
    both = [record for record in plain.records if record.case.key in kernels]
    leading = {plain.best.case.key, kernel.best.case.key}
    for over in (r for r in both if r.case.key in leading or is_baseline(r)):
        for record in (r for r in both if r is not over):
            loop = plain.standing(record, over).verdict
            alone = kernel.standing(kernels[record.case.key], kernels[over.case.key]).verdict
            if loop is not alone and Verdict.UNCLEAR not in (loop, alone):
                return Reversal(record, over, loop, alone)
    return None
