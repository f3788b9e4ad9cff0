"""What several groups of JAX's ops need: random keys, dtypes and per-channel weights."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp

from benchfw._core.dtypes import dtype_name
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


def converted(x: Tensor, dtype: object) -> Tensor:
    if dtype is None:
        return x
    if is_narrowed(name := dtype_name(dtype)):
        raise Needs64Bits(name)
    return x.astype(name)


def wide(x: Tensor) -> Tensor:
    """Half precision as float32: the inside of a composed op. XLA fuses the casts."""
    return x.astype(jnp.float32) if x.dtype in (jnp.float16, jnp.bfloat16) else x


def affine(y: Tensor, weight: Tensor, bias: Tensor, trailing: int = 0) -> Tensor:
    """Scale and shift `y` along the dimension that has `trailing` others after it."""
    index = (..., *[None] * trailing)
    if weight is not None:
        y *= weight.astype(y.dtype)[index]
    return y if bias is None else y + bias.astype(y.dtype)[index]
