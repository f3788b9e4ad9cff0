"""Results that are arrays of another library than the engine's: NumPy's, SciPy's or any other."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchfw._core.arrays import is_scipy_sparse, scipy_parts
from benchfw._core.dtypes import ITEMSIZE
from benchfw._core.errors import UsageError
from benchfw._core.specs import TensorType


@dataclass(frozen=True)
class SparseType(TensorType):
    #: The size of its values and indices.
    stored_bytes: int

    @property
    def nbytes(self) -> int:
        return self.stored_bytes


def stored(value: Any) -> NDArray[Any]:
    """Its elements, or those that a sparse one stores. It may be no copy."""
    if is_scipy_sparse(value):
        return scipy_parts(value)[0]
    if hasattr(value, "detach"):
        return value.numpy(force=True)
    return np.asarray(value)


def dense(value: Any) -> NDArray[Any]:
    return value.toarray() if is_scipy_sparse(value) else stored(value)


def type_of(value: Any) -> TensorType | None:
    if is_scipy_sparse(value):
        return SparseType(value.shape, value.dtype.name, sum(x.nbytes for x in scipy_parts(value)))
    if not any(hasattr(type(value), name) for name in ("__array__", "__array_interface__")):
        return None
    if hasattr(value, "block_until_ready") or hasattr(value, "__cuda_array_interface__"):
        raise UsageError(
            f"forward returns a {type(value).__name__}, whose work this engine cannot wait for; "
            "return it as a NumPy array"
        )
    array = stored(value)
    return TensorType(array.shape, array.dtype.name) if array.dtype.name in ITEMSIZE else None


def span(value: Any) -> tuple[int, int] | None:
    """The address and size of its memory. Only NumPy's own array is sure to be no copy."""
    if not isinstance(value, np.ndarray) or not value.size:
        return None
    reach = [(n - 1) * stride for n, stride in zip(value.shape, value.strides, strict=True)]
    start = value.ctypes.data + sum(min(step, 0) for step in reach)
    return start, sum(map(abs, reach)) + value.itemsize


def overwrite(value: Any) -> None:
    if (array := stored(value)).flags.writeable:
        array[...] = not np.all(array == 1)
