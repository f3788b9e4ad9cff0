"""The lines that the page opens with."""

import re
from dataclasses import replace

import pytest
from factories import ENGINES, compared, failed, faulting, record, run
from report_samples import model_op, model_run, split_winner

from benchfw._reports.charts.scene import Scene
from benchfw._reports.charts.standings import overview, standings
from benchfw._reports.html.answers import questions
from benchfw._reports.ranking import Ranking
from benchfw._reports.text.answers import disagreement
from benchfw._reports.text.table import table
from benchfw._results.records import Check


def asked(records):
    shown = Scene([("run.jsonl", run(records))])
    return {question.title: question for question in questions(shown, standings(shown))}


def said(records, title="Fastest engine"):
    lines = (
        " ".join([f"{a.subject}: {a.headline}.", a.text, *a.buts])
        for a in asked(records)[title].answers
    )
    return [line.replace("\N{MULTIPLICATION SIGN}", "x") for line in lines]


def line(*times, **changes):
    return compared(
        [record(us, engine=e, **changes) for us, e in zip(times, ENGINES, strict=False)]
    )


def test_an_op_has_its_fastest_engine_and_the_runner_up_as_in_the_table():
    records = line(100, 50, 80)
    assert said(records) == [
        "layernorm: pt-script is fastest. 50.0 µs a call. pt-compile takes 1.60x as long "
        "(1.59-1.61). Surely slower: pt 2.00x."
    ]
    assert "pt-compile takes 1.60x as long (1.59-1.61)" in table(run(records))


def test_an_unchecked_rival_is_not_fastest_without_that_word():
    records = line(100, 50, 50.5)
    records[2] = replace(records[2], check=Check.UNCHECKED)
    for text in (said(records)[0], " ".join(table(run(records)).split())):
        assert "pt-script and pt-compile (unchecked) are fastest" in text


def test_a_familys_mean_names_the_op_that_goes_the_other_way():
    made = split_winner()
    assert [each.split(".")[0] for each in said(made.records)] == [
        "tiny: numpy is fastest",
        "big: pt is fastest",
    ]
    (mean,) = said(made.records, "Fastest engine on average")
    assert mean.startswith("normalization: pt is fastest on average.")
    assert "But numpy is faster on tiny, where pt takes 5.00x as long" in mean
    shown = Scene([("run.jsonl", made)])
    assert "pt loses 1 of 2 cases, by up to 5.00" in overview(shown, standings(shown))[0].notes[1]


def test_an_op_that_the_mean_leaves_out_can_go_the_other_way_too():
    partial = [record(90), record(30, engine="pt-script"), failed(engine="pt-compile")]
    records = line(10, 20, 30, benchmark="a") + line(10, 20, 30, benchmark="b") + compared(partial)
    (mean,) = said(records, "Fastest engine on average")
    assert "over the 2 of 3 cases" in mean and "But pt-script is faster on layernorm" in mean
    assert "But" not in said(records[:6], "Fastest engine on average")[0]


def test_only_a_measured_equality_is_called_equal():
    assert "pt and pt-script are fastest, equal within 3%" in said(line(100, 101))[0]
    noisy = [record(100, engine=e, count=3, noise=0.2, seed=n) for n, e in enumerate(ENGINES[:2])]
    (text,) = said(compared(noisy))
    assert "measured fastest, but it is too noisy to be sure" in text
    assert not re.search("equal|close|same", text)


def test_a_noisy_baseline_does_not_put_a_far_slower_engine_among_the_leaders():
    def op(name):
        wild = record(300, count=3, noise=1.2, benchmark=name)
        sides = [record(us, engine=e, benchmark=name) for e, us in (("jax", 50), ("tf", 500))]
        return compared([wild, *sides])

    records = op("a") + op("b")
    assert records[2].comparison.verdict == "unclear"
    for text in (*said(records), *said(records, "Fastest engine on average")):
        assert re.search(r"Surely slower: tf 10\.0x", text)


