"""Makes a comparison's times agree with its ratios, as far as their intervals allow.

Changes in the machine's speed affect every time, but cancel in a ratio. So the quotient of two
times can miss the ratio's interval, and then the ratio shows where in their own intervals the times
lie.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean

from benchfw._results.kinds import LOOP, TimeKind, counterpart, kinds_of
from benchfw._results.records import Estimate, Record


def in_agreement(records: Sequence[Record], kind: TimeKind) -> list[Record]:
    """A comparison's records, the baseline's first. A row that still disagrees says why."""
    views = [record.by(counterpart(kind, record.case)) for record in records]
    sides = {
        index: (view.time, view.comparison.ratio)
        for index, view in enumerate(views)
        if view.time and view.comparison and view.comparison.ratio
    }
    baseline, found = views[0].time, list(records)
    if baseline is None or all(_agrees(time, baseline, ratio) for time, ratio in sides.values()):
        return found
    found[0] = _with_time(found[0], kind, _baseline_us(baseline, list(sides.values())))
    baseline = found[0].by(kind).time or baseline
    for index, (time, ratio) in sides.items():
        if _agrees(time, baseline, ratio):
            continue
        record = found[index]
        found[index] = _with_time(record, kind, baseline.value * ratio.value)
        if found[index] is record:
            note = (
                f"the machine's speed changed on the way, so its {kind.name} over the baseline's "
                "is not the ratio; go by the ratio, which is of calls that took turns"
            )
            found[index] = replace(record, notes=(*record.notes, note))
    return found


def disagrees(record: Record, baseline: Record) -> bool:
    """Whether a time over the baseline's lies outside the interval of the ratio beside it."""
    for kind in kinds_of(record.case):
        own, theirs = record.by(kind), baseline.by(counterpart(kind, baseline.case))
        ratio = own.comparison.ratio if own.comparison else None
        if own.time and theirs.time and ratio and not _agrees(own.time, theirs.time, ratio):
            return True
    return False


def _agrees(time: Estimate, baseline: Estimate, ratio: Estimate) -> bool:
    return ratio.covers(time.value / baseline.value)


def _baseline_us(baseline: Estimate, sides: Sequence[tuple[Estimate, Estimate]]) -> float:
    """Each side's time over its ratio is one more measurement of the baseline's time."""
    logs = [math.log(baseline.value), *(math.log(time.value / r.value) for time, r in sides)]
    variances = [_variance(baseline), *(_variance(time) + _variance(r) for time, r in sides)]
    return math.exp(fmean(logs, [1 / variance for variance in variances]))


def _variance(estimate: Estimate) -> float:
    """A number in proportion to the variance of the estimate's logarithm."""
    return math.log(estimate.high / estimate.low) ** 2


def _with_time(record: Record, kind: TimeKind, us: float) -> Record:
    """The record itself, unless it has a measurement of that kind whose interval covers `us`."""
    kind = counterpart(kind, record.case)
    series = record.series(kind)
    if series and series.time.covers(us) and (kind is LOOP or kind in record.others):
        return record.with_series(kind, replace(series, time=replace(series.time, value=us)))
    return record
