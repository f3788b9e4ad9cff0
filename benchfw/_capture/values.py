"""What a replay keeps of a tensor's values."""

from dataclasses import dataclass

import numpy as np
import torch

from benchfw._core.specs import Tensor
from benchfw.engines._framework import Array

_SAMPLE = 1 << 16
#: Floats with no more distinct values than this are masks or constants.
_FEW = 4
#: Beyond this, a value among others is a mask's.
_MASKED = 1e8


@dataclass(frozen=True)
class Span:
    """Values that are drawn evenly from a range."""

    low: float
    width: float


Values = Array | Span


def values_of(x: Tensor) -> Values:
    """Indices and masks stay as they are, since they decide what an op reads.

    Other floats get a range with their mean and deviation, cut to what they really reach, so that
    a variance stays positive and a probability below 1.
    """
    if x.is_floating_point() or x.is_complex():
        places = np.random.default_rng(0).integers(0, x.numel(), _SAMPLE)
        some = (
            x.flatten() if x.numel() <= _SAMPLE else x.take(torch.from_numpy(places).to(x.device))
        )
        sample = (
            some.real.double().numpy(force=True)
            if x.is_complex()
            else some.double().numpy(force=True)
        )
        ordinary = sample[np.abs(sample) < _MASKED]
        if len(np.unique(ordinary)) > _FEW:
            mean, reach = ordinary.mean(), 3**0.5 * ordinary.std()
            low, high = max(ordinary.min(), mean - reach), min(ordinary.max(), mean + reach)
            return Span(float(low), float(0.99 * (high - low)))
    return np.array(array_of(x))


def array_of(x: Tensor) -> Array:
    """It may share `x`'s memory. NumPy has no bfloat16, so that becomes float32."""
    return (x.float() if x.dtype is torch.bfloat16 else x).numpy(force=True)
