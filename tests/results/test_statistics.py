"""Intervals and the stopping rule, on seeded synthetic samples."""

import math
import random

import pytest

from benchfw._results.records import Estimate, Replicate
from benchfw._results.statistics import estimate_ratio, estimate_time, verdict
from benchfw._results.stopping import Effort, StoppingRule

#: Each process's bias, and the share of wild values.
MACHINES = {"quiet": (0.005, 0.0), "biased": (0.02, 0.0), "outliers": (0.02, 0.05)}


def rounds(seed, machine, times):
    """Yields each round's replicates, one for each true time."""
    (bias, wild), draw = MACHINES[machine], random.Random(seed)

    def outlier():
        return draw.uniform(0.1, 1.0) * (draw.random() < wild)

    def replicate(round, us):
        own = draw.gauss(0, bias) + outlier() / 2
        logs = (own + draw.gauss(0, 0.01) + outlier() for _ in range(20))
        return Replicate(round, 1, tuple(us * math.exp(log) for log in logs))

    for round in range(10_000):
        yield [replicate(round, us) for us in times]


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
    assert time.high > 140 and time.assumed


@pytest.mark.parametrize(
    ("times", "assumed"), [((100, 101), False), ((100, 120), True), ((100, 110, 120), False)]
)
def test_an_interval_says_whether_it_was_measured(times, assumed):
    assert estimate_time([Replicate(0, 1, (us,)) for us in times]).assumed == assumed


@pytest.mark.parametrize(("seconds", "least_rounds"), [(0.1, 3), (5, 2)])
def test_a_time_gets_three_processes_unless_two_have_used_its_seconds(seconds, least_rounds):
    rule, sharp = StoppingRule(None, 0.03), Estimate(1, 0.99, 1.01)
    known = [n for n in (1, 2, 3) if rule.time_is_known(sharp, Effort(n, seconds, seconds))]
    assert known[0] == least_rounds


def test_slow_cases_get_few_rounds_and_still_show_a_doubling():
    source = rounds(0, "biased", [10e6, 20e6])
    baseline, side = zip(next(source), next(source), strict=True)
    ratio = estimate_ratio(side, baseline)
    assert verdict(ratio, 0.03) == "slower"
    rule = StoppingRule(None, 0.03)
    assert [rule.ratio_is_known(ratio, Effort(n, 60 * n, 120 * n)) for n in (1, 2)] == [False, True]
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
    assert StoppingRule(None, 0.03).ratio_is_known(ratio, Effort(20, 7, 14))
    assert StoppingRule(None, 0.03, gate=0.05).ratio_is_known(ratio, Effort(20, 7, 14)) == known


def test_patience_shortens_the_default_seconds_and_no_budget():
    wide = Estimate(1, 0.8, 1.25)
    rules = [
        StoppingRule(budget, 0.03, time_factor=p)
        for budget, p in [(None, 1), (None, 0.1), (5, 0.1)]
    ]
    assert [rule.time_is_known(wide, Effort(5, 2, 2)) for rule in rules] == [False, True, False]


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


def test_two_processes_that_share_a_habit_by_chance_prove_no_difference():
    draw = random.Random(0)
    unlucky = processes(draw, 2, 0.02, 190, faults_per_call=40, system_share=0.45)
    assert verdict(estimate_ratio(unlucky, processes(draw, 2, 0.02)), 0.03) == "unclear"


def test_the_same_page_faults_at_another_cost_are_noise_and_no_luck():
    def with_faults(counts):
        times = [650e3, 660e3, 670e3, 680e3, 690e3, 700e3, 710e3, 720e3]
        shares = [0.42, 0.58] * 4
        each = enumerate(zip(times, counts * 4, shares, strict=True))
        return [Replicate(i, 1, (us,), count, share) for i, (us, count, share) in each]

    assert estimate_time(with_faults([131_072, 131_080])).reach < 1.04
    by_luck = estimate_time(with_faults([65_536, 131_072]))
    assert (by_luck.low, by_luck.high) == (650e3, 720e3)


def test_page_faults_that_both_sides_take_alike_do_not_widen_their_ratio():
    def side(us, faults, share):
        return [Replicate(i, 1, (us + 10 * i,), faults, share) for i in range(11)]

    # A second thread's time in the system counts too, so the shares differ where the faults do not.
    faster = side(17_000, 16_385, 0.87)
    assert estimate_ratio(faster, side(19_000, 16_385, 0.6)).reach < 1.01
    assert verdict(estimate_ratio(faster, side(19_000, 4_000, 0.6)), 0.03) == "unclear"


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


@pytest.mark.parametrize(
    ("spread", "budget", "stops"), [(0.12, None, True), (0.04, None, False), (0.12, 2, False)]
)
def test_a_time_stops_early_if_its_seconds_cannot_settle_it(spread, budget, stops):
    effort = Effort(6, 0.8, 0.8, spread=spread)
    assert StoppingRule(budget, 0.03).time_is_known(Estimate(1, 0.9, 1.12), effort) == stops


def test_a_rough_time_goes_on_while_it_can_become_of_use():
    rule, rough = StoppingRule(None, 0.03), Estimate(1, 0.7, 1.4)
    assert not rule.time_is_known(rough, Effort(3, 3, 3, spread=0.14))
    assert rule.time_is_known(rough, Effort(9, 12, 12, spread=0.5))


@pytest.mark.parametrize(
    ("value", "assumed", "stops"), [(9, False, True), (2, False, False), (9, True, False)]
)
def test_a_large_ratio_needs_no_narrow_interval_but_a_measured_one(value, assumed, stops):
    ratio = Estimate(value, value / 1.25, value * 1.25, assumed)
    assert StoppingRule(None, 0.03).ratio_is_known(ratio, Effort(5, 1, 2, spread=0.07)) == stops


@pytest.mark.parametrize(
    ("value", "spread", "stops"), [(1, 0.2, True), (1.12, 0.2, False), (1, 0.05, False)]
)
def test_an_unclear_ratio_stops_only_if_no_verdict_is_in_reach(value, spread, stops):
    ratio = Estimate(value, value / 1.2, value * 1.2)
    assert StoppingRule(None, 0.03).ratio_is_known(ratio, Effort(16, 3, 6, spread=spread)) == stops
