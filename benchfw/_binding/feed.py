"""The tensors that a call is fed with."""

from collections.abc import Sequence

from benchfw._binding import values
from benchfw._binding.program import COTANGENTS, TIMED, Program
from benchfw._core.errors import Unsupported
from benchfw._core.ops.weights import kernel_order
from benchfw._core.specs import Tensor, TensorSpec, TensorType
from benchfw.engines._framework import Array, Framework

_DENSE = "an input that is a strided view on PyTorch is contiguous here"


def cotangent_spec(output: TensorType) -> TensorSpec:
    """It is random, because a constant one would make many gradients zero."""
    return TensorSpec(output.shape, output.dtype, scale=2.0, shift=-1.0)


class Feed:
    """The tensors of one call."""

    def __init__(self, program: Program, framework: Framework) -> None:
        self.program, self.framework = program, framework
        views = [s for s in program.specs if s.strides or s.dense_elsewhere]
        views = [] if framework.strided else views
        if not all(spec.dense_elsewhere for spec in views):
            raise Unsupported("an input is a strided PyTorch view, which only PyTorch can hold")
        if views and _DENSE not in framework.notes:
            framework.notes.append(_DENSE)
        #: The indices of the weights that are held in the framework's own order.
        self.kernels: frozenset[int] = frozenset()
        self.inputs = list(map(self.tensor, range(len(program.specs))))
        self.cotangents: list[Tensor] = []
        self.types: Sequence[TensorType] = ()

    def tensor(self, index: int, array: Array | None = None) -> Tensor:
        """An input anew, with its timed values or those of `array`."""
        spec = self.program.specs[index]
        array = self.program.values(spec, TIMED) if array is None else array
        return self.framework.tensor(self._as_held(index, array), spec)

    def refill(self, index: int, array: Array) -> bool:
        """Write other values into an input's memory. False if the framework cannot."""
        held = self._as_held(index, array)
        return self.framework.refill(self.inputs[index], held, self.program.specs[index])

    def _as_held(self, index: int, array: Array) -> Array:
        return array.transpose(kernel_order(array.ndim)) if index in self.kernels else array

    def as_kernel(self, index: int) -> Tensor:
        spec, framework = self.program.specs[index], self.framework
        return framework.ops().permute(self.inputs[index], kernel_order(spec.ndim))

    def hold_as_kernels(self, indices: frozenset[int]) -> None:
        self.kernels = indices
        for index in indices:
            self.inputs[index] = self.tensor(index)

    def expect(self, types: Sequence[TensorType]) -> None:
        """Make the cotangents for outputs of these types."""
        self.types, self.cotangents = types, self.cotangents_for(types)

    def cotangents_for(self, types: Sequence[TensorType]) -> list[Tensor]:
        program = self.program
        specs = {
            i: cotangent_spec(y)
            for i, y in enumerate(types)
            if program.backward and y.is_differentiable
        }
        return [
            self.framework.tensor(values.draw(s, (program.seed, COTANGENTS, i), program.threads), s)
            for i, s in specs.items()
        ]
