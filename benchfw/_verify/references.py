"""Where right answers come from: a benchmark's hook, NumPy, or its own code in more digits."""

import random
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from time import perf_counter

import numpy as np

from benchfw._binding import in_place, results
from benchfw._binding.binding import Binding
from benchfw._binding.prepared import tensor_of
from benchfw._binding.program import Program
from benchfw._binding.results import Output, Values
from benchfw._core.dtypes import coarsest, roundoff, widened, with_tf32
from benchfw._core.errors import explain
from benchfw._core.specs import TensorSpec
from benchfw._protocol import HOOK
from benchfw._sources import frameworks, snapshot
from benchfw._verify import structure
from benchfw.benchmark import Benchmark
from benchfw.engines._engine import ENGINES
from benchfw.engines._framework import Array, Framework, Setup, Survey, flatten
from benchfw.engines._numpy.framework import WideNumPy
from benchfw.engines._numpy.ops import ReferenceOps, reseed

NUMPY = "NumPy in float64"
#: Tensor methods that reveal the precision, or turn a rounding error into a jump.
_BY_PRECISION = {"argsort", "astype", "itemsize", "nbytes", "round", "strides", "view"}


class Unusable(Exception):
    """A reference cannot run, which says nothing against the code under test."""


class HasState(Unusable):
    """Its results depend on the calls before, or on a generator that no seed reaches."""


class Reference(ABC):
    """Right results as a function of a *point*: the inputs, and after them `weights`."""

    name: str
    #: Why it may rightly differ from the code under test.
    doubt: str | None = None
    #: The least precise dtype that it computes in, and that its code asks for. A run finds them.
    arithmetic = declared = "float64"
    weights: Sequence[Array] = ()
    #: The indices of those weights that get a gradient.
    trainable: Sequence[int] = ()
    #: How long the latest run took.
    seconds = 0.0

    def __init__(self, program: Program) -> None:
        self.program = program

    def run(
        self, point: Sequence[Array], seed: int = 0, cotangents: Sequence[Array] | None = None
    ) -> Values:
        """`seed` decides what random ops draw. Only `OwnCode` takes cotangents."""
        start = perf_counter()
        # Never the engine's own seed: on NumPy, the two would draw the same values.
        seed += self.program.seed + 1
        try:
            self._construct()
            reseed(seed)
            np.random.seed(seed)
            random.seed(seed)
            found = self._run(point, seed, cotangents)
        except Exception as error:
            raise Unusable(explain(error, 120)) from error
        self.seconds = perf_counter() - start
        return found

    def _construct(self) -> None:
        """What must precede the seeding, because it seeds or draws too."""

    @abstractmethod
    def _run(self, point: Sequence[Array], seed: int, cotangents: Sequence[Array] | None) -> Values:
        """`run`, raising whatever the benchmark's code does."""


class OnNumPy(Reference):
    """The hook, or a portable `forward`, in an instance that shares no state with the timed one."""

    #: If set, its results take these results' keys and axes of size 1.
    form: Sequence[Output] = ()

    def __init__(self, program: Program, name: str, dtype: str = "float64") -> None:
        super().__init__(program)
        self.name, self._dtype = name, dtype
        self._bound: Binding | None = None

    def _construct(self) -> None:
        if self._bound is None:
            setup = Setup("cpu", self.program.threads, self._dtype, self.program.seed)
            numpy = WideNumPy(setup, ENGINES.built_in["numpy"]({}))
            self._bound = Binding(self.program.at(), numpy)

    def _run(self, point: Sequence[Array], seed: int, cotangents: Sequence[Array] | None) -> Values:
        bound = self._bound
        assert bound is not None
        ReferenceOps.casts.clear()
        arrays = [bound.framework.tensor(x, s) for x, s in zip(point, bound.specs, strict=True)]
        # It has an instance of its own, but the same globals.
        shared = snapshot.held_by_code(self.program.cls.forward) if self.program.is_users else []
        with snapshot.restored(shared):
            result = bound.bind(arrays).reference() if self.name == HOOK else bound.eager(arrays)()
            outputs = [_output(keys, leaf) for keys, leaf in results.leaves(result)]
        if not outputs:
            raise ValueError("it returned nothing")
        if len(self.form) == len(outputs):
            outputs = _in_form(outputs, self.form)
        self.arithmetic = coarsest(y.dtype for y in outputs if y.dtype)
        self.declared = coarsest([self.arithmetic, *ReferenceOps.casts])
        return Values(outputs)


def _in_form(outputs: Sequence[Output], form: Sequence[Output]) -> list[Output]:
    """`outputs` with the keys and axes of size 1 of `form`, paired by keys or else by order."""
    if sorted(y.keys for y in outputs) == sorted(y.keys for y in form):
        form = [form[pair.ours] for pair in structure.paired(form, outputs)]
    return [
        replace(y, keys=like.keys, values=y.values.reshape(like.values.shape))
        if y.values.squeeze().shape == like.values.squeeze().shape
        else replace(y, keys=like.keys)
        for y, like in zip(outputs, form, strict=True)
    ]


