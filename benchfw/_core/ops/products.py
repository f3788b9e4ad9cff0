"""Sums of products: matrix products, attention and Fourier transforms."""

import math
from typing import TYPE_CHECKING

from benchfw._core.ops.arguments import fft_scale, folded_heads
from benchfw._core.ops.declaring import MATRIX, Indices, case
from benchfw._core.ops.numerics import affine, like, softmax_along, wide
from benchfw._core.specs import Tensor

if TYPE_CHECKING:
    import numpy as np

_HEADS = (2, 3, 10, 8)


def _transformed(transform: Tensor, x: Tensor, n: int | None, dim: int, norm: str | None) -> Tensor:
    scale = fft_scale(norm, n or x.shape[dim])
    # Before NumPy 2, every transform gave complex128.
    y = transform(wide(x), n, dim).astype(np.result_type(x, np.complex64), copy=False)
    return y if scale == 1 else y * scale


class Products:
    @case(_HEADS, (8, 5))
    def matmul(self, x: Tensor, y: Tensor) -> Tensor:
        """The matrix product, with NumPy's rules for batches and vectors."""
        return like(wide(x) @ wide(y), x)

    @case(MATRIX, (7, 20), (7,))
    def linear(self, x: Tensor, weight: Tensor, bias: Tensor = None) -> Tensor:
        """`x @ weight.T + bias`, with `weight` [out, in]."""
        return like(affine(wide(x) @ wide(weight).T, None, bias), x)

    @case((7,), MATRIX, (20, 7), call=lambda o, *xs: o.addmm(*xs, beta=0.5, alpha=2))
    def addmm(
        self, x: Tensor, mat1: Tensor, mat2: Tensor, *, beta: float = 1, alpha: float = 1
    ) -> Tensor:
        """`beta * x + alpha * (mat1 @ mat2)`. A `beta` of 0 ignores `x`, even where it is NaN."""
        y = wide(mat1) @ wide(mat2)
        if alpha != 1:
            y *= alpha
        if beta != 0:
            y += x if beta == 1 else wide(x) * beta
        return like(y, mat1)

    @case(_HEADS, (3, 8, 5), call=lambda o, x, y: o.einsum("bhld,hde->ble", x, y))
    def einsum(self, equation: str, *operands: Tensor) -> Tensor:
        """The sum of products that `equation` spells, as in "bij,bjk->bik"."""
        return like(np.einsum(equation, *map(wide, operands), optimize=True), operands[0])

    @case(_HEADS, _HEADS, _HEADS)
    @case(_HEADS, _HEADS, _HEADS, call=lambda o, *qkv: o.scaled_dot_product_attention(*qkv, True))
    @case(
        (2, 6, 4, 8),
        _HEADS,
        _HEADS,
        Indices((4, 10), below=4),
        call=lambda o, q, k, v, i: o.scaled_dot_product_attention(
            q, k, v, attn_mask=i > 0, scale=0.25, enable_gqa=True
        ),
    )
    @case(
        *[_HEADS] * 3,
        (10, 10),
        call=lambda o, q, k, v, bias: o.scaled_dot_product_attention(q, k, v, True, bias),
    )
    def scaled_dot_product_attention(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        causal: bool = False,
        attn_mask: Tensor = None,
        scale: float | None = None,
        enable_gqa: bool = False,
    ) -> Tensor:
        """`softmax(query @ key.T * scale) @ value` on [batch, heads, length, width].

        `scale` defaults to `1 / sqrt(width)`. A boolean `attn_mask` is true where a query sees a
        key, and each query must see one; any other mask is added to the scores. With `enable_gqa`,
        each head of `key` and `value` serves several consecutive heads of `query`.

        It also takes PyTorch's `(query, key, value, attn_mask, dropout_p, is_causal)`, with a
        `dropout_p` of 0.
        """
        queries = wide(query)
        if enable_gqa:
            queries = queries.reshape(folded_heads(query.shape, key.shape))
        scores = queries @ wide(key).swapaxes(-1, -2)
        scores *= 1 / math.sqrt(query.shape[-1]) if scale is None else scale
        folded = scores.shape
        if enable_gqa:
            scores = scores.reshape(*query.shape[:-1], -1)
        if attn_mask is not None and attn_mask.dtype == bool:
            scores = np.where(attn_mask, scores, -np.inf)
        elif attn_mask is not None:
            scores += attn_mask
        if causal:
            scores = np.where(
                np.tri(scores.shape[-2], scores.shape[-1], dtype=bool), scores, -np.inf
            )
        y = softmax_along(scores, -1).reshape(folded) @ wide(value)
        return like(y.reshape(*query.shape[:-1], -1) if enable_gqa else y, query)

    # Adding a complex number makes the magnitudes depend on the phases.
    @case(MATRIX, call=lambda o, x: o.abs(o.fft(x, 8, 0, "forward") + (1 + 2j)))
    def fft(
        self, x: Tensor, n: int | None = None, dim: int = -1, norm: str | None = None
    ) -> Tensor:
        """The discrete Fourier transform along `dim`, of `x` cut or padded to length `n`.

        `norm` divides it: "forward" by the length and "ortho" by its root. Half precision gives
        complex64.
        """
        return _transformed(np.fft.fft, x, n, dim, norm)

    @case(MATRIX, call=lambda o, x: o.abs(o.rfft(x, 24, norm="ortho") + (3 + 4j)))
    def rfft(
        self, x: Tensor, n: int | None = None, dim: int = -1, norm: str | None = None
    ) -> Tensor:
        """The first `n // 2 + 1` terms of the `fft` of a real tensor."""
        return _transformed(np.fft.rfft, x, n, dim, norm)
