"""The portable ops in NumPy. In float64 they are the reference for every engine."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, ClassVar

import numpy as np

from benchfw._core.dtypes import FLOATS, dtype_name
from benchfw._core.errors import Unsupported
from benchfw._core.ops import Dims, Ops
from benchfw._core.specs import Tensor

#: The source of every random op's values. The checker reseeds it to repeat a draw.
RANDOM = np.random.Generator(np.random.PCG64(0))


def reseed(seed: int) -> None:
    RANDOM.bit_generator.state = np.random.PCG64(seed).state


def numpy_dtype(dtype: object) -> np.dtype[Any]:
    if dtype_name(dtype) == "bfloat16":
        raise Unsupported("NumPy has no bfloat16")
    return np.dtype(dtype_name(dtype))


def _wide(x: Tensor) -> Tensor:
    """float16 overflows in long sums, and BLAS does not take it."""
    return x.astype(np.float32) if x.dtype == np.float16 else x


def _like(y: Tensor, x: Tensor) -> Tensor:
    return y.astype(x.dtype, copy=False)


def _axes(dims: Dims) -> int | tuple[int, ...] | None:
    return dims if dims is None or isinstance(dims, int) else tuple(dims)


def _erf(x: Tensor) -> Tensor:
    try:
        from scipy.special import erf
    except ImportError:  # Another interpreter may have NumPy alone.
        return _like(np.vectorize(math.erf, otypes=[float])(x), x)
    return _like(erf(x), x)


def _sigmoid(x: Tensor) -> Tensor:
    return 1 / (1 + np.exp(-x))


def _softmax(x: Tensor, dim: int) -> Tensor:
    y = np.exp(_wide(x) - x.max(dim, keepdims=True))
    y /= y.sum(dim, keepdims=True)
    return _like(y, x)


def _standardise(x: Tensor, axes: Sequence[int], eps: float) -> Tensor:
    # NumPy sums pairwise only along contiguous memory; elsewhere float32 would lose digits.
    over = tuple(axes)
    exact = None if over == tuple(range(x.ndim - len(over), x.ndim)) else np.float64
    x = _wide(x)
    y = x - _like(x.mean(over, exact, keepdims=True), x)
    y /= np.sqrt(_like(np.square(y).mean(over, exact, keepdims=True), x) + eps)
    return y


def _affine(y: Tensor, weight: Tensor, bias: Tensor, trailing: int = 0) -> Tensor:
    """Scale and shift `y` in place, along the dimension that has `trailing` others after it."""
    index = (..., *[None] * trailing)
    if weight is not None:
        y *= weight[index]
    if bias is not None:
        y += bias[index]
    return y


def _taps(x: Tensor, height: int, width: int, stride: int) -> Iterator[tuple[int, int, Tensor]]:
    """For each place in a window, the view of NCHW `x` that passes under it."""
    rows, columns = x.shape[2] - height + 1, x.shape[3] - width + 1
    if rows < 1 or columns < 1:
        raise ValueError(f"a {height}x{width} window does not fit in {list(x.shape)}")
    for i in range(height):
        for j in range(width):
            yield i, j, x[:, :, i : i + rows : stride, j : j + columns : stride]


def _as_nchw(x: Tensor, layout: str) -> Tensor:
    return np.moveaxis(x, -1, 1) if layout == "NHWC" else x


def _as_layout(x: Tensor, layout: str) -> Tensor:
    return np.ascontiguousarray(np.moveaxis(x, 1, -1)) if layout == "NHWC" else x


def _pool(x: Tensor, size: int, stride: int, layout: str, combine: Callable[..., Tensor]) -> Tensor:
    first, *rest = (tap for _, _, tap in _taps(_as_nchw(x, layout), size, size, stride))
    y = first.copy(order="K")
    for tap in rest:
        combine(y, tap, out=y)
    return _as_layout(y, layout)


class NumPyOps(Ops):
    _title = "NumPy"
    _composed = frozenset(
        {
            "batch_norm",
            "cross_entropy",
            "gelu",
            "group_norm",
            "instance_norm",
            "layer_norm",
            "linear",
            "rms_norm",
            "scaled_dot_product_attention",
            "silu",
            "softmax",
        }
    )

    def add(self, x: Tensor, y: Tensor) -> Tensor:
        return x + y

    def sub(self, x: Tensor, y: Tensor) -> Tensor:
        return x - y

    def mul(self, x: Tensor, y: Tensor) -> Tensor:
        return x * y

    def div(self, x: Tensor, y: Tensor) -> Tensor:
        return x / y

    def pow(self, x: Tensor, y: Tensor) -> Tensor:
        return x**y

    def maximum(self, x: Tensor, y: Tensor) -> Tensor:
        return np.maximum(x, y)

    def minimum(self, x: Tensor, y: Tensor) -> Tensor:
        return np.minimum(x, y)

    def where(self, condition: Tensor, x: Tensor, y: Tensor) -> Tensor:
        return np.where(condition, x, y)

    def clamp(self, x: Tensor, min: float | None = None, max: float | None = None) -> Tensor:
        return np.clip(x, min, max)

    def abs(self, x: Tensor) -> Tensor:
        return np.abs(x)

    def exp(self, x: Tensor) -> Tensor:
        return np.exp(x)

    def log(self, x: Tensor) -> Tensor:
        return np.log(x)

    def sqrt(self, x: Tensor) -> Tensor:
        return np.sqrt(x)

    def rsqrt(self, x: Tensor) -> Tensor:
        return 1 / np.sqrt(x)

    def erf(self, x: Tensor) -> Tensor:
        return _erf(x)

    def sin(self, x: Tensor) -> Tensor:
        return np.sin(x)

    def cos(self, x: Tensor) -> Tensor:
        return np.cos(x)

    def tanh(self, x: Tensor) -> Tensor:
        return np.tanh(x)

    def sigmoid(self, x: Tensor) -> Tensor:
        return _sigmoid(x)

    def relu(self, x: Tensor) -> Tensor:
        return np.maximum(x, 0)

    def silu(self, x: Tensor) -> Tensor:
        return x * _sigmoid(x)

    def softplus(self, x: Tensor) -> Tensor:
        return np.logaddexp(x, 0)

    def gelu(self, x: Tensor) -> Tensor:
        return x * (1 + _erf(x * math.sqrt(0.5))) / 2

    def rand_like(self, x: Tensor) -> Tensor:
        return _like(RANDOM.random(x.shape, np.promote_types(x.dtype, np.float32)), x)

    def cast(self, x: Tensor, dtype: object) -> Tensor:
        return x.astype(numpy_dtype(dtype), copy=False)

    def copy(self, x: Tensor) -> Tensor:
        return x.copy(order="K")

    def sum(self, x: Tensor, dims: Dims = None, keepdim: bool = False) -> Tensor:
        if x.dtype == np.float16:
            return _like(x.sum(_axes(dims), np.float32, keepdims=keepdim), x)
        return x.sum(_axes(dims), keepdims=keepdim)

    def mean(self, x: Tensor, dims: Dims = None, keepdim: bool = False) -> Tensor:
        return x.mean(_axes(dims), keepdims=keepdim)

    def amax(self, x: Tensor, dims: Dims = None, keepdim: bool = False) -> Tensor:
        return x.max(_axes(dims), keepdims=keepdim)

    def argmax(self, x: Tensor, dim: int | None = None) -> Tensor:
        return x.argmax(dim)

    def softmax(self, x: Tensor, dim: int = -1, dtype: object = None) -> Tensor:
        return _softmax(x if dtype is None else x.astype(numpy_dtype(dtype), copy=False), dim)

    def cat(self, xs: Sequence[Tensor], dim: int = 0) -> Tensor:
        return np.concatenate(xs, dim)

    def split(self, x: Tensor, parts: int, dim: int = 0) -> Sequence[Tensor]:
        return np.split(x, parts, dim)

    def reshape(self, x: Tensor, shape: Sequence[int]) -> Tensor:
        return x.reshape(shape)

    def permute(self, x: Tensor, dims: Sequence[int]) -> Tensor:
        return x.transpose(dims)

    def contiguous(self, x: Tensor) -> Tensor:
        return np.ascontiguousarray(x)

    def gather(self, x: Tensor, index: Tensor) -> Tensor:
        return x[np.arange(len(x)), index]

    def embedding(self, index: Tensor, table: Tensor) -> Tensor:
        return np.take(table, index, 0)

    def matmul(self, x: Tensor, y: Tensor) -> Tensor:
        return _like(_wide(x) @ _wide(y), x)

    def linear(self, x: Tensor, weight: Tensor, bias: Tensor = None) -> Tensor:
        return _like(_affine(_wide(x) @ _wide(weight).T, None, bias), x)

    def conv2d(
        self,
        x: Tensor,
        weight: Tensor,
        bias: Tensor = None,
        stride: int = 1,
        padding: int = 0,
        groups: int = 1,
        layout: str = "NCHW",
    ) -> Tensor:
        image = _wide(_as_nchw(x, layout))
        if padding:
            image = np.pad(image, [(0, 0), (0, 0), (padding, padding), (padding, padding)])
        out, per_group, height, width = weight.shape
        kernels = _wide(weight).reshape(groups, out // groups, per_group, height, width)
        y: Tensor = 0
        for i, j, tap in _taps(image, height, width, stride):
            pixels = tap.reshape(len(x), groups, per_group, -1)
            y += np.ascontiguousarray(kernels[..., i, j]) @ pixels
        y = y.reshape(len(x), out, *tap.shape[2:])
        return _as_layout(_like(_affine(y, None, bias, 2), x), layout)

    def max_pool2d(
        self, x: Tensor, kernel_size: int, stride: int = 1, layout: str = "NCHW"
    ) -> Tensor:
        return _pool(x, kernel_size, stride, layout, np.maximum)

    def avg_pool2d(
        self, x: Tensor, kernel_size: int, stride: int = 1, layout: str = "NCHW"
    ) -> Tensor:
        return _like(_pool(_wide(x), kernel_size, stride, layout, np.add) / kernel_size**2, x)

    def batch_norm(
        self,
        x: Tensor,
        mean: Tensor,
        var: Tensor,
        training: bool = False,
        weight: Tensor = None,
        bias: Tensor = None,
        eps: float = 1e-5,
        layout: str = "NCHW",
    ) -> Tensor:
        channel = x.ndim - 1 if layout == "NHWC" else 1
        trailing = x.ndim - 1 - channel
        if training:
            y = _standardise(x, [dim for dim in range(x.ndim) if dim != channel], eps)
        else:
            index = (..., *[None] * trailing)
            y = _wide(x) - mean[index]
            y /= np.sqrt(_wide(var)[index] + eps)
        return _like(_affine(y, weight, bias, trailing), x)

    def instance_norm(
        self, x: Tensor, weight: Tensor = None, bias: Tensor = None, eps: float = 1e-5
    ) -> Tensor:
        return _like(_affine(_standardise(x, range(2, x.ndim), eps), weight, bias, x.ndim - 2), x)

    def layer_norm(
        self,
        x: Tensor,
        shape: Sequence[int],
        weight: Tensor = None,
        bias: Tensor = None,
        eps: float = 1e-5,
    ) -> Tensor:
        y = _standardise(x, range(x.ndim - len(shape), x.ndim), eps)
        return _like(_affine(y, weight, bias), x)

    def group_norm(
        self, x: Tensor, groups: int, weight: Tensor = None, bias: Tensor = None, eps: float = 1e-5
    ) -> Tensor:
        y = _standardise(x.reshape(len(x), groups, -1), [2], eps).reshape(x.shape)
        return _like(_affine(y, weight, bias, x.ndim - 2), x)

    def rms_norm(self, x: Tensor, weight: Tensor = None, eps: float = 1e-5) -> Tensor:
        y = x / np.sqrt(np.square(_wide(x)).mean(-1, keepdims=True) + eps)
        return _like(_affine(y, weight, None), x)

    def scaled_dot_product_attention(
        self, query: Tensor, key: Tensor, value: Tensor, causal: bool = False
    ) -> Tensor:
        scores = _wide(query) @ _wide(key).swapaxes(-1, -2) / math.sqrt(query.shape[-1])
        if causal:
            scores = np.where(
                np.tri(scores.shape[-2], scores.shape[-1], dtype=bool), scores, -np.inf
            )
        return _like(_softmax(scores, -1) @ _wide(value), query)

    def cross_entropy(self, logits: Tensor, target: Tensor) -> Tensor:
        shifted = _wide(logits) - logits.max(1, keepdims=True)
        losses = np.log(np.exp(shifted).sum(1)) - shifted[np.arange(len(logits)), target]
        return _like(losses.mean(), logits)


class ReferenceOps(NumPyOps):
    """The same ops, except that nothing leaves float64."""

    #: The half-precision dtypes that casts have asked for, which an engine does round to.
    halves: ClassVar[set[str]] = set()

    def cast(self, x: Tensor, dtype: object) -> Tensor:
        name = dtype_name(dtype)
        ReferenceOps.halves |= {name} & {"float16", "bfloat16"}
        return x.astype(np.float64 if name in FLOATS else name, copy=False)

    def softmax(self, x: Tensor, dim: int = -1, dtype: object = None) -> Tensor:
        return _softmax(x, dim)
