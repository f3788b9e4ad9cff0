"""JAX's pointwise functions."""

import jax
import jax.numpy as jnp
from jax import lax

from benchfw._core.ops import SharedOps
from benchfw._core.ops.arguments import (
    choice,
    keep_rate,
)
from benchfw._core.specs import Tensor
from benchfw.engines._jax.tensors import KEYS, wide


class Pointwise(SharedOps):
    def exp(self, x: Tensor) -> Tensor:
        return jnp.exp(x)

    def log(self, x: Tensor) -> Tensor:
        return jnp.log(x)

    def expm1(self, x: Tensor) -> Tensor:
        return jnp.expm1(x)

    def log1p(self, x: Tensor) -> Tensor:
        return jnp.log1p(x)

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

    def relu(self, x: Tensor, inplace: bool = False) -> Tensor:
        return jax.nn.relu(x)

    def leaky_relu(self, x: Tensor, negative_slope: float = 0.01, inplace: bool = False) -> Tensor:
        return jax.nn.leaky_relu(wide(x), negative_slope).astype(x.dtype)

    def elu(self, x: Tensor, alpha: float = 1.0, inplace: bool = False) -> Tensor:
        return jax.nn.elu(wide(x), alpha).astype(x.dtype)

    def silu(self, x: Tensor, inplace: bool = False) -> Tensor:
        return jax.nn.silu(wide(x)).astype(x.dtype)

    def softplus(self, x: Tensor, beta: float = 1, threshold: float = 20) -> Tensor:
        if beta == 1 and threshold >= 20:
            return jax.nn.softplus(wide(x)).astype(x.dtype)
        y = wide(x) * beta
        return jnp.where(y > threshold, x, (jax.nn.softplus(y) / beta).astype(x.dtype))

    def gelu(self, x: Tensor, approximate: str = "none") -> Tensor:
        tanh = choice("approximate", approximate, "none", "tanh") == "tanh"
        return jax.nn.gelu(wide(x), approximate=tanh).astype(x.dtype)

    def rand_like(self, x: Tensor) -> Tensor:
        return jax.random.uniform(KEYS.draw(), x.shape, x.dtype)

    def dropout(
        self, x: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False
    ) -> Tensor:
        if (rate := keep_rate(p, training)) == 1:
            return x
        kept = jax.random.bernoulli(KEYS.draw(), jnp.float32(rate), x.shape)
        return jnp.where(kept, wide(x) / (rate or 1), 0).astype(x.dtype)
