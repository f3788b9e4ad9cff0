"""Two saved runs, case by case.

The runs did not take turns, so nothing is paired: a ratio's interval holds the noise of both, and
an allowance for the machine having been in another state, which neither run can measure.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from statistics import NormalDist, median

from benchfw._core.case import Case
from benchfw._core.errors import UsageError
from benchfw._results.records import Estimate, Record, Run, RunInfo, Status, Verdict
from benchfw._results.statistics import TIME_ALPHA, trimmed, verdict

#: How far the same code's time may move between two runs on one machine, as a fraction.
DRIFT = 0.20
#: The chance of any false verdict in the whole comparison, however many cases it has.
ALPHA = 0.05
#: A slow case has three replicates, too few to know its own spread. The run's typical spread
#: counts for this many more degrees of freedom, which keeps Student's t from hiding a 2x slowdown.
BORROWED = 3
#: A case that is compared twice has two chances to drift past the allowance, which grows as a
#: normal quantile does when its error rate is halved.
_TWICE = NormalDist().inv_cdf(1 - ALPHA / 4) / NormalDist().inv_cdf(1 - ALPHA / 2)


class Fate(StrEnum):
    """What became of a case between the runs."""

    COMPARED = "compared"
    BROKEN = "broken"  # was ok; now fails or is skipped
    MISSING = "missing"  # was ok; now absent
    FIXED = "fixed"
    ADDED = "added"
    UNTIMED = "untimed"  # ok in neither; or a model's op that either run found too small to time
    REMOVED = "removed"  # an op that the model no longer calls


@dataclass(frozen=True)
class Change:
    case: Case
    old: Record | None
    new: Record | None
    #: The new time over the old, if both are ok.
    ratio: Estimate | None = None
    verdict: Verdict | None = None
    #: The same for the records `as_kernel`, where either run had to measure that apart.
    kernel: "Change | None" = None
    #: Whether the new run has all the cases that it planned.
    complete: bool = False

    @property
    def busy(self) -> bool:
        return any(record and "busy" in record.flags for record in (self.old, self.new))

    @property
    def fate(self) -> Fate:
        if self.old and self.new and (self.old.minor or self.new.minor):
            return Fate.UNTIMED
        if _time(self.old):
            if self.new is None:
                return (
                    Fate.REMOVED if self.old and self.old.calls and self.complete else Fate.MISSING
                )
            return Fate.COMPARED if _time(self.new) else Fate.BROKEN
        if self.old is None:
            return Fate.ADDED
        return Fate.FIXED if _time(self.new) else Fate.UNTIMED


@dataclass(frozen=True)
class RunComparison:
    old: Run
    new: Run
    #: In the old run's order, with added cases last.
    changes: tuple[Change, ...]
    drift: float
    least_effect: float

    @property
    def kernels(self) -> list[Change]:
        return [change.kernel for change in self.changes if change.kernel]

    @property
    def pairs(self) -> list[tuple[Record, Record]]:
        """The old and new record of each case that both runs timed."""
        return [(c.old, c.new) for c in self.changes if c.old and c.new and c.ratio]


@dataclass(frozen=True)
class _Noise:
    """The uncertainty of one log time."""

    #: The variance among the processes, and their number.
    variance: float
    count: int
    #: Degrees of freedom. Infinite where only an interval is known, as that already allows for few
    #: processes.
    freedom: float


def compare_runs(
    old: Run, new: Run, least_effect: float = RunInfo.least_effect, drift: float = DRIFT
) -> RunComparison:
    before, after = _by_key(old, "old"), _by_key(new, "new")
    timed = [key for key in before if _time(before[key]) and _time(after.get(key))]
    plain = {key: Change(before[key].case, before[key], after[key]) for key in timed}
    kernels = {
        key: Change(after[key].case, before[key].as_kernel(), after[key].as_kernel())
        for key in timed
        if (before[key].kernel or after[key].kernel)
        and before[key].as_kernel().time
        and after[key].as_kernel().time
    }
    drifts = {key: drift * (_TWICE if key in kernels else 1) for key in timed}
    alpha = ALPHA / max(len(plain) + len(kernels), 1)
    plain, kernels = (_judged(view, alpha, least_effect, drifts) for view in (plain, kernels))
    complete = len(new.records) >= (new.info.planned or 0)
    changes = [
        replace(plain[key], case=record.case, kernel=kernels.get(key))
        if key in plain
        else Change(record.case, before.get(key), after.get(key), complete=complete)
        for key, record in (before | after).items()
    ]
    return RunComparison(old, new, tuple(changes), drift, least_effect)


def _judged(
    changes: Mapping[str, Change], alpha: float, least_effect: float, drifts: Mapping[str, float]
) -> dict[str, Change]:
    """`changes`, whose records all have times, with ratios and verdicts."""
    pairs = [(change.old, change.new) for change in changes.values() if change.old and change.new]
    noises = [_moderated([_noise(pair[side]) for pair in pairs]) for side in (0, 1)]
    judged = {}
    for (key, change), (was, now), *sides in zip(changes.items(), pairs, *noises, strict=True):
        assert was.us and now.us
        # Other processes' load comes and goes, which moves a whole run further than usual.
        allowance = drifts[key] * (2 if change.busy else 1)
        ratio, outcome = _judge(now.us / was.us, _reach(sides, alpha), least_effect, allowance)
        from_intervals = [r.time for r in (was, now) if r.time and len(r.replicates) < 2]
        ratio = replace(ratio, assumed=any(time.assumed for time in from_intervals))
        judged[key] = replace(change, ratio=ratio, verdict=outcome)
    return judged


def _time(record: Record | None) -> Estimate | None:
    return record.time if record and record.status is Status.OK else None


def _by_key(run: Run, which: str) -> dict[str, Record]:
    records: dict[str, Record] = {}
    for record in run.records:
        if record.case.key in records:
            raise UsageError(
                f"the {which} run has {record.case.desc!r} twice; keep each run in its own file"
            )
        records[record.case.key] = record
    return records


def _noise(record: Record) -> _Noise:
    assert record.time
    logs = [math.log(replicate.us) for replicate in record.replicates]
    if len(logs) < 2:
        half = math.log(record.time.high / record.time.low) / 2
        return _Noise((half / NormalDist().inv_cdf(1 - TIME_ALPHA / 2)) ** 2, 1, math.inf)
    _, spread, freedom = trimmed(logs)
    return _Noise(spread**2, len(logs), freedom)


def _moderated(noises: Sequence[_Noise]) -> list[_Noise]:
    """Each case's noise, with what the run's other cases say about the machine.

    Borrowing only ever raises a variance: a noisy case among quiet ones keeps its own.
    """
    sampled = [noise.variance for noise in noises if noise.freedom < math.inf]
    borrowed = min(BORROWED, len(sampled) - 1)
    if borrowed < 1:
        return list(noises)
    # The median of variances from three values is only ln 2 of the true variance.
    typical = median(sampled) / math.log(2)

    def moderate(noise: _Noise) -> _Noise:
        blend = (noise.freedom * noise.variance + borrowed * typical) / (noise.freedom + borrowed)
        return _Noise(max(noise.variance, blend), noise.count, noise.freedom + borrowed)

    return [moderate(noise) if noise.freedom < math.inf else noise for noise in noises]


def _reach(sides: Iterable[_Noise], alpha: float) -> float:
    """Half the interval of a difference of log times (Welch)."""
    from scipy.special import stdtrit

    parts = [(side.variance / side.count, side.freedom) for side in sides]
    total = sum(part for part, _ in parts)
    doubt = sum(part**2 / freedom for part, freedom in parts)
    freedom = min(total**2 / doubt, 1e6) if doubt else 1e6
    # The cap keeps exp() finite; an interval that wide says nothing anyway.
    return min(float(stdtrit(freedom, 1 - alpha / 2)) * math.sqrt(total), 50.0)


def _judge(
    value: float, reach: float, least_effect: float, drift: float
) -> tuple[Estimate, Verdict]:
    # Drift is a bias that all replicates of a run share, so it adds to the noise in full.
    widening = math.exp(reach) * (1 + drift)
    ratio = Estimate(value, value / widening, value * widening)
    outcome = verdict(ratio, least_effect)
    # No interval is narrower than the drift, so by the rule for paired runs nothing would ever be
    # `same`. Here it is: no difference was seen, and noise hides no more than drift does anyway.
    distance = abs(math.log(value))
    if distance < math.log1p(least_effect) and reach < math.log1p(drift):
        outcome = Verdict.SAME
    return ratio, outcome
