"""Opens the page in Chromium, and reads it as a person would."""

import re
from contextlib import contextmanager

import pytest

from benchfw._reports.charts.scene import Scene
from benchfw._reports.html.page import render_page

LAPTOP, PHONE = 1280, 360


@contextmanager
def showing(chromium, tmp_path):
    """Opens runs as a page; the test fails if the page complains or asks for anything."""
    context = chromium.new_context(offline=True)
    problems = []

    def show(*runs, width=LAPTOP):
        file = tmp_path / "report.html"
        file.write_bytes(render_page(Scene([("run.jsonl", made) for made in runs])))
        page = context.new_page()
        page.set_viewport_size({"width": width, "height": 800})
        page.on("pageerror", lambda error: problems.append(str(error)))
        page.on("console", lambda m: m.type in ("error", "warning") and problems.append(m.text))
        page.on("request", lambda r: r.url == file.as_uri() or problems.append(r.url))
        page.goto(file.as_uri())
        return page

    yield show
    context.close()
    assert not problems


def expect(locator):
    from playwright.sync_api import expect

    return expect(locator)


def focused(page):
    return page.evaluate("document.activeElement.textContent")


def press(locator):
    locator.focus()
    locator.page.keyboard.press("Enter")


def wait_until_back(page):
    """Closing a case takes its step off the browser's history, a moment later."""
    for _ in range(100):
        if page.evaluate("history.state.open") is None:
            return
        page.wait_for_timeout(50)
    pytest.fail("the closed case is still the current step")


def styles(page, selector, name):
    return page.eval_on_selector_all(
        selector, "(all, name) => all.map(e => getComputedStyle(e)[name])", name
    )


def overlap(a, b):
    across = min(a["right"], b["right"]) - max(a["left"], b["left"])
    return min(across, min(a["bottom"], b["bottom"]) - max(a["top"], b["top"])) > 0


def contrast(*colours):
    """WCAG's ratio, of two colours as `rgb(...)`."""

    def luminance(colour):
        channels = (int(value) / 255 for value in re.findall(r"\d+", colour)[:3])
        linear = (c / 12.92 if c < 0.04045 else ((c + 0.055) / 1.055) ** 2.4 for c in channels)
        return sum(c * share for c, share in zip(linear, (0.2126, 0.7152, 0.0722), strict=True))

    darker, lighter = sorted(map(luminance, colours))
    return (lighter + 0.05) / (darker + 0.05)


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


def texts(page, selector):
    """Of what is in a chart; waits for the first."""
    page.wait_for_selector(selector, state="attached")
    return page.locator(selector).all_text_contents()


def bars(page, section):
    """Each bar's name and figures, from the top."""
    names, figures = (texts(page, f"#{section} .{axis}tick") for axis in ("y", "y2"))
    return list(zip(names, figures, strict=True))


def facts(page, selector):
    """A list of names and values, such as a case's details."""
    names, values = (page.locator(f"{selector} {tag}").all_inner_texts() for tag in ("dt", "dd"))
    return dict(zip(names, values, strict=True))


def case_details(page, row):
    """Opens the case in that row of the table, and closes it again."""
    page.locator("#table tbody button").nth(row).click()
    found = facts(page, "#detail")
    page.keyboard.press("Escape")
    wait_until_back(page)
    return found
