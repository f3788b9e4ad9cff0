"""The order of work in a group, and what comes of it, on workers that only pretend to take time."""

import random
from functools import partial
from itertools import pairwise

import pytest

from benchfw._core.specs import TensorType
from benchfw._plan.grouping import plan
from benchfw._plan.request import Request, Settings
from benchfw._protocol import Block, Checked, Examined, Failure, Footprint, Requests, Usage
from benchfw._results import guards
from benchfw._results.figures import Figures
from benchfw._results.records import Status, Workload
from benchfw._results.statistics import verdict
from benchfw._results.stopping import StoppingRule
from benchfw._run import side
from benchfw._run.discovery import open_catalogue
from benchfw._run.processes import interpreters
from benchfw._run.questions import Questions, kernel, plain
from benchfw._run.race import Race
from benchfw._run.rounds import Rounds

MIB, GIB = 1 << 20, 1 << 30


@pytest.fixture(autouse=True)
def seeded_on_glibc(monkeypatch):
    monkeypatch.setattr(random, "Random", partial(random.Random, 0))
    monkeypatch.setattr(interpreters.machine, "has_glibc", lambda *_: True)
    warm_up = side.Side.warm_up

    def marking(self):
        self.worker.warmed_up = False
        sampler = warm_up(self)
        self.worker.warmed_up = True
        return sampler

    monkeypatch.setattr(side.Side, "warm_up", marking)


class Launcher:
    """Each of `us` is a side's time, or a function from a worker to its next call's.

    `faults` gives the part of a call's time that page faults take, on top of that.
    """

    #: For sides on a GPU: the bytes that each takes and that are free, and others' processes.
    on_device = free = strangers = 0
    device_us = None

    def __init__(self, us, peak=GIB, dies=None, faults=lambda worker: 0, output=MIB, least=1):
        self.us, self.peak, self.dies, self.faults = us, peak, dies, faults
        self.output, self.least = output, least
        self.alive, self.running, self.timed, self.most_alive = set(), set(), [], 0
        self.started = []

    def prepare(self, interpreters):
        pass

    def start(self, interpreter):
        worker = Worker(self, "mmap_max=0" in dict(interpreter.env).get("GLIBC_TUNABLES", ""))
        self.started.append(worker)
        self.alive.add(worker)
        self.running.add(worker)
        self.most_alive = max(self.most_alive, len(self.alive))
        return worker


class Worker:
    def __init__(self, launcher, tuned):
        self.launcher, self.examined, self.calls = launcher, False, 0
        self.tuned, self.switched, self.warmed_up = tuned, False, False

    def request(self, method, *arguments):
        assert self in self.launcher.running
        if method in (Requests.examine, Requests.block):
            assert self.launcher.running == {self}
        reply = getattr(self, method.__name__)(*arguments)
        return lambda timeout: reply

    def open(self, job):
        self.n = job.case.config[0]

    def call(self):
        us = self.launcher.us[self.n - 1]
        self.calls += 1
        return (us(self) if callable(us) else us), self.launcher.faults(self)

    def examine(self):
        self.examined, us = True, sum(self.call())
        types = ((TensorType((self.launcher.output,), "uint8"),),)
        found = (
            Checked("a reference"),
            Workload(),
            (),
            (),
            types,
            Figures(),
            us,
            self.launcher.least,
        )
        return Examined(
            *found, self.usage().footprint, {}, 1, free_device_memory=self.launcher.free
        )

    def start_timer(self):
        return Block(sum(self.call()), 0, 0, 0)

    def reuse_memory(self):
        self.switched = True

    def block(self, calls, lead_in):
        if self.n == self.launcher.dies:
            raise Failure(Status.CRASHED, "planted")
        if self.warmed_up:
            self.launcher.timed.append(self)
        made = [self.call() for _ in range(lead_in + calls)][-calls:]
        user, system = map(sum, zip(*made, strict=True))
        return Block(
            (user + system) / calls,
            system / 2 / calls,
            user,
            system,
            calls,
            device_us=self.launcher.device_us and self.launcher.device_us[self.n - 1],
        )

    def usage(self):
        launcher = self.launcher
        taken = Footprint(launcher.peak, launcher.on_device)
        return Usage(Figures(), taken, len(launcher.alive) + launcher.strangers)

    def pause(self):
        self.launcher.running.discard(self)

    def resume(self):
        self.launcher.running.add(self)

    def cpu_seconds(self):
        return 0.0

    def close(self):
        self.pause()
        self.launcher.alive.discard(self)


