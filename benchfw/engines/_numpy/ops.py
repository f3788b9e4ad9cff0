"""The portable ops in NumPy, whose bodies stand in their declarations in `_core/ops`."""

from typing import ClassVar

import numpy as np

from benchfw._core.dtypes import FLOATS, dtype_name
from benchfw._core.ops import SELDOM_FUSED, Ops, numpy_bodies, pointwise
from benchfw._core.ops.numerics import numpy_dtype as numpy_dtype
from benchfw._core.specs import Tensor

#: The source of every random op's values. The checker reseeds it to repeat a draw.
RANDOM = pointwise.RANDOM = np.random.Generator(np.random.PCG64(0))


def reseed(seed: int) -> None:
    RANDOM.bit_generator.state = np.random.PCG64(seed).state


class NumPyOps(Ops):
    _title = "NumPy"
    _composed = SELDOM_FUSED | {"batch_norm", "cross_entropy", "gelu", "silu", "softmax"}
    _composed |= {"log_softmax", "logsumexp", "leaky_relu", "elu", "dropout", "interpolate"}


for _name, _body in numpy_bodies().items():
    setattr(NumPyOps, _name, _body)


class ReferenceOps(NumPyOps):
    """Every engine's reference: the same ops, except that nothing leaves float64."""

    #: The narrower floats that casts have asked for, which an engine does round to.
    casts: ClassVar[set[str]] = set()

    def cast(self, x: Tensor, dtype: object) -> Tensor:
        return _widened(x, dtype)

    def softmax(self, x: Tensor, dim: int = -1, dtype: object = None) -> Tensor:
        return super().softmax(x, dim)

    def log_softmax(self, x: Tensor, dim: int = -1, dtype: object = None) -> Tensor:
        return super().log_softmax(_widened(x, dtype), dim)

    def cumsum(self, x: Tensor, dim: int, *, dtype: object = None) -> Tensor:
        return super().cumsum(_widened(x, dtype), dim)

    def cumprod(self, x: Tensor, dim: int, *, dtype: object = None) -> Tensor:
        return super().cumprod(_widened(x, dtype), dim)

    def prod(
        self, x: Tensor, dim: int | None = None, keepdim: bool = False, *, dtype: object = None
    ) -> Tensor:
        return super().prod(_widened(x, dtype), dim, keepdim)


def _widened(x: Tensor, dtype: object) -> Tensor:
    """`x` in `dtype`, with float64 for any float."""
    if dtype is None:
        return x
    name = dtype_name(dtype)
    ReferenceOps.casts |= {name} & {"float16", "bfloat16", "float32"}
    return x.astype(np.float64 if name in FLOATS else name, copy=False)
