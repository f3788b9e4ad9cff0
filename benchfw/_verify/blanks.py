"""Right results that are all zeros, NaN or infinity, and so are what wrong code gives too."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from benchfw._binding.values import has_fractions
from benchfw._verify import closeness
from benchfw._verify.noise import Compute
from benchfw._verify.references import Unusable
from benchfw.engines._framework import Array

#: Powers of two, which change no rounding.
_SCALES = (-1.0, 2.0**10, -(2.0**10), 2.0**30, -(2.0**30), 2.0**-30)
_FEW = 64


def doubts(
    names: Sequence[str], right: Sequence[Array], compute: Compute, point: Sequence[Array]
) -> list[str]:
    """A sentence for each such output. `compute` gives `right` at `point`, and then any gradients.

    A small output of zeros beside other results, such as an unused loss, is not doubted.
    """
    blank = [index for index, y in enumerate(right) if _is_blank(y)]
    return [
        f"{names[index]} is not confirmed: on these inputs its right values are all zero or not "
        "finite, which wrong code gives too"
        for index in blank
        if right[index].size >= _FEW or len(blank) == len(right)
        if right[index].any() or not _is_always_zero(index, compute, point)
    ]


def _is_blank(array: Array) -> bool:
    if array.dtype.kind == "U":
        return False
    parts = closeness.sample(array, 1000), array  # The sample nearly always decides.
    return not any((np.isfinite(x) & (x != 0)).any() for x in parts)


def _is_always_zero(index: int, compute: Compute, point: Sequence[Array]) -> bool:
    """Whether an output stays zero when the inputs are scaled, as a sum of centred values does.

    False if an input holds only whole numbers: a mask or a weight of zeros may be the cause.
    """
    if not all(map(has_fractions, point)):
        return False
    with suppress(Unusable):
        return not any(compute([x * scale for x in point])[index].any() for scale in _SCALES)
    return False
