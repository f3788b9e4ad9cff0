"""The page's charts and table for each kind of run, in a real browser."""

from itertools import pairwise

import pytest
from browser import PHONE, bars, case_details, column, drawn, expect, facts, texts
from factories import ENGINES, record, run
from report_samples import (
    explained,
    faulting_sweep,
    model_on_two_engines,
    race_of_ways,
    races,
    revisions,
)

X = "\N{MULTIPLICATION SIGN}"


def test_each_value_of_a_race_stands_under_its_own_name_and_a_tie_is_as_good(show):
    page = show(races())
    assert [name for name, _ in bars(page, "sides")] == [
        name for rows in (512, 256, 256) for name in ("whole rows=4", f"chunked rows={rows}")
    ]
    assert texts(page, "#sides .annotation") == ["N=64", "N=256", "N=2048"]
    assert len(drawn(page, "#sweeps .scatterlayer .point")) == 6
    assert "at its best value of rows" in page.inner_text("#sweeps .notes")
    assert len(drawn(page, "#roofline .scatterlayer .point")) == 6

    assert bars(page, "races")[:3] == [
        ("rows=4", f"6.50{X}"),
        ("rows=256", f"1.01{X} (as good)"),
        ("rows=512", "best"),
    ]
    slower, tied, best = (box["x"] for box in drawn(page, "#races .scatterlayer .point")[:3])
    assert best < tied < slower

    page.fill("#filter", "N=64 chunked")
    assert column(page, "in the race") == [f"6.50{X}", f"1.01{X} (as good)", "best"]
    assert column(page, "time") == ["", "", "128 µs"]
    page.fill("#filter", "race=as-good")
    details = case_details(page, 0)
    assert details["time"].startswith("64.6 µs") and "not by their times" in details["caution"]


def test_each_revision_names_its_commit_and_the_dot_is_explained(show):
    page = show(revisions())
    working_tree = "the working tree: commit a684fa667197 with uncommitted changes"
    assert column(page, "commit") == [
        "27c81577f27a",
        "a684fa667197",
        "working tree at a684fa667197-dirty",
    ]
    assert case_details(page, 0)["revision"] == "commit 27c81577f27a"
    environment = facts(page, "#environment")
    assert environment["revision HEAD~1"] == "commit 27c81577f27a"
    assert environment["revision ."] == working_tree
    assert ". is the working tree at a684fa667197-dirty." in page.inner_text("#sides .notes")


def test_a_models_ops_go_by_their_layers_and_outlast_a_later_run(show):
    page = show(model_on_two_engines(), run([record()], label="tuesday"))
    assert "A=257" not in page.text_content("main")
    assert page.inner_text("#model figcaption strong") == "net (monday): where the time goes"
    assert bars(page, "model")[0][0] == "linear in mlp.fc2 (linear_a599) · 2x257x1536, 384x1536"
    for words in ("layer.1.mlp", "384x1536", "benchmark=linear_a599", "fc2"):
        page.fill("#filter", words)
        assert column(page, "engine") == ["pt", "jax"], words
    assert column(page, "of the model") == ["60%", ""]
    details = case_details(page, 1)
    assert "share of the model" not in details
    assert details["check"].endswith("at a smaller size")


def test_charts_show_the_time_with_and_without_page_faults_for_all_of_nine_engines(show):
    page = show(faulting_sweep())
    for view in ("Time", "Bandwidth"):
        page.locator("#sides").get_by_role("button", name=view).click()
        (_, loop), (name, kernel) = bars(page, "sides")[18:20]
        assert loop.startswith("13.4 ms") and "50% page faults" in loop
        assert name == "pt without page faults" and kernel.startswith("6.71 ms")
    slow, fast = drawn(page, "#sides .bars:last-child .point path")[18:20]
    assert fast["width"] / slow["width"] == pytest.approx(2, rel=0.01)
    assert texts(page, "#sweeps .legendtext") == [*ENGINES, "ceiling", "without page faults"]
    assert len(drawn(page, "#sweeps .scatterlayer .point")) == 2 * 9 * 3
    assert len(drawn(page, "#roofline .scatterlayer .point")) == 2 * 9 * 3


def check_phone_layout(page, code):
    """The links lead down the page in order, and all of that code is on the first screen."""
    assert page.locator("nav a").first.inner_text() == "Answer"
    places = [drawn(page, link.get_attribute("href"))[0] for link in page.locator("nav a").all()]
    assert all(above["top"] < below["top"] for above, below in pairwise(places))
    lines = page.locator("#answers pre", has_text=code)
    expect(lines).to_be_in_viewport(ratio=1)
    assert lines.evaluate("e => e.scrollWidth <= e.clientWidth")
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_a_run_of_why_opens_with_the_cause_and_the_remedys_code(show):
    page = show(explained(), width=390)
    assert "bound by memory" in page.inner_text("#answers")
    check_phone_layout(page, "memory_format=torch.channels_last")


def test_a_race_of_ways_opens_with_its_winners_and_plots_speed_against_loss(show):
    page = show(race_of_ways(), width=PHONE)
    answers = page.inner_text("#answers")
    assert "Fastest within 30 dB" in answers and "openvino bfloat16, 30.0 ms" in answers
    assert len(drawn(page, "#fastest .scatterlayer .point")) == 4
    assert "best: openvino bfloat16" in texts(page, "#fastest .annotation")
    check_phone_layout(page, "compile_model(path, '<bf16>')")
