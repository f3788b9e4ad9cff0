import json
import re
import sys
from dataclasses import replace

import pytest
from factories import ENVIRONMENT, compared, failed, faulting, record, run
from report_samples import many, over_time, profile, three

from benchfw._reports.charts import history
from benchfw._reports.charts.scene import Scene
from benchfw._reports.html import summary
from benchfw._reports.html.page import render_page
from benchfw._results.records import Record, Run, RunInfo, Status, Workload


def scene(*runs):
    return Scene([("run.jsonl", made) for made in runs])


def page(*runs):
    return render_page(scene(*runs)).decode()


def data(html):
    text = re.search(r'<script type="application/json" id="data">(.*?)</script>', html)[1]
    return json.loads(text, parse_constant=pytest.fail)


def cards(*runs):
    shown = scene(*runs)
    found = summary.cards(shown, history.trace(shown))
    return {card.title: [f"{line.subject} | {line.text}" for line in card.lines] for card in found}


def test_failures_and_regressions_come_first():
    old = run([record(100.0), record(100.0, engine="tf")], label="main")
    newer = ENVIRONMENT | {"torch": "2.14.0"}
    found = cards(old, run([record(200.0, environment=newer), failed(engine="tf")]))
    assert list(found)[:2] == ["1 failed", "1 regression"]
    assert found["1 failed"] == ["layernorm, tf | error: RuntimeError: boom"]
    assert re.search(
        r"2\.00.*in main: 100 µs → 200 µs.*torch 2.13.0 → 2.14.0", found["1 regression"][0]
    )


def test_a_step_within_the_drift_between_runs_is_no_regression():
    runs = run([record(100.0)]), run([record(107.0)])
    assert not cards(*runs)
    assert "No case is surely slower than it last was (1 unclear)." in page(*runs)


def test_the_page_says_that_same_between_runs_rules_no_change_out():
    caveat = "a change inside the interval may be hidden"
    assert caveat in page(run([record(100.0)]), run([record(101.0)]))
    assert caveat not in page(run([record(100.0)]), run([record(200.0)]))


def test_runs_on_different_hardware_do_not_claim_to_have_no_regression():
    other = run([record(900.0, environment=ENVIRONMENT | {"cpu": "Xeon"})])
    assert "none can show a regression" in page(run([record(100.0)]), other)


def days(*times):
    return [
        run([each if isinstance(each, Record) else record(each)], label=f"day {number}")
        for number, each in enumerate(times, 1)
    ]


@pytest.mark.parametrize(
    ("times", "words"),
    [
        ((100, 570, 560), r"5\.60.* in day 1: 100 µs → 560 µs. It began in day 2 and still holds"),
        ((100, 500, 250), r"2\.50.* in day 1.* began in day 2 and still holds"),
        ((100, 500, failed(), 500), "began in day 2 and still holds"),
        ((100, 200, 400), r"4\.00.* began in day 2, and grew in day 3"),
        ((100, 500, 100, 300, 300), r"3\.00.* in day 3.* began in day 4 and"),
        ((100, 200, record(150, count=3, noise=0.5)), "day 2; the latest time is too noisy"),
        ((100, 200, record(150, count=3, noise=0.5), 200), "began in day 2 and still holds"),
    ],
)
def test_a_regression_that_still_holds_is_reported_with_when_it_began(times, words):
    (line,) = cards(*days(*times))["1 regression"]
    assert re.search(words, line)
    assert "No case is surely slower" not in page(*days(*times))


@pytest.mark.parametrize(
    "times", [(100, 500, 105), (100, 500, record(500, environment=ENVIRONMENT | {"cpu": "Xeon"}))]
)
def test_a_regression_that_was_undone_or_left_its_hardware_is_not_reported(times):
    assert not cards(*days(*times))


def test_a_lasting_regression_names_what_changed_when_it_began():
    def at(us, **facts):
        return record(us, environment=ENVIRONMENT | facts)

    later = {"inherited": "MALLOC_TRIM_THRESHOLD_=0"}
    runs = days(at(100, inherited="none"), at(790, **later), at(790, **later, torch="2.14.0"))
    (line,) = cards(*runs)["1 regression"]
    assert line.endswith("Changed in day 2: MALLOC_TRIM_THRESHOLD_ unset → 0")


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("A=1 B=2 C=3", "B=2 C=4 D=", ["A 1 → unset", "C 3 → 4", "D unset → empty"]),
        ("none", "'XLA_FLAGS=--a=1 --b'", ["XLA_FLAGS unset → --a=1 --b"]),
        ("none", "A='", ["A unset → '"]),
        ("A=1", "A=1", []),
        (None, "A=1", []),
        ("A=1", None, []),
    ],
)
def test_a_change_of_inherited_variables_names_those_that_differ(old, new, said):
    facts = ({"inherited": text} if text else {} for text in (old, new))
    assert history.changes(*(record(environment=ENVIRONMENT | each) for each in facts)) == said


