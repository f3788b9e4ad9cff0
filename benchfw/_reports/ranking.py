"""One row's time over another's, and how surely, in one case and on average over several."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import fmean

from benchfw._reports.comparisons import groups, has_kernels, is_baseline, ratio_of
from benchfw._results.compare import DRIFT
from benchfw._results.records import Estimate, Record, Verdict
from benchfw._results.statistics import estimate_ratio, verdict

_OPPOSITE = {Verdict.FASTER: Verdict.SLOWER, Verdict.SLOWER: Verdict.FASTER}


@dataclass(frozen=True)
class Standing:
    """One time over another."""

    ratio: Estimate
    verdict: Verdict

    @property
    def inverse(self) -> "Standing":
        ratio = self.ratio
        inverse = Estimate(1 / ratio.value, 1 / ratio.high, 1 / ratio.low, ratio.assumed)
        return Standing(inverse, _OPPOSITE.get(self.verdict, self.verdict))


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
            return Standing(Estimate(1, 1, 1), Verdict.SAME)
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
            return Standing(theirs.ratio, theirs.verdict).inverse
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


def rules_for(records: Sequence[Record], least_effect: float) -> Rules:
    """For one machine's records."""
    count = sum(len(group) - 1 for group in groups(records))
    return Rules(least_effect, 2 * count if has_kernels(records) else count)


class Ranking:
    """What was compared, such as engines, by its geometric mean over the cases that all ran.

    Each of `cases` has its records by name. The first name that has a time is the reference.
    """

    def __init__(self, cases: Sequence[Mapping[str, Record]], rules: Rules) -> None:
        self.cases, self.rules = cases, rules
        every = dict.fromkeys(name for case in cases for name in case)
        timed = [{name: r for name, r in case.items() if r.time} for case in cases]
        #: In the table's order. Waiting for one that has no time at all would leave no case.
        self.timed = [name for name in every if any(name in case for case in timed)]
        self.left_out = [name for name in every if name not in self.timed]
        self.common = [case for case in timed if case and len(case) == len(self.timed)]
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
        known = self._standings
        if (over, name) in known:
            return known[over, name].inverse
        if (name, over) not in known:
            known[name, over] = self._estimated(name, over)
        return known[name, over]

    def _estimated(self, name: str, over: str) -> Standing:
        if len(self.cases) == 1:
            (case,) = self.common
            return self.rules.standing(case[name], case[over], [*case.values()])
        common = (case for case in self.by_case if len(case.timed) == len(self.timed))
        each = [case.standing(name, over) for case in common]
        return each[0] if len(each) == 1 else self.rules.judged(_mean([s.ratio for s in each]))

    def behind_best(self, name: str) -> Verdict:
        """Slower than the best, the same, or unclear."""
        # What is slower than the baseline is not among the fastest.
        if self.standing(name, self.reference).verdict is Verdict.SLOWER:
            return Verdict.SLOWER
        verdict = self.standing(name, self.best).verdict
        return Verdict.UNCLEAR if verdict is Verdict.FASTER else verdict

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
        timed = (case for case in self.cases if any(record.time for record in case.values()))
        return [Ranking([case], self.rules) for case in timed]

    def ahead_of(self, name: str) -> list[tuple[str, "Ranking"]]:
        """The cases in which another is surely faster, each with the fastest such one.

        The largest difference comes first.
        """
        found = []
        for case in (case for case in self.by_case if name in case.timed):
            ahead = case.names[: case.names.index(name)]
            faster = (n for n in ahead if case.standing(name, n).verdict is Verdict.SLOWER)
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
