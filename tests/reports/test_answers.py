"""The sentences that say what a run has found, and where each form of output puts them."""

import re
from dataclasses import replace
from functools import partial

import pytest
from factories import ENGINES, compared, failed, faulting, record, run
from report_samples import model_op, model_run, race_of_ways, split_winner

from benchfw._reports.answers.of_run import questions
from benchfw._reports.answers.warnings import warnings
from benchfw._reports.text.table import table
from benchfw._results.flags import FLAGS, is_warning
from benchfw._results.records import Check


def asked(records):
    return {question.title: question for question in questions(run(records))}


def said(records, title="Fastest engine"):
    answers = asked(records)[title].answers
    return [" ".join([f"{a.subject}: {a.headline}.", a.text, *a.buts]).strip() for a in answers]


def answer(records):
    """To a single comparison, without its subject."""
    (text,) = said(records)
    return text.partition(": ")[2]


def line(*times, **changes):
    sides = zip(times, ENGINES, strict=False)
    return compared(
        [(record if us else failed)(us=us or 1, engine=e, **changes) for us, e in sides]
    )


def ops(*times):
    return [r for n, each in enumerate(times) for r in line(*each, benchmark=f"op{n}")]


def flat(text):
    return " ".join(text.split())


@pytest.mark.parametrize(
    ("times", "words"),
    [
        (
            (100, 50, 80),
            "pt-script is fastest. pt-script takes 50.0 µs, 0.50x the time of pt (0.50-0.50), and "
            "pt-compile 0.80x (0.80-0.80).",
        ),
        ((100, 50, 50.5), "pt-script and pt-compile are fastest, equal within 3%. pt-script takes"),
        ((100, 101, 200), "pt and pt-script are fastest, equal within 3%. pt-script takes 101 µs"),
        ((100, 300), "pt is fastest. pt-script takes 300 µs, 3.00x the time of pt (2.98-3.02)."),
    ],
)
def test_a_comparison_says_who_won_by_how_much_and_how_surely(times, words):
    assert answer(line(*times)).startswith(words)


def test_every_ratio_in_a_sentence_is_in_the_table_and_none_is_left_out():
    records = line(*(100 * 0.8**n for n in range(9)))
    in_table = {f"{r.comparison.ratio.value:.2f}x" for r in records[1:]}
    assert set(re.findall(r"[\d.]+x", answer(records))) == in_table and len(in_table) == 8
    assert " more" not in answer(line(*[100] * 9))


def test_noise_is_never_worded_as_equality():
    noisy = [record(100, engine=e, count=3, noise=0.2, seed=n) for n, e in enumerate(ENGINES[:2])]
    text = answer(compared(noisy))
    assert "measured fastest, but it is too noisy to rule out" in text
    assert not re.search("equal|close|same", text)


def test_a_noisy_baseline_does_not_blur_two_other_sides():
    sides = [record(300, noise=0.3), record(50, engine="tf"), record(55, engine="jax")]
    assert answer(compared(sides)).startswith("tf is fastest. ")


def test_what_is_slower_than_the_baseline_is_never_among_the_fastest():
    wild = record(20, engine="jax", count=3, noise=1.0, seed=1)
    group = compared([record(100), record(120, engine="tf"), wild])
    assert group[2].comparison.ratio.value < 1 and group[2].comparison.verdict == "unclear"
    assert answer(group).startswith("jax measured fastest, but it is too noisy to rule out pt. ")


def test_a_noisy_baseline_does_not_put_a_far_slower_engine_among_the_leaders():
    def op(name):
        wild = record(300, count=3, noise=1.2, benchmark=name)
        sides = [record(us, engine=e, benchmark=name) for e, us in (("jax", 50), ("tf", 500))]
        return compared([wild, *sides])

    records = op("a") + op("b")
    assert records[2].comparison.verdict == "unclear"
    headlines = [a.headline for question in asked(records).values() for a in question.answers]
    assert len(headlines) == 3 and all("jax" in each and "tf" not in each for each in headlines)


