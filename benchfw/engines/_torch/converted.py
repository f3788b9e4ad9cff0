"""PyTorch in a lossy precision, by autocast or torchao, and in channels-last memory."""

import importlib.util
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, cast

import torch

from benchfw._core.errors import Unsupported, install_hint
from benchfw._core.precisions import HALVES, INT8, NATIVE, QUANTISED, bytes_per_weight
from benchfw._core.specs import Tensor
from benchfw.engines._engine import Engine, Function
from benchfw.engines._framework import (
    Array,
    Bound,
    Call,
    Lowered,
    Setup,
    Staged,
    Step,
    only_tensors,
)
from benchfw.engines._script_lines import Line, key_line
from benchfw.engines._torch import checking
from benchfw.engines._torch.framework import Torch, modules_of
from benchfw.engines._torch.frozen import Frozen
from benchfw.engines._torch.weights import uses_in, weights_among


def torch_autocast(function: Function, device: str, precision: Any, dtype: Any) -> Function:
    def autocast(*inputs: Tensor) -> tuple[Tensor, ...]:
        with torch.autocast(device, precision):
            outputs = function(*inputs)
        return tuple([y.to(dtype) if y.dtype == precision else y for y in outputs])

    return autocast


def torch_channels_last(function: Function) -> Function:
    def channels_last(*inputs: Tensor) -> tuple[Tensor, ...]:
        return function(*map(torch_as_channels_last, inputs))

    return channels_last


def torch_as_channels_last(x: Tensor) -> Tensor:
    return x.contiguous(memory_format=torch.channels_last) if x.ndim == 4 else x


def torch_layers_as_channels_last(model: Any) -> None:
    model.to(memory_format=torch.channels_last)


def torch_quantise(model: Any, config: Any) -> None:
    from torchao.quantization import quantize_

    quantize_(model, config())


def torch_quantised_weight(weight: Tensor, config: Any) -> Tensor:
    from torchao.quantization import quantize_

    layer = torch.nn.Linear(1, 1, bias=False)
    layer.weight = torch.nn.Parameter(weight, requires_grad=False)
    quantize_(layer, config())
    return layer.weight


class _Wrapped:
    """A `Bound` whose calls go through some wrappers."""

    def __init__(self, bound: Bound, wrappers: Mapping[str, Function]) -> None:
        self._bound, self._wrappers, self.function = bound, wrappers, bound.function
        for wrap in wrappers.values():
            self.function = wrap(self.function)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._bound, name)

    def eager(self, inputs: Sequence[Tensor]) -> Call:
        if "channels_last" in self._wrappers:  # Each call has other tensors to bind.
            return partial(self.function, *inputs)
        call, wrap = self._bound.eager(inputs), self._wrappers.get("autocast")
        if wrap is None:
            return call
        if isinstance(call, Staged):
            return Staged(lambda: wrap(only_tensors(call.prepare())))
        return wrap(only_tensors(call))


