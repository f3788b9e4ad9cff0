"""The page in a real browser that has no network."""

import os
import shutil
from dataclasses import replace

import pytest
from factories import ENVIRONMENT, failed, record, run
from report_samples import many, model_op, model_run, over_time, sweep, three

from benchfw._reports.charts.scene import Scene
from benchfw._reports.html.page import render_page

FLAGS = ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"]
FLAGS += ["--disable-component-update", "--disable-sync"]
LAPTOP, PHONE = 1280, 360


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    if chromium is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("chromium is not on the PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=FLAGS)
        yield browser
        browser.close()


@pytest.fixture
def show(browser, tmp_path):
    """Opens runs as a page; the test fails if the page complains or asks for anything."""
    context = browser.new_context(offline=True)
    problems = []

    def show(*runs):
        file = tmp_path / "report.html"
        file.write_bytes(render_page(Scene([("run.jsonl", made) for made in runs])))
        page = context.new_page()
        page.set_viewport_size({"width": LAPTOP, "height": 800})
        page.on("pageerror", lambda error: problems.append(str(error)))
        page.on("console", lambda m: m.type in ("error", "warning") and problems.append(m.text))
        page.on("request", lambda r: r.url == file.as_uri() or problems.append(r.url))
        page.goto(file.as_uri())
        return page

    yield show
    context.close()
    assert not problems


def column(page, name):
    index = page.locator("#table th").all_inner_texts().index(name)
    return page.locator(f"#table td:nth-child({index + 1})").all_inner_texts()


def sort_by(page, name):
    page.locator("#table th").get_by_text(name, exact=True).click()


def drawn(page, selector):
    """The boxes of what is painted; waits for the first."""
    page.wait_for_selector(selector, state="attached")
    return page.eval_on_selector_all(
        selector, "all => all.map(e => e.getBoundingClientRect().toJSON())"
    )


def turn_to_phone(page):
    """Fails unless the page comes to fit, without scrolling sideways."""
    page.set_viewport_size({"width": PHONE, "height": 800})
    for _ in range(100):
        if page.evaluate("document.documentElement.scrollWidth") <= PHONE:
            return
        page.wait_for_timeout(100)
    pytest.fail("the page is wider than a phone")


def test_the_bars_are_drawn_to_scale_and_the_samples_open(show):
    made = three()
    page = show(made)
    widths = [box["width"] for box in drawn(page, "#sides .bars .point path") if box["width"]]
    rates = [r.algorithmic for r in made.records] + [r.sol for r in made.records]
    assert [w / widths[0] for w in widths] == pytest.approx([r / rates[0] for r in rates], rel=0.01)
    assert len(drawn(page, "#sides .xerror")) == 3
    ceilings = [box["x"] for box in drawn(page, "#sides .scatterlayer .js-line")]
    zero = drawn(page, "#sides .bars .point path")[-1]["x"]
    assert [(x - zero) / widths[0] * rates[0] for x in ceilings] == pytest.approx(
        [40] * 3, rel=0.01
    )

    page.locator("#sides").get_by_role("button", name="Time").click()
    assert "time per call" in page.text_content("#sides .xtitle")
    page.locator("#table tbody button").first.click()
    assert "43% of the time" in page.inner_text("#detail")
    assert len(drawn(page, "#detail .scatterlayer .point")) == 8 * 3
    page.get_by_role("button", name="Close").click()
    assert page.is_hidden("#detail")


@pytest.mark.full
def test_the_table_sorts_by_value_and_filters(show):
    times = {"pt": 900.0, "pt-compile": 2e6, "tf": 10_000.0}
    records = [failed(engine="jax"), *(record(us, engine=name) for name, us in times.items())]
    page = show(run(records))
    sort_by(page, "time")
    assert column(page, "time") == ["900 µs", "10.0 ms", "2.00 s", "error"]
    sort_by(page, "time")
    assert column(page, "time") == ["2.00 s", "10.0 ms", "900 µs", "error"]
    sort_by(page, "engine")
    assert column(page, "engine") == ["jax", "pt", "pt-compile", "tf"]
    for text, engines in [
        ("PT", ["pt", "pt-compile"]),
        ("engine=pt", ["pt"]),
        ("layernorm boom", ["jax"]),
        ("status=failed", ["jax"]),
        ("nothing-like-it", []),
    ]:
        page.fill("#filter", text)
        assert column(page, "engine") == engines


@pytest.mark.full
def test_a_models_ops_are_drawn_by_their_time_and_on_the_roofline(show):
    ops = model_op("add_1", 12_000.0, 0.6, 10), model_op("gelu_2", 40_000.0, 0.2)
    page = show(model_run(*ops))
    widths = [box["width"] for box in drawn(page, "#model .bars .point path") if box["width"]]
    assert widths[0] / widths[1] == pytest.approx(3, rel=0.01)
    assert len(drawn(page, "#roofline .scatterlayer .point")) == 2
    assert "30.0 ms of its 40.0 ms: 8x64 in up" in page.inner_text("#summary")
    turn_to_phone(page)


@pytest.mark.full
def test_a_thousand_cases(show):
    page = show(many(1000))
    assert len(drawn(page, "#overview .scatterlayer .point")) == 10 * 5
    assert "softmax" in page.locator("#overview .ytick").all_text_contents()
    assert len(drawn(page, "#sweeps .scatterlayer .point")) == 5 * 5
    assert len(drawn(page, "#roofline .scatterlayer .point")) == 96
    assert page.evaluate("document.documentElement.scrollWidth") <= LAPTOP

    title = page.inner_text("#sides figcaption strong")
    page.locator("#sides").get_by_label("Next chart").click()
    assert page.inner_text("#sides figcaption strong") != title
    assert drawn(page, "#sides .bars .point")

    assert len(column(page, "time")) == 25
    sort_by(page, "time")
    sort_by(page, "time")
    assert column(page, "case")[0].startswith("matmul")  # Not among the first 25 as saved.
    page.click("#more")
    assert len(column(page, "time")) == 100
    page.get_by_role("button", name="cache-resident: 400 cases").click()
    assert page.inner_text("#count") == "400 of 1,000"

    turn_to_phone(page)
    assert drawn(page, "#sides .bars .point")


@pytest.mark.full
def test_history_shows_steps_and_changes(show):
    page = show(*over_time())
    assert len(drawn(page, "#change .scatterlayer .point")) == 4
    assert len(drawn(page, "#history .scatterlayer .point")) == 8 + 7
    assert "".join(page.locator("#history .textpoint").all_text_contents()).count("▲") == 2
    assert "torch 2.13.0 → 2.14.0" in page.locator("#history .annotation").all_text_contents()
    page.fill("#filter", "change=slower")
    assert column(page, "engine") == ["tf-xla"] * 2


def test_users_text_stays_text(show):
    short = "<i>x</i>&lt;$a$%{y}"
    text = (
        short + "</script><!--<script><img src=x class=planted>\"'{{7*7}}\u2028\udcff" + "w" * 200
    )
    said = {
        "notes": (text,),
        "flags": (text,),
        "environment": ENVIRONMENT | {"cpu": text, text: text},
    }
    records = [
        replace(
            r,
            case=replace(r.case, engine=short, parameters=("N", text))
            if r.case.engine == "numpy"
            else r.case,
            comparison=None,
            **said,
        )
        for r in sweep(text, text, 3, ["pt", "numpy"])
    ]
    records.append(failed(benchmark=text, family=text, reason=text, **said))
    page = show(*[run(records, label=text, commit=text)] * 2)
    page.locator("#table tbody button").first.click()

    assert page.title().startswith(short + "</script>")
    for section in ("summary", "cases", "environment", "detail"):
        assert short + "</script>" in page.text_content(f"#{section}")
    for section in ("sides", "sweeps", "history", "roofline"):
        labels = page.locator(f"#{section} svg text").all_text_contents()
        # The names of runs are shortened to fit under the axis.
        assert ("<i>x</i>" if section == "history" else short) in "\n".join(labels), section
    assert page.locator("img, i, .planted, svg [style*=italic]").count() == 0
    # A phone's charts write names as annotations, not as ticks.
    turn_to_phone(page)
    assert short in "\n".join(page.locator("#sides .annotation").all_text_contents())
    assert page.locator("svg [style*=italic]").count() == 0
