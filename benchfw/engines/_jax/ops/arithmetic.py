"""JAX's arithmetic."""

import jax.numpy as jnp

from benchfw._core.ops import SharedOps
from benchfw._core.specs import Tensor
from benchfw.engines._jax.tensors import wide


class Arithmetic(SharedOps):
    def maximum(self, x: Tensor, y: Tensor) -> Tensor:
        return jnp.maximum(x, y)

    def minimum(self, x: Tensor, y: Tensor) -> Tensor:
        return jnp.minimum(x, y)

    def where(self, condition: Tensor, x: Tensor, y: Tensor) -> Tensor:
        return jnp.where(condition, x, y)

    def masked_fill(self, x: Tensor, mask: Tensor, value: float) -> Tensor:
        return jnp.where(mask, jnp.asarray(value, x.dtype), x)

    def clamp(self, x: Tensor, min: float | None = None, max: float | None = None) -> Tensor:
        return jnp.clip(x, min, max)

    def abs(self, x: Tensor) -> Tensor:
        return jnp.abs(x)

    def round(self, x: Tensor, *, decimals: int = 0) -> Tensor:
        return jnp.round(wide(x), decimals).astype(x.dtype)

    def floor(self, x: Tensor) -> Tensor:
        return jnp.floor(x)

    def ceil(self, x: Tensor) -> Tensor:
        return jnp.ceil(x)

    def trunc(self, x: Tensor) -> Tensor:
        return jnp.trunc(x)