class Converted(Torch):
    """Weights are converted once, and layers in place. Other inputs are converted in each call."""

    def __init__(self, setup: Setup, engine: Engine) -> None:
        super().__init__(setup, engine)
        self._precision = engine._precision
        self._is_channels_last = engine.options["channels_last"] == "on"
        if self._precision in HALVES and setup.dtype != "float32":
            raise Unsupported(f"autocast is for a case in float32, and this one is {setup.dtype}")
        if self._precision in QUANTISED:
            if importlib.util.find_spec("torchao") is None:
                raise Unsupported(f"torchao is not installed; {install_hint('quantize')}")
            self.takes_gradients = False
        #: The elements of the products' weights, and the indices of the inputs to quantise.
        self._multiplied, self._linear = 0, list[int]()

    def versions(self) -> Mapping[str, str]:
        if self._precision not in QUANTISED:
            return super().versions()
        return {**super().versions(), "torchao": importlib.import_module("torchao").__version__}

    @property
    def _config(self) -> Any:
        from torchao import quantization

        if self._precision == INT8:
            return quantization.Int8DynamicActivationInt8WeightConfig
        return quantization.Int8WeightOnlyConfig

    def constants_among(self, bound: Bound, inputs: Sequence[Tensor]) -> frozenset[int]:
        if not bound.backward and (self._precision in QUANTISED or self._is_channels_last):
            return weights_among(bound, inputs)
        return super().constants_among(bound, inputs)

    def require_applicable(self, bound: Bound) -> None:
        if self._is_channels_last and all(x.ndim != 4 for x in [*bound.specs, *bound.held_weights]):
            raise Unsupported("channels_last is for tensors of four dimensions, and it has none")
        if self._precision in QUANTISED and bound.trains:
            raise Unsupported(f"weights in {self._precision} cannot be trained")

    def _look_at(self, bound: Bound, inputs: Sequence[Tensor]) -> None:
        """Find how the weights are used. It must come before anything is converted."""
        if self._precision != NATIVE:
            uses = uses_in(bound, inputs)
            weights = [*bound.held_weights, *(inputs[index] for index in bound.constants)]
            self._multiplied = sum(w.numel() for w in weights if uses.is_multiplied(w))
            if self._precision in QUANTISED:
                self._linear = [i for i in sorted(bound.constants) if uses.is_linear(inputs[i])]

    def _for_layers(self) -> list[Function]:
        conversions: list[Function] = []
        if self._is_channels_last:
            conversions.append(torch_layers_as_channels_last)
        if self._precision in QUANTISED:
            conversions.append(partial(torch_quantise, config=self._config))
        return conversions

    def _for_weights(self, bound: Bound) -> dict[int, Function]:
        """The conversion of each input that is a weight, by its index."""
        places = (index for index in sorted(bound.constants) if bound.specs[index].ndim == 4)
        found: dict[int, Function] = dict.fromkeys(
            places if self._is_channels_last else (), torch_as_channels_last
        )
        return found | {
            i: partial(torch_quantised_weight, config=self._config) for i in self._linear
        }

    def _wrappers(self) -> dict[str, Function]:
        """What wraps the call, each under the name of the function that it returns."""
        wrappers: dict[str, Function] = {}
        if self._is_channels_last:
            wrappers["channels_last"] = torch_channels_last
        if self._precision in HALVES:
            precision = getattr(torch, self._precision)
            wrappers["autocast"] = partial(
                torch_autocast, device=self.device.type, precision=precision, dtype=torch.float32
            )
        return wrappers

    def _converted(self, bound: Bound, inputs: Sequence[Tensor]) -> Bound:
        self._look_at(bound, inputs)
        for convert in self._for_layers():
            for module in modules_of(bound):
                convert(module)
        bound.collect_weights()
        return cast(Bound, _Wrapped(bound, self._wrappers()))

    def _as_stored(self, bound: Bound, inputs: Sequence[Tensor]) -> list[Tensor]:
        conversions = self._for_weights(bound)
        return [conversions[i](x) if i in conversions else x for i, x in enumerate(inputs)]

    def step(self, bound: Bound, inputs: Sequence[Tensor], cotangents: Sequence[Tensor]) -> Step:
        converted = self._converted(bound, inputs)
        step = super().step(converted, self._as_stored(bound, inputs), cotangents)
        return replace(step, bind=lambda xs, seeds: step.bind(self._as_stored(bound, xs), seeds))

    def layer_outputs(self, bound: Bound, inputs: Sequence[Tensor]) -> Mapping[str, Array]:
        converted = self._converted(bound, inputs)
        return super().layer_outputs(converted, self._as_stored(bound, inputs))

    def lowered(self, bound: Bound, inputs: Sequence[Tensor], step: Step) -> Lowered | None:
        if self._precision == NATIVE:
            return None
        saving = getattr(torch, self.setup.dtype).itemsize - bytes_per_weight(self._precision)
        if self._precision in HALVES:
            call = _Wrapped(bound, self._wrappers()).eager(inputs)
            with checking.op_by_op():
                is_used = self._precision in checking.survey(call).dtypes
            # Unless they are frozen, the weights stay as they are and each call casts them.
            saved = saving * self._multiplied if is_used and isinstance(self, Frozen) else 0
            return Lowered(float(is_used), "autocast leaves all of its ops as they are", saved)
        of_inputs = sum(bound.specs[index].numel() for index in self._linear)
        of_layers = sum(w.numel() for w in bound.held_weights if checking.is_wrapper(w))
        share = min((of_inputs + of_layers) / max(self._multiplied, 1), 1)
        return Lowered(share, "torchao quantises only linear layers", saving * of_inputs)

    def script_lines(self, bound: Bound, inputs: Sequence[Tensor]) -> list[Line]:
        if self._precision in QUANTISED and not self._multiplied:
            self._look_at(bound, inputs)
        lines = [key_line(None, each, "model") for each in self._for_layers() if modules_of(bound)]
        for index, convert in self._for_weights(bound).items():
            lines.append(key_line(f"inputs[{index}]", convert, f"inputs[{index}]"))
        function = "forward"
        for name, wrap in self._wrappers().items():
            lines.append(key_line(name, wrap, function))
            function = name
        return [*lines, *self._lines_from(function, bound, inputs)]

    def script_parts(self, bound: Bound, inputs: Sequence[Tensor]) -> dict[str, object]:
        raise Unsupported("its script converts no precision or layout; --fastest --script does")


class FrozenConverted(Converted, Frozen):
    """With `freeze=on`."""
