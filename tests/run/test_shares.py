"""Shares of the limit, on a machine whose speed is given."""

import json
from dataclasses import replace
from types import SimpleNamespace

import pytest
from factories import CEILING, record

from benchfw._results import codec
from benchfw._results.kinds import LOOP
from benchfw._results.model import Op
from benchfw._results.records import Replicate, Traffic, Workload
from benchfw._run.shares import Shares

LARGE = Workload(400_000_000, 400_000_000)


class Machine:
    """Stands in for the ceilings and for their kernels' workers."""

    def __init__(self):
        self.best, self.gains, self.rate, self.asked = CEILING, {}, 40.0, []

    def ceiling(self, side):
        return self.best

    def note_rate(self, side, kernel, rate):
        self.best = self.best.raised(kernel.kind, kernel.size, rate)

    def rates(self, kernel, threads, tries, has_torch):
        self.asked.append(kernel.kind)
        return [self.rate] * tries


class Side(SimpleNamespace):
    __hash__ = object.__hash__


def measured(machine, rounds, workload=LARGE, busy=0.0, declares=False):
    """Each round is the rate of the ceiling's kernel, and the case's µs."""
    replicates = [Replicate(n, 1, (us,), busy_share=busy) for n, (_, us) in enumerate(rounds)]
    found = record(rounds[0][1], workload=workload, replicates=tuple(replicates))
    side = Side(
        task=SimpleNamespace(case=replace(found.case, threads=2), engine=Side(framework="jax")),
        examined=SimpleNamespace(workload=workload, threads=2, declares_counts=declares),
        measurements={LOOP: SimpleNamespace(replicates=[])},
        **{"worker": True, "on_gpu": False, "kind": LOOP},
    )
    shares = Shares(machine, machine, [side])
    for round, (machine.rate, _) in enumerate(rounds):
        shares.take_turn([side], round)
    return shares.added_to([found], [side])[0]


def test_a_slow_spell_changes_neither_the_share_nor_the_ceiling():
    found = measured(Machine(), [(20, 40_000), (20, 40_400), (40, 20_000), (25, 31_700)])
    assert found.share.value == pytest.approx(0.5, rel=0.01) and found.share.covers(0.5)
    assert found.device_ceiling.main_memory == 40
    assert found.sol / found.ceiling == pytest.approx(found.share.value)
    assert "ran at about 50% of its best" in found.notes[-1]
    assert codec.decode(json.loads(codec.dumps(codec.encode(found)))).share == found.share


def test_a_neighbour_that_slows_the_kernel_alone_brings_no_row_nearer():
    assert measured(Machine(), [(20, 20_000)] * 3, busy=0.5).share.value == pytest.approx(0.5)


def test_honest_code_raises_the_ceiling_for_later_rows():
    machine = Machine()
    fast = measured(machine, [(40, 8_000)] * 8)
    assert fast.share.value == pytest.approx(1) and "ceiling was raised" in fast.notes[-1]
    assert machine.best.main_memory == pytest.approx(50)
    assert 0.4 <= measured(machine, [(40, 20_000)] * 3).share.value < 0.42


@pytest.mark.parametrize("rates", [[25], [25, 45, 30, 42]])
def test_a_row_that_beats_the_kernel_by_luck_lowers_no_later_share(rates):
    machine = Machine()
    lucky = measured(machine, [(rate, 10_000) for rate in rates])
    assert lucky.share.value == pytest.approx(1) and "raised" not in " ".join(lucky.notes)
    assert measured(machine, [(40, 20_000)] * 3).share.value == pytest.approx(0.5)


@pytest.mark.parametrize(("us", "declares"), [(8_000, True), (2_000, False)])
def test_declared_counts_and_impossible_rates_raise_nothing(us, declares):
    machine = Machine()
    found = measured(machine, [(40, us)] * 3, declares=declares)
    assert found.share.value == pytest.approx(10_000 / us) and machine.best == CEILING


def test_reading_has_a_ceiling_of_its_own():
    machine = Machine()
    found = measured(machine, [(50, 10_000)] * 3, replace(LARGE, traffic=Traffic.READ))
    assert found.share.value == pytest.approx(0.8) and set(machine.asked) == {"read"}
    assert (machine.best.main_memory, machine.best.of(Traffic.READ).main_memory) == (40, 50)


def test_each_product_is_held_against_its_own_dtypes_peak():
    workload = Workload(1000, 1000, 1e9, {"float32": 2e8, "bfloat16": 8e8})
    ceiling = replace(CEILING, gflops={"float32": 200.0, "bfloat16": 800.0})
    found = record(4000.0, workload=workload, device_ceiling=ceiling)
    assert found.limit == ("compute", pytest.approx(0.5))
    assert record(4000.0, workload=workload).limit is None


def test_an_op_whose_counts_are_unknown_has_no_time_to_win():
    known = record(100_000.0, workload=LARGE, calls=1)
    unknown = replace(known, workload=replace(LARGE, unknown=("flops",)))
    assert (Op(known, []).to_win_us, Op(unknown, []).to_win_us) == (pytest.approx(90_000), 0)
