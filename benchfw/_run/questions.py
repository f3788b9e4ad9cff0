"""What a group has to find out: its times and ratios, and the sides that open ones still need."""

from collections.abc import Callable, Iterator, Sequence

from benchfw._results.guards import MANY_FAULTS, page_fault_share
from benchfw._results.records import Estimate, Replicate
from benchfw._results.statistics import estimate_ratio, estimate_time, fault_alike
from benchfw._results.stopping import StoppingRule
from benchfw._run.on_device import OnDevice
from benchfw._run.side import Side, Twin

#: What has replicates.
Series = Side | OnDevice
#: Which replicates stand for a case: `plain` or `kernel`.
View = Callable[[Side], Series | None]


def plain(side: Side) -> Side | None:
    return None if side.failure else side


def kernel(side: Side) -> Series | None:
    """What shows this side's time without page faults or, on a GPU, without launching."""
    if side.failure:
        return None
    if side.on_device:
        return side.on_device if side.on_device.replicates else None
    if side.twin and side.twin.is_usable:
        return side.twin
    return side if side.fault_share < MANY_FAULTS else None


class Questions:
    """Estimates a group's times and ratios, and says which need more rounds."""

    def __init__(
        self, sides: Sequence[Side], rule: StoppingRule, earlier: Sequence[Sequence[Replicate]] = ()
    ) -> None:
        """The first side is the baseline. `earlier` are the latest other cases' replicates."""
        self.sides, self.rule, self._earlier = sides, rule, earlier

    @property
    def measured(self) -> list[Side]:
        """The sides and their twins, as far as they have replicates."""
        return [s for side in self.sides for s in (side, side.twin) if s and s.replicates]

    def time(self, side: Series) -> Estimate:
        if isinstance(side, OnDevice):  # A device's times scatter far less than its host's.
            peers = [own.replicates for s in self.sides if (own := s.on_device) and own is not side]
            return estimate_time(side.replicates, [*filter(None, peers)])
        others = [other.replicates for other in self.measured if other is not side]
        return estimate_time(side.replicates, [*self._earlier, *others])

    @property
    def _has_twins(self) -> bool:
        return any(side.twin for side in self.sides)

    @property
    def _has_kernels(self) -> bool:
        """Whether the kernels' times are other ones than the plain times."""
        return self._has_twins or any(side.on_device for side in self.sides)

    def ratio(self, view: View, side: Side, over: Side) -> Estimate | None:
        own, theirs = view(side), view(over)
        if own is None or theirs is None:
            return None
        others = [s.replicates for s in map(view, self.sides) if s and s not in (own, theirs)]
        # A gate trips on either view, so they share the error rate.
        comparisons = self.rule.comparisons * (2 if self._has_kernels else 1)
        return estimate_ratio(own.replicates, theirs.replicates, comparisons, others)

    def open_sides(self) -> list[Side]:
        """The sides that the next round needs."""
        self.add_twins()
        views = (plain, kernel) if self._has_kernels else (plain,)
        return list(dict.fromkeys(own.timed_in for view in views for own in self._open_in(view)))

    def add_twins(self) -> list[Twin]:
        """Once page faults matter on any side, all get twins, so that kernels meet on equal terms.

        Returns the new ones.
        """
        alive = [side for side in self.sides if not (side.failure or side.on_device)]
        faulting = [side for side in alive if not side.reuses_memory]
        shares = [side.fault_share for side in faulting]
        if len(alive) > 1:  # One process in a few is enough to blur a ratio.
            shares += [page_fault_share([r]) for s in faulting for r in s.replicates if r.uneven]
        if self._has_twins or max(shares, default=0) < MANY_FAULTS:
            return []
        for side in alive:
            side.twin = Twin(side)
        return [side.twin for side in alive if side.twin]

    def _open_in(self, view: View) -> Iterator[Series]:
        able = {s: own for s in self.sides if (own := view(s)) and own.has_time_for_a_round}
        baseline = self.sides[0]
        if baseline not in able or len(able) == 1:
            for own in able.values():
                rounds = len(own.replicates)
                if not (rounds and self.rule.time_is_known(self.time(own), rounds, own.seconds)):
                    yield own
            return
        ratios = {side: self.ratio(view, side, baseline) for side in able if side is not baseline}
        pairs = [(side, baseline, ratio) for side, ratio in ratios.items()]
        # The table ends with the fastest and the runner-up, neither of which need be the baseline.
        levels = {side: ratio.value for side, ratio in ratios.items() if ratio}
        leaders = sorted(levels, key=levels.__getitem__)[:2]
        if len(leaders) == 2 and levels[leaders[1]] < 1:
            pairs.append((leaders[1], leaders[0], self.ratio(view, leaders[1], leaders[0])))
        lottery = self._has_twins and not all(fault_alike(own.replicates) for own in able.values())
        decisive = view is kernel or not lottery
        # Twins double the work, so the two views divide the time, and many sides get less each.
        share = (1 if decisive else 0.4) / len(ratios) ** 0.4 if self._has_twins else 1
        for side, over, ratio in pairs:
            own, theirs = able[side], able[over]
            rounds = len({r.round for r in own.replicates} & {r.round for r in theirs.replicates})
            # The baseline's time is shared among all that are compared with it.
            each = [s.seconds * rounds / max(len(s.replicates), 1) for s in (own, theirs)]
            seconds = (each[0] + each[1] / len(ratios)) / (1 + 1 / len(ratios))
            if not (ratio and self.rule.ratio_is_known(ratio, rounds, seconds, share, decisive)):
                yield from (theirs, own)
