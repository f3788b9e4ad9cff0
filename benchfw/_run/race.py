"""`--best`: which of a parameter's values are still in the race."""

from collections.abc import Sequence

from benchfw._results.records import Estimate, Replicate, Verdict
from benchfw._results.statistics import verdict
from benchfw._results.stopping import StoppingRule, is_out_of_race
from benchfw._run.questions import Questions, View, kernel, plain
from benchfw._run.side import Side


class Race(Questions):
    """Sides take turns, and each drops out once it is far enough behind the leader."""

    def __init__(
        self, sides: Sequence[Side], rule: StoppingRule, earlier: Sequence[Sequence[Replicate]] = ()
    ) -> None:
        super().__init__(sides, rule, earlier)
        for side in sides:
            side.alike = [other for other in sides if other.task.engine == side.task.engine]

    @property
    def _view(self) -> View:
        """Page faults and launching vary by luck, and would choose the winner."""
        alive = [side for side in self.sides if not side.failure]
        return kernel if self._has_kernels and all(map(kernel, alive)) else plain

    def _rounds(self, side: Side) -> int:
        own = self._view(side)
        return len(own.replicates) if own else 0

    def _running(self) -> list[Side]:
        most = max(map(self._rounds, self.sides))
        return [side for side in self.sides if most and self._rounds(side) == most]

    @property
    def leader(self) -> Side | None:
        running = self._running()
        return min(running, key=lambda s: self._value(self.behind(s, running[0])), default=None)

    def behind(self, side: Side, leader: Side) -> Estimate | None:
        return self.ratio(self._view, side, leader)

    @staticmethod
    def _value(ratio: Estimate | None) -> float:
        return ratio.value if ratio else 1

    def open_sides(self) -> list[Side]:
        self.add_twins()
        views = (view(side) for side in self.sides for view in (plain, kernel))
        if untimed := [own.timed_in for own in dict.fromkeys(views) if own and not own.replicates]:
            return untimed
        if (leader := self.leader) is None:
            return []
        rounds, least = self._rounds(leader), self.rule.least_effect
        ratios = {s: ratio for s in self._running() if (ratio := self.behind(s, leader))}
        close = {s: r for s, r in ratios.items() if not is_out_of_race(r, rounds, least)}
        undecided = [s for s, r in close.items() if verdict(r, least) is not Verdict.SAME]
        sides = [own.timed_in for side in close if (own := self._view(side))]
        if {*undecided} <= {leader} or not all(own.has_time_for_a_round for own in sides):
            return []
        return [] if self.rule.race_is_over(rounds, max(own.seconds for own in sides)) else sides
