"""The order of work in a group, and what comes of it, on workers that only pretend to take time."""

from itertools import pairwise

import pytest
from simulated_workers import GIB, MIB, Launcher, measure

from benchfw._results import guards
from benchfw._results.kinds import DEVICE, LOOP, REUSED
from benchfw._run.race import Race


def run(launcher, **options):
    return measure(launcher, **options).records


def times(records, kind=LOOP):
    return [record.by(kind).us for record in records]


def test_sides_are_paired_fresh_and_interleaved_in_random_order():
    launcher = Launcher([100, 100])
    first, second = run(launcher)
    assert [r.round for r in first.replicates] == [r.round for r in second.replicates]
    assert len(set(launcher.timed)) == 2 * len(first.replicates) >= 6
    assert not any(worker.examined for worker in launcher.timed)
    turns = list(zip(launcher.timed[::2], launcher.timed[1::2], strict=True))
    assert {(a.n, b.n) for a, b in turns} == {(1, 2), (2, 1)}
    assert first.kernel is None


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
    assert [{*side.flags} - {"launch-bound"} for side in sides] == [set(), set()]


def test_another_process_on_the_card_is_told_from_the_run_s_own():
    sides = run(on_gpu([100, 200], [100, 200], strangers=1), device="cuda")
    assert [side.flags for side in sides] == [("shared-gpu",)] * 2


def test_rounds_go_on_until_the_device_s_times_are_told_apart_too():
    clear, close = (
        run(on_gpu([100, 300], device_us), device="cuda") for device_us in ([10, 30], [10, 10.25])
    )
    assert times(close, DEVICE) == pytest.approx([10, 10.25])
    assert len(clear[1].replicates) < len(close[1].replicates)
    assert list(close[1].others) == [DEVICE]


def test_a_race_on_a_gpu_goes_by_the_device_s_time():
    race = measure(on_gpu([100, 120], [20, 10]), device="cuda", scheme=Race)
    assert race.leader is race.sides[1]


def test_a_call_of_ten_seconds_is_timed_once_in_each_process():
    for each in run(Launcher([10e6, 30e6]), budget=1e-9):
        assert {len(replicate.samples_us) for replicate in each.replicates} == {1}


@pytest.mark.parametrize("dies", [1, 2])
def test_partners_of_a_crashed_side_get_their_times(dies):
    sides = run(Launcher([100, 200, 400], dies=dies))
    assert [side.status.failed for side in sides] == [n == dies for n in (1, 2, 3)]
    assert all(len(side.replicates) >= 3 for side in sides if side.time)


def test_no_budget_is_one_replicate():
    assert [len(side.replicates) for side in run(Launcher([100, 100]), budget=0)] == [1, 1]


@pytest.mark.parametrize(("us", "calls"), [(10, 200), (1e3, 2), (2e6, 1)])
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
    assert times(run(launcher)) == pytest.approx([us * (1 + 3 / period)] * sides, rel=0.15)


@pytest.mark.parametrize("period", [48, 50, 52])
def test_a_slow_call_does_not_hide_among_the_untimed_ones(period):
    launcher = Launcher([216, lambda worker: 216 + 5e3 * (worker.calls % period == 0)])
    replicates = run(launcher)[1].replicates
    assert [r.us for r in replicates] == pytest.approx([216 + 5e3 / period] * len(replicates), 0.1)


@pytest.mark.parametrize("sides", [1, 2])
def test_page_faults_that_come_and_go_count_and_a_disturbance_among_them_does_not(sides):
    def us(worker):
        return 1e3 * (30 if worker.warmed_up and worker.calls % 41 == 0 else 1)

    launcher = Launcher([us] * sides, faults=lambda w: 5e3 * (w.calls % 5 == 0 and not w.switched))
    assert times(run(launcher)) == pytest.approx([2e3] * sides, rel=0.15)


def test_a_disturbance_does_not_count():
    def us(worker):
        return 1e3 * (30 if launcher.started.index(worker) == 2 and worker.calls == 100 else 1)

    launcher = Launcher([us])
    assert times(run(launcher)) == pytest.approx([1e3])


def until_reused(*us):
    return lambda worker: 0 if worker.reuses_memory else us[worker.n - 1]


