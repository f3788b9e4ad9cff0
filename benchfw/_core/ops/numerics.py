"""What the NumPy bodies of several groups of ops have in common."""

from typing import TYPE_CHECKING, Any

from benchfw._core.dtypes import dtype_name
from benchfw._core.errors import Unsupported
from benchfw._core.specs import Tensor

if TYPE_CHECKING:
    import numpy as np


def numpy_dtype(dtype: object) -> "np.dtype[Any]":
    if dtype_name(dtype) == "bfloat16":
        raise Unsupported("NumPy has no bfloat16")
    return np.dtype(dtype_name(dtype))


def wide(x: Tensor) -> Tensor:
    """float16 overflows in long sums, and BLAS does not take it."""
    return x.astype(np.float32) if x.dtype == np.float16 else x


def like(y: Tensor, x: Tensor) -> Tensor:
    return y.astype(x.dtype, copy=False)


def softmax_along(x: Tensor, dim: int) -> Tensor:
    y = np.exp(wide(x) - x.max(dim, keepdims=True))
    y /= y.sum(dim, keepdims=True)
    return like(y, x)


def affine(y: Tensor, weight: Tensor, bias: Tensor, trailing: int = 0) -> Tensor:
    """Scale and shift `y` in place, along the dimension that has `trailing` others after it."""
    index = (..., *[None] * trailing)
    if weight is not None:
        y *= weight[index]
    if bias is not None:
        y += bias[index]
    return y
