"""Estimates and verdicts from raw samples. The process is the unit of replication.

Everything is computed on logarithms, where a ratio is a difference and noise is near symmetric.
"""

import math
from collections.abc import Iterable, Sequence
from itertools import islice
from statistics import NormalDist, fmean, median, stdev

from benchfw._results.guards import faults_differ, page_fault_share
from benchfw._results.records import Estimate, Replicate, Verdict

#: The error rate of a time's interval.
TIME_ALPHA = 0.05
#: A comparison is looked at after every round, and each look could raise a false alarm. A look's
#: error rate is this over the root of the rounds, so that all together err in under 3% of runs.
LOOK_ALPHA = 0.005
#: Processes are taken to differ by at least this much, however well a few happened to agree.
LEAST_SPREAD = 0.0025
#: With few processes Student's t allows for spreads that no machine has. The spread is then assumed
#: to be at most this, or three times what was seen, and the estimate says so.
_ASSUMED_SPREAD = 0.20
#: Page faults that differ between processes explain a large spread. It is then assumed to be this,
#: or what was seen if that is more.
_ASSUMED_IF_FAULTS_VARY = 0.35
#: The share of the values that is cut from each end, so that a disturbed process does no harm.
_TRIM = 0.2
#: A comparison's other sides count for at most this many degrees of freedom.
_MOST_BORROWED = 6
#: Times within this factor of each other meet the machine's noise alike.
ALIKE = 3.0


def trimmed(logs: Sequence[float]) -> tuple[float, float, int]:
    """The trimmed mean, the spread that goes with it (Tukey and McLaughlin), and its freedom."""
    count = len(logs)
    cut = int(_TRIM * count) if count >= 8 else 0
    kept = sorted(logs)[cut : count - cut]
    winsorised = kept[:1] * cut + kept + kept[-1:] * cut
    spread = max(stdev(winsorised) * count / len(kept), LEAST_SPREAD) if count > 1 else 0.0
    return fmean(kept), spread, len(kept) - 1


def _estimate(
    centre: float,
    spread: float,
    freedom: int,
    count: int,
    alpha: float,
    others: Sequence[Sequence[float]] = (),
    known_spread: float = 0.0,
    faults_vary: bool = False,
) -> Estimate:
    """The interval round the mean of `count` logarithms, back on the linear scale.

    `others` scatter alike. The interval is at least as wide as `known_spread` alone would make it.
    """
    from scipy.special import stdtrit

    level = 1 - alpha / 2
    measured = float(stdtrit(freedom, level)) * spread if freedom else math.inf
    if freedom and (other_sides := [trimmed(each)[1:] for each in others if len(each) > 1]):
        lent = sum(degrees for _, degrees in other_sides)
        pooled = sum(degrees * theirs**2 for theirs, degrees in other_sides) / lent
        # All ratios share the baseline's noise, so their degrees of freedom count by half.
        borrowed = min(lent / 2, _MOST_BORROWED)
        blend = math.sqrt((freedom * spread**2 + borrowed * pooled) / (freedom + borrowed))
        spread = max(spread, blend)  # A noisy side among quiet ones keeps its own.
        measured = min(measured, float(stdtrit(freedom + borrowed, level)) * spread)
    normal = NormalDist().inv_cdf(level)
    measured = max(measured, normal * known_spread)
    most = max(_ASSUMED_IF_FAULTS_VARY, spread) if faults_vary else max(_ASSUMED_SPREAD, 3 * spread)
    assumed = normal * max(most, known_spread)
    half = min(measured, assumed) / math.sqrt(count)
    value, low, high = (math.exp(centre + step) for step in (0, -half, half))
    return Estimate(value, low, high, assumed=assumed < measured)


def estimate_time(replicates: Sequence[Replicate]) -> Estimate:
    times = [replicate.us for replicate in replicates]
    found = _estimate(*trimmed(list(map(math.log, times))), len(times), TIME_ALPHA)
    if not faults_differ(replicates):
        return found
    # How many processes escape page faults depends more on our heaps than on the code. A user's own
    # loop may be like any of them, so none is trimmed, and the interval spans them all.
    return Estimate(fmean(times), min(found.low, *times), max(found.high, *times), found.assumed)


