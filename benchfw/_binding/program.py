"""A benchmark constructed for one case, and the inputs that it holds."""

import copy
import random
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from types import ModuleType
from typing import Any

import numpy as np

from benchfw._binding import values
from benchfw._binding.hard_inputs import hardened
from benchfw._core.arrays import store
from benchfw._core.case import Case, freeze
from benchfw._core.dtypes import dtype_name
from benchfw._core.errors import Unsupported, UsageError
from benchfw._core.specs import Assembly, Composite, Distribution, TensorSpec
from benchfw._protocol import Hard, Rewrite
from benchfw._sources import frameworks, sparse
from benchfw.benchmark import Benchmark, DynamicShape
from benchfw.engines._engine import FRAMEWORKS
from benchfw.engines._framework import Array, OnnxFile

#: Engines trace on one set of values, and are checked on another. Further sets follow `UNSEEN`.
TIMED, CHECKED, COTANGENTS, UNSEEN = range(4)


def children_of(value: Any) -> list[Any]:
    """What a container holds, among which there may be inputs."""
    if isinstance(value, Assembly):
        return [value.parts]
    if isinstance(value, Composite):
        return list(vars(value).values())
    if isinstance(value, dict):
        return list(value.values())
    return list(value) if isinstance(value, (list, tuple)) else []


def _leaves(value: Any) -> Iterator[Any]:
    if children := children_of(value):
        for child in children:
            yield from _leaves(child)
    else:
        yield value


class Program:
    """A benchmark constructed for one case. It holds specs, not values.

    `Benchmark`'s internal members start with an underscore, since plain names belong to the user.
    Other packages read those members through this class.
    """

    def __init__(
        self,
        cls: type[Benchmark],
        case: Case,
        seed: int = 0,
        threads: int = 1,
        shapes: int | None = None,
        hard: Hard | None = None,
        is_users: bool = False,
    ) -> None:
        """`shapes` picks one of a `DynamicShape` benchmark's draws. `is_users` is the job's."""
        self.cls, self.case, self.seed, self.threads = cls, case, seed, threads
        self._shapes, self.hard, self.is_users = shapes, hard, is_users
        self.backward = case.mode != "fwd" and cls._has_gradient
        self.backward_alone = case.mode == "bwd"
        if self.backward_alone and not self.backward:
            raise Unsupported("no gradient: no output depends on an input")
        self.least_calls = cls._least_calls
        #: A class may use the name `tolerance` for something else, so only a share counts.
        share = getattr(cls, "tolerance", None)
        self.tolerance = share if isinstance(share, float) and 0 < share < 1 else None
        arguments = _thaw(case.config, cls.default_configs())
        if is_users:
            seed_generators(seed)
        # Mode `bwd` times the second half of `both`, so a class need not know it.
        mode = "fwd" if case.mode == "fwd" else "both"
        self.benchmark = cls(mode, case.device, _dtype(cls, case.dtype), *arguments)
        if not hasattr(self.benchmark, "requires_grad"):
            raise UsageError(f"{cls.__name__} must call super().__init__(mode, device, dtype)")
        self.benchmark._arguments = arguments
        self.took_weights = self.benchmark._took_weights
        self.keeps_layer_dtypes = self.benchmark._keeps_layer_dtypes
        self.draws_shapes = isinstance(self.benchmark, DynamicShape)
        if shapes is not None and isinstance(self.benchmark, DynamicShape):
            self.benchmark._draw_shapes(seed * DynamicShape._SHAPES + shapes)
        attributes = vars(self.benchmark)
        attributes |= {n: _as_sparse(n, x) for n, x in attributes.items() if _is_sparse(x)}
        self.assembly = next((x for x in attributes.values() if isinstance(x, Assembly)), None)
        #: Why no compiler can run it, if that is so.
        self.eager_only = self.assembly.effect if self.assembly else cls._why_eager_only
        #: Whether its call takes its layers' gradients itself, and a language model's tokens.
        self.trains, self.tokens = cls._takes_own_gradients, self.benchmark._tokens_per_call
        self.is_staged = cls._before_timed_call is not Benchmark._before_timed_call
        self.onnx_file: OnnxFile | None = self.benchmark._onnx_file
        #: The weights that the engine has compiled in, which have the same values in every draw.
        self.constants: Collection[TensorSpec] = ()
        #: Of code that returns nothing: the indices of the inputs that it leaves its results in.
        self.results_in: tuple[int, ...] = ()
        #: What a remedy does to it on an engine. References run it as it is.
        self.rewrite: Rewrite | None = None
        #: Each input, by the identity of the spec or tensor that stands for it.
        self.held: dict[int, TensorSpec] = {}
        for leaf in _leaves(vars(self.benchmark)):
            spec = leaf if isinstance(leaf, TensorSpec) else _as_spec(leaf, self.backward)
            if spec is not None:
                self.held.setdefault(id(leaf), spec)
        if hard:
            self.held = dict(zip(self.held, hardened([*self.held.values()], hard), strict=True))
        self.specs = list(self.held.values())
        #: Each input's index, by the same identities.
        self.slots = {identity: index for index, identity in enumerate(self.held)}
        self._origins = {o: n for n, o in enumerate(dict.fromkeys(s.origin for s in self.specs))}

    def at(self, config: Sequence[Any] | None = None, **changes: Any) -> "Program":
        """A new instance of the same benchmark, at another config or on other axes."""
        shapes = self._shapes if config is None else None
        config = self.case.config if config is None else freeze(config)
        case = replace(self.case, config=config, **changes)
        return self._like(case, shapes)

    def _like(self, case: Case, shapes: int | None) -> "Program":
        other = Program(self.cls, case, self.seed, self.threads, shapes, self.hard, self.is_users)
        other.results_in, other.rewrite = self.results_in, self.rewrite
        return other

    def computing_in(self, dtype: str) -> "Program":
        """This instance, with the same layers, but with another `self.dtype`."""
        other_dtype = copy.copy(self)
        other_dtype.benchmark = copy.copy(self.benchmark)
        other_dtype.benchmark.dtype = _dtype(self.cls, dtype)
        return other_dtype

    def variants(self) -> list["Program"]:
        """The instances whose inputs the timed calls cycle through."""
        if self.draws_shapes:
            return [self._like(self.case, draw) for draw in range(DynamicShape._SHAPES)]
        return [self.at(config) for config in self.benchmark.dynamic_configs()] or [self]

    @property
    def elements(self) -> int:
        return sum(spec.numel() for spec in self.specs)

    def values(self, spec: TensorSpec, draw: int, skip: int = 0) -> Array:
        """An input's values. Each `draw` is another set."""
        if spec in self.constants:
            draw, skip = TIMED, 0
        return values.draw(spec, self.key(spec, draw), self.threads, skip)

    def key(self, spec: TensorSpec, draw: int) -> tuple[int, int, int]:
        """What seeds an input's values."""
        return self.seed, draw, self._origins[spec.origin]

    def inputs(self, draw: int) -> list[Array]:
        return [self.values(spec, draw) for spec in self.specs]

    def judged_inputs(self) -> list[Array]:
        """The inputs that a loss is measured on: the same on every engine and in every dtype."""
        return [values.draw_alike(s, self.key(s, TIMED), self.threads) for s in self.specs]

    def named(self) -> dict[str, TensorSpec]:
        """Each input by where the benchmark first holds it: `x`, or `inputs[0]`."""
        found: dict[TensorSpec, str] = {}
        for name, value in vars(self.benchmark).items():
            specs = [self.held[id(leaf)] for leaf in _leaves(value) if id(leaf) in self.held]
            for index, spec in enumerate(specs):
                found.setdefault(spec, f"{name}[{index}]" if children_of(value) else name)
        return {name: spec for spec, name in found.items()}

    def specs_under(self, attributes: set[str]) -> set[TensorSpec]:
        held = [value for name, value in vars(self.benchmark).items() if name in attributes]
        return {self.held[id(leaf)] for leaf in _leaves(held) if id(leaf) in self.held}


