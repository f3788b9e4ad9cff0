"""A comparison's times against its ratios."""

from dataclasses import replace

import pytest
from factories import record

from benchfw._results.agreement import in_agreement
from benchfw._results.kinds import LOOP
from benchfw._results.records import Comparison, Estimate, Verdict


def within(value, share):
    return Estimate(value, value / (1 + share), value * (1 + share))


def agreed(baseline, side, ratio):
    first, second = (replace(record(engine=e), time=t) for e, t in (("pt", baseline), ("tf", side)))
    comparison = Comparison("engine", first.case.key, ratio, Verdict.SLOWER)
    return in_agreement([first, replace(second, comparison=comparison)], LOOP)


def test_times_that_agree_stay_as_they_are():
    first, second = agreed(within(100, 0.1), within(103, 0.1), within(1.02, 0.02))
    assert (first.us, second.us, second.notes) == (100, 103, ())


def test_the_time_that_is_known_less_well_gives_way_within_its_interval():
    rough, sharp = within(712, 0.08), within(708, 0.01)
    first, second = agreed(rough, sharp, within(1.02, 0.005))
    assert (first.us, second.us) == (pytest.approx(708 / 1.02, rel=0.001), 708)
    assert (first.time.low, first.time.high, second.notes) == (rough.low, rough.high, ())


def test_a_row_says_why_where_the_intervals_leave_no_room():
    first, second = agreed(within(100, 0.01), within(100, 0.01), within(1.2, 0.01))
    assert (first.us, second.us) == (100, 100)
    assert "go by the ratio" in second.notes[0]
