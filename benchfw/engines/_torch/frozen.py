"""PyTorch under an engine that takes weights as constants, as a deployed model has them."""

import zlib
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import torch

from benchfw._core.errors import Unsupported
from benchfw._core.specs import Tensor
from benchfw.engines._engine import Engine, Function
from benchfw.engines._framework import Bound, Call, Setup, Step
from benchfw.engines._script_lines import Line, key_line
from benchfw.engines._torch.checking import is_wrapper
from benchfw.engines._torch.framework import Torch, modules_of
from benchfw.engines._torch.tensors import bytes_of
from benchfw.engines._torch.weights import weights_among


def torch_module(function: Function, layers: Sequence[Any], weights: Mapping[int, Tensor]) -> Any:
    """A module that holds the layers and those of the function's inputs, and takes the others."""

    class WithWeights(torch.nn.Module):
        def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
            every = list(inputs)
            for index in places:
                every.insert(index, getattr(self, f"weight{index}"))
            return function(*every)

    module, places = WithWeights(), sorted(weights)
    module.layers = torch.nn.ModuleList(layers)
    for index in places:
        module.register_buffer(f"weight{index}", weights[index])
    return module


def with_weights(bound: Bound, inputs: Sequence[Tensor]) -> Any:
    return torch_module(bound.function, modules_of(bound), {i: inputs[i] for i in bound.constants})


def module_line(function: str, bound: Bound) -> Line:
    """`with_weights`, for a script."""
    weights = ", ".join(f"{index}: inputs[{index}]" for index in sorted(bound.constants))
    layers = "[model]" if modules_of(bound) else "[]"
    return Line("module", torch_module, [function, layers, f"{{{weights}}}"])


def fingerprint(tensors: Sequence[Tensor]) -> tuple[object, ...]:
    """The tensors' shapes and checksums, which are the same in every process."""
    plain = (x.detach() for x in tensors if x.layout is torch.strided and not is_wrapper(x))
    return tuple((x.shape, zlib.crc32(bytes_of(x.cpu().contiguous()))) for x in plain)


class Frozen(Torch):
    """PyTorch with the weights compiled in as constants. It runs forward passes only."""

    takes_gradients = False

    def __init__(self, setup: Setup, engine: Engine) -> None:
        super().__init__(setup, engine)
        torch.set_grad_enabled(False)  # Inductor freezes nothing while it is on.

    def constants_among(self, bound: Bound, inputs: Sequence[Tensor]) -> frozenset[int]:
        return weights_among(bound, inputs)

    def step(self, bound: Bound, inputs: Sequence[Tensor], cotangents: Sequence[Tensor]) -> Step:
        by_weights: dict[object, Any] = {}

        def compiled_for(inputs: Sequence[Tensor]) -> Any:
            """Compile once for each set of weights, since `benchfw.evaluate` may bring others."""
            key = fingerprint([inputs[index] for index in sorted(bound.constants)])
            if key not in by_weights:
                by_weights[key] = self._compile(bound, inputs)
            return by_weights[key]

        def bind(inputs: Sequence[Tensor], cotangents: Sequence[Tensor]) -> Call:
            return self._bind(compiled_for(inputs), _arguments(bound, inputs))

        return Step(bind, compiled_for(inputs), _arguments(bound, inputs))

    def _compile(self, bound: Bound, inputs: Sequence[Tensor]) -> Any:
        return self.engine.compile(with_weights(bound, inputs), _arguments(bound, inputs))

    def _bind(self, compiled: Any, inputs: Sequence[Tensor]) -> Call:
        return partial(compiled, *inputs)

    def _lines_from(self, function: str, bound: Bound, inputs: Sequence[Tensor]) -> list[Line]:
        from benchfw.engines._torch.inductor import torch_freeze

        free = (f"inputs[{i}]" for i in range(len(inputs)) if i not in bound.constants)
        return [
            module_line(function, bound),
            key_line(None, torch_freeze),
            key_line("compiled", self.engine._compiler(), "module", "inputs"),
            Line("call", partial, ["compiled", *(free if bound.constants else ["*inputs"])]),
        ]

    def script_parts(self, bound: Bound, inputs: Sequence[Tensor]) -> dict[str, object]:
        raise Unsupported("scripts neither export a graph nor freeze weights")


def _arguments(bound: Bound, inputs: Sequence[Tensor]) -> list[Tensor]:
    return [x for index, x in enumerate(inputs) if index not in bound.constants]
