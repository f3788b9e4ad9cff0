"""The page's first screen, in a real browser."""

from dataclasses import replace

import pytest
from browser import expect
from factories import ENGINES, compared, record, run
from report_samples import (
    explained,
    faulting_sweep,
    model_on_two_engines,
    model_op,
    model_run,
    race_of_ways,
    races,
    revisions,
)

from benchfw._reports.text.table import table


def flat(text):
    return " ".join(text.split())


def model_on_a_busy_machine():
    """Its op alone takes longer than the whole pass."""
    times = [("pt", 32e4), ("jax", 32e3)]
    ops = [model_op("gelu_2", us, 1.6, engine=e, flags=("busy",)) for e, us in times]
    return model_run(*compared(ops))


def nine_alike():
    return run(compared([record(100.0 - 0.1 * n, engine=e) for n, e in enumerate(ENGINES)]))


FIRST_SCREENS = {
    "race": (races, ["chunked is fastest", "rows=512 won, and rows=256 is as good"]),
    "git": (
        revisions,
        [
            "the working tree is as fast as HEAD~1",
            "HEAD~1 is 27c81577f27a",
            ". is the working tree",
        ],
    ),
    "model": (model_on_two_engines, ["net", "A pass takes 200 ms", "linear in mlp.fc2"]),
    "busy model": (model_on_a_busy_machine, ["add up to 1.60x the pass", "flagged busy"]),
    "page faults": (faulting_sweep, ["pt is fastest", "flagged page-faults, at up to 50%"]),
    "nine engines": (nine_alike, ["pt-script and pt are fastest", "the time of pt"]),
    "fastest": (race_of_ways, ["openvino bfloat16, 30.0 ms"]),
    "why": (explained, ["bound by memory", "Best remedy: channels-last"]),
}


@pytest.mark.parametrize(("make", "phrases"), FIRST_SCREENS.values(), ids=FIRST_SCREENS)
def test_a_phones_first_screen_answers_the_question_in_the_terminals_words(show, make, phrases):
    page = show(make(), width=390)
    for phrase in phrases:
        expect(page.locator("#answers").get_by_text(phrase).first).to_be_in_viewport(ratio=1)
    printed = flat(table(make()))
    sentences = page.locator("#answers :is(strong, .but, .warning)").all_inner_texts()
    assert sentences and [each for each in sentences if flat(each) not in printed] == []
    assert "would save" not in page.inner_text("main") and " more" not in page.inner_text(
        "#answers"
    )


def test_a_models_answer_outlasts_a_later_run_and_opens_its_op(show):
    later = run([record(flags=("busy",))], label="tuesday")
    page = show(model_on_two_engines(), replace(later, info=replace(later.info, planned=2)))
    expect(page.get_by_role("heading", name="net (monday)")).to_be_in_viewport()
    assert page.locator("#answers .warning").all_inner_texts()[0].startswith("Incomplete: 1 of 2")
    page.get_by_role("button", name="Largest share").click()
    expect(page.locator("#detail-title")).to_contain_text("linear in mlp.fc2")
