"""Keeps a check's cost in proportion: slow code gets fewer probes, and its row says which."""

from dataclasses import dataclass, field

#: What a kind of probe is there for, as a row's note says it.
RARE_RANDOMNESS = "most repeats that look for randomness"
RANDOM_DRAWS = "some random draws"
FLOAT64_RUN = "the run in float64"
ERROR_SIZE = "measuring its error"


@dataclass
class Allowance:
    """The seconds that each kind of probe may take, and the probes that were cut short."""

    seconds: float = 2.0
    left_out: list[str] = field(default_factory=list)

    def affords(self, seconds: float) -> bool:
        return seconds <= self.seconds

    def count(self, probe: str, wanted: int, least: int, seconds_each: float) -> int:
        """How often to make a call or a run that takes so long."""
        if wanted <= least or self.affords(wanted * seconds_each):
            return wanted
        self.left_out.append(probe)
        return max(int(self.seconds / seconds_each), least)