def ask(launcher, budget=None, memory=8 * GIB, device="cpu", kind=Questions):
    count = len(launcher.us)
    request = Request(
        ["layernorm"],
        {"mode": ["fwd"], "device": [device]},
        sets={"N": range(1, count + 1)},
        baseline=("N", "1") if count > 1 else None,
    )
    (group,) = plan(open_catalogue([], print), request)
    sides = [side.Side(task, Settings(budget=budget), launcher, memory) for task in group.tasks]
    questions = kind(sides, StoppingRule(budget, 0.03))
    Rounds(questions, launcher, memory).run()
    assert not launcher.alive
    return questions


def run(*arguments, **options):
    return ask(*arguments, **options).sides


def times(questions, view=plain):
    return [questions.time(view(side)).value for side in questions.sides]


def test_sides_are_paired_fresh_and_interleaved_in_random_order():
    launcher = Launcher([100, 100])
    first, second = run(launcher)
    assert [r.round for r in first.replicates] == [r.round for r in second.replicates]
    assert len(set(launcher.timed)) == 2 * len(first.replicates) >= 6
    assert not any(worker.examined for worker in launcher.timed)
    turns = list(zip(launcher.timed[::2], launcher.timed[1::2], strict=True))
    assert {(a.n, b.n) for a, b in turns} == {(1, 2), (2, 1)}
    assert first.twin is None


def test_a_settled_side_leaves_while_an_open_one_goes_on():
    baseline, clear, close = run(Launcher([100, 300, 102.5]))
    assert len(clear.replicates) < len(close.replicates) == len(baseline.replicates)


def test_the_two_fastest_go_on_until_they_are_told_apart():
    _, slow, best, second = run(Launcher([100, 300, 50, 51.25]))
    assert len(slow.replicates) < len(best.replicates) == len(second.replicates)


def test_sides_that_do_not_fit_together_take_turns():
    launcher = Launcher([100, 200], peak=4 * GIB)
    first, second = run(launcher)
    assert launcher.most_alive == 1
    assert len(first.replicates) == len(second.replicates) >= 3
    assert sum(a is not b for a, b in pairwise(launcher.timed)) == len(set(launcher.timed)) - 1


def on_gpu(us, device_us, **facts):
    launcher = Launcher(us)
    vars(launcher).update({"device_us": device_us, "free": 80 * GIB} | facts)
    return launcher


@pytest.mark.parametrize(("free", "together"), [(80 * GIB, 2), (20 * GIB, 1)])
def test_sides_on_a_gpu_are_held_against_what_is_free_on_it(free, together):
    launcher = on_gpu([100, 200], [100, 200], on_device=10 * GIB, free=free)
    sides = run(launcher, device="cuda")
    assert launcher.most_alive == together
    assert [list(side.on_device.flags()) for side in sides] == [[], []]


def test_another_process_on_the_card_is_told_from_the_run_s_own():
    sides = run(on_gpu([100, 200], [100, 200], strangers=1), device="cuda")
    assert [list(side.on_device.flags()) for side in sides] == [["shared-gpu"]] * 2


def test_rounds_go_on_until_the_device_s_times_are_told_apart_too():
    clear, close = (
        ask(on_gpu([100, 300], device_us), device="cuda") for device_us in ([10, 30], [10, 10.25])
    )
    assert times(close, kernel) == pytest.approx([10, 10.25])
    assert len(clear.sides[1].replicates) < len(close.sides[1].replicates)
    assert close.sides[1].twin is None


def test_a_race_on_a_gpu_goes_by_the_device_s_time():
    race = ask(on_gpu([100, 120], [20, 10]), device="cuda", kind=Race)
    assert race.leader is race.sides[1]


def test_a_call_of_ten_seconds_is_timed_once_in_each_process():
    for each in run(Launcher([10e6, 30e6]), budget=1e-9):
        assert {len(replicate.samples_us) for replicate in each.replicates} == {1}


@pytest.mark.parametrize("dies", [1, 2])
def test_partners_of_a_crashed_side_get_their_times(dies):
    sides = run(Launcher([100, 200, 400], dies=dies))
    assert [bool(side.failure) for side in sides] == [n == dies for n in (1, 2, 3)]
    assert all(len(side.replicates) >= 3 for side in sides if not side.failure)


def test_no_budget_is_one_replicate():
    assert [len(side.replicates) for side in run(Launcher([100, 100]), budget=0)] == [1, 1]


@pytest.mark.parametrize(("us", "calls"), [(10, 300), (1e3, 3), (2e6, 1)])
def test_blocks_are_calibrated(us, calls):
    (only,) = run(Launcher([us]), budget=0)
    assert only.replicates[0].calls_per_block == calls


def test_a_least_number_of_calls_is_kept():
    (only,) = run(Launcher([1e3], least=10_000))
    assert sum(r.calls_per_block * len(r.samples_us) for r in only.replicates) >= 10_000


