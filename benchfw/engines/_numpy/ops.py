"""The portable ops in NumPy, whose bodies stand in their declarations in `_core/ops`."""

from typing import ClassVar

import numpy as np

from benchfw._core.dtypes import FLOATS, dtype_name
from benchfw._core.ops import SELDOM_FUSED, Ops, numpy_bodies, pointwise
from benchfw._core.ops.numerics import numpy_dtype as numpy_dtype
from benchfw._core.specs import Tensor

#: The source of every random op's values. The checker reseeds it to repeat a draw.
RANDOM = pointwise.RANDOM = np.random.Generator(np.random.PCG64(0))


def reseed(seed: int) -> None:
    RANDOM.bit_generator.state = np.random.PCG64(seed).state


class NumPyOps(Ops):
    _title = "NumPy"
    _composed = SELDOM_FUSED | {"batch_norm", "cross_entropy", "gelu", "silu", "softmax"}


for _name, _body in numpy_bodies().items():
    setattr(NumPyOps, _name, _body)


class ReferenceOps(NumPyOps):
    """Every engine's reference: the same ops, except that nothing leaves float64."""

    #: The half-precision dtypes that casts have asked for, which an engine does round to.
    halves: ClassVar[set[str]] = set()

    def cast(self, x: Tensor, dtype: object) -> Tensor:
        name = dtype_name(dtype)
        ReferenceOps.halves |= {name} & {"float16", "bfloat16"}
        return x.astype(np.float64 if name in FLOATS else name, copy=False)

    def softmax(self, x: Tensor, dim: int = -1, dtype: object = None) -> Tensor:
        return super().softmax(x, dim)
