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
from benchfw._results.kinds import DEVICE
from benchfw._results.records import Estimate, Series, Status

ADD, GELU = model_op("add_1", 12_000.0, 0.6, 10), model_op("gelu_2", 40_000.0, 0.2)


def untimed(op, **facts):
    return replace(op, status=Status.SKIPPED, reason="why", time=None, replicates=(), **facts)


def flat(text):
    return " ".join(text.split())


def in_pass(op, interval=(), **facts):
    us = op.model_share * 200_000 / op.calls
    return replace(op, pass_us=us, model_share_interval=interval, **facts)


BETWEEN = in_pass(untimed(model_op("other_code_0", 1.0, 0.2), arguments="", modules=()))


def test_ops_rank_by_their_time_in_the_pass_and_the_most_to_win_is_named():
    ops = in_pass(GELU, pass_limit_share=0.25), in_pass(ADD, (0.58, 0.62), pass_limit_share=0.9)
    text = table(model_run(*ops, BETWEEN))
    rows = [flat(line) for line in text.splitlines() if re.match(r"\w+ in up|between", line)]
    assert rows == [
        "add in up 10 60% ±2.0% 12.0 ms 12.0 ms 90% 12.0 ms passed",
        "gelu in up 1 20% 40.0 ms 40.0 ms 25% 30.0 ms passed",
        "between ops 1 20% 40.0 ms",
    ]
    assert flat(text).endswith(
        "Most to win: gelu in up (gelu_2), at 30.0 ms above its limit. All ops are 42.0 ms above "
        "theirs."
    )
    assert "tie" not in text and "explain" not in text and "skipped" not in text


def test_ops_whose_intervals_meet_are_a_tie():
    ops = in_pass(ADD, (0.35, 0.85)), in_pass(GELU, (0.1, 0.4))
    text = flat(table(model_run(*ops, BETWEEN)))
    assert "(add_1), with 60% of the pass. That is a tie with gelu in up (gelu_2)." in text


def test_a_run_without_times_in_the_pass_says_what_its_rows_explain():
    text = flat(table(model_run(ADD, GELU)))
    assert "explain only 80% of the pass" in text and "are 50.0 ms above theirs" in text


def test_on_a_gpu_the_time_alone_is_by_the_device_s_clock():
    def on_gpu(record, **changes):
        return replace(record, case=replace(record.case, device="cuda:0"), **changes)

    device = {DEVICE: Series(Estimate(20e3, 19e3, 21e3))}
    saved = model_run(on_gpu(GELU, others=device, device_us=20e3))
    text = table(replace(saved, records=(on_gpu(saved.records[0]), *saved.records[1:])))
    assert re.search(r"gelu in up +1 +20% +20.0 ms +50%", text), text


def test_rows_under_one_percent_share_a_line_unless_they_have_failed():
    minor = [model_op(f"mul_{i}", 1.0, 0.005, 3) for i in range(2)]
    wrong = replace(untimed(model_op("erf_4", 1.0, 0.001)), status=Status.MISMATCH)
    text = flat(table(model_run(ADD, GELU, untimed(model_op("odd_3", 1.0, 0.1)), wrong, *minor)))
    assert "The rest, 2 ops under 1% in 6 calls, takes 1.0% of the pass: mul." in text
    assert "odd_3" in text and "erf_4" in text and "mul_0" not in text


def test_no_saving_is_estimated_where_an_older_run_s_shares_exceed_the_pass():
    pair = [model_op("gelu_2", us, 1.6, engine=e) for e, us in [("pt", 32e4), ("jax", 32e3)]]
    text = flat(table(model_run(*compared(pair))))
    assert "the ops add up to 1.60x the pass" in text and "are 194 ms above theirs" in text
    assert not re.search("would save|saves", text)


def test_compare_names_an_op_by_its_time_in_the_pass():
    def single(op, **facts):
        return replace(op, replicates=op.replicates[:1], **facts)

    old = model_run(in_pass(ADD), single(GELU, pass_us=40e3))
    slower = single(GELU, pass_us=100e3, model_share=100 / 260)
    new = model_run(replace(in_pass(ADD), model_share=120 / 260), slower, us=260e3)
    text = flat(changes.render(compare_runs(old, new), "table"))
    assert "adds 60.0 ms to the pass: each call takes 2.50x as long in the pass" in text
    assert text.count(" adds ") == 1


@pytest.mark.parametrize(
    ("other", "saved"),
    [
        (model_op("gelu_2", 10_000.0, 0.2, engine="jax"), "15%"),
        (model_op("gelu_2", 39_900.0, 0.2, engine="jax"), None),
        (model_op("gelu_2", 10_000.0, 0.2, engine="jax", flags=("above-ceiling",)), None),
    ],
    ids=["faster", "the same", "not to be trusted"],
)
def test_only_a_real_gain_counts_as_saved(other, saved):
    add = compared([ADD, model_op("add_1", 24_000.0, 0.6, 10, engine="jax")])
    text = flat(table(model_run(*add, *compared([GELU, other]))))
    assert re.findall(r"would save (\S+) of the pass", text) == ([saved] if saved else [])
    assert ("No op is surely faster on jax." in text) == (not saved)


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
