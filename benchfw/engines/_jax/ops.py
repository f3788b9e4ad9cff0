"""The portable ops in JAX."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from benchfw._core.dtypes import dtype_name
from benchfw._core.ops import SELDOM_FUSED, Dims, SharedOps
from benchfw._core.specs import Tensor


class Needs64Bits(Exception):
    """JAX would narrow this dtype in silence. The case must be traced again with x64 on."""


@dataclass
class Keys:
    """The source of random keys while a function is traced."""

    key: Tensor = None
    drawn: bool = False

    def draw(self) -> Tensor:
        self.drawn = True
        self.key, key = jax.random.split(self.key)
        return key


KEYS = Keys()


def is_narrowed(dtype: str) -> bool:
    return jax.dtypes.canonicalize_dtype(dtype) != jnp.dtype(dtype)


def _cast(x: Tensor, dtype: object) -> Tensor:
    if is_narrowed(name := dtype_name(dtype)):
        raise Needs64Bits(name)
    return x.astype(name)


def _wide(x: Tensor) -> Tensor:
    """Half precision as float32: the inside of a composed op. XLA fuses the casts."""
    return x.astype(jnp.float32) if x.dtype in (jnp.float16, jnp.bfloat16) else x


def _axes(dims: Dims) -> int | tuple[int, ...] | None:
    return dims if dims is None or isinstance(dims, int) else tuple(dims)


def _standardise(x: Tensor, axes: Sequence[int], eps: float) -> Tensor:
    # Not jax.nn.standardize, whose one-pass variance cancels when the mean is large.
    y = _wide(x)
    y -= y.mean(tuple(axes), keepdims=True)
    return y * lax.rsqrt(jnp.square(y).mean(tuple(axes), keepdims=True) + eps)


def _affine(y: Tensor, weight: Tensor, bias: Tensor, trailing: int = 0) -> Tensor:
    """Scale and shift `y` along the dimension that has `trailing` others after it."""
    index = (..., *[None] * trailing)
    if weight is not None:
        y *= weight.astype(y.dtype)[index]
    return y if bias is None else y + bias.astype(y.dtype)[index]


def _pool(x: Tensor, start: float, combine: Any, size: int, stride: int, layout: str) -> Tensor:
    window, strides = ([n if axis in "HW" else 1 for axis in layout] for n in (size, stride))
    return lax.reduce_window(x, start, combine, window, strides, "VALID")


class JaxOps(SharedOps):
    _title = "JAX"
    # XLA makes one loop of an element-wise op such as gelu, but several of each of these.
    _composed = SELDOM_FUSED | {"batch_norm", "cross_entropy", "softmax"}

    def maximum(self, x: Tensor, y: Tensor) -> Tensor:
        return jnp.maximum(x, y)

    def minimum(self, x: Tensor, y: Tensor) -> Tensor:
        return jnp.minimum(x, y)

    def where(self, condition: Tensor, x: Tensor, y: Tensor) -> Tensor:
        return jnp.where(condition, x, y)

    def clamp(self, x: Tensor, min: float | None = None, max: float | None = None) -> Tensor:
        return jnp.clip(x, min, max)

    def abs(self, x: Tensor) -> Tensor:
        return jnp.abs(x)

    def exp(self, x: Tensor) -> Tensor:
        return jnp.exp(x)

    def log(self, x: Tensor) -> Tensor:
        return jnp.log(x)

    def sqrt(self, x: Tensor) -> Tensor:
        return jnp.sqrt(x)

    def rsqrt(self, x: Tensor) -> Tensor:
        return lax.rsqrt(x)

    def erf(self, x: Tensor) -> Tensor:
        return lax.erf(x)

    def sin(self, x: Tensor) -> Tensor:
        return jnp.sin(x)

    def cos(self, x: Tensor) -> Tensor:
        return jnp.cos(x)

    def tanh(self, x: Tensor) -> Tensor:
        return jnp.tanh(x)

    def sigmoid(self, x: Tensor) -> Tensor:
        return jax.nn.sigmoid(x)

    def relu(self, x: Tensor) -> Tensor:
        return jax.nn.relu(x)

    def silu(self, x: Tensor) -> Tensor:
        return jax.nn.silu(_wide(x)).astype(x.dtype)

    def softplus(self, x: Tensor) -> Tensor:
        return jax.nn.softplus(_wide(x)).astype(x.dtype)

    def gelu(self, x: Tensor) -> Tensor:
        return jax.nn.gelu(_wide(x), approximate=False).astype(x.dtype)

    def rand_like(self, x: Tensor) -> Tensor:
        return jax.random.uniform(KEYS.draw(), x.shape, x.dtype)

    def cast(self, x: Tensor, dtype: object) -> Tensor:
        return _cast(x, dtype)

    def copy(self, x: Tensor) -> Tensor:
        return jnp.copy(x)

    def sum(self, x: Tensor, dims: Dims = None, keepdim: bool = False) -> Tensor:
        return jnp.sum(x, _axes(dims), keepdims=keepdim)

    def mean(self, x: Tensor, dims: Dims = None, keepdim: bool = False) -> Tensor:
        return jnp.mean(x, _axes(dims), keepdims=keepdim)

    def amax(self, x: Tensor, dims: Dims = None, keepdim: bool = False) -> Tensor:
        return jnp.max(x, _axes(dims), keepdims=keepdim)

    def argmax(self, x: Tensor, dim: int | None = None) -> Tensor:
        return jnp.argmax(x, dim)

    def softmax(self, x: Tensor, dim: int = -1, dtype: object = None) -> Tensor:
        if dtype is not None:
            x = _cast(x, dtype)
        return jax.nn.softmax(_wide(x), dim).astype(x.dtype)

    def cat(self, xs: Sequence[Tensor], dim: int = 0) -> Tensor:
        return jnp.concatenate(xs, dim)

    def split(self, x: Tensor, parts: int, dim: int = 0) -> Sequence[Tensor]:
        return jnp.split(x, parts, dim)

    def reshape(self, x: Tensor, shape: Sequence[int]) -> Tensor:
        return x.reshape(shape)

    def permute(self, x: Tensor, dims: Sequence[int]) -> Tensor:
        return jnp.transpose(x, dims)

    def contiguous(self, x: Tensor) -> Tensor:
        return x

    def gather(self, x: Tensor, index: Tensor) -> Tensor:
        return jnp.take_along_axis(x, index[:, None], 1, mode="promise_in_bounds")[:, 0]

    def embedding(self, index: Tensor, table: Tensor) -> Tensor:
        return table[index]

    def matmul(self, x: Tensor, y: Tensor) -> Tensor:
        return jnp.matmul(x, y)

    def linear(self, x: Tensor, weight: Tensor, bias: Tensor = None) -> Tensor:
        y = jnp.einsum("...i,oi->...o", x, weight)
        return y if bias is None else _affine(_wide(y), None, bias).astype(x.dtype)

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
        y = lax.conv_general_dilated(
            x,
            weight,
            (stride, stride),
            [(padding, padding)] * 2,
            dimension_numbers=(layout, "OIHW", layout),
            feature_group_count=groups,
        )
        return _affine(_wide(y), None, bias, 2 if layout == "NCHW" else 0).astype(x.dtype)

    def max_pool2d(
        self, x: Tensor, kernel_size: int, stride: int = 1, layout: str = "NCHW"
    ) -> Tensor:
        return _pool(x, -math.inf, lax.max, kernel_size, stride, layout)

    def avg_pool2d(
        self, x: Tensor, kernel_size: int, stride: int = 1, layout: str = "NCHW"
    ) -> Tensor:
        total = _pool(_wide(x), 0.0, lax.add, kernel_size, stride, layout)
        return (total / kernel_size**2).astype(x.dtype)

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
            y = (_wide(x) - _wide(mean)[index]) * lax.rsqrt(_wide(var) + eps)[index]
        return _affine(y, weight, bias, trailing).astype(x.dtype)

    def instance_norm(
        self, x: Tensor, weight: Tensor = None, bias: Tensor = None, eps: float = 1e-5
    ) -> Tensor:
        y = _standardise(x, range(2, x.ndim), eps)
        return _affine(y, weight, bias, x.ndim - 2).astype(x.dtype)

    def layer_norm(
        self,
        x: Tensor,
        shape: Sequence[int],
        weight: Tensor = None,
        bias: Tensor = None,
        eps: float = 1e-5,
    ) -> Tensor:
        y = _standardise(x, range(x.ndim - len(shape), x.ndim), eps)
        return _affine(y, weight, bias).astype(x.dtype)

    def group_norm(
        self, x: Tensor, groups: int, weight: Tensor = None, bias: Tensor = None, eps: float = 1e-5
    ) -> Tensor:
        y = _standardise(x.reshape(len(x), groups, -1), [2], eps).reshape(x.shape)
        return _affine(y, weight, bias, x.ndim - 2).astype(x.dtype)

    def rms_norm(self, x: Tensor, weight: Tensor = None, eps: float = 1e-5) -> Tensor:
        y = _wide(x)
        y *= lax.rsqrt(jnp.square(y).mean(-1, keepdims=True) + eps)
        return _affine(y, weight, None).astype(x.dtype)

    def scaled_dot_product_attention(
        self, query: Tensor, key: Tensor, value: Tensor, causal: bool = False
    ) -> Tensor:
        # jax.nn.dot_product_attention takes the length before the heads, and its softmax is
        # float32 even for float64.
        scores = jnp.einsum(
            "...qd,...kd->...qk", query, key, preferred_element_type=_wide(query).dtype
        )
        scores /= math.sqrt(query.shape[-1])
        if causal:
            scores = jnp.where(jnp.tri(*scores.shape[-2:], dtype=bool), scores, -math.inf)
        return jax.nn.softmax(scores).astype(value.dtype) @ value

    def cross_entropy(self, logits: Tensor, target: Tensor) -> Tensor:
        wide = _wide(logits)
        picked = jnp.take_along_axis(wide, target[:, None], 1, mode="promise_in_bounds")[:, 0]
        return (jax.nn.logsumexp(wide, 1) - picked).mean().astype(logits.dtype)
