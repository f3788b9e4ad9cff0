"""Estimates and verdicts from raw samples. The process is the unit of replication.

Everything is computed on logarithms, where a ratio is a difference and noise is near symmetric.
"""

import math
from collections.abc import Sequence
from itertools import islice
from statistics import NormalDist, fmean, median, stdev

from benchfw._results.records import Estimate, Replicate, Verdict

#: The error rate of a time's interval.
TIME_ALPHA = 0.05
#: The error rate of one look at one comparison. A comparison is looked at after every round, and
#: those looks overlap: together they err about ten times as often, so a ratio's interval holds 95%
#: however the run stopped.
LOOK_ALPHA = 0.004
#: Processes are taken to differ by at least this much, however well a few happened to agree.
LEAST_SPREAD = 0.005
#: With few processes Student's t allows for spreads that no machine has. The spread is taken to be
#: at most this, or twice what was seen.
MOST_SPREAD = 0.20
#: Where some calls take page faults, each process has a habit of its own. The spread is then taken
#: to be at most this, or what was seen.
MOST_FAULTING_SPREAD = 0.35
#: The share of the values that is cut from each end, so that a disturbed process does no harm.
TRIM = 0.2
#: Other cases count for at most this many degrees of freedom.
MOST_BORROWED = 6
_MOST_LENDERS = 12
#: Sides scatter alike if their times are within this factor.
_ALIKE = 3.0
_UNEVEN = 1.05
_LONG_CALL_US = 50e3
#: What a page fault roughly costs, for weighing faults against a time.
FAULT_US = 2.0
_NEGLIGIBLE = 0.02


def _trimmed(logs: Sequence[float]) -> tuple[float, float, int]:
    """The trimmed mean, the spread that goes with it (Tukey and McLaughlin), and its freedom."""
    count = len(logs)
    cut = int(TRIM * count) if count >= 8 else 0
    kept = sorted(logs)[cut : count - cut]
    winsorised = kept[:1] * cut + kept + kept[-1:] * cut
    spread = max(stdev(winsorised) * count / len(kept), LEAST_SPREAD) if count > 1 else 0.0
    return fmean(kept), spread, len(kept) - 1


def _location(
    logs: Sequence[float],
    alpha: float,
    habits: bool,
    others: Sequence[Sequence[float]],
    weight: float = 1,
) -> Estimate:
    """The trimmed mean and its interval, back on the linear scale.

    `others` are samples that scatter alike; each of their degrees of freedom counts for `weight`.
    """
    from scipy.special import stdtrit

    centre, spread, freedom = _trimmed(logs)
    reaches = [float(stdtrit(freedom, 1 - alpha / 2)) * spread] if freedom else []
    if freedom and (lenders := [_trimmed(each)[1:] for each in others if len(each) > 1]):
        lent = sum(degrees for _, degrees in lenders)
        pooled = sum(degrees * theirs**2 for theirs, degrees in lenders) / lent
        borrowed = min(lent * weight, MOST_BORROWED)
        blend = math.sqrt((freedom * spread**2 + borrowed * pooled) / (freedom + borrowed))
        spread = max(spread, blend)  # A noisy side among quiet ones keeps its own.
        reaches.append(float(stdtrit(freedom + borrowed, 1 - alpha / 2)) * spread)
    most = max(MOST_FAULTING_SPREAD, spread) if habits else max(MOST_SPREAD, 2 * spread)
    reaches.append(NormalDist().inv_cdf(1 - alpha / 2) * most)
    half = min(reaches) / math.sqrt(len(logs))
    return Estimate(math.exp(centre), math.exp(centre - half), math.exp(centre + half))


def fault_alike(replicates: Sequence[Replicate]) -> bool:
    """Whether the processes all take about the same number of page faults."""
    faults = [replicate.faults_per_call for replicate in replicates]
    return all((max(faults) - min(faults)) * FAULT_US < _NEGLIGIBLE * r.us for r in replicates)


def _scatters_as_the_machine(replicates: Sequence[Replicate]) -> bool:
    """Slow calls average a process's luck out, unless it has a habit of faulting of its own."""
    return all(replicate.us > _LONG_CALL_US for replicate in replicates) and fault_alike(replicates)


