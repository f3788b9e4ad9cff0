"""Where right answers come from: the benchmark's own hook, then the NumPy engine, in float64."""

import copy
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from benchfw._binding.binding import Binding
from benchfw._binding.program import Program
from benchfw._core.specs import Layout
from benchfw._sources import frameworks
from benchfw._verify.gradients import Forward
from benchfw.benchmark import Benchmark
from benchfw.engines._engine import ENGINES, FRAMEWORKS
from benchfw.engines._framework import Array, Framework, Setup, flatten
from benchfw.engines._numpy.framework import Reference
from benchfw.engines._numpy.ops import reseed

#: These show a tensor's precision, or turn a rounding error into a step.
_BY_PRECISION = {"argsort", "astype", "itemsize", "nbytes", "round", "strides", "view"}


@dataclass(frozen=True)
class Candidate:
    name: str
    forward: Forward
    #: Why it may rightly differ from the engine.
    doubt: str | None = None


class _OnNumPy:
    """Its own instance of the benchmark, so that it shares no state with the one under test."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self.bound: Binding | None = None

    def __call__(self, hook: bool, inputs: Sequence[Array], seed: int) -> list[Array]:
        if self.bound is None:
            setup = Setup("cpu", self.program.threads, "float64", self.program.seed)
            self.bound = Binding(self.program.at(), Reference(setup, ENGINES.built_in["numpy"]({})))
        # Never the engine's own seed: on NumPy, the two would draw the same values.
        reseed(self.program.seed + 1 + seed)
        np.random.seed(seed)
        framework = self.bound.framework
        arrays = [framework.tensor(x, s) for x, s in zip(inputs, self.bound.specs, strict=True)]
        result = self.bound.bind(arrays).reference() if hook else self.bound.function(*arrays)
        if not (outputs := [np.asarray(y) for y in flatten(result)]):
            raise ValueError("it returned nothing")
        if any(y.dtype.kind not in "biufc" for y in outputs):
            raise ValueError("it returned something other than arrays")
        return outputs


def candidates(program: Program, framework: Framework) -> Iterator[Candidate]:
    """The independent references that the benchmark may have, best first. Any may raise."""
    on_numpy = _OnNumPy(program)
    if program.cls.reference is not Benchmark.reference:
        yield Candidate("the reference hook", partial(on_numpy, True))
    if frameworks.framework_needed(program.benchmark) is None:
        yield Candidate("NumPy in float64", partial(on_numpy, False), _doubt(program, framework))


def _methods(program: Program, among: set[str]) -> str:
    found = frameworks.tensor_methods(program.benchmark.forward, program.benchmark)
    return ", ".join(f".{name}()" for name in sorted(found & among))


def _doubt(program: Program, framework: Framework) -> str | None:
    if framework.engine.framework == "torch" and (warning := ambiguity(program)):
        return warning
    if frameworks.framework_of_constants(program.cls.forward):
        return "it holds a tensor that is no input, and a call may change that"
    names = _methods(program, _BY_PRECISION)
    return f"{names} can give another result in float64" if names else None


def ambiguity(program: Program) -> str | None:
    """A warning, for portable code that may compute another thing on another framework."""
    if frameworks.framework_needed(program.benchmark) is not None:
        return None
    names = _methods(program, frameworks.TWO_MEANINGS)
    return f"{names} can mean one thing in PyTorch and another in NumPy and JAX" if names else None


def default_engine(framework: Framework) -> Framework:
    """The same framework under its default engine."""
    twin = copy.copy(framework)
    engine = ENGINES.built_in[FRAMEWORKS[framework.engine.framework].default_engine]
    twin.engine = engine(framework.engine.options)
    return twin


def own_float64(program: Program, framework: Framework) -> Forward:
    """The benchmark's own code in float64. It cannot vouch for values, but it can for gradients."""
    eager = default_engine(framework)
    bound = Binding(program.at(dtype="float64"), eager)
    specs = [
        replace(s, dtype="float64", requires_grad=False, layout=Layout.CONTIGUOUS, strides=None)
        if s.is_float
        else s
        for s in bound.specs
    ]

    def forward(inputs: Sequence[Array], seed: int) -> list[Array]:
        tensors = [
            eager.tensor(np.array(x, order="C"), s) for x, s in zip(inputs, specs, strict=True)
        ]
        return [eager.numpy(y) for y in bound.function(*tensors) if eager.type_of(y)]

    return forward
