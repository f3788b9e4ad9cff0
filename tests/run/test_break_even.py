"""After how many calls an engine has earned back the time that it took to compile."""

import time

import pytest
from own_code import own_session  # noqa: F401

import benchfw
from benchfw._results.statistics import break_even_calls


@pytest.mark.parametrize(
    ("extra_us", "baseline_us", "ratio", "calls"),
    [
        (1000, 100, 0.75, 41),  # Each further call saves 25 µs.
        (1001, 100, 0.75, 42),
        (10, 100, 0.5, 2),
        (0, 100, 0.5, 1),
        (-500, 100, 0.5, 1),
    ],
)
def test_the_calls_after_the_first_earn_back_what_that_took_more(
    extra_us, baseline_us, ratio, calls
):
    assert break_even_calls(extra_us, baseline_us, ratio) == calls


def planted_engine(label, compiling, calling):
    """It sleeps for so many seconds."""

    class Planted(benchfw.Engine):
        name, framework = label, "numpy"

        def compile(self, function, inputs):
            time.sleep(compiling)
            return (lambda *xs: time.sleep(calling) or function(*xs)) if calling else function

    return Planted


def test_only_a_faster_engine_that_compiles_breaks_even():
    engines = [
        planted_engine("baseline", compiling=0, calling=0.005),
        planted_engine("faster", compiling=0.5, calling=0),
        planted_engine("slower", compiling=0, calling=0.05),
        "numpy",
    ]
    baseline, faster, slower, eager = benchfw.run(
        lambda x: x * 2, inputs={"x": 4096}, engine=engines, mode="fwd", budget=0
    )
    assert (faster.verdict, eager.verdict) == ("faster", "faster")
    assert [row.break_even_calls for row in (baseline, slower, eager)] == [None] * 3

    def lead_us(calls):
        first = baseline.first_call_us - faster.first_call_us
        return first + (calls - 1) * baseline.us * (1 - faster.ratio)

    assert lead_us(faster.break_even_calls - 1) < 0 <= lead_us(faster.break_even_calls)
