"""The flags that follow from a case's samples and the machine's ceiling."""

import math
from collections.abc import Sequence
from statistics import fmean, median

from benchfw._results.kinds import kinds_of
from benchfw._results.records import Record, Replicate

#: Honest code may beat benchfw's own kernels, by up to this.
_BANDWIDTH_MARGIN = 1.6
#: Winograd convolutions and skipped masks do fewer FLOPs than are counted.
_FLOPS_MARGIN = 3.0
#: A call on fewer bytes than this measures the engine's overhead, not its kernel.
TRIVIAL_BYTES = 4096
#: No engine's cost per call is near this, so slower cases need no probe of it.
MOST_OVERHEAD_US = 2000.0
#: A page fault costs at most this; the rest of the system's time is not theirs.
_MOST_FAULT_US = 20.0
#: Shares of the time at which page faults get a flag, and below which there are next to none.
MANY_FAULTS, FEW_FAULTS = 0.1, 0.02
#: The host's time over the device's, from which on a GPU is idle for a good part of a loop.
_LAUNCH_BOUND = 1.3
BUSY_SHARE = 0.2
_DRIFT, _TWO_SPEEDS = 1.08, 1.5


def above_ceiling(record: Record) -> bool:
    return any(_above_ceiling(record.by(kind)) for kind in kinds_of(record.case))


def _above_ceiling(record: Record) -> bool:
    machine, size = record.device_ceiling, record.workload.sol
    if machine is None:
        return False
    machine = machine.of(record.workload.traffic)
    if record.sol and size:
        # The next smaller point, since the curve falls in steps between its points.
        rates = [rate for point, rate in machine.curve if point <= size] or [machine.curve[0][1]]
        cold = record.case.cache == "cold" and size > TRIVIAL_BYTES
        # Outputs can stay in cache past the end of a cold call.
        if record.sol > _BANDWIDTH_MARGIN * (
            min(rates[-1], 2 * machine.main_memory) if cold else rates[-1]
        ):
            return True
    is_measured = record.workload.flops_by_dtype or record.case.dtype in machine.gflops
    peak = record.peak_gflops if is_measured and "flops" not in record.workload.unknown else None
    return bool(peak and record.gflops and record.gflops > _FLOPS_MARGIN * peak)


def page_fault_share(replicates: Sequence[Replicate]) -> float:
    """The operating system's share of the time, where page faults can account for it."""
    faults_per_us = fmean(r.faults_per_call / r.us for r in replicates)
    return min(fmean(r.system_share for r in replicates), faults_per_us * _MOST_FAULT_US)


def faults_differ(replicates: Sequence[Replicate]) -> bool:
    """Whether processes differ in their page faults, as the layouts of their heaps can cause."""
    shares = [page_fault_share([replicate]) for replicate in replicates]
    if max(shares, default=0) - min(shares, default=0) < MANY_FAULTS:
        return False
    # The same number of faults may take more or less time, which is the machine's noise.
    counts = [replicate.faults_per_call for replicate in replicates]
    return max(shares) * (1 - min(counts) / max(counts)) >= MANY_FAULTS


def has_two_speeds(replicates: Sequence[Replicate]) -> bool:
    """Whether some processes take next to no page faults, and those that take many are slower."""
    shares = [(page_fault_share([r]), r.us) for r in replicates]
    with_few = [us for share, us in shares if share < FEW_FAULTS]
    with_many = [us for share, us in shares if share >= MANY_FAULTS]
    return bool(with_few and with_many) and median(with_many) > _TWO_SPEEDS * median(with_few)


def drifting(replicates: Sequence[Replicate]) -> bool:
    """Whether most processes never settled, or nearly all went on changing, and the same way."""
    if sum(not r.settled for r in replicates) > len(replicates) / 2:
        return True
    trends = [
        math.log(median(r.levelled_us[-half:]) / median(r.levelled_us[:half]))
        for r in replicates
        if (half := len(r.samples_us) // 2) >= 2 and not r.uneven
    ]
    if len(trends) < 2:  # One process cannot tell a trend from a passing disturbance.
        return False
    typical = median(trends)
    agreeing = sum(trend * typical > typical**2 / 4 for trend in trends)
    # Among a few processes, noise alone often leans one way.
    least = math.log(_DRIFT) * max(1, 5 / len(trends))
    return abs(typical) > least and agreeing >= 0.8 * len(trends)


def timing_flags(record: Record, overhead_us: float | None) -> list[str]:
    """`overhead_us` is the engine's time for a trivial call, if that was measured."""
    assert record.us is not None
    size, machine = record.workload.sol, record.device_ceiling
    has_rate = size is not None and "view" not in record.flags
    compute_bound = record.limit is not None and record.limit[0] == "compute"
    fits = bool(size and machine and size <= machine.cache_bytes)
    trivial = size is not None and size < TRIVIAL_BYTES and record.us < MOST_OVERHEAD_US
    overhead = trivial or (overhead_us is not None and overhead_us >= record.us / 2)
    series = [record.replicates, *(each.replicates for each in record.others.values())]
    raised = {
        "above-ceiling": above_ceiling(record),
        "cache-resident": has_rate and fits and record.case.cache == "warm" and not compute_bound,
        "overhead": has_rate and overhead,
        "launch-bound": record.us > _LAUNCH_BOUND * (record.device_us or math.inf),
        "page-faults": page_fault_share(record.replicates) >= MANY_FAULTS,
        "drifting": any(map(drifting, series)),
        "busy": any(median(r.busy_share for r in each) >= BUSY_SHARE for each in series),
    }
    return [name for name, applies in raised.items() if applies]
