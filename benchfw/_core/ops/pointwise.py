"""Functions of one tensor, element by element."""

import math
from typing import TYPE_CHECKING, Any

from benchfw._core.ops.declaring import MATRIX, case
from benchfw._core.ops.numerics import like
from benchfw._core.specs import Tensor

if TYPE_CHECKING:
    import numpy as np

#: The source of every random op's values. `engines/_numpy/ops.py` sets it.
RANDOM: Any = None


def _erf(x: Tensor) -> Tensor:
    try:
        from scipy.special import erf
    except ImportError:  # Another interpreter may have NumPy alone.
        return like(np.vectorize(math.erf, otypes=[float])(x), x)
    return like(erf(x), x)


def _sigmoid(x: Tensor) -> Tensor:
    return 1 / (1 + np.exp(-x))


class Pointwise:
    @case(MATRIX)
    def exp(self, x: Tensor) -> Tensor:
        """The exponential."""
        return np.exp(x)

    @case(MATRIX, call=lambda o, x: o.log(x * x + 1))
    def log(self, x: Tensor) -> Tensor:
        """The natural logarithm."""
        return np.log(x)

    @case(MATRIX, call=lambda o, x: o.sqrt(x * x + 1))
    def sqrt(self, x: Tensor) -> Tensor:
        """The square root."""
        return np.sqrt(x)

    @case(MATRIX, call=lambda o, x: o.rsqrt(x * x + 1))
    def rsqrt(self, x: Tensor) -> Tensor:
        """One over the square root."""
        return 1 / np.sqrt(x)

    @case(MATRIX)
    def erf(self, x: Tensor) -> Tensor:
        """The error function."""
        return _erf(x)

    @case(MATRIX)
    def sin(self, x: Tensor) -> Tensor:
        """The sine."""
        return np.sin(x)

    @case(MATRIX)
    def cos(self, x: Tensor) -> Tensor:
        """The cosine."""
        return np.cos(x)

    @case(MATRIX)
    def tanh(self, x: Tensor) -> Tensor:
        """The hyperbolic tangent."""
        return np.tanh(x)

    @case(MATRIX)
    def sigmoid(self, x: Tensor) -> Tensor:
        """`1 / (1 + exp(-x))`."""
        return _sigmoid(x)

    @case(MATRIX)
    def relu(self, x: Tensor) -> Tensor:
        """`max(x, 0)`."""
        return np.maximum(x, 0)

    @case(MATRIX)
    def silu(self, x: Tensor) -> Tensor:
        """`x * sigmoid(x)`."""
        return x * _sigmoid(x)

    @case(MATRIX)
    def softplus(self, x: Tensor) -> Tensor:
        """`log(1 + exp(x))`."""
        return np.logaddexp(x, 0)

    @case(MATRIX)
    def gelu(self, x: Tensor) -> Tensor:
        """The exact GELU, `x * (1 + erf(x / sqrt(2))) / 2`."""
        return x * (1 + _erf(x * math.sqrt(0.5))) / 2

    # Its case is conformance_random.
    def rand_like(self, x: Tensor) -> Tensor:
        """Uniform values in [0, 1) of `x`'s shape and dtype, new on every call."""
        return like(RANDOM.random(x.shape, np.promote_types(x.dtype, np.float32)), x)
