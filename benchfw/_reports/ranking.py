"""One row's time over another's, and how surely, in one case and on average over several."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import fmean

from benchfw._reports.comparisons import is_baseline, ratio_of
from benchfw._results.compare import DRIFT
from benchfw._results.records import Estimate, Record, Verdict
from benchfw._results.statistics import estimate_ratio, verdict

_OPPOSITE = {Verdict.FASTER: Verdict.SLOWER, Verdict.SLOWER: Verdict.FASTER}
_ONE = Estimate(1, 1, 1)


@dataclass(frozen=True)
class Standing:
    """One time over another."""

    ratio: Estimate
    verdict: Verdict


@dataclass(frozen=True)
class Rules:
    """By which a run's ratios get their verdicts."""

    least_effect: float
    #: How many comparisons share one error rate.
    comparisons: int = 1

    def standing(self, record: Record, over: Record, others: Sequence[Record] = ()) -> Standing:
        """Both have a time. Where one is the other's baseline, this is what the table's row says.

        Those of `others` that took turns with them show how far such ratios scatter.
        """
        assert record.time and over.time
        if record is over:
            return Standing(_ONE, Verdict.SAME)
        ratio = _quotient(record.time, over.time)
        if not _took_turns(record, over):
            # The machine may have changed in between.
            return self.judged(
                replace(ratio, low=ratio.low / (1 + DRIFT), high=ratio.high * (1 + DRIFT))
            )
        own, theirs = record.comparison, over.comparison
        if is_baseline(over) and own and own.ratio and own.verdict:
            return Standing(own.ratio, own.verdict)
        if is_baseline(record) and theirs and theirs.ratio and theirs.verdict:
            opposite = _OPPOSITE.get(theirs.verdict, theirs.verdict)
            return Standing(_quotient(_ONE, theirs.ratio), opposite)
        if (first := ratio_of(record)) and (second := ratio_of(over)):
            ratio = _quotient(first, second)
        rest = [
            r.replicates
            for r in others
            if r is not record and r is not over and _took_turns(r, over)
        ]
        # From their own samples if they have any, since the baseline's noise is in both ratios.
        direct = estimate_ratio(record.replicates, over.replicates, self.comparisons, rest)
        return self.judged(direct or ratio)

    def judged(self, ratio: Estimate) -> Standing:
        return Standing(ratio, verdict(ratio, self.least_effect))


class Ranking:
    """What was compared, such as engines, by its geometric mean over the cases that all ran.

    Each of `cases` has its records by name. The first name that has a time is the reference.
    """

    def __init__(self, cases: Sequence[Mapping[str, Record]], rules: Rules) -> None:
        self.rules = rules
        self.cases = [{name: r for name, r in case.items() if r.time} for case in cases]
        every = dict.fromkeys(name for case in cases for name in case)
        #: In the table's order. Waiting for one that has no time at all would leave no case.
        self.timed = [name for name in every if any(name in case for case in self.cases)]
        self.left_out = [name for name in every if name not in self.timed]
        self.common = [case for case in self.cases if case and len(case) == len(self.timed)]
        self._standings: dict[tuple[str, str], Standing] = {}

    @property
    def reference(self) -> str:
        return self.timed[0]

    @cached_property
    def names(self) -> list[str]:
        """The fastest first. There must be a common case."""
        return sorted(self.timed, key=lambda name: self.standing(name, self.reference).ratio.value)

    @property
    def best(self) -> str:
        return self.names[0]

    def standing(self, name: str, over: str) -> Standing:
        if (name, over) not in self._standings:
            each = [self.rules.standing(c[name], c[over], [*c.values()]) for c in self.common]
            mean = each[0] if len(each) == 1 else self.rules.judged(_mean([s.ratio for s in each]))
            self._standings[name, over] = mean
        return self._standings[name, over]

    def behind_best(self, name: str) -> Verdict:
        """Slower than the best, the same, or unclear."""
        verdicts = [self.standing(name, over).verdict for over in (self.best, self.reference)]
        # What is slower than the baseline is not among the fastest.
        if Verdict.SLOWER in verdicts:
            return Verdict.SLOWER
        return Verdict.SAME if verdicts[0] is Verdict.SAME else Verdict.UNCLEAR

    def that_are(self, behind_best: Verdict) -> list[str]:
        return [name for name in self.names[1:] if self.behind_best(name) is behind_best]

    @property
    def sure_winner(self) -> str | None:
        """The best, if there are others and all of them are surely slower."""
        others = self.names[1:]
        return self.best if others and self.that_are(Verdict.SLOWER) == others else None

    @cached_property
    def by_case(self) -> list["Ranking"]:
        """Of each case that has a time, also of those that the means leave out."""
        return [Ranking([case], self.rules) for case in self.cases if case]

    def ahead_of(self, name: str) -> list[tuple[str, "Ranking"]]:
        """The cases in which another is surely faster, each with the fastest such one.

        The largest difference comes first.
        """
        found = []
        for case in (case for case in self.by_case if name in case.timed):
            faster = (n for n in case.names if case.standing(name, n).verdict is Verdict.SLOWER)
            if other := next(faster, None):
                found.append((other, case))
        return sorted(found, key=lambda each: -each[1].standing(name, each[0]).ratio.value)

    def contradicts(self, other: "Ranking") -> bool:
        """Whether a pair with a leader or the reference has different sure verdicts in the two."""
        both = [name for name in self.timed if name in other.timed]
        for over in (name for name in both if name in (self.best, other.best, self.reference)):
            for name in both:
                verdicts = {each.standing(name, over).verdict for each in (self, other)}
                if len(verdicts) > 1 and Verdict.UNCLEAR not in verdicts:
                    return True
        return False


def _took_turns(a: Record, b: Record) -> bool:
    return bool(a.comparison and b.comparison and a.comparison.baseline == b.comparison.baseline)


def _half_width(estimate: Estimate) -> float:
    return math.log(estimate.high / estimate.low) / 2


def _quotient(a: Estimate, b: Estimate) -> Estimate:
    value, reach = a.value / b.value, math.exp(math.hypot(_half_width(a), _half_width(b)))
    return Estimate(value, value / reach, value * reach, a.assumed or b.assumed)


def _mean(ratios: Sequence[Estimate]) -> Estimate:
    """Every case has processes of its own, so their errors add in quadrature."""
    value = math.exp(fmean(math.log(ratio.value) for ratio in ratios))
    reach = math.exp(math.hypot(*map(_half_width, ratios)) / len(ratios))
    return Estimate(value, value / reach, value * reach, any(ratio.assumed for ratio in ratios))
