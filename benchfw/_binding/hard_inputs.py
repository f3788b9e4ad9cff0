"""Inputs on which kernels go wrong, each kind as a change to an input's spec."""

import math
from collections.abc import Callable
from dataclasses import replace

from benchfw._core.specs import Distribution, TensorSpec
from benchfw._protocol import Hard

Change = Callable[[TensorSpec], TensorSpec]


def _drawn_floats(change: Change) -> Change:
    """Indices, masks and the user's own arrays keep their values."""
    drawn = (Distribution.UNIFORM, Distribution.NORMAL)
    return lambda spec: (
        change(spec) if spec.is_differentiable and spec.distribution in drawn else spec
    )


def _centred(spec: TensorSpec) -> TensorSpec:
    return replace(spec, shift=-spec.scale / 2 if spec.distribution is Distribution.UNIFORM else 0)


def _negative(spec: TensorSpec) -> TensorSpec:
    reach = 1 if spec.distribution is Distribution.UNIFORM else 5
    return replace(spec, scale=abs(spec.scale), shift=-reach * abs(spec.scale))


def _strided(spec: TensorSpec) -> TensorSpec:
    """Every other element of rows that are also padded."""
    if spec.strides or not spec.shape:
        return spec
    stored = [*spec.shape[:-1], 2 * spec.shape[-1] + 3]
    return replace(spec, strides=(*(math.prod(stored[n:]) for n in range(1, spec.ndim)), 2))


HARD_INPUTS: dict[Hard, Change] = {
    Hard.MIXED_SIGNS: _drawn_floats(_centred),
    Hard.NEGATIVE: _drawn_floats(_negative),
    # Beyond 89, exp overflows in float32.
    Hard.LARGE: _drawn_floats(lambda spec: spec * 128),
    # A variance then lies below the usual epsilon.
    Hard.TINY: _drawn_floats(lambda spec: spec / 1024),
    Hard.STRIDED: _strided,
}
