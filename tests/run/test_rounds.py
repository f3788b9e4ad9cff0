"""The order of work in a group, on workers that only take notes."""

from itertools import pairwise

import pytest

from benchfw._results.records import Check, Status, Workload
from benchfw._results.stopping import StoppingRule
from benchfw._run.catalogue import open_catalogue
from benchfw._run.plan import plan
from benchfw._run.request import Request, Settings
from benchfw._run.rounds import Rounds
from benchfw._run.side import Side
from benchfw._worker.messages import Block, Checked, Examined, Failure, Usage

GIB = 1 << 30


class Launcher:
    def __init__(self, us, peak=GIB, dies=None):
        self.us, self.peak, self.dies = us, peak, dies
        self.alive, self.running, self.timed, self.most_alive = set(), set(), [], 0

    def start(self, interpreter):
        worker = Worker(self)
        self.alive.add(worker)
        self.running.add(worker)
        self.most_alive = max(self.most_alive, len(self.alive))
        return worker


class Worker:
    def __init__(self, launcher):
        self.launcher, self.examined = launcher, False

    def ask(self, method, *arguments, timeout):
        launcher = self.launcher
        assert launcher.running == {self}
        if method == "open":
            self.n = arguments[0].case.config[0]
        us = launcher.us[self.n - 1]
        if method == "examine":
            self.examined = True
            return Examined(
                Checked(Check.PASSED), Workload(), (), (), (), us, us, 1, launcher.peak, {}
            )
        if method == "block" and self.n == launcher.dies:
            raise Failure(Status.CRASHED, "planted")
        if method == "block":
            launcher.timed.append(self)
        return {"warm_up": 1, "block": Block(us, 0, 1, 0), "usage": Usage(launcher.peak, None)}.get(
            method
        )

    def pause(self):
        self.launcher.running.discard(self)

    def resume(self):
        self.launcher.running.add(self)

    def cpu_seconds(self):
        return 0.0

    def close(self):
        self.pause()
        self.launcher.alive.discard(self)


def run(launcher, budget=None, memory=8 * GIB):
    request = Request(
        ["layernorm"],
        modes=["fwd"],
        sets={"N": range(1, len(launcher.us) + 1)},
        baseline=("N", "1"),
    )
    (group,) = plan(open_catalogue([], print), request)
    sides = [Side(task, Settings(), launcher, memory) for task in group.tasks]
    Rounds(sides, StoppingRule(budget, 0.03), memory).run(False)
    assert not launcher.alive
    return sides


def test_sides_are_paired_fresh_and_interleaved_in_random_order():
    launcher = Launcher([100, 100])
    first, second = run(launcher)
    assert [r.round for r in first.replicates] == [r.round for r in second.replicates]
    assert len(set(launcher.timed)) == 2 * len(first.replicates) >= 6
    assert not any(worker.examined for worker in launcher.timed)
    turns = list(zip(launcher.timed[::2], launcher.timed[1::2], strict=True))
    assert {(a.n, b.n) for a, b in turns} == {(1, 2), (2, 1)}


def test_a_settled_side_leaves_while_an_open_one_goes_on():
    baseline, clear, close = run(Launcher([100, 300, 102.5]))
    assert len(clear.replicates) < len(close.replicates) == len(baseline.replicates)


def test_sides_that_do_not_fit_together_take_turns():
    launcher = Launcher([100, 200], peak=4 * GIB)
    first, second = run(launcher)
    assert launcher.most_alive == 1
    assert len(first.replicates) == len(second.replicates) >= 3
    assert sum(a is not b for a, b in pairwise(launcher.timed)) == len(set(launcher.timed)) - 1


def test_a_call_of_ten_seconds_is_timed_once_in_each_of_two_processes():
    for side in run(Launcher([10e6, 30e6]), budget=1e-9):
        assert [len(replicate.samples_us) for replicate in side.replicates] == [1, 1]


@pytest.mark.parametrize("dies", [1, 2])
def test_partners_of_a_crashed_side_get_their_times(dies):
    sides = run(Launcher([100, 200, 400], dies=dies))
    assert [bool(side.failure) for side in sides] == [n == dies for n in (1, 2, 3)]
    assert all(len(side.replicates) >= 3 for side in sides if not side.failure)


def test_no_budget_is_one_replicate():
    assert [len(side.replicates) for side in run(Launcher([100, 100]), budget=0)] == [1, 1]
