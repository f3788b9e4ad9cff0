"""Estimates and verdicts from raw samples. The process is the unit of replication.

Everything is computed on logarithms, where a ratio is a difference and noise is near symmetric.
"""

import math
from collections.abc import Sequence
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
#: The share of the values that is cut from each end, so that a disturbed process does no harm.
TRIM = 0.2


def _location(logs: Sequence[float], alpha: float) -> Estimate:
    """The trimmed mean and its interval (Tukey and McLaughlin), back on the linear scale."""
    from scipy.special import stdtrit

    count = len(logs)
    cut = int(TRIM * count) if count >= 8 else 0
    kept = sorted(logs)[cut : count - cut]
    winsorised = kept[:1] * cut + kept + kept[-1:] * cut
    spread = max(stdev(winsorised) * count / len(kept), LEAST_SPREAD) if count > 1 else 0.0
    half = NormalDist().inv_cdf(1 - alpha / 2) * max(MOST_SPREAD, 2 * spread)
    if count > 1:
        half = min(half, float(stdtrit(len(kept) - 1, 1 - alpha / 2)) * spread)
    centre, half = fmean(kept), half / math.sqrt(count)
    return Estimate(math.exp(centre), math.exp(centre - half), math.exp(centre + half))


def estimate_time(replicates: Sequence[Replicate]) -> Estimate:
    """Time per call, from each process's median block."""
    return _location([math.log(median(r.samples_us)) for r in replicates], TIME_ALPHA)


def estimate_ratio(
    side: Sequence[Replicate], baseline: Sequence[Replicate], comparisons: int = 1
) -> Estimate | None:
    """`side` over `baseline`, from the rounds that both ran in.

    `comparisons` is how many the run makes; they share one error rate (Bonferroni).
    """
    partners = {replicate.round: replicate.samples_us for replicate in baseline}
    logs = [_log_ratio(r.samples_us, partners[r.round]) for r in side if r.round in partners]
    return _location(logs, LOOK_ALPHA / max(comparisons, 1)) if logs else None


def _log_ratio(side: Sequence[float], baseline: Sequence[float]) -> float:
    # Blocks of the same index ran next to each other, so their ratio is free of slow noise.
    if len(side) == len(baseline):
        return median(math.log(a / b) for a, b in zip(side, baseline, strict=True))
    return math.log(median(side) / median(baseline))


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
