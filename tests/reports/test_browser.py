"""The page in a real browser that has no network."""

import re
from dataclasses import replace
from itertools import combinations

import pytest
from browser import (
    LAPTOP,
    column,
    contrast,
    drawn,
    expect,
    focused,
    overlap,
    press,
    showing,
    sort_by,
    styles,
    turn_to_phone,
    wait_until_back,
)
from factories import ENGINES, ENVIRONMENT, compared, failed, record, run
from report_samples import (
    many,
    model_op,
    model_run,
    nine_slowing_down,
    over_time,
    profile,
    split_winner,
    sweep,
)


@pytest.fixture(scope="module")
def shared_page(chromium, tmp_path_factory):
    with showing(chromium, tmp_path_factory.mktemp("page")) as show:
        yield show(*nine_slowing_down())


@pytest.fixture
def nine(shared_page):
    """One page for many tests, since opening it takes seconds."""
    yield shared_page
    shared_page.fill("#filter", "")


def test_the_bars_are_drawn_to_scale_and_the_samples_open(nine):
    page, timed = nine, [r for r in nine_slowing_down()[-1].records if r.time]
    widths = [box["width"] for box in drawn(page, "#sides .bars .point path") if box["width"]]
    rates = [r.algorithmic for r in timed] + [r.sol for r in timed]
    assert [w / widths[0] for w in widths] == pytest.approx([r / rates[0] for r in rates], rel=0.01)
    assert len(drawn(page, "#sides .xerror")) == 26
    ceilings = [box["x"] for box in drawn(page, "#sides .scatterlayer .js-line")]
    zero = drawn(page, "#sides .bars .point path")[-1]["x"]
    assert [(x - zero) / widths[0] * rates[0] for x in ceilings] == pytest.approx(
        [40] * 26, rel=0.01
    )

    page.locator("#sides").get_by_role("button", name="Time").click()
    assert "time per call" in page.text_content("#sides .xtitle")
    page.locator("#sides").get_by_role("button", name="Bandwidth").click()
    page.locator("#table tbody button").first.click()
    assert "43% of the time" in page.inner_text("#detail")
    assert len(drawn(page, "#detail figure:first-of-type .scatterlayer .point")) == 8 * 3
    page.get_by_role("button", name="Close").click()
    assert page.is_hidden("#detail")
    wait_until_back(page)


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
    assert "".join(page.locator("#history .annotation").all_text_contents()).count("▲") == 2
    assert "torch 2.13.0 → 2.14.0" in page.locator("#history .annotation").all_text_contents()
    page.fill("#filter", "change=slower")
    assert column(page, "engine") == ["tf-xla"] * 2


def test_the_first_screen_has_the_answer_and_the_bad_news(nine):
    nine.evaluate("scrollTo(0, 0)")
    expect(nine.locator("#answers li").nth(2)).to_be_in_viewport(ratio=1)
    overall, first = nine.locator("#answers li").all_inner_texts()[:2]
    assert re.match(r"Overall\s+pt is fastest\.\s+pt-script takes 1\.10x the time of pt", overall)
    assert re.match(r"layernorm\s+pt is fastest\.\s+pt-script takes 44\.0 ms, 1\.10x", first)
    expect(nine.get_by_role("link", name="1 failed, 26 regressions")).to_be_in_viewport()
    news = "It began in tuesday and still holds. Changed in tuesday: MALLOC_ARENA_MAX unset → 1"
    assert news in nine.inner_text("#summary")
    assert nine.locator("#runs td:last-child").all_inner_texts()[1] == "MALLOC_ARENA_MAX unset → 1"


def test_the_slowest_ops_stand_side_by_side(nine):
    assert nine.locator("#profiles h3").all_inner_texts() == list(ENGINES)
    ours, theirs = drawn(nine, "#profiles li:first-child .bar")[:2]
    assert ours["top"] == theirs["top"] and ours["right"] < theirs["left"]
    assert theirs["width"] / ours["width"] == pytest.approx(2, rel=0.01)
    assert nine.inner_text("#profiles li").split("\n") == [
        "aten::mul",
        "10.0 ms",
        "2 calls · [8, 32]",
    ]


