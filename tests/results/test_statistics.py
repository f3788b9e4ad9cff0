"""Coverage, false alarms and power, on seeded synthetic samples, under the real stopping rule."""

import math
import random
from dataclasses import replace

import pytest

from benchfw._results.records import Estimate, Replicate
from benchfw._results.statistics import estimate_ratio, estimate_time, verdict
from benchfw._results.stopping import StoppingRule, blocks_for

#: Each process's bias, the machine's drift from block to block, and the share of wild values.
MACHINES = {
    "quiet": (0.005, 0.0, 0.0),
    "biased": (0.02, 0.0, 0.0),
    "drifting": (0.02, 0.03, 0.0),
    "outliers": (0.02, 0.0, 0.05),
    "everything": (0.02, 0.03, 0.05),
    "hopeless": (0.10, 0.03, 0.10),
}


def rounds(seed, machine, times):
    """Yields each round's replicates, one for each true time."""
    bias, drift, wild = MACHINES[machine]
    draw, level = random.Random(seed), 0.0

    def outlier():
        return draw.uniform(0.1, 1.0) * (draw.random() < wild)

    for round in range(10_000):
        biases = [draw.gauss(0, bias) + outlier() / 2 for _ in times]
        blocks = []
        for _ in range(blocks_for(times[0])):
            level += draw.gauss(0, drift)
            noise = [b + level + draw.gauss(0, 0.01) + outlier() for b in biases]
            blocks.append([t * math.exp(n) for t, n in zip(times, noise, strict=True)])
        yield [Replicate(round, 1, samples) for samples in zip(*blocks, strict=True)]


def compare(seed, machine, ratio, comparisons=1):
    """As a run does, where a round takes each side 0.12 s."""
    rule, baseline, side = StoppingRule(None, 0.03, comparisons), [], []
    for first, second in rounds(seed, machine, [100, 100 * ratio]):
        baseline.append(first)
        side.append(second)
        found = estimate_ratio(side, baseline, comparisons)
        if rule.ratio_is_known(found, len(side), 0.12 * len(side)):
            return found


@pytest.mark.parametrize("machine", [name for name in MACHINES if name != "hopeless"])
def test_stopping_early_keeps_coverage_and_false_alarms(machine):
    found = [compare(seed, machine, 1.0) for seed in range(400)]
    verdicts = [verdict(ratio, 0.03) for ratio in found]
    assert sum(ratio.low <= 1 <= ratio.high for ratio in found) >= 380
    assert sum(v in ("faster", "slower") for v in verdicts) <= 4
    if machine in ("quiet", "biased", "drifting"):
        assert verdicts.count("same") >= 280


@pytest.mark.full
def test_a_hopeless_machine_gets_few_verdicts():
    # Its rate of false alarms is near the limit of 3%, so a few hundred trials could not tell.
    found = [compare(seed, "hopeless", 1.0) for seed in range(3000)]
    verdicts = [verdict(ratio, 0.03) for ratio in found]
    assert sum(ratio.low <= 1 <= ratio.high for ratio in found) >= 0.95 * len(found)
    assert sum(v in ("faster", "slower") for v in verdicts) <= 0.03 * len(found)
    assert verdicts.count("unclear") >= 0.95 * len(found)


@pytest.mark.parametrize("machine", [name for name in MACHINES if name != "hopeless"])
@pytest.mark.parametrize(("ratio", "expected"), [(1.1, "slower"), (1 / 1.1, "faster")])
def test_a_tenth_is_found(machine, ratio, expected):
    found = [compare(seed, machine, ratio) for seed in range(100)]
    assert sum(verdict(estimate, 0.03) == expected for estimate in found) >= 90
    assert sum(estimate.low <= ratio <= estimate.high for estimate in found) >= 93


@pytest.mark.full
def test_a_table_of_many_rows_has_no_more_false_alarms_than_one_row():
    tables = [
        [compare((20 * table + row), "hopeless", 1.0, 20) for row in range(20)]
        for table in range(40)
    ]
    alarmed = [any(verdict(r, 0.03) in ("faster", "slower") for r in table) for table in tables]
    assert sum(alarmed) <= 2


@pytest.mark.parametrize("count", [1, 2, 3, 5, 10, 20])
@pytest.mark.parametrize("machine", ["quiet", "biased", "outliers"])
def test_a_time_s_interval_covers_the_truth(machine, count):
    covered = 0
    for seed in range(300):
        source = rounds(seed, machine, [100])
        time = estimate_time([next(source)[0] for _ in range(count)])
        covered += time.low <= 100 <= time.high
    assert covered >= 273  # 95%, less three standard errors


def test_many_samples_of_one_process_do_not_narrow_the_interval():
    time = estimate_time([Replicate(0, 1, (100.0,) * 1000)])
    assert time.value == pytest.approx(100)
    assert time.high > 140


