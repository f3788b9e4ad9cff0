"""TensorFlow's reductions, scans, sorts and losses."""

import math
from collections.abc import Callable

import tensorflow as tf

from benchfw._core.ops import SharedOps
from benchfw._core.ops.arguments import (
    IGNORED_LABEL,
    Dims,
    Sorted,
    axes,
    choice,
    correction_of,
)
from benchfw._core.specs import Tensor
from benchfw.engines._tensorflow import kernels
from benchfw.engines._tensorflow.kernels import (
    accumulating,
    converted,
    like,
    swapped,
    wide,
)


def _summand(x: Tensor, dtype: object) -> Tensor:
    x = converted(x, dtype)
    return tf.cast(x, tf.int64) if x.dtype == tf.bool else x


def _reversed_if(condition: bool, x: Tensor) -> Tensor:
    """Values in the opposite order. Doing it twice gives `x` again."""
    if not condition:
        return x
    return -x if x.dtype.is_floating else tf.bitwise.invert(x)


def _top(x: Tensor, k: int, dim: int, largest: bool, ordered: bool = True) -> Sorted:
    """tf.sort and tf.argsort each call this kernel, which is stable, and drop one result."""
    values, indices = tf.math.top_k(_reversed_if(not largest, swapped(x, dim, -1)), k, ordered)
    # Its gradient takes only 32-bit indices.
    values, indices = _reversed_if(not largest, values), tf.cast(indices, tf.int64)
    return Sorted(swapped(values, dim, -1), swapped(indices, dim, -1))


def _reduced(losses: Tensor, reduction: str) -> Tensor:
    if choice("reduction", reduction, "mean", "sum", "none") == "none":
        return losses
    return tf.reduce_mean(losses) if reduction == "mean" else tf.reduce_sum(losses)


def _place(
    op: Callable[[Tensor, int], Tensor], x: Tensor, dim: int | None, keepdim: bool
) -> Tensor:
    """`op` is tf.argmax or tf.argmin."""
    if dim is None:
        y = op(tf.reshape(x, [-1]), 0)
        return tf.reshape(y, [1] * x.shape.rank) if keepdim else y
    return tf.expand_dims(op(x, dim), dim) if keepdim else op(x, dim)


def _class_loss(
    losses_of: Callable[[Tensor], Tensor],
    target: Tensor,
    weight: Tensor,
    ignore_index: int | None,
    reduction: str,
) -> Tensor:
    """`losses_of` gets `target` with a valid class in place of each ignored label."""
    counted = target != (IGNORED_LABEL if ignore_index is None else ignore_index)
    target = tf.where(counted, target, tf.zeros([], target.dtype))
    losses = losses_of(target)
    shares = tf.cast(counted, losses.dtype)
    if weight is not None:
        shares *= wide(tf.gather(weight, target))
    losses = tf.math.multiply_no_nan(losses, shares)
    if reduction == "mean":
        return tf.reduce_sum(losses) / tf.reduce_sum(shares)
    return _reduced(losses, reduction)


