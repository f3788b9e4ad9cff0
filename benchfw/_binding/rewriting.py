"""Runs a case as a remedy has rewritten it. The code that runs is the code that is printed."""

import importlib
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from benchfw._binding.binding import Binding
from benchfw._core.specs import Tensor, TensorSpec
from benchfw._protocol import Conversions, Rewrite
from benchfw._sources.expressions import MODULES
from benchfw.engines._framework import Call, Framework, Staged, Step, flatten

#: PyTorch copies this many bytes on all of its threads, and malloc does not adapt to so few.
_TO_START_THREADS = 1 << 16


def _function(code: str, parameter: str = "x") -> Callable[..., Any]:
    names = set(re.findall(r"\b(\w+)\.", code)) & MODULES.keys()
    scope = {name: importlib.import_module(MODULES[name]) for name in names}
    return eval(f"lambda {parameter}: {code.replace('{}', parameter)}", scope)


def _converter(conversions: Conversions) -> Callable[[Sequence[Tensor]], list[Tensor]]:
    functions = {index: _function(code) for index, code in conversions}
    return lambda tensors: [functions[i](x) if i in functions else x for i, x in enumerate(tensors)]


def set_up_threads(rewrite: Rewrite, framework: Framework) -> None:
    """Start the framework's threads with the rewrite's switch on. It must precede any op.

    A thread takes its floating-point mode from the one that starts it.

    The main thread is switched for each call only, since it also draws and compares values.
    """
    if rewrite.switch:
        on, off = (_function(code, "") for code in rewrite.switch)
        on()
        spec = TensorSpec((_TO_START_THREADS,), "uint8")
        framework.tensor(np.zeros(spec.shape, spec.dtype), spec)
        off()


def _switched(on: Call, off: Call, call: Call) -> Call:
    if isinstance(call, Staged):
        return Staged(lambda: _switched(on, off, call.prepare()))

    def switched() -> Any:
        on()
        try:
            return call()
        finally:
            off()

    return switched


@dataclass(frozen=True)
class _ConvertedOnce:
    """A call with converted inputs. Checks run `whole`; the clock gets what `between` gives.

    That is the call alone, with its inputs converted beforehand.
    """

    whole: Call
    between: Callable[[], Call]

    def __call__(self) -> Any:
        return self.whole()


def as_timed(call: Call) -> Call:
    return call.between() if isinstance(call, _ConvertedOnce) else call


def step(bound: Binding, inputs: Sequence[Tensor], cotangents: Sequence[Tensor]) -> Step:
    """`Framework.step`, with the program's rewrite around it if it has one."""
    framework, rewrite = bound.framework, bound.program.rewrite
    if rewrite is None:
        return framework.step(bound, inputs, cotangents)
    for code in rewrite.layers:
        for layer in (layer for layer in bound.layers if hasattr(layer, "parameters")):
            _function(code)(layer)
    convert, seed = _converter(rewrite.inputs), _converter(rewrite.cotangents)
    inner = framework.step(bound, convert(inputs), seed(cotangents))
    switches = [_function(code, "") for code in rewrite.switch or ()]
    restore = _restorer(bound, rewrite.outputs)

    def between(inputs: Sequence[Tensor], cotangents: Sequence[Tensor]) -> Call:
        call = inner.bind(convert(inputs), seed(cotangents))
        return _switched(switches[0], switches[1], call) if switches else call

    def bind(inputs: Sequence[Tensor], cotangents: Sequence[Tensor]) -> Call:
        def whole() -> Any:
            return restore(between(inputs, cotangents)())

        if not rewrite.inputs:
            return between(inputs, cotangents)
        if rewrite.on_clock:
            return whole
        return _ConvertedOnce(whole, partial(between, inputs, cotangents))

    return replace(inner, bind=bind)


def _restorer(bound: Binding, conversions: Conversions) -> Callable[[Any], Any]:
    """A function that converts a call's results back to the case's own shapes and dtypes."""
    framework, convert = bound.framework, _converter(conversions)
    cast, dtypes = framework.ops().cast, [bound.specs[index].dtype for index in bound.wanted]

    def outputs(result: Any) -> Any:
        if not conversions:
            return result
        return tuple(convert([y for y in flatten(result) if framework.type_of(y)]))

    def with_gradients(result: Any) -> Any:
        own, weights = result[1][: len(dtypes)], result[1][len(dtypes) :]
        own = [g if g is None else cast(g, dtype) for g, dtype in zip(own, dtypes, strict=True)]
        return outputs(result[0]), [*own, *weights]

    restore = with_gradients if bound.backward else outputs
    return lambda result: framework.computed(restore(result))
