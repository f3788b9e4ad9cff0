"""PyTorch under an engine that takes weights as constants, as a deployed model has them."""

import zlib
from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch.overrides import TorchFunctionMode

from benchfw._core.errors import Unsupported
from benchfw._core.specs import Tensor
from benchfw.engines._engine import Engine
from benchfw.engines._framework import Bound, Call, Setup, Step, flatten
from benchfw.engines._torch.checking import is_wrapper, op_by_op
from benchfw.engines._torch.framework import Torch
from benchfw.engines._torch.tensors import bytes_of

#: Each tensor that one of these takes after its first is a weight.
_LAYERS = {
    *(F.linear, F.embedding, F.prelu, F.conv1d, F.conv2d, F.conv3d),
    *(F.conv_transpose1d, F.conv_transpose2d, F.conv_transpose3d),
    *(F.batch_norm, F.group_norm, F.instance_norm, F.layer_norm, F.rms_norm),
}


class _Uses(TorchFunctionMode):
    """The ids of the tensors that are used as a layer's weights, and in any other way."""

    def __init__(self) -> None:
        super().__init__()
        self.as_weights: set[int] = set()
        self.otherwise: set[int] = set()

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result, others = func(*args, **(kwargs or {})), [args, kwargs]
        if func in _LAYERS and args:
            self.as_weights |= set(map(id, flatten([args[1:], kwargs])))
            others = [args[0]]
        # Asking for a shape is no use of the values.
        if result is None or any(isinstance(y, torch.Tensor) for y in flatten(result)):
            self.otherwise |= set(map(id, flatten(others)))
        return result


class WithWeights(torch.nn.Module):
    """A benchmark as a module that holds its weights, and takes its other inputs."""

    def __init__(self, bound: Bound, inputs: Sequence[Tensor]) -> None:
        super().__init__()
        self.layers = torch.nn.ModuleList(x for x in bound.layers if isinstance(x, torch.nn.Module))
        self.function, self.places = bound.function, sorted(bound.constants)
        for index in self.places:
            self.register_buffer(f"weight{index}", inputs[index])

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        every = list(inputs)
        for index in self.places:
            every.insert(index, getattr(self, f"weight{index}"))
        return self.function(*every)


def fingerprint(tensors: Sequence[Tensor]) -> tuple[object, ...]:
    """Of their shapes and values. It is the same in every process."""
    plain = (x.detach() for x in tensors if x.layout is torch.strided and not is_wrapper(x))
    return tuple((x.shape, zlib.crc32(bytes_of(x.cpu().contiguous()))) for x in plain)


class Frozen(Torch):
    """Forward only."""

    takes_gradients = False

    def __init__(self, setup: Setup, engine: Engine) -> None:
        super().__init__(setup, engine)
        torch.set_grad_enabled(False)  # Inductor freezes nothing while it is on.

    def under(self, engine: Engine) -> Any:
        twin = object.__new__(Torch)
        vars(twin).update(vars(self), engine=engine)
        return twin

    def constants_among(self, bound: Bound, inputs: Sequence[Tensor]) -> frozenset[int]:
        if len(inputs) < 2:
            return frozenset()
        with op_by_op(), _Uses() as uses:
            bound.function(*inputs)
        weights = uses.as_weights - uses.otherwise
        found = frozenset(index for index, x in enumerate(inputs) if id(x) in weights)
        return found if len(found) < len(inputs) else frozenset()

    def step(self, bound: Bound, inputs: Sequence[Tensor], cotangents: Sequence[Tensor]) -> Step:
        by_weights: dict[object, Any] = {}

        def compiled_for(inputs: Sequence[Tensor]) -> Any:
            """Other weights, such as those of `benchfw.evaluate`, are other code."""
            key = fingerprint([inputs[index] for index in sorted(bound.constants)])
            if key not in by_weights:
                by_weights[key] = self._compile(bound, inputs)
            return by_weights[key]

        def bind(inputs: Sequence[Tensor], cotangents: Sequence[Tensor]) -> Call:
            return self._bind(compiled_for(inputs), _arguments(bound, inputs))

        return Step(bind, compiled_for(inputs), _arguments(bound, inputs))

    def _compile(self, bound: Bound, inputs: Sequence[Tensor]) -> Any:
        return self.engine.compile(WithWeights(bound, inputs), _arguments(bound, inputs))

    def _bind(self, compiled: Any, inputs: Sequence[Tensor]) -> Call:
        return partial(compiled, *inputs)

    def script_parts(self, bound: Bound, inputs: Sequence[Tensor]) -> dict[str, object]:
        raise Unsupported("scripts neither export a graph nor freeze weights")


def _arguments(bound: Bound, inputs: Sequence[Tensor]) -> list[Tensor]:
    return [x for index, x in enumerate(inputs) if index not in bound.constants]
