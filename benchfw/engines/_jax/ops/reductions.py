"""JAX's reductions, scans, sorts and losses."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import lax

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
from benchfw.engines._jax.tensors import converted, wide


def _narrowed(y: Tensor, x: Tensor) -> Tensor:
    """Undoes `wide`. Sums and products of booleans stay integers."""
    return y.astype(x.dtype) if jnp.issubdtype(x.dtype, jnp.floating) else y


def _reversed_if(condition: bool, x: Tensor) -> Tensor:
    """Values in the opposite order. Doing it twice gives `x` again."""
    if not condition:
        return x
    return -x if jnp.issubdtype(x.dtype, jnp.floating) else ~x


def _sorted(x: Tensor, dim: int, descending: bool, stable: bool) -> Sorted:
    places = lax.broadcasted_iota(jnp.result_type(int), x.shape, dim % x.ndim)
    values, indices = lax.sort_key_val(_reversed_if(descending, x), places, dim, stable)
    return Sorted(_reversed_if(descending, values), indices)


def _reduced(losses: Tensor, reduction: str) -> Tensor:
    if choice("reduction", reduction, "mean", "sum", "none") == "none":
        return losses
    return losses.mean() if reduction == "mean" else losses.sum()


def _picked(x: Tensor, classes: Tensor) -> Tensor:
    return jnp.take_along_axis(x, classes[:, None], 1, mode="promise_in_bounds")[:, 0]


def _class_loss(
    losses_of: Callable[[Tensor], Tensor],
    target: Tensor,
    weight: Tensor,
    ignore_index: int | None,
    reduction: str,
) -> Tensor:
    """`losses_of` gets `target` with a valid class in place of each ignored label."""
    counted = target != (IGNORED_LABEL if ignore_index is None else ignore_index)
    target = jnp.where(counted, target, 0)
    losses = losses_of(target)
    shares = (counted if weight is None else counted * weight[target]).astype(losses.dtype)
    losses = jnp.where(counted, losses * shares, 0)
    return losses.sum() / shares.sum() if reduction == "mean" else _reduced(losses, reduction)


class Reductions(SharedOps):
    def sum(
        self,
        x: Tensor,
        dims: Dims = None,
        keepdim: bool = False,
        dim: Dims = None,
        dtype: object = None,
    ) -> Tensor:
        return jnp.sum(converted(x, dtype), axes(dims if dim is None else dim), keepdims=keepdim)

    def mean(
        self,
        x: Tensor,
        dims: Dims = None,
        keepdim: bool = False,
        dim: Dims = None,
        dtype: object = None,
    ) -> Tensor:
        return jnp.mean(converted(x, dtype), axes(dims if dim is None else dim), keepdims=keepdim)

    def amax(self, x: Tensor, dims: Dims = None, keepdim: bool = False, dim: Dims = None) -> Tensor:
        return jnp.max(x, axes(dims if dim is None else dim), keepdims=keepdim)

    def amin(self, x: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
        return jnp.min(x, axes(dim), keepdims=keepdim)

    def prod(
        self, x: Tensor, dim: int | None = None, keepdim: bool = False, *, dtype: object = None
    ) -> Tensor:
        return jnp.prod(converted(x, dtype), dim, keepdims=keepdim)

    def var(
        self,
        x: Tensor,
        dim: Dims = None,
        unbiased: bool = True,
        keepdim: bool = False,
        *,
        correction: float | None = None,
    ) -> Tensor:
        return jnp.var(x, axes(dim), ddof=correction_of(unbiased, correction), keepdims=keepdim)

    def logsumexp(self, x: Tensor, dim: Dims, keepdim: bool = False) -> Tensor:
        return jax.nn.logsumexp(wide(x), axes(dim), keepdims=keepdim).astype(x.dtype)

    def argmax(self, x: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
        return jnp.argmax(x, dim, keepdims=keepdim)

    def argmin(self, x: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
        return jnp.argmin(x, dim, keepdims=keepdim)

    def cumsum(self, x: Tensor, dim: int, *, dtype: object = None) -> Tensor:
        x = converted(x, dtype)
        return _narrowed(jnp.cumsum(wide(x), dim), x)

    def cumprod(self, x: Tensor, dim: int, *, dtype: object = None) -> Tensor:
        x = converted(x, dtype)
        return _narrowed(jnp.cumprod(wide(x), dim), x)

    def sort(
        self, x: Tensor, dim: int = -1, descending: bool = False, stable: bool = False
    ) -> Sorted:
        return _sorted(x, dim, descending, stable)

    def argsort(
        self, x: Tensor, dim: int = -1, descending: bool = False, stable: bool = False
    ) -> Tensor:
        return _sorted(x, dim, descending, stable).indices

    def topk(
        self, x: Tensor, k: int, dim: int = -1, largest: bool = True, sorted: bool = True
    ) -> Sorted:
        found = lax.top_k(_reversed_if(not largest, jnp.moveaxis(x, dim, -1)), k)
        values, indices = (jnp.moveaxis(y, -1, dim) for y in found)
        return Sorted(_reversed_if(not largest, values), indices.astype(int))

    def softmax(self, x: Tensor, dim: int = -1, dtype: object = None) -> Tensor:
        x = converted(x, dtype)
        return jax.nn.softmax(wide(x), dim).astype(x.dtype)

    def log_softmax(self, x: Tensor, dim: int = -1, dtype: object = None) -> Tensor:
        x = converted(x, dtype)
        return jax.nn.log_softmax(wide(x), dim).astype(x.dtype)

    def cross_entropy(
        self,
        logits: Tensor,
        target: Tensor,
        weight: Tensor = None,
        *,
        ignore_index: int | None = None,
        reduction: str = "mean",
    ) -> Tensor:
        scores = wide(logits)

        def losses_of(classes: Tensor) -> Tensor:
            return jax.nn.logsumexp(scores, 1) - _picked(scores, classes)

        if weight is None and ignore_index is None:
            return _reduced(losses_of(target), reduction).astype(logits.dtype)
        return _class_loss(losses_of, target, weight, ignore_index, reduction).astype(logits.dtype)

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
            return -wide(_picked(x, classes))

        return _class_loss(losses_of, target, weight, ignore_index, reduction).astype(x.dtype)

    def mse_loss(self, x: Tensor, target: Tensor, *, reduction: str = "mean") -> Tensor:
        return _reduced(jnp.square(wide(x) - wide(target)), reduction).astype(x.dtype)