def _output(keys: results.Keys, leaf: object) -> Output:
    array = np.array(leaf)
    if array.dtype.kind not in "biufcU":
        raise ValueError("it returned something other than arrays")
    return Output(keys, array, array.dtype.name if hasattr(leaf, "dtype") else None)


class OwnCode(Reference):
    """The benchmark's own code, op by op, in `dtype` or else as it is. It has gradients."""

    def __init__(self, program: Program, framework: Framework, dtype: str | None) -> None:
        super().__init__(
            program.computing_in(widened(program.case.dtype, dtype)) if dtype else program
        )
        self.name, self.dtype = f"its own code in {dtype or program.case.dtype}", dtype
        self._framework = framework = framework.eager()
        self._bound = bound = Binding(self.program, framework)
        self._specs = [
            replace(spec, dtype=widened(spec.dtype, dtype) if dtype else spec.dtype, strides=None)
            for spec in bound.specs
        ]
        self.weights = [np.array(framework.numpy(weight)) for weight in bound.held_weights]
        trainable = {id(weight) for weight in bound.weights}
        self.trainable = [i for i, w in enumerate(bound.held_weights) if id(w) in trainable]
        self.survey: Survey | None = None
        self._floats: list[str] = []

    def _run(self, point: Sequence[Array], seed: int, cotangents: Sequence[Array] | None) -> Values:
        if self.survey is None:
            self._learn(point, seed)
        framework, bound, count = self._framework, self._bound, len(self._specs)
        with bound.as_reference(self.dtype, point[count:], seed):
            inputs = self._tensors(point)
            if cotangents is None:
                found = results.on_host(framework, bound.eager(inputs)())
                self._note(found)
                return found
            seeds = [
                tensor_of(framework, c, TensorSpec(c.shape, dtype))
                for c, dtype in zip(cotangents, self._floats, strict=True)
            ]
            result, gradients = framework.step(bound, inputs, seeds).bind(inputs, seeds)()
            return results.on_host(framework, result, gradients, bound.keys)

    def call(self, point: Sequence[Array]) -> None:
        """An ordinary call, whose effects last."""
        with suppress(Exception):  # `run` reports it.
            if not flatten(self._bound.eager(self._tensors(point))()):
                in_place.find_results([self.program], self._framework)

    def run_again(self, point: Sequence[Array]) -> Values:
        """As `run`, from the state that one call has left behind."""
        with self._bound.as_reference(self.dtype, point[len(self._specs) :], 0):
            self.call(point)
            return self.run(point)

    def _tensors(self, point: Sequence[Array]) -> list[object]:
        return [tensor_of(self._framework, *pair) for pair in zip(point, self._specs, strict=False)]

    def _learn(self, point: Sequence[Array], seed: int) -> None:
        framework, bound = self._framework, self._bound
        with bound.watching(), bound.as_reference(self.dtype, point[len(self._specs) :], seed):
            self.survey = framework.survey(bound, self._tensors(point))

    def _note(self, found: Values) -> None:
        assert self.survey is not None
        dtypes = [y.dtype for y in found.results if y.dtype]
        self._floats = [str(y.dtype) for y in found.results if y.is_differentiable]
        given = [spec.dtype for spec in self._specs]
        own = coarsest([*self.survey.dtypes, *dtypes, *given])
        self.arithmetic = self.declared = with_tf32(own, self._framework.uses_tf32)


def is_portable(program: Program) -> bool:
    return frameworks.framework_needed(program.benchmark) is None and not program.eager_only


def independent(program: Program, framework: Framework) -> Iterator[OnNumPy]:
    """The references that do not rest on the framework under test, best first."""
    if program.cls.reference is not Benchmark.reference:
        yield OnNumPy(program, HOOK)
    if is_portable(program):
        portable = OnNumPy(program, NUMPY)
        portable.doubt = doubt(program, framework)
        yield portable


def own_code(program: Program, framework: Framework) -> Iterator[OwnCode]:
    """The benchmark's own code in each dtype more precise than the case's, then as it is."""
    for dtype in ("float64", "float32"):
        if roundoff(dtype) < roundoff(precision_of(program)):
            yield OwnCode(program, framework, dtype)
    yield OwnCode(program, framework, None)


def precision_of(program: Program) -> str:
    """The dtype whose rounding a case is allowed."""
    floats = [spec.dtype for spec in program.specs if roundoff(spec.dtype)]
    # Frameworks compute in float32 where whole numbers give fractions.
    return coarsest(floats or [program.case.dtype if roundoff(program.case.dtype) else "float32"])


def _methods(program: Program, among: set[str]) -> str:
    found = frameworks.tensor_methods(program.benchmark.forward, program.benchmark)
    return ", ".join(f".{name}()" for name in sorted(found & among))


def doubt(program: Program, framework: Framework) -> str | None:
    """Why portable code may rightly do another thing on NumPy."""
    if framework.own_methods and (warning := ambiguity(program)):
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
