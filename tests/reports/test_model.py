"""What the reports make of a model's records."""

import re
from dataclasses import replace

import pytest
from factories import compared
from report_samples import model_op, model_run

from benchfw._reports.choices import places
from benchfw._reports.text import changes
from benchfw._reports.text.table import table
from benchfw._results.compare import Fate, compare_runs
from benchfw._results.kinds import DEVICE, REUSED
from benchfw._results.records import Estimate, Series, Status

ADD, GELU = model_op("add_1", 12_000.0, 0.6, 10), model_op("gelu_2", 40_000.0, 0.2)


def untimed(op, **facts):
    return replace(op, status=Status.SKIPPED, reason="why", time=None, replicates=(), **facts)


def flat(text):
    return " ".join(text.split())


def test_ops_rank_by_their_time_above_the_limit_not_by_their_time():
    text = table(model_run(ADD, GELU))
    rows = re.findall(r"^(\w+_\d) .* ([\d.]+ ms) +passed", text, re.MULTILINE)
    assert rows == [("gelu_2", "30.0 ms"), ("add_1", "20.0 ms")]
    assert "explain 80% of the pass of 200 ms; 50.0 ms is above the limits" in flat(text)
    assert "The pass is slower than its ops alone" in text


@pytest.mark.parametrize(("allocator", "explained"), [("reuse", "95%"), ("system", "80%")])
def test_page_faults_of_the_pass_count_once(allocator, explained):
    ops = [replace(op, case=replace(op.case, allocator=allocator)) for op in (ADD, GELU)]
    saved = model_run(*ops)
    whole = saved.records[0]
    whole = replace(whole, others={REUSED: Series(Estimate(170e3, 160e3, 180e3))})
    text = flat(table(replace(saved, records=(whole, *ops))))
    assert f"explain {explained} of the pass" in text
    assert ("Page faults take 15% of the pass" in text) == (allocator == "reuse")


def test_on_a_gpu_the_time_to_win_is_by_the_device_s_clock_alone():
    def on_gpu(record, **changes):
        return replace(record, case=replace(record.case, device="cuda:0"), **changes)

    device = {DEVICE: Series(Estimate(20e3, 19e3, 21e3))}
    saved = model_run(on_gpu(GELU, others=device, device_us=20e3))
    text = table(replace(saved, records=(on_gpu(saved.records[0]), *saved.records[1:])))
    # Its limit is 10 ms. Half of the host's 40 ms would be 20 ms.
    assert re.search(r"gelu_2 +1 +20.0 ms .* 50% +10.0 ms", text), text
    assert "also timed between events on the GPU" in flat(text)


def test_minor_ops_share_a_line_and_others_without_a_time_keep_their_own():
    minor = [untimed(model_op(f"mul_{i}", 1.0, 0.005, 3), minor=True) for i in range(2)]
    text = flat(table(model_run(ADD, GELU, untimed(model_op("odd_3", 1.0, 0.1)), *minor)))
    assert "The rest, 2 ops in 6 calls, takes 1.0% of the pass: mul." in text
    assert "odd_3" in text and "mul_0" not in text
    assert "of which 10% has no time of its own" in text


@pytest.mark.parametrize(
    ("other", "saved"),
    [
        (model_op("gelu_2", 10_000.0, 0.2, engine="jax"), "15%"),
        (model_op("gelu_2", 39_900.0, 0.2, engine="jax"), "0%"),
        (model_op("gelu_2", 10_000.0, 0.2, engine="jax", flags=("above-ceiling",)), "0%"),
    ],
    ids=["faster", "the same", "not to be trusted"],
)
def test_only_a_real_gain_counts_as_saved(other, saved):
    add = compared([ADD, model_op("add_1", 24_000.0, 0.6, 10, engine="jax")])
    text = flat(table(model_run(*add, *compared([GELU, other]))))
    assert re.search(r"would save (\S+) of the pass", text)[1].replace(".0", "") == saved


@pytest.mark.parametrize(
    ("ops", "sentence"),
    [
        (
            [ADD, model_op("gelu_2", 80_000.0, 0.3)],
            "gelu_2 (8x64 in up) adds 40.0 ms to the pass: each call takes 2.00x as long.",
        ),
        ([replace(ADD, calls=12), GELU], "adds 24.0 ms to the pass: it is called 12 times, not 10"),
        ([ADD, GELU, model_op("erf_3", 9_000.0, 0.1)], "erf_3 (8x64 in up) adds 9.00 ms"),
    ],
    ids=["slower", "more calls", "new"],
)
def test_compare_names_the_op_that_regressed(ops, sentence):
    comparison = compare_runs(model_run(ADD, GELU), model_run(*ops, us=260_000.0))
    text = flat(changes.render(comparison, "table"))
    assert sentence in text and text.count(" adds ") == 1


def test_an_op_that_is_gone_is_missing_only_from_a_run_that_was_cut_short():
    old, new = model_run(ADD, GELU), model_run(ADD)
    cut = replace(new, info=old.info)
    fates = [compare_runs(old, each).changes[-1].fate for each in (new, cut)]
    assert fates == [Fate.REMOVED, Fate.MISSING]


def test_modules_that_differ_in_a_number_stand_once():
    assert places(["h.0.mlp.1", "h.1.mlp.1", "head"]) == "h.*.mlp.1, head"
