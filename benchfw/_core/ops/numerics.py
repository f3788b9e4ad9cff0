"""What the NumPy bodies of several groups of ops have in common."""

from typing import TYPE_CHECKING, Any

from benchfw._core.dtypes import dtype_name
from benchfw._core.errors import Unsupported
from benchfw._core.ops.arguments import Margins, cropping
from benchfw._core.specs import Tensor

if TYPE_CHECKING:
    import numpy as np


def numpy_dtype(dtype: object) -> "np.dtype[Any]":
    if dtype_name(dtype) == "bfloat16":
        raise Unsupported("NumPy has no bfloat16")
    return np.dtype(dtype_name(dtype))


def converted(x: Tensor, dtype: object) -> Tensor:
    """For an op's optional `dtype`."""
    return x if dtype is None else x.astype(numpy_dtype(dtype), copy=False)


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


def padded(x: Tensor, margins: Margins, value: float = 0) -> Tensor:
    """With margins on the last dimensions. A negative one crops."""
    index, margins = cropping([(0, 0)] * (x.ndim - len(margins)) + margins)
    return np.pad(x[index], margins, constant_values=value) if any(map(any, margins)) else x[index]
