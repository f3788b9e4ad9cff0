"""Matrix products, and attention."""

import math
from typing import TYPE_CHECKING

from benchfw._core.ops.declaring import MATRIX, case
from benchfw._core.ops.numerics import affine, like, softmax_along, wide
from benchfw._core.specs import Tensor

if TYPE_CHECKING:
    import numpy as np

_HEADS = (2, 3, 10, 8)


class Products:
    @case(_HEADS, (8, 5))
    def matmul(self, x: Tensor, y: Tensor) -> Tensor:
        """The matrix product, with NumPy's rules for batches and vectors."""
        return like(wide(x) @ wide(y), x)

    @case(MATRIX, (7, 20), (7,))
    def linear(self, x: Tensor, weight: Tensor, bias: Tensor = None) -> Tensor:
        """`x @ weight.T + bias`, with `weight` [out, in]."""
        return like(affine(wide(x) @ wide(weight).T, None, bias), x)

    @case(_HEADS, _HEADS, _HEADS)
    @case(_HEADS, _HEADS, _HEADS, call=lambda o, *qkv: o.scaled_dot_product_attention(*qkv, True))
    def scaled_dot_product_attention(
        self, query: Tensor, key: Tensor, value: Tensor, causal: bool = False
    ) -> Tensor:
        """`softmax(query @ key.T / sqrt(width)) @ value` on [batch, heads, length, width]."""
        scores = wide(query) @ wide(key).swapaxes(-1, -2) / math.sqrt(query.shape[-1])
        if causal:
            scores = np.where(
                np.tri(scores.shape[-2], scores.shape[-1], dtype=bool), scores, -np.inf
            )
        return like(softmax_along(scores, -1) @ wide(value), query)