def test_a_far_slower_engine_that_is_itself_noisy_still_shows_its_ratio():
    wild = record(1000, engine="tf", count=3, noise=1.5)
    (text,) = said(compared([record(100), record(150, engine="jax"), wild]))
    assert float(re.search(r"Slower, but not surely: tf ([\d.]+)x", text)[1]) > 5


@pytest.mark.parametrize(
    ("device", "cause"), [("cpu", "Page faults change"), ("cuda:0", "Launching changes")]
)
def test_the_kernels_ranking_is_given_where_it_differs(device, cause):
    def pair(kernel_us):
        sides = [
            faulting(100, 40, device=device),
            faulting(70, kernel_us, engine="tf", device=device),
        ]
        return compared(sides)

    (text,) = said(pair(60))
    assert text.startswith("layernorm: tf is fastest.")
    assert text.endswith(
        f"The kernel alone: pt is fastest. tf takes 1.50x as long (1.49-1.51). {cause} the ranking."
    )
    assert "kernel" not in said(pair(20))[0]
    rankings = Ranking(pair(60), 0.03), Ranking([r.as_kernel() for r in pair(60)], 0.03)
    assert disagreement(*rankings, lambda r: r.case.engine).startswith(f"{cause} the ranking: ")


def test_a_doubtful_winner_is_called_so():
    (text,) = said(compared([record(), record(1.0, engine="tf", flags=("above-ceiling",))]))
    assert text.startswith("layernorm: tf is fastest") and "tf is flagged above-ceiling" in text


def test_the_last_engine_standing_is_not_called_fastest():
    (text,) = said(compared([failed(), record(engine="tf")]))
    assert text == "layernorm: Only tf has a time. 50.0 ms a call. No time for pt (error)."
    assert not asked([record()]) and not asked(compared([failed(), failed(engine="tf")]))


def test_engines_that_did_not_take_turns_are_allowed_the_drift():
    def dtypes(engine, us):
        sides = [record(us, engine=engine), record(us / 2, engine=engine, dtype="float16")]
        return compared(sides, axis="dtype")

    records = dtypes("pt", 100) + dtypes("tf", 110)
    assert next(iter(asked(records))) == "Fastest dtype"
    assert said(records, "Fastest dtype")[0].startswith("layernorm, pt: float16 is fastest.")
    assert all("pt measured fastest, but it is too noisy" in each for each in said(records))


def test_many_answers_are_tallied():
    times = [(10, 20), (10, 20), (20, 10), (10, 10)]
    records = [r for n, pair in enumerate(times) for r in line(*pair, benchmark=f"op{n}")]
    assert asked(records)["Fastest engine"].tally == (
        "Of 4 comparisons, surely fastest: pt in 2 and pt-script in 1. No single sure winner in 1."
    )


def test_a_model_has_a_line_for_the_pass_and_each_op_but_no_mean():
    own = model_run(model_op("add_1", 12_000.0, 0.6, 10), model_op("gelu_2", 40_000.0, 0.2)).records
    pairs = (compared([r, replace(r, case=replace(r.case, engine="jax"))]) for r in own)
    (question,) = asked([each for pair in pairs for each in pair]).values()
    assert [answer.subject for answer in question.answers] == ["model", "add_1", "gelu_2"]


@pytest.mark.parametrize(("whole_us", "ratio", "but"), [(90, "0.67", False), (30, "2.00", True)])
def test_a_race_is_answered_by_its_winner_not_by_its_losers_times(whole_us, ratio, but):
    winner = record(60, config=(2, 32, 128, 128), tuned=("N",), best=True, over_best=1.0)
    loser = record(55, config=(4, 32, 128, 128), tuned=("N",), best=False, over_best=1.1)
    records = [*compared([record(whole_us, benchmark="whole"), winner], "benchmark"), loser]
    assert list(asked(records)) == ["Best value"]
    (text,) = said(records, "Best value")
    assert text.startswith(f"layernorm: N=2 won. 60.0 µs a call. That is {ratio}x (")
    assert "the time of whole. N=4 took 1.10x as long in the race." in text
    assert text.endswith("But whole is faster.") == but