def test_slow_cases_get_few_rounds_and_still_show_a_doubling():
    source = rounds(0, "biased", [10e6, 20e6])
    baseline, side = zip(next(source), next(source), strict=True)
    ratio = estimate_ratio(side, baseline)
    assert verdict(ratio, 0.03) == "slower"
    rule = StoppingRule(None, 0.03)
    assert (rule.ratio_is_known(ratio, 1, 60), rule.ratio_is_known(ratio, 2, 120)) == (False, True)
    assert ratio.high / ratio.low > 1.5


@pytest.mark.parametrize(
    ("ratio", "known"),
    [
        (Estimate(1.04, 1.01, 1.08), False),
        (Estimate(1.04, 1.031, 1.049), True),
        (Estimate(1.09, 1.04, 1.14), True),
    ],
    ids=["slower, but is it by 5%", "below the gate", "above it"],
)
def test_a_gate_is_measured_until_it_is_decided(ratio, known):
    assert StoppingRule(None, 0.03).ratio_is_known(ratio, 20, 7)
    assert StoppingRule(None, 0.03, gate=0.05).ratio_is_known(ratio, 20, 7) == known


def test_patience_shortens_the_default_seconds_and_no_budget():
    wide = Estimate(1, 0.8, 1.25)
    rules = [
        StoppingRule(budget, 0.03, patience=p) for budget, p in [(None, 1), (None, 0.1), (5, 0.1)]
    ]
    assert [rule.time_is_known(wide, 5, 2) for rule in rules] == [False, True, False]


def processes(draw, count, spread, us=100.0, **fields):
    return [
        Replicate(n, 1, (us * math.exp(draw.gauss(0, spread)),), **fields) for n in range(count)
    ]


@pytest.mark.parametrize("own", [0.04, 0.12])
def test_sides_that_share_their_spread_get_narrower_intervals_and_no_more_alarms(own):
    draw, alarms, widths = random.Random(0), 0, []
    for _ in range(1000):
        side, baseline = processes(draw, 3, own), processes(draw, 3, 0.04)
        shared = estimate_ratio(side, baseline, 7, [processes(draw, 3, 0.04) for _ in range(6)])
        alone = estimate_ratio(side, baseline, 7)
        alarms += not shared.low <= 1 <= shared.high
        widths.append(math.log(shared.high / shared.low) / math.log(alone.high / alone.low))
    assert alarms <= 5
    assert max(widths) <= 1.5
    assert own > 0.04 or sorted(widths)[500] < 0.6


def test_only_slow_calls_without_habits_share_the_spread_of_their_times():
    draw, covered = random.Random(0), 0
    for _ in range(1000):
        own, *others = (processes(draw, 2, 0.06, 300e3) for _ in range(4))
        time = estimate_time(own, others)
        covered += time.low <= 300e3 <= time.high
    assert covered >= 930
    assert time.high < estimate_time(own).high
    fast, *others = (processes(draw, 2, 0.06) for _ in range(4))
    assert estimate_time(fast, others) == estimate_time(fast)
    moody = [replace(own[0], faults_per_call=60_000), own[1]]
    assert estimate_time(moody, [own]) == estimate_time(moody)


def test_two_processes_that_share_a_habit_by_chance_prove_no_difference():
    draw = random.Random(0)
    unlucky = processes(draw, 2, 0.02, 190, faults_per_call=40, uneven=True)
    assert verdict(estimate_ratio(unlucky, processes(draw, 2, 0.02)), 0.03) == "unclear"


@pytest.mark.parametrize("unlucky", [0.2, 0.5])
def test_identical_code_whose_processes_fault_by_luck_is_not_called_different(unlucky):
    draw, rule, alarms = random.Random(0), StoppingRule(None, 0.03), 0

    def process(round):
        us = 100 * math.exp(draw.gauss(0, 0.02))
        if draw.random() < unlucky:
            return Replicate(round, 1, (2 * us,), 50, 0.5, uneven=True)
        return Replicate(round, 1, (us,))

    for _ in range(400):
        side, baseline = [], []
        while True:
            for each in (side, baseline):
                each.append(process(len(each)))
            ratio = estimate_ratio(side, baseline)
            if rule.ratio_is_known(ratio, len(side), 0.3 * len(side)):
                break
        alarms += verdict(ratio, 0.03) in ("faster", "slower")
    assert alarms <= 4


def test_only_rounds_that_both_sides_ran_are_compared():
    baseline = [Replicate(0, 1, (1.0,)), Replicate(1, 1, (10.0,))]
    assert estimate_ratio([Replicate(1, 1, (20.0,))], baseline).value == pytest.approx(2)
    assert estimate_ratio([Replicate(2, 1, (20.0,))], baseline) is None


@pytest.mark.parametrize(
    ("ratio", "expected"),
    [
        ((1.10, 1.05, 1.15), "slower"),
        ((0.90, 0.85, 0.95), "faster"),
        ((1.01, 1.005, 1.015), "same"),
        ((1.02, 1.001, 1.04), "unclear"),
        ((1.50, 0.90, 2.50), "unclear"),
    ],
)
def test_verdicts(ratio, expected):
    assert verdict(Estimate(*ratio), 0.03) == expected
