"""Ops that combine the elements along a dimension: reductions, scans, sorts and losses."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from benchfw._core.ops.arguments import (
    IGNORED_LABEL,
    Dims,
    Sorted,
    along,
    axes,
    choice,
    correction_of,
)
from benchfw._core.ops.declaring import IMAGE, MATRIX, Indices, case
from benchfw._core.ops.numerics import converted, like, softmax_along, wide
from benchfw._core.specs import Tensor

if TYPE_CHECKING:
    import numpy as np

_SHORT = (6, 5)


def _narrowed(y: Tensor, x: Tensor) -> Tensor:
    """Undoes `wide`. Sums and products of integers stay in 64 bits."""
    return like(y, x) if x.dtype == np.float16 else y


def _order(x: Tensor, dim: int, descending: bool, stable: bool) -> Tensor:
    if not descending:
        return np.argsort(x, dim, "stable" if stable else None)
    # Sorting -x would leave NaN last.
    backwards = along(dim, x.ndim, slice(None, None, -1))
    if not stable:
        return np.argsort(x, dim)[backwards]
    # Reversing before as well as after keeps ties in order.
    return x.shape[dim] - 1 - np.argsort(x[backwards], dim, "stable")[backwards]


def _reduced(losses: Tensor, reduction: str) -> Tensor:
    if choice("reduction", reduction, "mean", "sum", "none") == "none":
        return losses
    return losses.mean() if reduction == "mean" else losses.sum()


def _picked(x: Tensor, classes: Tensor) -> Tensor:
    return np.take_along_axis(x, classes[:, None], 1)[:, 0]


def _class_loss(
    losses_of: Callable[[Tensor], Tensor],
    target: Tensor,
    weight: Tensor,
    ignore_index: int | None,
    reduction: str,
) -> Tensor:
    """`losses_of` gets `target` with a valid class in place of each ignored label."""
    counted = target != (IGNORED_LABEL if ignore_index is None else ignore_index)
    target = np.where(counted, target, 0)
    losses = losses_of(target)
    shares = like(counted if weight is None else counted * weight[target], losses)
    losses = np.where(counted, losses * shares, 0)
    return losses.sum() / shares.sum() if reduction == "mean" else _reduced(losses, reduction)


class Reductions:
    @case(IMAGE, call=lambda o, x: o.sum(x, (0, 2)))
    def sum(
        self,
        x: Tensor,
        dims: Dims = None,
        keepdim: bool = False,
        dim: Dims = None,
        dtype: object = None,
    ) -> Tensor:
        """The sum over `dim` or `dims`, or over everything, after a cast to any `dtype`."""
        over = axes(dims if dim is None else dim)
        if dtype is not None:
            x = converted(x, dtype)
        if x.dtype == np.float16:
            return like(x.sum(over, np.float32, keepdims=keepdim), x)
        return x.sum(over, keepdims=keepdim)

    @case(MATRIX, call=lambda o, x: o.mean(x * x))
    def mean(
        self,
        x: Tensor,
        dims: Dims = None,
        keepdim: bool = False,
        dim: Dims = None,
        dtype: object = None,
    ) -> Tensor:
        """The mean over `dim` or `dims`, or over everything, after a cast to any `dtype`."""
        if dtype is not None:
            x = converted(x, dtype)
        return x.mean(axes(dims if dim is None else dim), keepdims=keepdim)

    @case(MATRIX, call=lambda o, x: o.amax(x, 1, keepdim=True))
    def amax(self, x: Tensor, dims: Dims = None, keepdim: bool = False, dim: Dims = None) -> Tensor:
        """The largest value over `dim` or `dims`, or over everything."""
        return x.max(axes(dims if dim is None else dim), keepdims=keepdim)

    @case(MATRIX, call=lambda o, x: o.amin(x, 0, keepdim=True))
    def amin(self, x: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
        """The smallest value over `dim`, or over everything."""
        return x.min(axes(dim), keepdims=keepdim)

    @case(_SHORT, call=lambda o, x: o.prod(x, 1, keepdim=True))
    def prod(
        self, x: Tensor, dim: int | None = None, keepdim: bool = False, *, dtype: object = None
    ) -> Tensor:
        """The product along `dim`, or of everything, after a cast to `dtype` if one is given."""
        x = converted(x, dtype)
        return _narrowed(wide(x).prod(dim, keepdims=keepdim), x)

    @case(MATRIX, call=lambda o, x: (o.var(x, 1), o.var(x, (0, 1), keepdim=True, correction=0)))
    def var(
        self,
        x: Tensor,
        dim: Dims = None,
        unbiased: bool = True,
        keepdim: bool = False,
        *,
        correction: float | None = None,
    ) -> Tensor:
        """The variance, whose divisor is the count less `correction`: 1 if `unbiased`, else 0."""
        lost = correction_of(unbiased, correction)
        return like(wide(x).var(axes(dim), ddof=lost, keepdims=keepdim), x)

    @case(MATRIX, call=lambda o, x: o.logsumexp(x, 1, keepdim=True))
    def logsumexp(self, x: Tensor, dim: Dims, keepdim: bool = False) -> Tensor:
        """`log(sum(exp(x)))` over `dim`, without overflow."""
        top = wide(x).max(axes(dim), keepdims=True)
        top = np.where(np.isfinite(top), top, 0)
        y = np.log(np.exp(x - top).sum(axes(dim), keepdims=True)) + top
        return like(y if keepdim else y.squeeze(axes(dim)), x)

    # Its case is conformance_outputs.
    def argmax(self, x: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
        """The index of the first largest value along `dim`, or in the flattened tensor."""
        return x.argmax(dim, keepdims=keepdim)

    @case(MATRIX, call=lambda o, x: (o.argmin(x, 1, keepdim=True), o.argmin(x)))
    def argmin(self, x: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
        """The index of the first smallest value along `dim`, or in the flattened tensor."""
        return x.argmin(dim, keepdims=keepdim)

    @case(MATRIX, call=lambda o, x: o.cumsum(x, 1))
    def cumsum(self, x: Tensor, dim: int, *, dtype: object = None) -> Tensor:
        """The running sum along `dim`, after a cast to `dtype` if one is given."""
        x = converted(x, dtype)
        return _narrowed(wide(x).cumsum(dim), x)

    @case(_SHORT, call=lambda o, x: o.cumprod(x, 0))
    def cumprod(self, x: Tensor, dim: int, *, dtype: object = None) -> Tensor:
        """The running product along `dim`, after a cast to `dtype` if one is given."""
        x = converted(x, dtype)
        return _narrowed(wide(x).cumprod(dim), x)

    @case(_SHORT, call=lambda o, x: o.sort(x, 0, descending=True, stable=True))
    def sort(
        self, x: Tensor, dim: int = -1, descending: bool = False, stable: bool = False
    ) -> Sorted:
        """The sorted `values` and their `indices`. With `stable`, equal values keep their order."""
        indices = _order(x, dim, descending, stable)
        return Sorted(np.take_along_axis(x, indices, dim), indices)

    @case(_SHORT)
    def argsort(
        self, x: Tensor, dim: int = -1, descending: bool = False, stable: bool = False
    ) -> Tensor:
        """The indices that `sort` gives."""
        return _order(x, dim, descending, stable)

    @case(_SHORT, call=lambda o, x: o.topk(x, 3))
    @case(_SHORT, call=lambda o, x: o.topk(x, 2, 0, largest=False))
    def topk(
        self, x: Tensor, k: int, dim: int = -1, largest: bool = True, sorted: bool = True
    ) -> Sorted:
        """The `k` largest or smallest `values` and their `indices`, the most extreme first.

        With `sorted=False` their order is the framework's choice.
        """
        count = x.shape[dim]
        if not 0 <= k <= count:
            raise ValueError(f"topk's k must be between 0 and {count}, not {k!r}")
        pivot, part = (-k, slice(count - k, None)) if largest else (k - 1, slice(k))
        indices = np.argpartition(x, pivot, dim)[along(dim, x.ndim, part)]
        values = np.take_along_axis(x, indices, dim)
        if not sorted:
            return Sorted(values, indices)
        order = _order(values, dim, largest, False)
        return Sorted(*(np.take_along_axis(y, order, dim) for y in (values, indices)))

    @case(MATRIX, call=lambda o, x: o.softmax(x, 0))
    def softmax(self, x: Tensor, dim: int = -1, dtype: object = None) -> Tensor:
        """The softmax along `dim`, after a cast to `dtype` if one is given."""
        return softmax_along(converted(x, dtype), dim)

    @case(MATRIX, call=lambda o, x: o.log_softmax(x, 0))
    def log_softmax(self, x: Tensor, dim: int = -1, dtype: object = None) -> Tensor:
        """The logarithm of the softmax along `dim`, after a cast to `dtype` if one is given."""
        x = converted(x, dtype)
        y = wide(x) - x.max(dim, keepdims=True)
        y -= np.log(np.exp(y).sum(dim, keepdims=True))
        return like(y, x)

    @case(
        MATRIX,
        Indices(MATRIX[:1], below=MATRIX[1]),
        call=lambda o, x, target: (
            o.cross_entropy(x, target),
            o.cross_entropy(x, target, ignore_index=3),
        ),
    )
    def cross_entropy(
        self,
        logits: Tensor,
        target: Tensor,
        weight: Tensor = None,
        *,
        ignore_index: int | None = None,
        reduction: str = "mean",
    ) -> Tensor:
        """`nll_loss` of the `log_softmax` of `logits` [N, C, ...], for classes `target` [N, ...].

        Only PyTorch's kernel ignores labels at no cost. So where there are labels of -100, give
        `ignore_index=-100`.
        """
        shifted = wide(logits) - logits.max(1, keepdims=True)
        total = np.log(np.exp(shifted).sum(1))
        if weight is None and ignore_index is None and logits.ndim == 2:
            losses = total - shifted[np.arange(len(logits)), target]
            return like(_reduced(losses, reduction), logits)

        def losses_of(classes: Tensor) -> Tensor:
            return total - _picked(shifted, classes)

        return like(_class_loss(losses_of, target, weight, ignore_index, reduction), logits)

    @case(
        MATRIX,
        Indices(MATRIX[:1], below=MATRIX[1]),
        MATRIX[1:],
        # PyTorch has no gradient for the weights, so they come from a comparison.
        call=lambda o, x, target, w: (
            o.nll_loss(x, target, reduction="none"),
            o.nll_loss(x, target, o.cast(w > 0, x.dtype) + 1, ignore_index=3),
        ),
    )
    def nll_loss(
        self,
        x: Tensor,
        target: Tensor,
        weight: Tensor = None,
        *,
        ignore_index: int = -100,
        reduction: str = "mean",
    ) -> Tensor:
        """Minus the log-probabilities `x` [N, C, ...] of classes `target` [N, ...].

        `weight` [C] scales each class's losses and weighs the mean; it can have no gradient.
        `reduction` is "mean", "sum" or "none".
        """

        def losses_of(classes: Tensor) -> Tensor:
            return -wide(_picked(x, classes))

        return like(_class_loss(losses_of, target, weight, ignore_index, reduction), x)

    @case(MATRIX, MATRIX, call=lambda o, *xs: (o.mse_loss(*xs), o.mse_loss(*xs, reduction="sum")))
    def mse_loss(self, x: Tensor, target: Tensor, *, reduction: str = "mean") -> Tensor:
        """The squared differences. `reduction` is "mean", "sum" or "none"."""
        return like(_reduced(np.square(wide(x) - target), reduction), x)
