import pytest

from benchfw._reports import numbers
from benchfw._results.records import Estimate


@pytest.mark.parametrize(
    ("function", "value", "text"),
    [
        (numbers.significant, 0.012345, "0.0123"),
        (numbers.significant, 12, "12.0"),
        (numbers.significant, 99.96, "100"),
        (numbers.significant, 12345, "12,300"),
        (numbers.significant, 1e12, "1.00e+12"),
        (numbers.duration, 0.25, "250 ns"),
        (numbers.duration, 999.7, "1.00 ms"),
        (numbers.duration, 1.04e7, "10.4 s"),
        (numbers.percent, 0.0001, "<0.1%"),
        (numbers.percent, 0.0234, "2.3%"),
        (numbers.percent, 0.431, "43%"),
        (numbers.factor, 0.996, "0.996"),
        (numbers.factor, 0.714, "0.71"),
        (numbers.factor, 1.049, "1.05"),
        (numbers.byte_size, 3 * 2**29, "1.50 GiB"),
        (numbers.margin, Estimate(100, 80, 125), "±25%"),
        (numbers.points, Estimate(0.072, 0.066, 0.079), "±0.7%"),
        (numbers.points, Estimate(0.15, 0.03, 0.94), "+79%"),
        (numbers.margin, Estimate(90, 10, 810), "+800%"),
    ],
)
def test_figures(function, value, text):
    assert function(value) == text


def test_times_share_a_unit_unless_far_apart():
    assert list(map(numbers.durations([900, 45_000]), [900, 45_000])) == ["0.900 ms", "45.0 ms"]
    assert list(map(numbers.durations([2, 1e7]), [2, 1e7])) == ["2.00 µs", "10.0 s"]
