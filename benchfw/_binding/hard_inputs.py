"""Inputs on which kernels go wrong, each kind as a change to an input's spec."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from benchfw._binding.values import has_fractions
from benchfw._core.errors import Unsupported
from benchfw._core.specs import Distribution, TensorSpec
from benchfw._protocol import Hard

#: The least and the largest value that an input may take.
Span = tuple[float, float]

_VALUES: dict[Hard, Callable[[TensorSpec, Span], TensorSpec]] = {
    Hard.MIXED_SIGNS: lambda spec, span: spec - sum(span) / 2,
    Hard.NEGATIVE: lambda spec, span: spec - span[1],
    # Beyond 89, exp overflows in float32.
    Hard.LARGE: lambda spec, _: spec * 128,
    # A variance then lies below the usual epsilon.
    Hard.TINY: lambda spec, _: spec / 1024,
}
_UNSCALED: dict[Distribution, Span] = {Distribution.UNIFORM: (0, 1), Distribution.NORMAL: (-5, 5)}


def hardened(specs: Sequence[TensorSpec], hard: Hard) -> list[TensorSpec]:
    """Raises `Unsupported` if no input can take other values."""
    if hard is Hard.STRIDED:
        return list(map(_strided, specs))
    spans = {spec: span for spec in specs if (span := _span(spec))}
    if not spans:
        raise Unsupported("none of its inputs is floats that are drawn at random")
    return [
        _keeping_zeros(_VALUES[hard](spec, spans[spec])) if spec in spans else spec
        for spec in specs
    ]


def _keeping_zeros(spec: TensorSpec) -> TensorSpec:
    """Keep the zeros that the user's code draws, which may be structure, as in a triangle."""
    if (redraw := spec.redraw) is None:
        return spec

    def values(seed: int) -> object:
        drawn = redraw(seed)
        return np.where(drawn == 0, drawn, drawn * spec.scale + spec.shift)

    return replace(spec, redraw=values, scale=1.0, shift=0.0)


def _span(spec: TensorSpec) -> Span | None:
    """An input's range. None for indices, masks, constants and given arrays, which stay."""
    if not spec.is_differentiable:
        return None
    if ends := _UNSCALED.get(spec.distribution):
        low, high = sorted(end * spec.scale + spec.shift for end in ends)
        return low, high
    if spec.redraw is None:
        return None
    first, second = np.array(spec.redraw(0)), spec.redraw(1)
    if not has_fractions(first) or np.array_equal(first, second):
        return None
    finite = first.real[np.isfinite(first)]
    low, high = float(finite.min(initial=np.inf)), float(finite.max(initial=-np.inf))
    margin = (high - low) / 4  # Another draw may reach further.
    return (low - margin, high + margin) if finite.size else None


def _strided(spec: TensorSpec) -> TensorSpec:
    """Every other element of rows that are also padded."""
    if spec.strides or not spec.shape:
        return spec
    stored = [*spec.shape[:-1], 2 * spec.shape[-1] + 3]
    return replace(spec, strides=(*(math.prod(stored[n:]) for n in range(1, spec.ndim)), 2))
