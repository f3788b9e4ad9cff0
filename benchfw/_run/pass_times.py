"""Gives a model's ops their times inside the pass, from the samples in the whole pass's record."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean

from benchfw._results.model import Op, breakdowns
from benchfw._results.records import Part, Record, Traffic
from benchfw._results.statistics import estimate_share
from benchfw._run.blocks import FAULT_US

#: A time in the pass and a time alone differ much from this factor on.
_MUCH = 1.5
#: Below this, a call's time is largely that of reaching its kernel.
_SHORT_US = 100.0
_FAULTS = "in the pass it takes page faults, and alone it reuses its memory"
_WEIGHTS = "in the pass its weights come from main memory, and alone they stay in cache"
_SHORT = "in the pass other ops push its code and data out of the caches, and alone they stay there"
_LAUNCH = "in the pass the GPU also waits for its launch"
_BUSY = "other processes were using the cores during the longer of its two times"
_PACE = "the machine's speed changed between its time in the pass and its time alone"
_SLOWER_IN_PASS = (
    "it is slower in the pass for no cause that was measured; alone, it has other values and "
    "finds them in cache"
)
_SLOWER_ALONE = (
    "it is slower alone for no cause that was measured; --op NAME times it in more processes"
)


def with_pass_times(records: Sequence[Record], earlier: Sequence[Record]) -> list[Record]:
    """`records`, with each op's time inside the pass. `earlier` holds the record of that pass.

    Its samples replace the rough shares from the single pass that captured the ops.
    """
    if not any(record.calls for record in records):
        return list(records)
    found, new = {}, set(map(id, records))
    for model in breakdowns([*earlier, *records]):
        for op in model.ops if model.whole.us else ():
            if new.isdisjoint(map(id, [op.own, *op.others])):
                continue
            # An op that recurs at another of the model's sizes is named `NAME.2` and so on.
            part = model.whole.parts.get(op.own.case.benchmark.partition(".")[0])
            found[id(op.own)] = own = _in_pass(op, model.whole, part or Part((op.share,)))
            found |= {id(r): replace(r, model_share=own.model_share) for r in op.others}
    return [found.get(id(record), record) for record in records]


def _in_pass(op: Op, whole: Record, part: Part) -> Record:
    """Shares are found within each pass, so the machine's changing speed cancels in them."""
    assert whole.us is not None and op.own.calls is not None
    share = fmean(part.shares)
    us = share * whole.us / op.own.calls
    record = replace(op.own, model_share=share, model_share_interval=_interval(part), pass_us=us)
    if not (us and op.alone.us):
        return record
    weights_us = _weights_us(op.alone, whole, part)
    if best := op.alone.limit_at_best:
        # The pass has its own measure of the machine's speed, if the same thing limits it.
        is_alike = whole.limit is not None and whole.limit[0] == best[0]
        least_us = best[1] * op.alone.us / (whole.pace if is_alike else op.alone.pace)
        record = replace(record, pass_limit_share=min(max(least_us, weights_us) / us, 1))
    if 1 / _MUCH < us / op.alone.us < _MUCH:
        return record
    faults_us = part.faults * FAULT_US / op.own.calls
    why = _why(op.alone, whole, us, faults_us, weights_us)
    return replace(record, notes=(*record.notes, why))


def _interval(part: Part) -> tuple[float, ...]:
    if not all(part.shares) or (found := estimate_share(part.shares)).assumed:
        return ()
    share = fmean(part.shares)
    return share / found.reach, min(share * found.reach, 1)


def _weights_us(alone: Record, whole: Record, part: Part) -> float:
    """The time to read an op's weights at the rate that the whole pass's working set can get."""
    ceiling, size = whole.device_ceiling, whole.workload.sol
    if not (ceiling and size):
        return 0
    is_memory_bound = whole.limit is not None and whole.limit[0] == "memory"
    rate = ceiling.of(Traffic.READ).at(size) * (whole.pace if is_memory_bound else 1)
    return min(part.weight_bytes, alone.workload.sol or 0) / rate / 1e3


def _why(alone: Record, whole: Record, us: float, faults_us: float, weights_us: float) -> str:
    """The first cause that could account for half of the difference."""
    assert alone.us is not None
    half, paces = abs(us - alone.us) / 2, alone.pace / whole.pace
    if "busy" in (alone if us < alone.us else whole).flags:
        return _BUSY
    if us < alone.us:
        return _PACE if alone.us * (1 - paces) >= half else _SLOWER_ALONE
    if faults_us >= half and alone.case.allocator == "reuse":
        return _FAULTS
    if weights_us >= half and alone.case.cache == "warm":
        return _WEIGHTS
    if alone.us < _SHORT_US:
        return _LAUNCH if alone.device_us else _SHORT
    return _PACE if alone.us * (paces - 1) >= half else _SLOWER_IN_PASS
