"""`--best`: which of a parameter's values are still in the race."""

from collections.abc import Iterable, Sequence

from benchfw._protocol import Disagreement
from benchfw._results.records import Estimate, Status, Verdict
from benchfw._results.statistics import verdict
from benchfw._results.stopping import StoppingRule
from benchfw._run.estimates import Estimates, Need
from benchfw._run.measurement import Measurement
from benchfw._run.timed_side import TimedSide
from benchfw._run.verifying import name_of


class Race(Estimates):
    """Sides take turns, and each drops out once it is far enough behind the leader."""

    def __init__(self, sides: Sequence[TimedSide], rule: StoppingRule) -> None:
        super().__init__(sides, rule)
        self._share_slow_starts()

    def _running(self) -> dict[TimedSide, Measurement]:
        """The sides that are still in the race: they have been timed in every round."""
        kind = self.deciding
        timed = {s: own for s in self.sides if (own := s.measurement(kind)) and own.replicates}
        most = max((len(own.replicates) for own in timed.values()), default=0)
        return {side: own for side, own in timed.items() if len(own.replicates) == most}

    @property
    def leader(self) -> TimedSide | None:
        running = list(self._running())
        ratios = self.behind(running, running[0]) if running else {}
        return min(
            running, key=lambda side: ratios[side].value if side in ratios else 1, default=None
        )

    def behind(self, sides: Iterable[TimedSide], leader: TimedSide) -> dict[TimedSide, Estimate]:
        """The time of each that has one, over the leader's."""
        kind = self.deciding
        return {side: ratio for side in sides if (ratio := self.ratio(kind, side, leader))}

    def _fail_if_disputed(self) -> None:
        """Fail the sides that agree with the first value, unless they are the majority.

        Values are checked against the first, which may itself be the wrong one.
        """
        first = self.sides[0].task
        agreeing = [side for side in self.sides if side.examined]
        differing = sum(isinstance(side.failure, Disagreement) for side in self.sides)
        if first.rival or first.is_trusted or not 0 < len(agreeing) <= differing:
            return
        if all(side.failure for side in agreeing):
            return
        name = name_of(agreeing[0].task.case, *(side.task.case for side in self.sides))
        reason = (
            f"the values disagree: {differing} of {differing + len(agreeing)} differ from {name}, "
            "and nothing tells which is right; name a right one with --baseline, or race them "
            "anyway with --different-values"
        )
        for side in (side for side in agreeing if not side.failure):
            side.failure = Disagreement(Status.MISMATCH, reason)

    def needs(self) -> list[Need]:
        self._fail_if_disputed()
        self.add_reused()
        kinds = self.kinds
        every = ((side, side.measurement(kind)) for side in self.sides for kind in kinds)
        if untimed := [(side, own.timed_with) for side, own in every if own and not own.replicates]:
            return list(dict.fromkeys(untimed))
        if (leader := self.leader) is None:
            return []
        running, rule = self._running(), self.rule
        rounds = len(running[leader].replicates)
        ratios = self.behind(running, leader)
        close = {s: ratio for s, ratio in ratios.items() if not rule.is_out_of_race(ratio, rounds)}
        undecided = {
            s for s, r in close.items() if verdict(r, rule.least_effect) is not Verdict.SAME
        }
        needs = [(side, running[side].timed_with) for side in close]
        if undecided <= {leader} or not all(side.has_time_for(kind) for side, kind in needs):
            return []
        effort = self._effort(self.deciding, *(running[s] for s in close))
        return [] if rule.race_is_over(effort) else needs