def test_beside_a_failed_baseline_the_ratios_name_their_own():
    group = compared([failed(), record(80, engine="tf"), record(50, engine="jax")])
    for records in (group, [replace(each, replicates=()) for each in group]):
        assert re.match(
            r"jax is fastest. jax takes 50.0 µs, 0.6\dx the time of tf", answer(records)
        )
        assert answer(records).endswith("No time for pt (error).")


def test_the_last_engine_standing_is_not_called_fastest():
    assert flat(answer(line(None, 50))) == "Only pt-script has a time. No time for pt (error)."
    assert not asked([record()]) and not asked(line(None, None))


@pytest.mark.parametrize(
    ("facts", "caveat"),
    [
        ({"check": Check.UNCHECKED}, "unchecked"),
        ({"flags": ("above-ceiling",)}, "flagged above-ceiling"),
        ({"flags": ("busy", "inexact")}, "flagged inexact"),
    ],
)
def test_a_doubtful_winner_is_called_so(facts, caveat):
    records = compared([record(), record(1.0, engine="tf", **facts)])
    assert answer(records).startswith(f"tf ({caveat}) is fastest")


@pytest.mark.parametrize(
    ("device", "without"),
    [("cpu", "Without page faults"), ("cuda:0", "By the GPU's clock, without launching")],
)
def test_the_kernels_ranking_is_given_and_stands_out_where_it_differs(device, without):
    def pair(kernel_us):
        first = faulting(100, 40, device=device)
        return compared([first, faulting(70, kernel_us, engine="tf", device=device)])

    assert answer(pair(60)).startswith("tf is fastest.")
    assert asked(pair(60))["Fastest engine"].answers[0].buts == [
        f"{without}, the ranking changes: pt is fastest. tf takes 60.0 µs, 1.50x the time of pt "
        "(1.49-1.51)."
    ]
    assert "the ranking changes" in answer(pair(40))
    assert not asked(pair(20))["Fastest engine"].answers[0].buts
    assert answer(pair(20)).endswith(
        f"{without}, tf takes 20.0 µs, 0.50x the time of pt (0.50-0.50)."
    )


def test_several_cases_have_one_overall_winner_and_a_tally():
    assert said(ops((10, 20), (10, 20), (20, 10), (10, 10))) == [
        "Overall: pt is fastest. pt-script takes 1.19x the time of pt (1.19-1.19), as a geometric "
        "mean over 4 cases. Case by case, the sure winner is pt in 2 and pt-script in 1; 1 has "
        "none. But pt-script is faster than pt on op2: pt-script takes 10.0 µs, 0.50x the time of "
        "pt (0.50-0.50)."
    ]
    each = said(split_winner().records, "Fastest engine, case by case")
    assert [text.split(".")[0] for text in each] == ["tiny: numpy is fastest", "big: pt is fastest"]


def test_means_are_over_the_cases_that_all_ran_and_the_others_can_still_go_against_them():
    (text,) = said(ops((10, 20, 10, None), (10, 80, 2.5, None), (10, 1, None, None)))
    assert "pt-compile takes 0.50x the time of pt" in text and "pt-script 4.00x" in text
    assert "over the 2 of 3 cases that all ran" in text and "No time for tf (error)." in text
    (text,) = said(ops((10, 20, 30), (10, 20, 30), (90, 30, None)))
    assert "But pt-script is faster than pt on op2" in text
    assert "But" not in said(ops((10, 20, 30), (10, 20, 30)))[0]


@pytest.mark.parametrize("times", [[(10, 20)], [(10, 20, 30), (10, 20, None)]])
def test_no_mean_is_over_one_case(times):
    assert "geometric mean" not in table(run(ops(*times)))


def test_with_no_case_that_all_ran_each_has_its_own_answer():
    assert len(said(ops((10, 20, None), (10, None, 5)))) == 2


