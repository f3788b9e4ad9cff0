"""The search for the first bad commit in a line, and what it finds."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum

from benchfw._results.records import Estimate

#: One commit is to blame if it holds this share of the loss, as a logarithm.
_MOST_OF_IT = 0.7


class Mark(StrEnum):
    GOOD = "good"
    BAD = "bad"
    SKIPPED = "skipped"


class Outcome(StrEnum):
    SLOWER = "slower"
    WRONG = "wrong"
    NO_LOSS = "no-loss"
    SPREAD = "spread"
    HIDDEN = "hidden"  # Among commits that do not build or run.
    UNCONFIRMED = "unconfirmed"


@dataclass(frozen=True)
class Step:
    """One commit, measured against another."""

    commit: str
    subject: str
    against: str
    mark: Mark
    ratio: Estimate | None = None
    #: Why it is wrong or skipped.
    reason: str | None = None


@dataclass(frozen=True)
class Finding:
    outcome: Outcome
    sentence: str
    #: The one to blame, if one is; else those that may be.
    commit: str | None = None
    candidates: tuple[str, ...] = ()
    #: Of that commit, or of the largest step that was seen, over its parent.
    ratio: Estimate | None = None


def narrow(marks: dict[int, Mark], judge: Callable[[int], Mark]) -> tuple[int, int]:
    """The last good and the first bad place, with only skipped ones between. Fills `marks` in."""
    while True:
        bad = min(place for place, mark in marks.items() if mark is Mark.BAD)
        good = max(place for place, mark in marks.items() if mark is Mark.GOOD and place < bad)
        known = [place for place in marks if good <= place <= bad]
        if len(known) == bad - good + 1:
            return good, bad
        # Test the place furthest from all known ones: the middle or, since commits that do not
        # build come in runs, one far from those.
        place = max(range(good, bad), key=lambda own: min(abs(own - other) for other in known))
        marks[place] = judge(place)


@dataclass(frozen=True)
class Loss:
    """The bad revision's time over the good one's, which says how well each step must be known."""

    whole: Estimate

    @staticmethod
    def is_precise(ratio: Estimate) -> bool:
        return ratio.high / ratio.value <= ratio.value ** (1 / 3)

    def mark(self, ratio: Estimate) -> Mark:
        return Mark.BAD if ratio.value > math.sqrt(self.whole.value) else Mark.GOOD

    def is_clear(self, ratio: Estimate) -> bool:
        """Whether a bad commit is surely slower, or a good one surely short of the whole loss."""
        return ratio.low > 1 if self.mark(ratio) is Mark.BAD else ratio.high < self.whole.low

    def share(self, ratio: Estimate) -> float:
        return math.log(ratio.value) / math.log(self.whole.value)

    def is_apportioned(self, ratio: Estimate) -> bool:
        """Whether a single commit's share is known."""
        sure = ratio.low > self.whole.value**_MOST_OF_IT
        return sure or ratio.high / ratio.value <= self.whole.value ** (1 / 3)

    def is_explained_by(self, ratio: Estimate) -> bool:
        return ratio.low > 1 and self.share(ratio) >= _MOST_OF_IT
