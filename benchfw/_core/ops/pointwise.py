"""Functions of one tensor, element by element."""

import math
from typing import TYPE_CHECKING, Any

from benchfw._core.ops.arguments import choice, keep_rate
from benchfw._core.ops.declaring import MATRIX, case
from benchfw._core.ops.numerics import like, wide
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

    @case(MATRIX)
    def expm1(self, x: Tensor) -> Tensor:
        """`exp(x) - 1`, accurate near zero."""
        return np.expm1(x)

    @case(MATRIX, call=lambda o, x: o.log1p(x * x))
    def log1p(self, x: Tensor) -> Tensor:
        """`log(1 + x)`, accurate near zero."""
        return np.log1p(x)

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
    def relu(self, x: Tensor, inplace: bool = False) -> Tensor:
        """`max(x, 0)`. `inplace` lets PyTorch write the result into `x`."""
        return np.maximum(x, 0)

    @case(MATRIX, call=lambda o, x: o.leaky_relu(x, 0.3))
    def leaky_relu(self, x: Tensor, negative_slope: float = 0.01, inplace: bool = False) -> Tensor:
        """`x` where it is positive, else `negative_slope * x`."""
        return np.where(x > 0, x, x * negative_slope)

    @case(MATRIX, call=lambda o, x: (o.elu(x), o.elu(x, 0.5)))
    def elu(self, x: Tensor, alpha: float = 1.0, inplace: bool = False) -> Tensor:
        """`x` where it is positive, else `alpha * (exp(x) - 1)`."""
        return np.where(x > 0, x, alpha * np.expm1(np.minimum(x, 0)))

    @case(MATRIX)
    def silu(self, x: Tensor, inplace: bool = False) -> Tensor:
        """`x * sigmoid(x)`."""
        return x * _sigmoid(x)

    @case(MATRIX)
    def softplus(self, x: Tensor, beta: float = 1, threshold: float = 20) -> Tensor:
        """`log(1 + exp(beta * x)) / beta`, or `x` where `beta * x` is above `threshold`."""
        if beta == 1 and threshold >= 20:  # From there on, the two are within 2e-9.
            return np.logaddexp(x, 0)
        y = wide(x) * beta
        return np.where(y > threshold, x, like(np.logaddexp(y, 0) / beta, x))

    @case(MATRIX)
    @case(MATRIX, call=lambda o, x: o.gelu(x, approximate="tanh"))
    def gelu(self, x: Tensor, approximate: str = "none") -> Tensor:
        """`x * (1 + erf(x / sqrt(2))) / 2`, or with `approximate="tanh"` GPT-2's form of it."""
        if choice("approximate", approximate, "none", "tanh") == "tanh":
            y = wide(x)
            inner = math.sqrt(2 / math.pi) * (y + 0.044715 * y * y * y)
            return like(y * (1 + np.tanh(inner)) / 2, x)
        return x * (1 + _erf(x * math.sqrt(0.5))) / 2

    # Its case is conformance_random.
    def rand_like(self, x: Tensor) -> Tensor:
        """Uniform values in [0, 1) of `x`'s shape and dtype, new on every call."""
        return like(RANDOM.random(x.shape, np.promote_types(x.dtype, np.float32)), x)

    # Its case in training is conformance_random.
    @case(MATRIX, call=lambda o, x: o.dropout(x, 0.25, training=False) * 2)
    def dropout(
        self, x: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False
    ) -> Tensor:
        """In training, zero each element with probability `p`, and divide the rest by `1 - p`."""
        if (rate := keep_rate(p, training)) == 1:
            return x
        kept = RANDOM.random(x.shape, np.float32) < rate
        return like(wide(x) * kept / (rate or 1), x)
