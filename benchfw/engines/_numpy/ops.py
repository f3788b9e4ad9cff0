"""The portable ops in NumPy, whose bodies stand in their declarations in `_core/ops`."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from benchfw._core.dtypes import FLOATS, dtype_name
from benchfw._core.ops import SELDOM_FUSED, Ops, numpy_bodies, pointwise
from benchfw._core.ops.arguments import IGNORED_LABEL, Dims, machine_epsilon
from benchfw._core.ops.numerics import numpy_dtype as numpy_dtype
from benchfw._core.ops.torch_calls import taking_torch_calls
from benchfw._core.specs import Tensor

#: The source of every random op's values. The checker reseeds it to repeat a draw.
RANDOM = pointwise.RANDOM = np.random.Generator(np.random.PCG64(0))


def reseed(seed: int) -> None:
    RANDOM.bit_generator.state = np.random.PCG64(seed).state


class NumPyOps(Ops):
    _title = "NumPy"
    _composed = SELDOM_FUSED | {"batch_norm", "cross_entropy", "gelu", "silu", "softmax"}
    _composed |= {"log_softmax", "logsumexp", "leaky_relu", "elu", "dropout", "interpolate"}


for _name, _body in numpy_bodies().items():
    setattr(NumPyOps, _name, _body)
taking_torch_calls(NumPyOps)


@taking_torch_calls
class ReferenceOps(NumPyOps):
    """Every engine's reference: the same ops, except that nothing leaves float64."""

    #: The narrower floats that casts have asked for, which an engine does round to.
    casts: ClassVar[set[str]] = set()

    def cast(self, x: Tensor, dtype: object) -> Tensor:
        return _widened(x, dtype)

    def softmax(self, x: Tensor, dim: int = -1, dtype: object = None) -> Tensor:
        return super().softmax(x, dim)

    def log_softmax(self, x: Tensor, dim: int = -1, dtype: object = None) -> Tensor:
        return super().log_softmax(_widened(x, dtype), dim)

    def sum(
        self,
        x: Tensor,
        dims: Dims = None,
        keepdim: bool = False,
        dim: Dims = None,
        dtype: object = None,
    ) -> Tensor:
        return super().sum(_widened(x, dtype), dims, keepdim, dim)

    def mean(
        self,
        x: Tensor,
        dims: Dims = None,
        keepdim: bool = False,
        dim: Dims = None,
        dtype: object = None,
    ) -> Tensor:
        return super().mean(_widened(x, dtype), dims, keepdim, dim)

    def cumsum(self, x: Tensor, dim: int, *, dtype: object = None) -> Tensor:
        return super().cumsum(_widened(x, dtype), dim)

    def cumprod(self, x: Tensor, dim: int, *, dtype: object = None) -> Tensor:
        return super().cumprod(_widened(x, dtype), dim)

    def prod(
        self, x: Tensor, dim: int | None = None, keepdim: bool = False, *, dtype: object = None
    ) -> Tensor:
        return super().prod(_widened(x, dtype), dim, keepdim)

    def cross_entropy(
        self,
        logits: Tensor,
        target: Tensor,
        weight: Tensor = None,
        *,
        ignore_index: int | None = None,
        reduction: str = "mean",
    ) -> Tensor:
        # A reference is not timed, so it can afford to look for the labels that PyTorch ignores.
        ignored = IGNORED_LABEL if ignore_index is None else ignore_index
        return super().cross_entropy(
            logits, target, weight, ignore_index=ignored, reduction=reduction
        )

    def rms_norm(
        self,
        x: Tensor,
        weight: Tensor = None,
        eps: float | None = 1e-5,
        normalized_shape: Sequence[int] | None = None,
    ) -> Tensor:
        if eps is None:  # By the case's dtype, since `x` has been widened.
            eps = machine_epsilon(dtype_name(getattr(self, "dtype", x.dtype)) == "float64")
        return super().rms_norm(x, weight, eps, normalized_shape)


def _widened(x: Tensor, dtype: object) -> Tensor:
    """`x` in `dtype`, with float64 for any float."""
    if dtype is None:
        return x
    name = dtype_name(dtype)
    ReferenceOps.casts |= {name} & {"float16", "bfloat16", "float32"}
    return x.astype(np.float64 if name in FLOATS else name, copy=False)
