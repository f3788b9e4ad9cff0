import math
import random
from dataclasses import replace

import pytest
from factories import compared, failed, faulting, record, run

from benchfw._core.errors import UsageError
from benchfw._results import gate
from benchfw._results.compare import Fate, compare_runs
from benchfw._results.records import Comparison, Estimate, Status, Verdict

DRIFT = 0.10


def sweep(rng, rows, count, noise, scale=1.0, first=1.0, samples=True):
    """A run whose times are all `scale` times the truth, and the first `first` times more."""
    records = [
        record(
            1000 * scale * (first if row == 0 else 1),
            config=(row,),
            count=count,
            noise=noise(row),
            seed=rng.random(),
        )
        for row in range(rows)
    ]
    return run(records if samples else [replace(r, replicates=()) for r in records])


def trials(rows, count, noise, first, samples, repeats):
    rng = random.Random(1)
    for _ in range(repeats):
        old = sweep(rng, rows, count, noise, samples=samples)
        new = sweep(rng, rows, count, noise, (1 + DRIFT) ** rng.uniform(-1, 1), first, samples)
        yield compare_runs(old, new, drift=DRIFT).changes


NOISES = {
    "quiet": lambda row: 0.01,
    "noisy": lambda row: 0.10,
    "mixed": lambda row: 0.15 if row % 5 == 1 else 0.02,
}


@pytest.mark.parametrize("samples", [True, False])
@pytest.mark.parametrize("noise", NOISES)
@pytest.mark.parametrize(("rows", "count"), [(1, 3), (20, 3), (10, 10)])
def test_identical_code_under_drift_seldom_gets_any_verdict(rows, count, noise, samples):
    alarms = sum(
        any(change.verdict in (Verdict.FASTER, Verdict.SLOWER) for change in changes)
        for changes in trials(rows, count, NOISES[noise], 1.0, samples, 60)
    )
    assert alarms <= 3


@pytest.mark.parametrize("samples", [True, False])
@pytest.mark.parametrize(
    ("rows", "count", "noise", "slowdown"),
    [(1, 3, 0.05, 2.0), (40, 3, 0.05, 2.0), (10, 10, 0.02, 1.3)],
)
def test_a_real_regression_is_found(rows, count, noise, slowdown, samples):
    found = sum(
        changes[0].verdict is Verdict.SLOWER
        for changes in trials(rows, count, lambda _: noise, slowdown, samples, 40)
    )
    assert found >= 38


def test_without_the_allowance_drift_is_mistaken_for_a_change():
    old, new = run([record(100)]), run([record(108)])
    assert compare_runs(old, new, drift=0).changes[0].verdict is Verdict.SLOWER
    assert compare_runs(old, new, drift=DRIFT).changes[0].verdict is Verdict.UNCLEAR


@pytest.mark.parametrize(("us", "verdict"), [(115, Verdict.UNCLEAR), (130, Verdict.SLOWER)])
def test_a_busy_machine_doubles_the_allowance(us, verdict):
    old, new = run([record(100)]), run([record(us)])
    assert compare_runs(old, new, drift=DRIFT).changes[0].verdict is Verdict.SLOWER
    new = run([record(us, flags=("busy",))])
    assert compare_runs(old, new, drift=DRIFT).changes[0].verdict is verdict


def test_the_interval_is_welchs_widened_by_the_drift():
    from scipy.stats import ttest_ind

    old, new = record(100, count=5, noise=0.05), record(150, count=6, noise=0.1, seed=1)
    logs = [[math.log(r.samples_us[1]) for r in side.replicates] for side in (new, old)]
    low, high = ttest_ind(*logs, equal_var=False).confidence_interval()
    ratio = compare_runs(run([old]), run([new]), drift=DRIFT).changes[0].ratio
    assert (ratio.low, ratio.high) == pytest.approx((math.exp(low) / 1.1, math.exp(high) * 1.1))


