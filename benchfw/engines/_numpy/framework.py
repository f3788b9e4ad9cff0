"""NumPy's arrays. There are no gradients and no devices."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

import numpy as np

from benchfw._core.errors import Unsupported
from benchfw._core.specs import LayerSpec, Tensor, TensorSpec, TensorType
from benchfw.engines._engine import Engine
from benchfw.engines._framework import Array, Bound, Framework, Setup, Step, flatten
from benchfw.engines._numpy.layers import formula
from benchfw.engines._numpy.ops import NumPyOps, ReferenceOps, numpy_dtype, reseed


class NumPy(Framework):
    """BLAS reads its thread count on import, so the parent sets that in the environment."""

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
        return np.array(values, numpy_dtype(spec.dtype), order="K")

    def numpy(self, tensor: Tensor) -> Array:
        return np.asarray(tensor)

    def type_of(self, tensor: Tensor) -> TensorType | None:
        if not isinstance(tensor, np.ndarray | np.generic):
            return None
        return TensorType(tensor.shape, tensor.dtype.name)

    def span(self, tensor: Tensor) -> tuple[int, int] | None:
        if not isinstance(tensor, np.ndarray) or not tensor.size:
            return None
        reach = [(n - 1) * stride for n, stride in zip(tensor.shape, tensor.strides, strict=True)]
        start = tensor.ctypes.data + sum(min(step, 0) for step in reach)
        return start, sum(map(abs, reach)) + tensor.itemsize

    def overwrite(self, tensor: Tensor) -> None:
        tensor[...] = not np.all(tensor == 1)

    def output_types(self, bound: Bound, inputs: Sequence[Tensor]) -> list[TensorType]:
        if bound.backward:
            raise Unsupported("NumPy has no gradients")
        return [t for y in flatten(bound.eager(inputs)()) if (t := self.type_of(y))]

    def step(self, bound: Bound, inputs: Sequence[Tensor], cotangents: Sequence[Tensor]) -> Step:
        if not self.engine._compiles():
            return Step(lambda inputs, _: bound.eager(inputs))
        compiled = self.engine.compile(bound.function, inputs)
        return Step(lambda inputs, _: partial(compiled, *inputs), compiled, inputs)

    def layer(self, spec: LayerSpec, weights: Mapping[str, Array]) -> Callable[..., Tensor]:
        if spec.kind == "addons_instance_norm":
            raise Unsupported("tensorflow-addons runs on the TensorFlow engines only")
        raise Unsupported("NumPy has no layer objects")


class Reference(NumPy):
    """NumPy with every float widened to float64."""

    ops = ReferenceOps

    def tensor(self, values: Array, spec: TensorSpec) -> Tensor:
        return np.array(values, np.float64 if spec.is_float else spec.dtype)

    def layer(self, spec: LayerSpec, weights: Mapping[str, Array]) -> Callable[..., Tensor]:
        return formula(spec, weights)
