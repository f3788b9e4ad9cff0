"""NumPy's arrays. There are no gradients and no devices."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from benchfw._core.dtypes import widened
from benchfw._core.errors import Unsupported
from benchfw._core.specs import LayerSpec, Tensor, TensorSpec, TensorType
from benchfw.engines import _foreign
from benchfw.engines._engine import Engine
from benchfw.engines._framework import Array, Bound, Framework, Recipe, Setup
from benchfw.engines._numpy.layers import formula
from benchfw.engines._numpy.ops import NumPyOps, ReferenceOps, numpy_dtype, reseed


def numpy_tensor(values: Array, dtype: str, requires_grad: bool = False) -> Tensor:
    return np.array(values, dtype, order="K")


class NumPy(Framework):
    """NumPy in a worker. BLAS reads its thread count on import, from the environment."""

    ops = NumPyOps
    mutable = True

    def __init__(self, setup: Setup, engine: Engine) -> None:
        super().__init__(setup, engine)
        if self.on_gpu:
            raise Unsupported("NumPy runs on the CPU only")
        reseed(setup.seed)

    def versions(self) -> Mapping[str, str]:
        return {"numpy": np.__version__}

    def tensor(self, values: Array, spec: TensorSpec) -> Tensor:
        held = np.asarray(values, order="C" if spec.dense_elsewhere else "K")
        return numpy_tensor(held, numpy_dtype(spec.dtype).name)

    def _own_numpy(self, tensor: Tensor) -> Array:
        return np.asarray(tensor)

    def _own_type_of(self, tensor: Tensor) -> TensorType | None:
        if not isinstance(tensor, np.ndarray | np.generic):
            return None
        return TensorType(tensor.shape, tensor.dtype.name)

    def _own_span(self, tensor: Tensor) -> tuple[int, int] | None:
        return _foreign.span(tensor)

    def _own_overwrite(self, tensor: Tensor) -> None:
        _foreign.overwrite(tensor)

    def copy_into(self, tensor: Tensor, source: Tensor) -> None:
        tensor[...] = source

    def refill(self, tensor: Tensor, values: Array, spec: TensorSpec) -> bool:
        tensor[...] = values
        return True

    def output_types(self, bound: Bound, inputs: Sequence[Tensor]) -> list[TensorType]:
        if bound.backward:
            raise Unsupported("NumPy has no gradients")
        return super().output_types(bound, inputs)

    def recipe(self, bound: Bound, inputs: Sequence[Tensor]) -> Recipe:
        return Recipe(numpy_tensor)


class WideNumPy(NumPy):
    """NumPy with every float widened to the set-up's dtype."""

    ops = ReferenceOps

    def tensor(self, values: Array, spec: TensorSpec) -> Tensor:
        return np.array(values, widened(spec.dtype, self.setup.dtype))

    def layer(self, spec: LayerSpec, weights: Mapping[str, Array]) -> Callable[..., Tensor]:
        return formula(spec, weights)
