from dataclasses import replace

import pytest

from benchfw._core.case import Case
from benchfw._results.guards import page_fault_share, timing_flags
from benchfw._results.kinds import REUSED
from benchfw._results.records import Ceiling, Record, Replicate, Series, Status, Workload
from benchfw._results.statistics import estimate_time

MIB = 1 << 20
MACHINE = Ceiling(
    ((MIB, 200.0), (32 * MIB, 100.0), (512 * MIB, 40.0)), {"float32": 150.0}, 32 * MIB
)


def record(size=1024 * MIB, rate=30.0, shape=(1.0,) * 6, flops=None, cache="warm", **replicate):
    us = size / rate / 1e3
    replicates = tuple(Replicate(n, 1, tuple(us * x for x in shape), **replicate) for n in range(5))
    return Record(
        Case("op", cache=cache),
        Status.OK,
        replicates=replicates,
        time=estimate_time(replicates),
        workload=Workload(size, size, flops),
        device_ceiling=MACHINE,
    )


@pytest.mark.parametrize(
    ("planted", "expected"),
    [
        (record(), []),
        (record(rate=48), []),
        (record(rate=400), ["above-ceiling"]),
        (record(flops=1e11), ["above-ceiling"]),
        (record(8 * MIB, 150), ["cache-resident"]),
        (record(8 * MIB, 900), ["above-ceiling", "cache-resident"]),
        (record(8 * MIB, cache="cold"), []),
        (record(8 * MIB, 1, flops=1e9), []),
        (record(64, 0.03), ["cache-resident", "overhead"]),
        (record(faults_per_call=65_537, system_share=0.6), ["page-faults"]),
        (record(faults_per_call=2, system_share=0.6), []),
        (record(shape=(1.3, 1.25, 1.2, 1.1, 1.05, 1.0)), ["drifting"]),
        (record(shape=(1.0, 1.1, 1.2, 1.3, 1.4, 1.5)), ["drifting"]),
        (record(shape=(2.0, 1.0, 1.0, 1.0, 1.0, 1.0)), []),
        (record(settled=False), ["drifting"]),
        (record(shape=(1.0, 1.0, 1.0, 2.0, 1.0, 2.0), uneven=True), []),
        (record(busy_share=0.45), ["busy"]),
        (record(busy_share=0.05), []),
    ],
)
def test_flags(planted, expected):
    assert timing_flags(planted, None) == expected


def test_overhead_is_held_against_the_engine_s_own():
    small = record(100_000, 10)
    assert "overhead" in timing_flags(small, 6.0)
    assert "overhead" not in timing_flags(small, 2.0)


def test_the_share_of_page_faults():
    assert page_fault_share(
        record(faults_per_call=65_537, system_share=0.6).replicates
    ) == pytest.approx(0.6)


def test_a_kernel_beyond_the_ceiling_is_flagged_though_its_plain_time_is_not():
    fast = record(rate=400)
    planted = replace(record(), others={REUSED: Series(fast.time, fast.replicates)})
    assert timing_flags(planted, None) == ["above-ceiling"]


def test_a_view_has_no_bandwidth_to_accuse():
    view = replace(record(rate=1e5), flags=("view",))
    assert (view.sol, view.algorithmic, view.limit, timing_flags(view, None)) == (
        None,
        None,
        None,
        [],
    )


def test_the_limit_is_the_ceiling_that_applies():
    assert record(rate=20).limit == ("memory", pytest.approx(0.5))
    assert record(128 * MIB, 35).limit == ("memory", pytest.approx(0.5))
    assert record(MIB, 20, cache="cold").limit == ("memory", pytest.approx(0.5))
    assert record(MIB, 1, flops=75 * MIB).limit == ("compute", pytest.approx(0.5))
