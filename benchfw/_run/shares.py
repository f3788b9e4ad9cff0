"""A case's share of its limit, against the ceiling's own kernel timed in turns with it.

A shared machine has slow spells that outlast a run. They slow both alike, and so cancel.
"""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from statistics import median

from benchfw._protocol import Failure, PeakKernel
from benchfw._results import guards, statistics
from benchfw._results.kinds import LOOP, TimeKind, kinds_of
from benchfw._results.records import Ceiling, Estimate, Record, Workload
from benchfw._run.ceilings import Ceilings, KernelWorkers, threads_in_effect
from benchfw._run.timed_side import TimedSide

#: Work that takes less at the limit is timed mostly as an engine's cost per call.
_LEAST_US = 25.0
#: Runs of the ceiling's kernel in one turn, and how many of a case's processes get such turns.
_TRIES, _MOST_PROCESSES = 3, 8
#: With one of these flags, a case's rate says nothing of what the machine can do.
_DOUBTFUL = {"view", "constant-output", "declared-bytes"}
_RAISED = "it beat benchfw's own kernel by at least {:.0%}, so the ceiling was raised to its rate"
_SLOW_SPELL = "the machine ran at about {:.0%} of its best meanwhile, which `of limit` allows for"
_SLOW = 0.85


@dataclass(frozen=True)
class Bound:
    """What limits a case: a kernel, and the case's work in that kernel's bytes or FLOPs."""

    kernel: PeakKernel
    amount: float
    #: The best that the kernel has reached.
    rate: float

    @property
    def least_us(self) -> float:
        return self.amount / self.rate / 1e3


def bound_of(workload: Workload, ceiling: Ceiling, cold: bool) -> Bound | None:
    flops, size = workload.flops_by_dtype, workload.sol
    if not size or workload.unknown or not all(map(ceiling.gflops.get, flops)):
        return None
    own, in_cache = ceiling.of(workload.traffic), not cold and size <= 2 * ceiling.cache_bytes
    rate = own.main_memory if cold else own.at(size)
    bounds = [Bound(PeakKernel(workload.traffic, size if in_cache else None), size, rate)]
    if seconds := {dtype: count / ceiling.gflops[dtype] for dtype, count in flops.items()}:
        dtype = max(seconds, key=seconds.__getitem__)
        peak = ceiling.gflops[dtype]
        bounds.append(Bound(PeakKernel(dtype), sum(seconds.values()) * peak, peak))
    return max(bounds, key=lambda bound: bound.least_us)


