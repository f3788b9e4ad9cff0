"""False alarms, coverage and power of the whole real rule, on simulated and on recorded noise."""

import random
from functools import cache, partial

import pytest
from simulated_workers import MIB, Launcher, measure, replayed, simulated

from benchfw._results.kinds import LOOP, REUSED

MACHINES = {
    "quiet": partial(simulated, bias=0.005, drift=0.0, wild=0.0),
    "biased": partial(simulated, bias=0.02, drift=0.0, wild=0.0),
    "drifting": partial(simulated, bias=0.02, drift=0.03, wild=0.0),
    "outliers": partial(simulated, bias=0.02, drift=0.0, wild=0.05),
    "everything": partial(simulated, bias=0.02, drift=0.03, wild=0.05),
    "hopeless": partial(simulated, bias=0.10, drift=0.03, wild=0.10),
}
RECORDED = ["xeon-1", "xeon-2", "epyc-bursts"]
MACHINES |= {name: partial(replayed, name) for name in RECORDED}
USABLE = [name for name in MACHINES if name != "hopeless"]
#: Most tests run on these machines always, and on the others under --full.
EVERY_TIME = {"biased", "xeon-2", "epyc-bursts"}


def on(machines, every_time=EVERY_TIME):
    marked = [pytest.param(m, marks=[] if m in every_time else pytest.mark.full) for m in machines]
    return pytest.mark.parametrize("machine", marked)


def luck(share, shared):
    """That share of the processes take page faults, by their heap's layout if it is `shared`."""

    @cache
    def is_unlucky(key):
        return random.Random(key).random() < share

    def faults(worker):
        key = worker.heap_seed if shared else f"{worker.heap_seed} {worker.n}"
        return 0 if worker.reuses_memory else 700 * is_unlucky(key)

    return faults


def trials(machine, ratio, count, faults=None, **rule):
    """Each trial's records."""
    sizes = {"faults": faults, "output": 4 * MIB} if faults else {}
    launchers = (
        Launcher([700, 700 * ratio], noise=MACHINES[machine](seed), **sizes)
        for seed in range(count)
    )
    return [measure(each, seed=seed, **rule).records for seed, each in enumerate(launchers)]


def verdicts(found, kind=LOOP):
    return [side.by(kind).comparison.verdict for _, side in found]


def alarms(found):
    both = zip(verdicts(found), verdicts(found, REUSED), strict=True)
    return sum(bool({*each} & {"faster", "slower"}) for each in both)


@on(USABLE, every_time=["xeon-2", "epyc-bursts"])
def test_identical_code_is_the_same_and_even_and_its_figures_agree(machine):
    found = trials(machine, 1, 200)
    assert alarms(found) <= 2
    assert verdicts(found).count("same") >= 180
    assert sum(side.comparison.ratio.covers(1) for _, side in found) >= 190
    assert not any(r.uneven for pair in found for record in pair for r in record.replicates)
    says_why = [any("go by the ratio" in note for note in side.notes) for _, side in found]
    agrees = [side.comparison.ratio.covers(side.us / baseline.us) for baseline, side in found]
    assert agrees == [not each for each in says_why] and sum(says_why) <= 10


def test_bursts_are_not_taken_for_uneven_code_where_few_rounds_settle_the_ratio():
    records = [record for pair in trials("epyc-bursts", 2, 300) for record in pair]
    assert not any(record.replicates[0].uneven for record in records)


@on(["quiet", *RECORDED])
def test_two_percent_are_found(machine):
    assert verdicts(trials(machine, 1.02, 60, least_effect=0.01)).count("slower") >= 57


@on(USABLE)
@pytest.mark.parametrize(("ratio", "expected"), [(1.1, "slower"), (1 / 1.1, "faster")])
def test_a_tenth_is_found(machine, ratio, expected):
    found = trials(machine, ratio, 60)
    assert verdicts(found).count(expected) >= 57
    assert sum(side.comparison.ratio.covers(ratio) for _, side in found) >= 56


@on(["biased", "xeon-2"], every_time=["xeon-2"])
@pytest.mark.parametrize(
    ("share", "shared"),
    [pytest.param(0.2, False, marks=pytest.mark.full), (0.5, False), (0.5, True)],
)
def test_luck_with_page_faults_raises_no_alarm_on_either_time(machine, share, shared):
    found = trials(machine, 1, 100, luck(share, shared))
    assert alarms(found) <= 1
    assert verdicts(found, LOOP if shared else REUSED).count("same") >= 90


@on(["biased", "xeon-2"], every_time=["xeon-2"])
def test_a_tenth_is_found_on_the_kernel_whatever_the_luck(machine):
    assert verdicts(trials(machine, 1.1, 60, luck(0.5, False)), REUSED).count("slower") >= 57


@pytest.mark.full
def test_a_hopeless_machine_gets_few_false_verdicts():
    found = trials("hopeless", 1, 300, budget=5)
    assert sum(side.comparison.ratio.covers(1) for _, side in found) >= 0.95 * len(found)
    assert alarms(found) <= 0.03 * len(found)


@pytest.mark.full
def test_a_table_of_many_rows_has_no_more_false_alarms_than_one_row():
    assert alarms(trials("hopeless", 1, 20 * 20, comparisons=20, budget=2)) <= 1


@on(["quiet", "xeon-2", "epyc-bursts"])
@pytest.mark.parametrize("sides", [[1], [0, 1], [1, 1]], ids=["alone", "one side", "both"])
def test_slow_calls_in_the_code_count_on_a_noisy_machine_too(machine, sides):
    def uneven(worker):
        return 700 * (13 if worker.calls % 20 == 0 else 1)

    for seed in range(10):
        launcher = Launcher([uneven if s else 700 for s in sides], noise=MACHINES[machine](seed))
        records = measure(launcher, seed=seed, budget=1.5).records
        assert [record.replicates[0].uneven for record in records] == list(map(bool, sides))
        if sides[1:]:
            ratio, truth = records[1].comparison.ratio, 1 if sides[0] else 1.6
            # A process times about seven slow calls, and a few may all time one fewer.
            assert ratio.covers(truth) or ratio.value == pytest.approx(truth, rel=0.06)


def test_a_time_covers_both_speeds_where_some_processes_are_unlucky():
    faults, covered = luck(0.2, True), 0
    for seed in range(100):
        launcher = Launcher([700], faults=faults, output=4 * MIB, noise=MACHINES["quiet"](seed))
        (record,) = measure(launcher, seed=seed).records
        covered += record.time.covers(710) and record.time.covers(1380)
        assert launcher.now_us < 6e6
    assert covered >= 85  # Ten processes are all lucky 11 times in 100.
