"""Examines a group's sides, and overlaps all of that but their first calls, which are timed."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from typing import Generic

from benchfw._core import machine
from benchfw._core.memory import available_memory
from benchfw._plan.grouping import Task
from benchfw._protocol import Cost
from benchfw._run import overlap
from benchfw._run.processes.launcher import MOST_AT_ONCE
from benchfw._run.progress import Progress
from benchfw._run.side import Side
from benchfw._run.verifying import Examiner, S

#: Half of the limit on workers, since each side may start a second one for its rival.
_MOST_OPEN = MOST_AT_ONCE // 2
#: No further case is opened once less than this share of the memory is left.
_LEAST_FREE = 0.9
#: Checks of a slower call do not overlap others. It may consist of many ops, each of which would
#: wait for a thread that another worker delays.
_SLOW_US = 50e3


def may_overlap(side: Side, cost: Cost | None) -> bool:
    """Whether its checks can run beside others."""
    if cost is None or side.on_gpu:
        return False
    heat = side.task.from_heat
    is_slow = side.job.is_users and (heat.rough_us if heat else cost.first_call_us) > _SLOW_US
    return not is_slow and cost.memory * _MOST_OPEN <= (side.job.memory or 0)


def rival_of(side: Side, sides: Sequence[Side]) -> Task | None:
    """The task whose results the side must match.

    That is its planned rival. If the rival is the baseline and has failed, the first side that has
    not failed replaces it.
    """
    rival, baseline = side.task.rival, sides[0]
    if side.failure or not (rival and baseline.failure and rival.case == baseline.task.case):
        return rival
    first = next(each for each in sides if not each.failure)
    return None if first is side else first.task


class Examining(Generic[S]):
    """Iterate over it for each side that has passed. All workers are then paused."""

    def __init__(self, sides: Sequence[S], folder: str, progress: Progress) -> None:
        """The first side is the baseline."""
        self._sides, self._folder, self._progress = sides, folder, progress

    def __iter__(self) -> Iterator[S]:
        for batch in self._opened():
            self._together(batch, "checking", Examiner.begin)
            # A heat has timed their first calls already.
            untimed = [examiner for examiner in batch if examiner.side.task.from_heat]
            self._together(untimed, "checking", Examiner.first_call)
            waiting: list[Examiner[S]] = []
            for examiner in batch:
                side = examiner.side
                stage = "compiling" if side.task.engine.compiles else "checking"
                if examiner not in untimed:
                    self._together([examiner], stage, Examiner.first_call)
                side.may_overlap = may_overlap(side, examiner.cost)
                if side.may_overlap:
                    waiting.append(examiner)
                elif not side.failure:
                    yield from self._finished(waiting)
                    yield from self._finished([examiner])
                    waiting = []
            yield from self._finished(waiting)

    def _opened(self) -> Iterator[list[Examiner[S]]]:
        """Open the sides in batches that fit in memory.

        A side on a GPU ends its batch, since each would hold a context there.
        """
        batch: list[Examiner[S]] = []
        for side in (side for side in self._sides if not (side.failure or side.examined)):
            self._progress.stage("checking", [side.task.case])
            with side.isolated():
                batch.append(Examiner(side, tempfile.mkdtemp(dir=self._folder)))
            is_memory_low = available_memory() < _LEAST_FREE * (side.job.memory or 0)
            if side.on_gpu or is_memory_low or len(batch) == _MOST_OPEN:
                yield batch
                batch = []
        yield batch

    def _finished(self, examiners: Sequence[Examiner[S]]) -> Iterator[S]:
        self._together(examiners, "checking", Examiner.own_check)
        rivals = {examiner: rival_of(examiner.side, self._sides) for examiner in examiners}
        self._together(examiners, "checking", lambda examiner: examiner.against(rivals[examiner]))
        yield from (examiner.side for examiner in examiners if not examiner.side.failure)

    def _together(
        self,
        examiners: Sequence[Examiner[S]],
        stage: str,
        step: Callable[[Examiner[S]], overlap.Steps[object]],
    ) -> None:
        def isolated(examiner: Examiner[S]) -> overlap.Steps[None]:
            with examiner.side.isolated():
                yield from step(examiner)

        if alive := [examiner for examiner in examiners if not examiner.side.failure]:
            self._progress.stage(stage, [examiner.side.task.case for examiner in alive])
            overlap.together(map(isolated, alive), machine.cores())