def test_each_process_gives_the_plain_time_and_then_the_kernel_s():
    launcher = Launcher([4e3, 6e3], faults=until_reused(6e3, 0))
    first, second = records = run(launcher)
    assert times(records) == pytest.approx([10e3, 6e3])
    assert times(records, REUSED) == pytest.approx([4e3, 6e3])
    verdicts = [second.by(kind).comparison.verdict for kind in (LOOP, REUSED)]
    assert verdicts == ["faster", "slower"]
    assert len(launcher.started) == 2 + 2 * len(first.replicates)
    assert not any(worker.tuned for worker in launcher.started)


def test_one_unlucky_process_is_enough_for_a_comparison_of_kernels():
    def faults(worker):
        return 1e3 * (worker is launcher.started[2] and not worker.switched)

    launcher = Launcher([4e3, 4e3], faults=lambda w: faults(w) if len(launcher.started) > 2 else 0)
    assert times(run(launcher), REUSED) == pytest.approx([4e3, 4e3])
    assert all(worker.switched for worker in launcher.started[2:4])


def test_large_buffers_get_processes_that_reuse_memory_from_their_start():
    launcher = Launcher([4e3], faults=until_reused(6e3), output=64 * MIB)
    assert times(run(launcher), REUSED) == pytest.approx([4e3])
    assert not any(worker.switched for worker in launcher.started)


@pytest.mark.parametrize("budget", [None, 0])
def test_so_does_a_case_that_goes_on_faulting_after_the_switch(budget):
    launcher = Launcher([4e3], faults=lambda worker: 0 if worker.tuned else 6e3)
    assert times(run(launcher, budget=budget), REUSED) == pytest.approx([4e3])


def test_a_heap_that_grows_now_and_then_stays_out_of_the_kernel_s_time():
    launcher = Launcher([10e3], faults=lambda w: 6e3 * (not w.switched or w.calls % 3 == 0))
    assert {us for r in run(launcher)[0].kernel.replicates for us in r.samples_us} == {10e3}


def test_faults_that_nothing_removes_leave_no_kernel_time():
    (only,) = run(Launcher([4e3], faults=lambda worker: 6e3))
    assert (only.as_kernel().us, only.us) == (None, pytest.approx(10e3))


def test_nor_do_those_of_a_case_that_reuses_memory_already():
    (only,) = run(Launcher([4e3], faults=lambda worker: 6e3), allocator="reuse")
    assert "even when malloc reuses memory" in only.notes[-1]


def test_without_glibc_the_plain_time_stands_and_a_note_says_why():
    (only,) = run(Launcher([4e3], faults=until_reused(6e3)), glibc=False)
    assert (only.us, only.as_kernel().us) == (pytest.approx(10e3), None)
    assert "needs Linux with glibc" in only.notes[-1]


def test_the_sides_of_a_round_share_a_layout_of_the_heap_and_no_two_rounds_do():
    launcher = Launcher([1e3, 1e3], output=4 * MIB)
    run(launcher)
    seeds = [worker.heap_seed for worker in launcher.started if not worker.examined]
    assert seeds[::2] == seeds[1::2] and len(set(seeds)) == len(seeds) / 2 >= 3


def test_a_heap_s_last_growth_stays_out_of_the_plain_time():
    def faults(worker):
        grows = worker.warmed_up and not worker.peak
        worker.peak += 16 * MIB * grows
        return 8e3 * grows

    assert times(run(Launcher([4e3], faults=faults))) == pytest.approx([4e3])


def test_a_kernel_ratio_is_of_the_kernel_times_that_are_shown():
    def disturbed(worker):
        return 30e3 if worker.reuses_memory else 74

    launcher = Launcher([disturbed, 28], faults=until_reused(0, 350))
    first, second = (record.as_kernel() for record in run(launcher, budget=0))
    assert (first.us, second.us) == pytest.approx((74, 28))
    assert second.comparison.ratio.value == pytest.approx(28 / 74)


def test_only_the_kind_of_time_that_is_asked_for_is_waited_for():
    both, device = (
        run(on_gpu([100, 102.9], [10, 30]), device="cuda", kind=kind) for kind in (None, DEVICE)
    )
    assert len(device[1].replicates) == 3 < len(both[1].replicates)