class Shares:
    """Measures the share of the limit for each side of one group."""

    def __init__(
        self, ceilings: Ceilings, workers: KernelWorkers, sides: Sequence[TimedSide]
    ) -> None:
        self.ceilings, self._workers = ceilings, workers
        self._has_torch = any(side.task.engine.framework == "torch" for side in sides)
        self._bounds: dict[TimedSide, Bound | None] = {}
        #: As `Ceilings.gains`, but this group's gains count in full, and not only their sure part.
        self._gains = dict(ceilings.gains)
        #: The rates of the ceiling's kernel, by the side, its kind of time and the round.
        self._rates: dict[tuple[TimedSide, TimeKind, int], list[float]] = defaultdict(list)

    def _bound(self, side: TimedSide) -> Bound | None:
        assert side.examined is not None
        if side not in self._bounds:
            workload, cold = side.examined.workload, side.task.case.cache == "cold"
            ceiling = self.ceilings.ceiling(side) if workload.sol else None
            self._bounds[side] = bound_of(workload, ceiling, cold) if ceiling else None
        return self._bounds[side]

    def take_turn(self, batch: Sequence[TimedSide], round: int) -> None:
        """Time the ceiling's kernels before or after a batch, whose workers must be paused."""
        found: dict[tuple[PeakKernel, int], list[float]] = {}
        for side in (side for side in batch if side.worker and not side.on_gpu):
            bound, done = self._bound(side), len(side.measurements[side.kind].replicates)
            if bound is None or bound.least_us < _LEAST_US or done >= _MOST_PROCESSES:
                continue
            key = bound.kernel, threads_in_effect(side)
            with suppress(Failure):  # It is then held against the ceiling alone.
                if key not in found:
                    found[key] = self._workers.rates(*key, _TRIES, self._has_torch)
                self._rates[side, side.kind, round] += found[key]
                self.ceilings.note_rate(side, bound.kernel, max(found[key]))

    def _paired(self, record: Record, side: TimedSide, kind: TimeKind) -> Estimate | None:
        if (bound := self._bound(side)) is None:
            return None
        # Another process may hold the kernel's threads up, and not the case's.
        calm = (r for r in record.by(kind).replicates if r.busy_share < guards.BUSY_SHARE)
        pairs = [(r.us, rates) for r in calm if (rates := self._rates.get((side, kind, r.round)))]
        gain = self._gains.get((bound.kernel, threads_in_effect(side)), 1)
        shares = [bound.amount / 1e3 / (gain * median(rates)) / us for us, rates in pairs]
        return statistics.estimate_share(shares) if shares else None

    def _with_shares(self, record: Record, side: TimedSide) -> Record:
        record = replace(record, device_ceiling=self.ceilings.ceiling(side))
        for kind in (LOOP, *record.others):
            if record.limit and (series := record.series(kind)):
                share = self._paired(record, side, kind)
                record = record.with_series(kind, replace(series, paired_share=share))
        return record

    def _raise(self, record: Record, side: TimedSide) -> Record:
        """Raise the ceiling to an honest case that has beaten it.

        Part of the gain may be a change in the machine's speed between a turn and the case. The
        group's other sides ran under the same change, so the whole gain applies to them. For later
        groups only the lower end of its interval does.
        """
        assert side.examined is not None
        is_doubtful = side.examined.declares_counts or _DOUBTFUL.intersection(record.flags)
        if is_doubtful or guards.above_ceiling(record) or (bound := self._bound(side)) is None:
            return record
        key, sure = (bound.kernel, threads_in_effect(side)), 1.0
        for kind in kinds_of(record.case):
            own = self._with_shares(record, side).by(kind)
            if own.share is None or own.us is None or own.share.value <= 1:
                continue
            gain = self._gains.get(key, 1) if own.paired_share else 1
            if not own.share.assumed:
                sure = max(sure, gain * own.share.low)
            if own.paired_share:
                self._gains[key] = gain * own.share.value
                self.ceilings.gains[key] = max(self.ceilings.gains.get(key, 1), sure)
            kernel = bound.kernel
            if kernel.kind == record.workload.traffic and record.case.cache != "cold":
                kernel = replace(kernel, size=record.workload.sol)
            self.ceilings.note_rate(side, kernel, bound.amount / (own.device_us or own.us) / 1e3)
        if sure < 1 / _SLOW:
            return record
        return replace(record, notes=(*record.notes, _RAISED.format(sure - 1)))

    def added_to(self, records: Sequence[Record], sides: Sequence[TimedSide]) -> list[Record]:
        """The records with their shares, all against the ceiling after any case has raised it."""
        raised = [
            self._raise(record, side) if record.device_ceiling else record
            for record, side in zip(records, sides, strict=True)
        ]
        return [
            _with_slow_spell(self._with_shares(record, side)) if record.device_ceiling else record
            for record, side in zip(raised, sides, strict=True)
        ]


def _with_slow_spell(record: Record) -> Record:
    """Says why a share is higher than the row's rate and the heading's ceiling imply."""
    if record.pace < _SLOW:
        return replace(record, notes=(*record.notes, _SLOW_SPELL.format(round(record.pace, 1))))
    return record


def borrow_flops(side: TimedSide, sides: Sequence[TimedSide]) -> None:
    """Code whose FLOPs cannot be seen takes those of the rival whose results it gives."""
    own, rival = side.examined, side.task.rival
    if not (own and rival and own.workload.unknown == ("flops",) and own.checked.against):
        return
    theirs = next((each.examined for each in sides if each.task.case == rival.case), None)
    if theirs and "flops" not in theirs.workload.unknown:
        flops, by_dtype = theirs.workload.flops, theirs.workload.flops_by_dtype
        workload = replace(own.workload, flops=flops, flops_by_dtype=by_dtype, unknown=())
        side.examined = replace(own, workload=workload, gaps={})