def two_axes(float16_us):
    single = [r for name in "ab" for r in line(100, 80, benchmark=name)]
    return single + [r for name in "ab" for r in line(*float16_us, benchmark=name, dtype="float16")]


def test_with_several_axes_one_setting_wins_and_its_other_baseline_is_named():
    records = two_axes((60, 20))
    (text,) = said(records, "Fastest setting")
    assert text.startswith(
        "Overall: pt-script/float16 is fastest. pt-script/float16 takes 0.20x the time of "
        "pt/float32 ("
    )
    assert "Unlike the table's, these ratios are all against pt/float32." in text
    assert said(records)[0].startswith("By engine: pt-script is fastest.")
    printed = table(run(records))
    assert printed.count("Overall") == 1 and printed.rpartition("\n\n")[2].startswith("Overall")


def test_settings_that_did_not_take_turns_are_allowed_the_drift():
    (text,) = said(two_axes((100, 75)), "Fastest setting")
    assert "pt-script/float16 measured fastest, but it is too noisy to rule out" in text
    (text,) = said([record(100), record(40, dtype="float16")], "Fastest setting")
    assert "float16 is fastest. float16 takes 40.0 µs, 0.40x the time of float32" in text
    assert "the table's" not in text


def test_sizes_modes_and_benchmarks_are_work_and_never_win():
    records = [record(9), record(1, mode="both"), record(2, benchmark="a")]
    assert not asked([*records, record(3, config=(1, 1, 1, 1))])


def revisions(*times, **changes):
    facts = zip(times, ("main", "."), ("a" * 40, "b" * 40 + "-dirty"), strict=True)
    return compared([record(us, revision=r, commit=c, **changes) for us, r, c in facts], "revision")


@pytest.mark.parametrize(
    ("us", "words"),
    [(150, "is slower than main."), (50, "is faster than main."), (101, "is as fast as main, ")],
)
def test_of_revisions_the_last_is_judged_and_the_commits_are_named(us, words):
    (question,) = asked(revisions(100, us)).values()
    assert f"{question.answers[0].headline}.".startswith(f"the working tree {words}")
    assert question.notes == [
        "Revisions: main is aaaaaaaaaaaa, . is the working tree at bbbbbbbbbbbb-dirty."
    ]
    assert table(run(revisions(100, us))).count("aaaaaaaaaaaa") == 1


def test_a_regression_is_not_hidden_by_a_mean_that_holds():
    records = revisions(100, 200, benchmark="a") + revisions(100, 50, benchmark="b")
    (text,) = said(records, "Change between revisions")
    assert text.startswith("Overall: the working tree is as fast as main")
    assert (
        "But main is faster than the working tree on a: the working tree takes 200 µs, 2.00x"
        in text
    )


def raced(whole_us, over_best):
    winner = record(60, config=(2, 32, 128, 128), tuned=("N",), best=True, over_best=1.0)
    loser = record(55, config=(4, 32, 128, 128), tuned=("N",), best=False, over_best=over_best)
    whole = record(whole_us, benchmark="whole", tuned=("N",))
    return [*compared([whole, winner], "benchmark"), loser]


@pytest.mark.parametrize(("whole_us", "ratio", "but"), [(90, "0.67", False), (30, "2.00", True)])
def test_a_race_is_answered_by_its_winner_not_by_its_losers_times(whole_us, ratio, but):
    assert list(asked(raced(whole_us, 1.1))) == ["Best N"]
    (text,) = said(raced(whole_us, 1.1), "Best N")
    assert f": N=2 won. It takes 60.0 µs, {ratio}x the time of whole (" in text
    assert "In the race, N=4 took 1.10x the time of the winner." in text
    assert text.endswith("But whole is faster.") == but


