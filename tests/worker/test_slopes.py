"""Finite differences at the edge of float64's range."""

import numpy as np
import pytest

from benchfw._verify.slopes import Slopes


def unconfirmed(slope, offset, gradient):
    def forward(xs):
        return [slope * xs[0] + offset]

    x = np.linspace(1, 2, 16)
    with np.errstate(all="ignore"):
        slopes = Slopes(forward, [x], [np.ones(16)], ("float64", "float64"), slow=False)
        return slopes.unconfirmed({0: np.full(16, gradient)}, {0: "x"})


def test_an_ordinary_gradient_is_confirmed():
    assert unconfirmed(3.0, 0.0, 3.0) == []


@pytest.mark.parametrize(("slope", "offset", "gradient"), [(3.0, 0, 1e200), (1e190, 1e200, 1e150)])
def test_a_norm_that_overflows_confirms_no_wrong_gradient(slope, offset, gradient):
    assert unconfirmed(slope, offset, gradient) == ["x"]