def estimate_share(shares: Sequence[float]) -> Estimate:
    """From each process's share of the limit."""
    return _estimate(*trimmed(list(map(math.log, shares))), len(shares), TIME_ALPHA)


def estimate_ratio(
    side: Sequence[Replicate],
    baseline: Sequence[Replicate],
    comparisons: int = 1,
    others: Iterable[Sequence[Replicate]] = (),
    faults_are_certain: bool = False,
) -> Estimate | None:
    """`side` over `baseline`, from the rounds that both ran in.

    `comparisons` is how many the run makes; they share one error rate (Bonferroni). `others` are
    the comparison's other sides, which show how far ratios to this baseline scatter.
    With `faults_are_certain`, a difference in the sides' page faults is the code's, not chance.
    """
    if not (pairs := _pairs(side, baseline)):
        return None
    own = side[0].us
    alike = (other for other in others if other and 1 / ALIKE < other[0].us / own < ALIKE)
    other_sides = [
        [*map(_log_ratio, _pairs(each, baseline))] for each in islice(alike, _MOST_BORROWED)
    ]
    alpha = LOOK_ALPHA / max(comparisons, 1) / math.sqrt(len(pairs))
    logs = list(map(_log_ratio, pairs))
    faults_vary = faults_differ(side) or faults_differ(baseline)
    by_faults = 0.0 if faults_are_certain else _spread_by_faults(pairs)
    return _estimate(*trimmed(logs), len(logs), alpha, other_sides, by_faults, faults_vary)


def scatter(side: Sequence[Replicate], baseline: Sequence[Replicate] | None = None) -> float:
    """How far the logarithm of a time, or of a ratio, differs from round to round."""
    if baseline is None:
        logs = [math.log(replicate.us) for replicate in side]
    else:
        logs = list(map(_log_ratio, _pairs(side, baseline)))
    return trimmed(logs)[1] if logs else 0.0


def _pairs(
    side: Sequence[Replicate], baseline: Sequence[Replicate]
) -> list[tuple[Replicate, Replicate]]:
    partners = {replicate.round: replicate for replicate in baseline}
    return [(own, partners[own.round]) for own in side if own.round in partners]


def _log_ratio(pair: tuple[Replicate, Replicate]) -> float:
    side, baseline = pair
    if side.uneven or baseline.uneven:  # Both means have the machine's disturbances in them.
        return math.log(fmean(side.samples_us) / fmean(baseline.samples_us))
    if len(side.samples_us) != len(baseline.samples_us):
        return math.log(side.us / baseline.us)
    # Blocks of the same index ran next to each other, so their ratio is free of slow noise.
    blocks = zip(side.levelled_us, baseline.levelled_us, strict=True)
    return median(math.log(a / b) for a, b in blocks)


def _spread_by_faults(pairs: Sequence[tuple[Replicate, Replicate]]) -> float:
    """How far ratios would scatter if these processes' page faults were dealt out at random.

    They often are random. A few rounds in which one side happened to take all the faults then agree
    well, and yet mean nothing. The same number of faults at another cost is no such luck.
    """
    gaps = []
    for pair in pairs:
        own, theirs = (-math.log1p(-min(page_fault_share([r]), 0.9)) for r in pair)
        counts = (replicate.faults_per_call for replicate in pair)
        gaps.append(own - theirs if _far_apart(own, theirs) and _far_apart(*counts) else 0.0)
    return math.sqrt(abs(trimmed([gap * abs(gap) for gap in gaps])[0]) / 2)


def _far_apart(a: float, b: float) -> bool:
    return min(a, b) < max(a, b) / 2


def verdict(ratio: Estimate, least_effect: float) -> Verdict:
    """A difference must be both real and large enough; `same` must rule out a large one."""
    margin = 1 + least_effect
    if ratio.low > 1 and ratio.value >= margin:
        return Verdict.SLOWER
    if ratio.high < 1 and ratio.value <= 1 / margin:
        return Verdict.FASTER
    if 1 / margin < ratio.low and ratio.high < margin:
        return Verdict.SAME
    return Verdict.UNCLEAR


def break_even_calls(extra_us: float, baseline_us: float, ratio: float) -> int:
    """The fewest calls after which a faster side is ahead, if its first takes `extra_us` more."""
    return 1 + max(0, math.ceil(extra_us / (baseline_us * (1 - ratio))))