@pytest.mark.parametrize("make", [record, partial(faulting, kernel_us=60)])
def test_a_races_winner_is_also_held_against_its_baseline_without_page_faults(make):
    winner = make(70, config=(2, 32, 128, 128), tuned=("N",), best=True, over_best=1.0)
    whole = faulting(100, 40, benchmark="whole", tuned=("N",))
    (text,) = said(compared([whole, winner], "benchmark"), "Best N")
    assert "It takes 70.0 µs, 0.70x the time of whole" in text
    assert re.search(r"Without page faults, it takes \S+ µs, 1.(50|75)x the time of whole", text)
    assert text.endswith("Without page faults, whole is faster.")


def test_times_that_contradict_their_ratio_are_a_warning_and_never_folded_away():
    baseline, side = compared([record(500), record(900, engine="jax")])
    assert warnings(run([baseline, side])) == []
    slowed = run([replace(baseline, time=record(730).time), side])
    (warning,) = warnings(slowed)
    assert warning.startswith("In 1 of 2 rows (jax), the time over the baseline's is not the ratio")
    assert "is not the ratio" in table(slowed, markdown=True).partition("<details>")[0]


def test_warnings_count_among_the_same_rows():
    rows = [record(flags=("busy",)), record(engine="tf"), failed(engine="jax")]
    assert [each[:11] for each in warnings(run(rows))] == ["1 of 3 rows"] * 2


def test_a_warning_names_a_models_op_without_the_sizes_of_its_file():
    sized = {"config": (128,), "parameters": ("A",), "flags": ("busy",), "count": 1}
    (warning,) = warnings(model_run(model_op("add_1", 12_000.0, 0.6, **sized)))
    assert warning.startswith("1 of 2 rows (add_1) is flagged busy")


def test_a_tie_in_a_race_is_as_good():
    assert "N=2 won, and N=4 is as good." in said(raced(90, 1.01), "Best N")[0]


def test_a_model_is_answered_by_its_pass_and_its_ops_have_no_mean():
    own = model_run(model_op("add_1", 12_000.0, 0.6, 10), model_op("gelu_2", 40_000.0, 0.2)).records
    pairs = (compared([r, replace(r, case=replace(r.case, engine="jax"))]) for r in own)
    records = [each for pair in pairs for each in pair]
    assert list(asked(records)) == ["Fastest engine", "net"]
    assert said(records)[0].startswith("net: pt and jax are fastest")
    assert said(records, "net")[0] == "net: A pass takes 200 ms ±0.2% on pt."


@pytest.mark.parametrize("flag", FLAGS)
def test_each_flag_is_explained_once_and_a_warning_is_never_folded_away(flag):
    made = run(compared([record(), record(engine="tf", flags=(flag,))]))
    assert flat(table(made)).count(FLAGS[flag]) == 1
    shown = table(made, markdown=True).partition("<details>")[0]
    assert (f"1 of 2 rows (tf) is flagged {flag}" in shown) == is_warning(flag)


def test_failures_and_missing_cases_are_warned_of():
    assert warnings(run(line(10, None, 20), planned=5)) == [
        "Incomplete: 3 of 5 cases finished.",
        "1 of 3 rows (pt-script) failed (error).",
    ]


RUNS = {
    "engines": (run(ops((10, 20), (10, 30))), "Overall: pt is fastest."),
    "revisions": (run(revisions(100, 150)), "layernorm N=128 C=32 H=128 W=128: the working tree"),
    "race": (run(raced(90, 1.1)), "layernorm C=32 H=128 W=128: N=2 won."),
    "model": (model_run(model_op("add_1", 12_000.0, 0.6, 10)), "net: A pass takes 200 ms"),
    "fastest": (race_of_ways(), "net batch=1:"),
}


@pytest.mark.parametrize(("made", "opening"), RUNS.values(), ids=RUNS)
def test_the_answer_is_first_in_markdown_and_last_on_a_terminal(made, opening):
    assert table(made, markdown=True).removeprefix("**").startswith(opening)
    assert table(made).rpartition("\n\n")[2].startswith(opening)