def _dtype(cls: type[Benchmark], name: str) -> Any:
    """What `self.dtype` is."""
    dtype: Any = name
    for framework in frameworks.imported_frameworks(cls):
        dtype = FRAMEWORKS[framework].dtype(dtype)
    return dtype


def seed_generators(seed: int) -> None:
    """What a constructor draws, such as a layer's weights, must be the same in the reference."""
    random.seed(seed)
    np.random.seed(seed % 2**32)
    for framework in FRAMEWORKS.values():
        framework.seed(seed)


def _thaw(config: Sequence[Any], defaults: Sequence[Sequence[Any]]) -> tuple[Any, ...]:
    """Put back the objects and lists of the default configs, which travel frozen."""

    def original(index: int, value: Any) -> Any:
        if isinstance(value, str | tuple):
            for default in defaults:
                if index < len(default) and freeze(default[index]) == value:
                    return default[index]
        return value

    return tuple(original(index, value) for index, value in enumerate(config))


def _is_sparse(value: Any) -> bool:
    return frameworks.framework_of(value) == "torch" and "sparse" in str(
        getattr(value, "layout", "")
    )


def _as_sparse(name: str, tensor: Any) -> sparse.Sparse:
    return sparse.given(store(tensor, name), dtype_name(tensor.dtype))


def _as_spec(value: Any, backward: bool) -> TensorSpec | None:
    """A tensor that a constructor made itself, as an input with those values. Else None."""
    framework = frameworks.framework_of(value)
    if framework is None or callable(value) or not hasattr(value, "__array__"):
        return None
    if isinstance(value, type | ModuleType) or hasattr(value, "assign"):  # A variable is state.
        return None
    shape, dtype = tuple(map(int, value.shape)), dtype_name(value.dtype)
    spec = TensorSpec(shape, dtype, Distribution.GIVEN, data=lambda: value)
    return FRAMEWORKS[framework].input_spec(value, spec, backward)