def test_nine_engines_have_nine_colours_in_the_readers_theme(nine):
    bars = "#sides .bars:last-child .point path"
    assert len(set(styles(nine, bars, "fill")[:9])) == 9
    assert styles(nine, "body", "backgroundColor") == ["rgb(255, 255, 255)"]


@pytest.mark.full
def test_the_page_and_its_charts_turn_dark_with_the_reader(show):
    page = show(nine_slowing_down()[0])
    page.emulate_media(color_scheme="dark")
    (paper,) = styles(page, "body", "backgroundColor")
    assert contrast(paper, "rgb(0, 0, 0)") < 1.5
    expect(page.locator("#sides .main-svg").first).to_have_css("background-color", paper)
    texts = styles(page, "h1, .about, a, .link, td", "color") + styles(page, "#sides text", "fill")
    assert min(contrast(paper, colour) for colour in texts) > 4.5
    bars = set(styles(page, "#sides .bars:last-child .point path", "fill"))
    assert len(bars) == 9 and min(contrast(paper, colour) for colour in bars) > 3
    assert set(styles(page, "nav, dialog, td:first-child", "backgroundColor")[:3]) == {paper}


def step_labels(page):
    labels = page.locator("#history .annotation-text").all_text_contents()
    boxes = drawn(page, "#history .annotation-text")
    assert not any(overlap(a, b) for a, b in combinations(boxes, 2))
    return sorted(label.split()[1] for label in labels if label.startswith("▲"))


def test_step_labels_name_their_engine_and_do_not_overprint(nine):
    assert step_labels(nine) == sorted(ENGINES)


def test_a_zoomed_axis_keeps_its_ticks(nine):
    ticks = nine.locator("#change .xtick")
    before = ticks.all_text_contents()
    area = nine.locator("#change .nsewdrag").first
    area.scroll_into_view_if_needed()
    box = area.bounding_box()
    x, y = box["x"] + box["width"] * 0.55, box["y"] + box["height"] / 2
    nine.mouse.move(x, y)
    nine.mouse.down()
    nine.mouse.move(x + 40, y)
    nine.mouse.up()
    expect(ticks.nth(2)).to_have_text(re.compile(r"^1\.0\d+\u00d7$"))
    assert len(set(ticks.all_text_contents())) == ticks.count()
    nine.locator("#change [data-title='Reset axes']").click()
    expect(ticks).to_have_text(before)


@pytest.mark.full
def test_zoomed_ticks_are_in_the_axiss_unit_and_at_their_values(show):
    page = show(run(sweep()))
    ranges = "{'xaxis.range': [5.5, 5.8], 'yaxis.range': [1.1, 1.2]}"
    page.evaluate(
        f"Plotly.relayout(document.querySelector('#sweeps .plot'), {ranges}).then(() => 0)"
    )
    expect(page.locator("#sweeps .xtick")).to_have_text([f"{n} KiB" for n in range(350, 601, 50)])
    expect(page.locator("#sweeps .ytick")).to_have_text(["13", "13.5", "14", "14.5", "15", "15.5"])
    assert (
        page.evaluate("document.querySelector('#sweeps .plot').layout.xaxis.tickvals[0]")
        == 350 * 1024
    )


def test_the_keyboard_keeps_its_place(nine):
    press(nine.locator("#sides").get_by_role("button", name="Time"))
    assert focused(nine) == "Time"
    press(nine.locator("#sides").get_by_role("button", name="Bandwidth"))
    for label, sign in (("Next chart", "\u203a"), ("Previous chart", "\u2039")):
        for _ in range(3):
            press(nine.locator("#profiles").get_by_label(label))
        assert focused(nine) == sign
    press(nine.get_by_role("button", name="Show all in the table").first)
    assert nine.inner_text("#count") == "26 of 27"
    nine.keyboard.press("Tab")
    expect(nine.locator("#filter")).to_be_focused()
    press(nine.locator("#more"))
    expect(nine.locator("#table tbody button").nth(25)).to_be_focused()


