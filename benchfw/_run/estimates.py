"""A group's times and ratios so far, and what the next round has to time."""

from collections.abc import Iterator, Sequence
from statistics import fmean

from benchfw._plan.grouping import Group
from benchfw._results.guards import MANY_FAULTS, faults_differ, page_fault_share
from benchfw._results.kinds import LOOP, REUSED, TimeKind, counterpart, deciding_kind
from benchfw._results.records import Estimate
from benchfw._results.statistics import estimate_ratio, estimate_time, scatter
from benchfw._results.stopping import Effort, StoppingRule
from benchfw._run.measurement import Measurement
from benchfw._run.timed_side import TimedSide

#: A side, and a kind of time that it is to be timed for.
Need = tuple[TimedSide, TimeKind]


class Estimates:
    """Estimates a group's times and ratios, and says which need more rounds."""

    def __init__(self, sides: Sequence[TimedSide], rule: StoppingRule) -> None:
        """The first side is the baseline."""
        self.sides, self.rule = sides, rule

    def _share_slow_starts(self) -> None:
        """Let the sides on one engine take the length of a slow start from one another."""
        for side in self.sides:
            side.alike = [other for other in self.sides if other.task.engine == side.task.engine]

    @property
    def kinds(self) -> list[TimeKind]:
        """The kinds of time that any side is measured in, as their counterparts on the baseline."""
        own = {kind: None for side in self.sides for kind in side.measurements}
        return list(dict.fromkeys(counterpart(kind, self.sides[0].task.case) for kind in own))

    @property
    def deciding(self) -> TimeKind:
        alive = [side for side in self.sides if not side.failure]
        return self.rule.kind or deciding_kind(
            self.sides[0].task.case,
            lambda kind: kind in self.kinds and all(side.measurement(kind) for side in alive),
        )

    def ratio(self, kind: TimeKind, side: TimedSide, over: TimedSide) -> Estimate | None:
        own, theirs = side.measurement(kind), over.measurement(kind)
        if own is None or theirs is None:
            return None
        rest = (each.measurement(kind) for each in self.sides if each not in (side, over))
        others = (each.replicates for each in rest if each)
        # A gate trips on any kind of time, so they share the error rate.
        comparisons = self.rule.comparisons * len(self.kinds)
        certain = self._faults_are_certain()
        return estimate_ratio(own.replicates, theirs.replicates, comparisons, others, certain)

    def _faults_are_certain(self) -> bool:
        return False

    def needs(self) -> list[Need]:
        """What the next round has to time."""
        self.add_reused()
        kinds = [self.rule.kind] if self.rule.kind else self.kinds
        loops = [(side, LOOP) for side in self.sides if side.needs_a_process]
        needs = [(side, own.timed_with) for kind in kinds for side, own in self._unsettled_in(kind)]
        return list(dict.fromkeys([*loops, *needs]))

    def add_reused(self) -> list[Need]:
        """Once page faults matter on any side, all are timed without them too, on equal terms.

        Returns what is new.
        """
        alive = [side for side in self.sides if not (side.failure or side.on_gpu)]
        if self.rule.kind or any(REUSED in side.measurements for side in self.sides):
            return []
        loops = [side.measurements[LOOP] for side in alive if side.task.case.allocator != "reuse"]
        # One process in a few is enough to blur a figure.
        shares = [page_fault_share([r]) for loop in loops for r in loop.replicates]
        if max(shares, default=0) < MANY_FAULTS:
            return []
        for side in alive:
            side.add_reused()
        return [(side, REUSED) for side in alive]

    def _unsettled_in(self, kind: TimeKind) -> Iterator[tuple[TimedSide, Measurement]]:
        able = {
            side: own
            for side in self.sides
            if (own := side.measurement(kind)) and side.has_time_for(own.timed_with)
        }
        if self.sides[0] not in able or len(able) == 1:
            for side, own in able.items():
                time = estimate_time(own.replicates) if own.replicates else None
                effort = self._effort(kind, own)
                if not (
                    time and self.rule.time_is_known(time, effort, side.faults_may_vary(own.kind))
                ):
                    yield side, own
            return
        for side, over, ratio in self._ratios_to_settle(kind, list(able)):
            pair = able[side], able[over]
            if not (ratio and self.rule.ratio_is_known(ratio, self._effort(kind, *pair))):
                yield from zip((side, over), pair, strict=True)

    def _effort(self, kind: TimeKind, *parts: Measurement) -> Effort:
        """The rounds and seconds spent on a figure, counting only rounds that all `parts` ran."""
        by_round = [{replicate.round: replicate for replicate in own.replicates} for own in parts]
        shared = set.intersection(*map(set, by_round))
        seconds = fmean(own.seconds * len(shared) / max(len(own.replicates), 1) for own in parts)
        faults_vary = any(faults_differ(own.replicates) for own in parts)
        # Page faults that both sides took in a round cancel in their ratio.
        if faults_vary and shared and len(parts) > 1:
            gaps = ([page_fault_share([own[round]]) for own in by_round] for round in shared)
            faults_vary = fmean(max(each) - min(each) for each in gaps) >= MANY_FAULTS
        in_all = sum(own.seconds for side in self.sides if (own := side.measurement(kind)))
        is_secondary = faults_vary and kind is not self.deciding
        spread = scatter(*(own.replicates for own in parts)) if len(parts) <= 2 else 0.0
        return Effort(len(shared), seconds, in_all, is_secondary, spread)

    def _ratios_to_settle(
        self, kind: TimeKind, sides: Sequence[TimedSide]
    ) -> Iterator[tuple[TimedSide, TimedSide, Estimate | None]]:
        baseline, *others = sides
        ratios = {side: self.ratio(kind, side, baseline) for side in others}
        yield from ((side, baseline, ratio) for side, ratio in ratios.items())
        # The table ends with the fastest and the runner-up, neither of which need be the baseline.
        ahead = {side: ratio.value for side, ratio in ratios.items() if ratio and ratio.value < 1}
        if len(ahead) > 1:
            first, second, *_ = sorted(ahead, key=ahead.__getitem__)
            yield second, first, self.ratio(kind, second, first)


class Comparisons(Estimates):
    """A group's own comparison, and in the same rounds one for each case's previous version."""

    def __init__(self, sides: Sequence[TimedSide], group: Group, rule: StoppingRule) -> None:
        """The sides are the group's tasks, and then the previous versions of those."""
        super().__init__(sides, rule)
        own, previous = sides[: len(group.tasks)], sides[len(group.tasks) :]
        self.axis, self.own = group.axis, Estimates(own, rule)
        changed = (side for side in own if side.task.previous)
        self.pairs = [Estimates(pair, rule) for pair in zip(previous, changed, strict=True)]

    def needs(self) -> list[Need]:
        self.add_reused()
        # A case with no comparison of its own gets its time from its pair.
        parts = [self.own, *self.pairs] if self.axis or not self.pairs else self.pairs
        return list(dict.fromkeys(need for part in parts for need in part.needs()))
