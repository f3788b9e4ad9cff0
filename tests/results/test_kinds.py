"""What follows from the declaration of a kind of time."""

import json
from dataclasses import fields

import pytest
from factories import compared, faulting, record, run

import benchfw
from benchfw._core.case import Case
from benchfw._reports.text.formats import render
from benchfw._results import codec
from benchfw._results.json_values import Malformed
from benchfw._results.kinds import DEVICE, LOOP, PREFIXES, REUSED, counterpart, deciding_kind
from benchfw._results.records import Replicate


def saved_keys(each):
    return json.loads(codec.dumps(codec.encode(each, samples=True)))


def test_each_key_of_another_kind_of_time_is_an_attribute_of_a_result():
    keys = {key for key in codec.encode(record()) if key.startswith(tuple(filter(None, PREFIXES)))}
    assert len(keys) == 11 and keys <= {field.name for field in fields(benchfw.Result)}


def test_the_kernel_s_time_decides_where_it_is_usable():
    cpu, gpu = Case("op"), Case("op", device="cuda:0")
    assert [deciding_kind(case, lambda kind: True) for case in (cpu, gpu)] == [REUSED, DEVICE]
    assert deciding_kind(gpu, lambda kind: kind is not DEVICE) is LOOP
    assert counterpart(REUSED, gpu) is DEVICE


@pytest.mark.parametrize("count", [1, 8])
def test_an_assumed_interval_of_any_kind_is_marked_and_not_shown(count):
    sides = [faulting(us, us / 2, engine=e, count=count) for e, us in (("pt", 100), ("tf", 400))]
    saved = run(compared(sides))
    keys = saved_keys(saved.records[1])
    every = [p + key for p in PREFIXES for key in ("interval_us", "ratio_interval")]
    assert keys["assumed_intervals"] == (every if count == 1 else [])
    assert codec.decode(keys) == saved.records[1]
    text = render(saved, "table")
    assert ("%  4.00x" in text, "x the time of pt (" in text) == (count > 1, count > 1)
    assert ("too few processes" in text) == (count == 1)


def test_a_single_process_in_a_run_from_before_that_key_has_no_measured_interval():
    keys = saved_keys(record(count=1))
    del keys["assumed_intervals"]
    assert codec.decode(keys).time.assumed


def test_page_faults_within_the_samples_are_saved_and_must_fit_them():
    uneven = Replicate(1, 1, (10.0, 10.0, 40.0), 5.0, faults_us=(0.0, 0.0, 30.0))
    keys = saved_keys(record(replicates=(uneven,)))
    assert codec.decode(keys).replicates[0].us == 20
    for wrong in ([0, 30], [0, 0, 40]):
        keys["replicates"][0]["faults_us"] = wrong
        with pytest.raises(Malformed, match="faults_us"):
            codec.decode(keys)