def _pays_for_faults(replicate: Replicate) -> bool:
    return replicate.uneven and replicate.faults_per_call * FAULT_US > _NEGLIGIBLE * replicate.us


def _have_habits(*sides: Sequence[Replicate]) -> bool:
    return any(
        any(map(_pays_for_faults, side)) and not _scatters_as_the_machine(side) for side in sides
    )


def estimate_time(
    replicates: Sequence[Replicate], others: Sequence[Sequence[Replicate]] = ()
) -> Estimate:
    """Time per call. `others` were measured about then, and show how the machine scatters."""
    alike = [each for each in others if _scatters_as_the_machine(each)][-_MOST_LENDERS:]
    samples = [replicates, *(alike if _scatters_as_the_machine(replicates) else ())]
    logs, *lenders = ([math.log(replicate.us) for replicate in each] for each in samples)
    return _location(logs, TIME_ALPHA, _have_habits(replicates), lenders)


def estimate_ratio(
    side: Sequence[Replicate],
    baseline: Sequence[Replicate],
    comparisons: int = 1,
    others: Sequence[Sequence[Replicate]] = (),
) -> Estimate | None:
    """`side` over `baseline`, from the rounds that both ran in.

    `comparisons` is how many the run makes; they share one error rate (Bonferroni). `others` are
    the comparison's other sides, which show how far ratios to this baseline scatter.
    """
    logs, alpha = _log_ratios(side, baseline), LOOK_ALPHA / max(comparisons, 1)
    if not logs:
        return None
    alike = (other for other in others if other and 1 / _ALIKE < other[0].us / side[0].us < _ALIKE)
    lenders = [_log_ratios(other, baseline) for other in islice(alike, _MOST_LENDERS)]
    # They all hold the baseline's noise, so each says only half as much.
    ratio = _location(logs, alpha, _have_habits(side, baseline), lenders, 0.5)
    luck = NormalDist().inv_cdf(1 - alpha / 2) * _luck([*side, *baseline]) / math.sqrt(len(logs))
    reach = max(ratio.high / ratio.value, math.exp(luck))
    return Estimate(ratio.value, ratio.value / reach, ratio.value * reach)


def _luck(replicates: Sequence[Replicate]) -> float:
    """How far ratios would scatter if these processes' page faults were dealt out at random.

    They often are. A few rounds in which one side drew all the faults agree well and mean nothing.
    """
    faults = [r.faults_per_call / r.us * _pays_for_faults(r) for r in replicates]
    if min(faults) >= max(faults) / 2:
        return 0.0
    shares = (
        min(r.system_share, 0.9) if n else 0.0 for r, n in zip(replicates, faults, strict=True)
    )
    return math.sqrt(2) * _trimmed([-math.log1p(-share) for share in shares])[1]


def _log_ratios(side: Sequence[Replicate], baseline: Sequence[Replicate]) -> list[float]:
    partners = {replicate.round: replicate for replicate in baseline}
    return [_log_ratio(r, partners[r.round]) for r in side if r.round in partners]


def _log_ratio(side: Replicate, baseline: Replicate) -> float:
    if side.uneven or baseline.uneven:
        return math.log(fmean(side.samples_us) / fmean(baseline.samples_us))
    if len(side.samples_us) != len(baseline.samples_us):
        return math.log(side.us / baseline.us)
    # Blocks of the same index ran next to each other, so their ratio is free of slow noise.
    pairs = zip(side.samples_us, baseline.samples_us, strict=True)
    return median(math.log(a / b) for a, b in pairs)


def skew(blocks_us: Sequence[float]) -> float:
    """How far the mean block lies from the median one, as a logarithm."""
    return abs(math.log(fmean(blocks_us) / median(blocks_us)))


def has_slow_blocks(skews: Sequence[float]) -> bool:
    """Given each process's skew. A disturbance hits some; what hits nearly all is in the code."""
    return sorted(skews)[int(TRIM * len(skews))] > math.log(_UNEVEN)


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