def test_compared_cases_profiles_share_a_figure_and_a_scale():
    sides = [record(profile=profile(40.0, 10.0)), record(engine="tf", profile=profile(20.0))]
    made = run([*compared([*sides, record(engine="numpy")]), record(benchmark="unprofiled")])
    found = data(page(made))
    ((figure,),) = found["sections"]["profiles"]
    assert {c["name"]: [bar["length"] for bar in c["bars"]] for c in figure["columns"]} == {
        "pt": [1, 0.25],
        "tf": [0.5],
        "numpy": [],
    }
    assert figure["columns"][2]["about"] == "50.0 ms a call · no ops were recorded"
    assert [row["figures"] for row in found["rows"]] == [[["profiles", 0]]] * 3 + [[]]


def test_a_profile_stands_under_the_kernels_time_where_that_differs():
    sides = [faulting(900.0, 300.0, profile=profile(290.0)), record(engine="tf")]
    ((figure,),) = data(page(run(compared(sides))))["sections"]["profiles"]
    assert figure["columns"][0]["about"] == "900 µs a call · 300 µs on the kernel"


def test_a_failed_case_has_no_figure_anywhere():
    made = run([record(), record(123.0, engine="tf", status=Status.MISMATCH, reason="off")])
    row = data(page(made))["rows"][1]
    assert set(row["keys"]) == {None} and "samples" not in row
    assert "123" not in json.dumps(row)


def test_the_engines_of_one_interpreter_share_an_environment():
    other = record(engine="jax", environment=ENVIRONMENT | {"jax": "0.10"})
    html = page(
        run(
            [
                record(),
                other,
                failed(engine="tf", environment={"host": "3fa2c81d", "cpu": ENVIRONMENT["cpu"]}),
            ]
        )
    )
    assert html.count("<dt>cpu</dt>") == html.count("<dt>jax</dt>") == 1


def test_the_home_folder_is_not_in_the_page(monkeypatch):
    monkeypatch.setenv("HOME", "/home/someone")
    path = "/home/someone/env/bin/python"
    records = [record(python=path, notes=(path,)), failed(reason=path, env=(("A", path),))]
    assert "someone" not in page(run(records, label=path))


@pytest.mark.parametrize(
    "records",
    [
        [],
        [failed(environment={}, device_ceiling=None, workload=Workload())],
        [record(workload=Workload(), device_ceiling=None, environment={})],
        [record(workload=Workload(0, 0, 0.0), count=1, config=(), parameters=())],
        [record(workload=Workload(8, 8, 1.0), device_ceiling=None, replicates=(), parameters=())],
        [record(config=(float("nan"),), benchmark="", family="", flags=("from-the-future",))],
        compared([record(), record(engine="tf")])[1:],
    ],
)
@pytest.mark.parametrize("count", [1, 2])
def test_a_sparse_run_makes_a_page(records, count):
    assert len(data(page(*[Run(RunInfo(), tuple(records))] * count))["rows"]) == len(records)


def test_sections_appear_only_where_there_is_something_to_show():
    assert set(data(page(three()))["sections"]) == {"sides"}
    assert set(data(page(many(100)))["sections"]) == {"sides", "overview", "sweeps", "roofline"}
    assert set(data(page(*over_time()))["sections"]) == {"sides", "change", "history"}


def one_comparison(count):
    records = [record(10.0 + n, count=2, config=(n, 1, 1, 1)) for n in range(count)]
    return run(compared(records, axis="N"))


def own_families(count):
    return run([record(count=2, benchmark=f"b{n}", family=f"f{n // 2}") for n in range(count)])


@pytest.mark.parametrize("make", [many, one_comparison, own_families])
def test_work_and_size_are_linear_in_the_cases(make):
    def cost(count):
        made, calls = make(count), 0

        def tally(*_):
            nonlocal calls
            calls += 1

        sys.setprofile(tally)
        try:
            html = page(made, replace(made))
        finally:
            sys.setprofile(None)
        return calls, len(html)

    page(three(), three())  # Imports and caches are not the cases' work.
    small, middle, large = map(cost, (50, 100, 200))
    for a, b, c in zip(small, middle, large, strict=True):
        assert c - b < 2.2 * (b - a)