@pytest.mark.parametrize("sides", [1, 2])
@pytest.mark.parametrize(
    ("us", "start"),
    [
        (10, lambda call: 3 if call < 3000 else 1),
        (2e3, lambda call: 2 if call < 25 else 1),
        (10e3, lambda call: 2.5 if call < 7 else 1),
        (10e3, lambda call: 3 if call < 20 else 1),
        (20e3, lambda call: 1 + 4 * 0.8**call),
        (60e3, lambda call: 2 if call < 6 else 1),
        (1e6, lambda call: 1 + 8 / 2**call * (call < 4)),
    ],
)
def test_a_slow_start_is_kept_out_of_every_replicate(us, start, sides):
    for each in run(Launcher([lambda worker: us * start(worker.calls)] * sides)):
        assert [r.us for r in each.replicates] == pytest.approx([us] * len(each.replicates), 0.05)
        assert not guards.drifting(each.replicates)


@pytest.mark.parametrize("us", [100, 20e3])
def test_a_case_that_never_settles_is_flagged(us):
    (only,) = run(Launcher([lambda worker: us * (1 + worker.calls / 3)]), budget=0)
    assert guards.drifting(only.replicates)


@pytest.mark.parametrize("sides", [1, 2])
@pytest.mark.parametrize(("us", "period"), [(1e3, 10), (5e3, 3), (10e3, 4)])
def test_a_slow_call_that_recurs_counts_as_it_does_in_a_long_loop(us, period, sides):
    launcher = Launcher([lambda worker: us * (4 if worker.calls % period == 0 else 1)] * sides)
    assert times(ask(launcher)) == pytest.approx([us * (1 + 3 / period)] * sides, rel=0.15)


def test_a_disturbance_does_not_count():
    def us(worker):
        return 1e3 * (30 if launcher.started.index(worker) == 2 and worker.calls == 100 else 1)

    launcher = Launcher([us])
    assert times(ask(launcher)) == pytest.approx([1e3])


def until_reused(*us):
    return lambda worker: 0 if worker.tuned or worker.switched else us[worker.n - 1]


@pytest.mark.full
def test_each_process_gives_the_plain_time_and_then_the_kernel_s():
    launcher = Launcher([4e3, 6e3], faults=until_reused(6e3, 0))
    questions = ask(launcher)
    first, second = questions.sides
    assert times(questions) == pytest.approx([10e3, 6e3])
    assert times(questions, kernel) == pytest.approx([4e3, 6e3])
    verdicts = [verdict(questions.ratio(view, second, first), 0.03) for view in (plain, kernel)]
    assert verdicts == ["faster", "slower"]
    assert len(launcher.started) == 2 + 2 * len(first.replicates)
    assert not any(worker.tuned for worker in launcher.started)


def test_one_unlucky_process_is_enough_for_a_comparison_of_kernels():
    def faults(worker):
        return 1e3 * (worker is launcher.started[2] and not worker.switched)

    launcher = Launcher([4e3, 4e3], faults=lambda w: faults(w) if len(launcher.started) > 2 else 0)
    assert times(ask(launcher), kernel) == pytest.approx([4e3, 4e3])
    assert all(worker.switched for worker in launcher.started[2:4])


def test_large_buffers_get_processes_that_reuse_memory_from_their_start():
    launcher = Launcher([4e3], faults=until_reused(6e3), output=64 * MIB)
    assert times(ask(launcher), kernel) == pytest.approx([4e3])
    assert not any(worker.switched for worker in launcher.started)


@pytest.mark.parametrize("budget", [None, 0])
def test_so_does_a_case_that_goes_on_faulting_after_the_switch(budget):
    launcher = Launcher([4e3], faults=lambda worker: 0 if worker.tuned else 6e3)
    assert times(ask(launcher, budget), kernel) == pytest.approx([4e3])


def test_a_heap_that_grows_now_and_then_stays_out_of_the_kernel_s_time():
    launcher = Launcher([10e3], faults=lambda w: 6e3 * (not w.switched or w.calls % 3 == 0))
    questions = ask(launcher)
    assert {us for r in questions.sides[0].twin.replicates for us in r.samples_us} == {10e3}


def test_faults_that_nothing_removes_leave_no_kernel_time():
    (only,) = run(Launcher([4e3], faults=lambda worker: 6e3))
    assert (kernel(only), only.replicates[0].us) == (None, 10e3)


def test_without_glibc_the_plain_time_stands_and_the_twin_says_why(monkeypatch):
    monkeypatch.setattr(interpreters.machine, "has_glibc", lambda *_: False)
    (only,) = run(Launcher([4e3], faults=until_reused(6e3)))
    assert (only.failure, kernel(only)) == (None, None)
    assert "needs Linux with glibc" in only.twin.failure.reason