def test_back_restores_the_filter_and_closes_a_case(nine):
    def back():
        nine.evaluate("history.back()")

    nine.fill("#filter", "jax")
    press(nine.get_by_role("button", name="Show all in the table").first)
    press(nine.locator("#table tbody button").first)
    assert "aten::mul" in nine.inner_text("#detail")
    back()
    expect(nine.locator("#detail")).to_be_hidden()
    assert nine.input_value("#filter") == "change=regressed"
    expect(nine.locator("#table tbody button").first).to_be_focused()
    back()
    expect(nine.locator("#filter")).to_have_value("jax")
    assert column(nine, "engine") == ["jax"] * 3


@pytest.mark.full
def test_history_has_no_dead_steps_and_survives_links_and_a_reload(show):
    page = show(split_winner())
    page.fill("#filter", "big")
    page.get_by_role("link", name="Environment").click()
    page.get_by_role("button", name="tiny", exact=True).click()
    assert page.inner_text("#detail-title") == "tiny, numpy"
    page.reload()
    assert (page.is_visible("#detail"), page.input_value("#filter")) == (True, "big")
    page.keyboard.press("Escape")
    wait_until_back(page)
    page.go_back()
    assert not page.url.endswith("#environment")
    assert (page.is_visible("#detail"), page.input_value("#filter")) == (False, "big")


def test_the_filter_takes_a_list_and_hints_when_nothing_matches(nine):
    for text in ("engine=pt,jax", "engine=pt, JAX"):
        nine.fill("#filter", f"layernorm {text}")
        assert (column(nine, "engine"), nine.inner_text("#hint")) == (["pt", "jax"], "")
    nine.fill("#filter", "backend=pt")
    assert re.search("keys: benchmark, N, .*engine, .*status", nine.inner_text("#hint"))
    nine.fill("#filter", "mode=fwd engine=torch")
    assert nine.inner_text("#hint").endswith(f"The values of engine are {', '.join(ENGINES)}.")


def test_failed_cases_can_come_first(nine):
    assert "error" not in column(nine, "time")
    press(nine.locator("#failed-first"))
    assert column(nine, "time")[:2] == ["error", "40.0 ms"]
    press(nine.locator("#failed-first"))
    assert "error" not in column(nine, "time")


@pytest.mark.full
def test_steps_stay_apart_on_a_phone(show):
    page = show(*nine_slowing_down())
    turn_to_phone(page)
    page.wait_for_timeout(500)
    assert step_labels(page) == sorted(ENGINES)


@pytest.mark.full
@pytest.mark.parametrize("engines", [["pt"], ["pt", "tf"]])
def test_long_names_stay_different_and_wide_ones_leave_the_figures_on_a_phone(show, engines):
    names = ["x" * 150 + op + "y" * 150 for op in ("relu", "gelu")] + ["形" * 26, "W" * 26]
    lines = [compared([record(benchmark=name, engine=e) for e in engines]) for name in names]
    page = show(run([each for line in lines for each in line]))
    for _ in ("laptop", "phone"):
        texts = "".join(page.locator("#sides svg text").all_text_contents())
        assert "relu" in texts and "gelu" in texts and "…" in texts
        assert texts.count("50.0 ms · 10.7 GB/s") == 4 * len(engines)
        (plot,) = drawn(page, "#sides .plot")
        boxes = drawn(page, "#sides .annotation-text, #sides .ytick text, #sides .y2tick text")
        assert all(plot["left"] <= box["left"] and box["right"] <= plot["right"] for box in boxes)
        turn_to_phone(page)


def test_users_text_stays_text(show):
    short = "<i>x</i>&lt;$a$%{y}"
    text = (
        short + "</script><!--<script><img src=x class=planted>\"'{{7*7}}\u2028\udcff" + "w" * 200
    )
    said = {
        "notes": (text,),
        "flags": (text,),
        "profile": (replace(profile(1.0)[0], name=text, shapes=text),),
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
    records += compared([record(benchmark=text, engine=e, **said) for e in ("tf", short)])
    page = show(*[run(records, label=text, commit=text)] * 2)
    page.locator("#table tbody button").first.click()

    assert page.title().startswith(short + "</script>")
    for section in ("answers", "profiles", "summary", "cases", "environment", "detail"):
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