class Reductions(SharedOps):
    def sum(
        self,
        x: Tensor,
        dims: Dims = None,
        keepdim: bool = False,
        dim: Dims = None,
        dtype: object = None,
    ) -> Tensor:
        x, over = _summand(x, dtype), axes(dims if dim is None else dim)
        return like(tf.reduce_sum(accumulating(x), over, keepdim), x)

    def mean(
        self,
        x: Tensor,
        dims: Dims = None,
        keepdim: bool = False,
        dim: Dims = None,
        dtype: object = None,
    ) -> Tensor:
        x, over = converted(x, dtype), axes(dims if dim is None else dim)
        return like(tf.reduce_mean(accumulating(x), over, keepdim), x)

    def amax(self, x: Tensor, dims: Dims = None, keepdim: bool = False, dim: Dims = None) -> Tensor:
        return tf.reduce_max(x, axes(dims if dim is None else dim), keepdim)

    def amin(self, x: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
        return tf.reduce_min(x, axes(dim), keepdim)

    def prod(
        self, x: Tensor, dim: int | None = None, keepdim: bool = False, *, dtype: object = None
    ) -> Tensor:
        x = _summand(x, dtype)
        return like(tf.reduce_prod(wide(x), dim, keepdim), x)

    def var(
        self,
        x: Tensor,
        dim: Dims = None,
        unbiased: bool = True,
        keepdim: bool = False,
        *,
        correction: float | None = None,
    ) -> Tensor:
        y = tf.math.reduce_variance(wide(x), axes(dim), keepdim)
        if lost := correction_of(unbiased, correction):
            count = x.shape.num_elements() // y.shape.num_elements()
            y *= count / (count - lost) if count > lost else math.inf
        return like(y, x)

    def logsumexp(self, x: Tensor, dim: Dims, keepdim: bool = False) -> Tensor:
        return like(tf.reduce_logsumexp(wide(x), axes(dim), keepdim), x)

    def argmax(self, x: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
        return _place(tf.argmax, x, dim, keepdim)

    def argmin(self, x: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
        return _place(tf.argmin, x, dim, keepdim)

    def cumsum(self, x: Tensor, dim: int, *, dtype: object = None) -> Tensor:
        x = _summand(x, dtype)
        return like(tf.cumsum(wide(x), dim), x)

    def cumprod(self, x: Tensor, dim: int, *, dtype: object = None) -> Tensor:
        x = _summand(x, dtype)
        return like(tf.math.cumprod(wide(x), dim), x)

    def sort(
        self, x: Tensor, dim: int = -1, descending: bool = False, stable: bool = False
    ) -> Sorted:
        return _top(x, x.shape[dim], dim, descending)

    def argsort(
        self, x: Tensor, dim: int = -1, descending: bool = False, stable: bool = False
    ) -> Tensor:
        direction = "DESCENDING" if descending else "ASCENDING"
        return tf.cast(tf.argsort(x, dim, direction, stable), tf.int64)

    def topk(
        self, x: Tensor, k: int, dim: int = -1, largest: bool = True, sorted: bool = True
    ) -> Sorted:
        return _top(x, k, dim, largest, sorted)

    def softmax(self, x: Tensor, dim: int = -1, dtype: object = None) -> Tensor:
        x = converted(x, dtype)
        return like(tf.nn.softmax(accumulating(x), dim), x)

    def log_softmax(self, x: Tensor, dim: int = -1, dtype: object = None) -> Tensor:
        x = converted(x, dtype)
        return like(tf.nn.log_softmax(accumulating(x), dim), x)

    def cross_entropy(
        self,
        logits: Tensor,
        target: Tensor,
        weight: Tensor = None,
        *,
        ignore_index: int | None = None,
        reduction: str = "mean",
    ) -> Tensor:
        scores, rank = wide(logits), logits.shape.rank
        if rank > 2:
            scores = tf.transpose(scores, [0, *range(2, rank), 1])

        def losses_of(classes: Tensor) -> Tensor:
            return tf.nn.sparse_softmax_cross_entropy_with_logits(classes, scores)

        if weight is None and ignore_index is None:
            return like(_reduced(losses_of(target), reduction), logits)
        return like(_class_loss(losses_of, target, weight, ignore_index, reduction), logits)

    def nll_loss(
        self,
        x: Tensor,
        target: Tensor,
        weight: Tensor = None,
        *,
        ignore_index: int = -100,
        reduction: str = "mean",
    ) -> Tensor:
        def losses_of(classes: Tensor) -> Tensor:
            return -wide(kernels.gather_along(x, 1, classes[:, None])[:, 0])

        return like(_class_loss(losses_of, target, weight, ignore_index, reduction), x)

    def mse_loss(self, x: Tensor, target: Tensor, *, reduction: str = "mean") -> Tensor:
        return like(_reduced(tf.math.squared_difference(wide(x), wide(target)), reduction), x)
