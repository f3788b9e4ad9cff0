"""One pass of a model as stretches of time, each of which has an owner."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from time import perf_counter
from typing import Any

from benchfw._core import machine
from benchfw._protocol import Owner
from benchfw.engines._framework import Call

#: The owners that are no call: the watcher itself, the code between two calls, what the backward
#: pass does for none of them, and an optimiser's step.
WATCHER, BETWEEN, REST_OF_BACKWARD, OPTIMIZER = "watcher", "between", "backward", "optimizer"


def backward_of(index: int) -> int:
    """The owner of a call's backward pass, given the call's index, and the other way round."""
    return ~index


def _differences(marks: Sequence[float]) -> list[float]:
    return [later - earlier for earlier, later in pairwise(marks)]


@dataclass(frozen=True)
class Clock:
    now: Callable[[], Any] = perf_counter
    #: From each of its readings to the next.
    seconds: Callable[[Sequence[Any]], list[float]] = _differences


class Timeline:
    """Each stretch lasts until the next begins, so together they are the whole pass."""

    def __init__(self, clock: Clock, counts_faults: bool = False) -> None:
        self._clock, self._now, self._counts_faults = clock, clock.now, counts_faults
        self.owners: list[Owner] = []
        self._marks: list[Any] = []
        self._faults: list[int] = []
        self._added: dict[Owner, float] = {}

    def begin(self, owner: Owner) -> None:
        self.owners.append(owner)
        if self._counts_faults:
            self._faults.append(machine.page_faults())
        self._marks.append(self._now())

    def add(self, owner: Owner, seconds: float) -> None:
        """An owner's whole time, which another clock has measured."""
        self._added[owner] = seconds

    def seconds(self) -> dict[Owner, float]:
        return self._by_owner(self._clock.seconds(self._marks)) | self._added

    def faults(self) -> dict[Owner, float]:
        return self._by_owner(_differences(self._faults))

    def _by_owner(self, amounts: Iterable[float]) -> dict[Owner, float]:
        sums: dict[Owner, float] = defaultdict(float)
        for owner, amount in zip(self.owners, amounts, strict=False):
            if owner != WATCHER:
                sums[owner] += amount
        return dict(sums)


class Watcher(ABC):
    """Marks the calls of one pass on a timeline, at as little cost to the pass as can be."""

    def __init__(self, timeline: Timeline) -> None:
        super().__init__()
        self.timeline = timeline
        #: A call's index here is its owner on the timeline.
        self.called: list[Any] = []

    @abstractmethod
    def run(self, call: Call) -> None:
        """Make the pass."""

    def names(self) -> tuple[str, ...]:
        """The names of what was called. They are the same in every process."""
        return tuple(getattr(each, "__name__", "") for each in self.called)