@pytest.mark.parametrize(
    ("new", "verdict"),
    [
        (record(101), Verdict.SAME),
        (record(100, count=1), Verdict.UNCLEAR),
        (record(50), Verdict.FASTER),
        (record(200, count=1), Verdict.SLOWER),
    ],
)
def test_verdicts(new, verdict):
    assert compare_runs(run([record(100)]), run([new]), drift=DRIFT).changes[0].verdict is verdict


def test_cases_are_matched_by_every_axis_and_not_by_order():
    old = [record(100), record(400, dtype="float64")]
    changes = compare_runs(run(old), run(old[::-1])).changes
    assert [change.ratio.value for change in changes] == [1, 1]


def test_fates_and_which_of_them_are_losses():
    old = [record(benchmark=name) for name in "abcd"] + [failed(benchmark=name) for name in "efg"]
    new = [
        record(benchmark="a"),
        failed(benchmark="b"),
        failed(Status.SKIPPED, "no torch", benchmark="c"),
        record(benchmark="e"),
        failed(benchmark="f"),
        record(benchmark="h"),
    ]
    comparison = compare_runs(run(old), run(new))
    assert [change.fate for change in comparison.changes] == [
        *(Fate.COMPARED, Fate.BROKEN, Fate.BROKEN, Fate.MISSING),
        *(Fate.FIXED, Fate.UNTIMED, Fate.UNTIMED, Fate.ADDED),
    ]
    assert [sentence.split("_128 ")[1] for sentence in gate.losses(comparison)] == [
        "was ok and is now error (RuntimeError: boom)",
        "was ok and is now skipped (no torch)",
        "was ok and is missing from the new run",
    ]


def test_a_case_that_is_there_twice_is_refused():
    with pytest.raises(UsageError, match=r"the new run has .* twice"):
        compare_runs(run([record()]), run([record(), record()]))


def test_the_gate_on_a_run_with_a_baseline():
    records = compared(
        [
            record(100),
            record(120, engine="slow", dtype="float16"),
            record(104, engine="little"),
            record(50, engine="fast"),
            failed(engine="broken"),
            failed(Status.SKIPPED, engine="absent"),
        ]
    )
    unsure = Comparison("engine", records[0].case.key, Estimate(1.2, 0.9, 1.6), Verdict.UNCLEAR)
    records.append(record(engine="unsure", comparison=unsure))
    slow, broken = gate.regressions(records, 0.05)
    assert slow.startswith("slow: layernorm_fwd_cpu_128_32_128_128 [dtype=float16] takes 1.20x")
    assert broken.startswith("broken: ")
    assert "boom" in broken
    unsure, absent = gate.doubts(records, 0.05)
    assert unsure.startswith("unsure: ") and absent.startswith("absent: ")
    assert "was not compared: skipped" in absent
    assert gate.regressions(records, 0.25) == [broken]
    assert gate.doubts(records, 0.25) == [absent]


def test_failing_beside_a_failed_baseline_is_no_regression():
    assert gate.regressions(compared([failed(), failed(engine="tf")]), 0.05) == []


def test_comparing_kernels_too_raises_no_more_false_alarms():
    def alarms(make):
        rng, count = random.Random(2), 0

        def drifted():
            times = [us * math.exp(rng.gauss(0, 0.07)) for us in (400, 100)]
            return run([make(*times, count=5, noise=0.02, seed=rng.random())])

        for _ in range(1500):
            count += bool(gate.slowdowns(compare_runs(drifted(), drifted()), 0.05))
        return count

    plain = alarms(lambda us, kernel_us, **rest: record(us, **rest))
    assert plain > 0
    assert alarms(faulting) <= plain * 1.2


def test_a_paired_gate_trips_on_the_kernel_alone():
    sides = compared([faulting(400, 100), faulting(400, 150, engine="tf")])
    (sentence,) = gate.regressions(sides, 0.05)
    assert "1.50x its baseline's kernel time" in sentence
    assert len(gate.regressions(compared([record(100), record(150, engine="tf")]), 0.05)) == 1
