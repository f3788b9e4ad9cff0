"""The page's table and controls under a reader's hands, on a phone's screen."""

from dataclasses import replace

import pytest
from browser import column, drawn, expect, press, showing, sort_by, wait_until_back
from factories import compared, record, run

from benchfw._results.records import Estimate

WIDTH = 390
#: The cells of the table's first row, as far as they can be read.
READABLE = """() => [...document.querySelector("#table tbody tr").cells].slice(1)
    .filter((cell) => getComputedStyle(cell).color !== "rgba(0, 0, 0, 0)" && cell.textContent)
    .map((cell) => ({ text: cell.textContent, ...cell.getBoundingClientRect().toJSON() }))"""


def forty_sizes():
    """One comparison that is too long for one chart."""
    records = [
        record(1e3 * n, count=2, config=(n, 1, 1, 1), engine="onnxruntime" if n % 2 else "pt")
        for n in range(1, 41)
    ]
    records[0] = replace(records[0], time=Estimate(1000, 575, 1740))
    return run(compared(records, axis="N"), label="a nightly run of all sizes", planned=50)


@pytest.fixture(scope="module")
def page(chromium, tmp_path_factory):
    with showing(chromium, tmp_path_factory.mktemp("page")) as show:
        yield show(forty_sizes(), width=WIDTH)


def test_the_header_leaves_the_first_screen_to_the_answers(page):
    page.evaluate("scrollTo(0, 0)")
    assert drawn(page, "#answers h2")[0]["top"] < 180


def test_a_double_click_opens_a_case_and_closes_it_without_opening_another(page):
    link = page.locator("#table tbody button").first
    link.evaluate("e => e.scrollIntoView({ block: 'end' })")
    link.dblclick()
    assert page.is_visible("#detail")
    close = page.get_by_role("button", name="Close")
    # As if the table had a link just under the button.
    page.evaluate(
        "box => document.querySelector('#table tbody button').style = `position: fixed; "
        "left: ${box.x}px; top: ${box.y}px; width: ${box.width}px; height: ${box.height}px`",
        close.bounding_box(),
    )
    close.dblclick()
    link.evaluate("e => e.style = ''")
    assert page.is_hidden("#detail")
    wait_until_back(page)


def test_no_number_is_cut_at_either_edge_of_the_table(page):
    (frame,) = drawn(page, "#cases .scroll")
    for offset in (90, 40, 0):
        page.evaluate(
            "left => new Promise((done) => { document.querySelector('#cases .scroll').scrollLeft "
            "= left; requestAnimationFrame(() => requestAnimationFrame(done)); })",
            offset,
        )
        edges = drawn(page, "#table th")[0]["right"], frame["right"]
        cells = [cell for cell in page.evaluate(READABLE) if cell["text"] != "onnxruntime"]
        assert not [c for c in cells for edge in edges if c["left"] + 1 < edge < c["right"] - 1]
    assert "±74%" in [cell["text"] for cell in cells if cell["right"] <= frame["right"]]


def test_focus_never_goes_under_the_first_column(page):
    headings = page.locator("#table th button")
    headings.last.focus()
    for _ in range(headings.count() - 2):
        page.keyboard.press("Shift+Tab")
        (focus,), first = drawn(page, ":focus"), drawn(page, "#table th")[0]
        assert first["right"] <= focus["left"] + 1 and focus["right"] <= WIDTH


def test_a_chart_that_goes_on_from_another_has_the_baseline_too(page):
    page.locator("#sides select").select_option(index=1)
    expect(page.locator("#sides .annotation").first).to_contain_text("N=1, onnxruntime")
    assert page.text_content("#sides .plot").count("baseline") == 1


def test_a_reload_keeps_the_order_and_the_chart_and_so_does_going_back(page):
    page.get_by_role("link", name="Cases", exact=True).click()
    page.locator("#sides select").select_option(index=1)
    press(page.locator("#sides").get_by_role("button", name="Time"))
    sort_by(page, "time")
    sort_by(page, "time")
    page.click("#more")
    for step in (page.reload, page.go_back):
        step()
        assert column(page, "time") == [f"{n:#.3g} ms" for n in range(40, 0, -1)]
        assert page.inner_text("#sides figcaption strong").endswith("2 of 2")
        expect(page.locator("#sides .xtitle")).to_contain_text("time per call")


def test_a_double_click_on_a_chart_opens_its_case(page):
    page.locator("#sides select").select_option(index=1)
    page.locator("#sides").get_by_role("button", name="Time").click()
    dot = page.locator("#sides :is(.bars, .scatterlayer) .point").last
    dot.evaluate("e => e.scrollIntoView({ block: 'center' })")
    dot.hover(force=True)
    page.wait_for_selector("#sides .hovertext")
    dot.dblclick(force=True)
    assert page.is_visible("#detail") and "N=40" in page.inner_text("#detail-title")
    page.keyboard.press("Escape")
    wait_until_back(page)
