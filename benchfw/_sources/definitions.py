"""Expressions and plain functions as benchmarks."""

import ast
import hashlib
import importlib
import inspect
import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

from benchfw._core.arrays import Stored
from benchfw._core.dtypes import FLOATS, dtype_name
from benchfw._core.errors import UsageError
from benchfw._core.parsing import check_count
from benchfw._core.specs import Distribution, Layout, TensorSpec
from benchfw._sources import expressions, functions, inputs
from benchfw._sources.inputs import Input, Pattern
from benchfw.benchmark import Benchmark

_DISTRIBUTIONS = {
    "randn": Distribution.NORMAL,
    "rand": Distribution.UNIFORM,
    "randint": Distribution.INTEGERS,
    "mask": Distribution.MASK,
}
_TAKEN = {*dir(Benchmark), "mode", "device", "dtype", "requires_grad", "inputs"}


@dataclass(frozen=True)
class Workspace:
    """The inputs and parameters that rival expressions or functions share."""

    patterns: tuple[Pattern, ...]
    #: Each parameter's values.
    sets: Mapping[str, Sequence[Any]]
    #: What was read for each input and file, so that it travels along.
    files: dict[tuple[str, str], Stored] = field(default_factory=dict)
    dtype: str = "float32"

    @property
    def names(self) -> list[str]:
        return [pattern.name for pattern in self.patterns]

    def configs(self) -> list[tuple[Any, ...]]:
        """The parameters' values, then the inputs, so that another shape is another case."""
        texts = [pattern.text for pattern in self.patterns]
        return [(*values, *texts) for values in itertools.product(*self.sets.values())]

    def resolve(self, config: Sequence[Any]) -> dict[str, Input]:
        values = dict(zip(self.sets, config, strict=False))
        given = dict(zip(self.names, config[len(self.sets) :], strict=False))
        found = {}
        for pattern in self.patterns:
            if (text := given.get(pattern.name, pattern.text)) != pattern.text:
                pattern = inputs.pattern(pattern.name, text)
            found[pattern.name] = pattern.resolve(values, self.files)
        return found

    def digest(self) -> str:
        """The same for workspaces that give the same inputs."""
        found = hashlib.sha256(repr((self.patterns, self.sets)).encode())
        for stored in [*(pattern.source for pattern in self.patterns), *self.files.values()]:
            found.update(stored.content if isinstance(stored, Stored) else b"")
        return found.hexdigest()[:12]


def workspace(patterns: Sequence[Pattern], sets: Mapping[str, Sequence[Any]]) -> Workspace:
    """Reads the files, and raises `UsageError` if any config gives an impossible input."""
    for name, values in sets.items():
        inputs.require_name(name, "a parameter")
        if any(pattern.name == name for pattern in patterns):
            raise UsageError(f"{name} names both an input and a parameter")
        if not values:
            raise UsageError(f"the parameter {name} has no values")
    dimensions = inputs.dimensions_of(patterns)
    if unset := [name for name in dimensions if name not in sets]:
        raise UsageError(
            f"the dimension {unset[0]} has no value; add --set {unset[0]}=VALUES "
            f'(in Python, set={{"{unset[0]}": [...]}})'
        )
    check_count(math.prod(map(len, sets.values())), "this request")
    space = Workspace(tuple(patterns), {name: sets[name] for name in [*dimensions, *sets]})
    fixed: set[str] = set()
    given: set[str] = set()
    follows = False
    for config in space.configs():
        for found in space.resolve(config).values():
            fixed |= {found.dtype} if found.dtype in FLOATS else set()
            follows |= found.dtype is None
            if found.dtype is None and isinstance(found.source, Stored):
                given.add(found.source.dtype)
    # Arrays keep their precision, and a case is labelled with the one that it really runs in.
    usual = given if follows else fixed
    return replace(space, dtype=usual.pop()) if len(usual) == 1 else space


@dataclass(frozen=True)
class Definition:
    """A benchmark as data. An expression's is plain data, so any interpreter can read it."""

    name: str
    family: str
    workspace: Workspace
    #: What `forward` returns. For a function, this is the call of `_function`.
    code: str
    #: The inputs, parameters and modules that `code` reads.
    names: frozenset[str]
    framework: str | None
    function: Callable[..., Any] | None = None


def of_expression(expression: expressions.Expression, space: Workspace, home: str) -> Definition:
    """`home` is the framework whose tensor methods it is taken to use."""
    framework = expression.framework or (home if expression.has_own_methods else None)
    name = " ".join(line.strip() for line in expression.text.splitlines())
    return Definition(name, "expr", space, expression.text, expression.names, framework)


def of_function(function: Any, name: str, space: Workspace, home: str, family: str) -> Definition:
    positional, keywords = functions.arguments(function, name, space.names, space.sets)
    names = frozenset([*positional, *keywords])
    code = f"_function({', '.join([*positional, *(f'{k}={k}' for k in keywords)])})"
    framework = functions.framework_of(function, "ops" in names, home)
    return Definition(name, family, space, code, names, framework, function)


def _attribute(name: str) -> str:
    return f"_{name}_" if name in _TAKEN else name


class Defined(Benchmark):
    """The base of the classes that `benchmark_class` makes."""

    _definition: ClassVar[Definition]
    #: Benchmarks with the same value here are compared by default.
    _rivals: ClassVar[str]

    def _set_up(self, mode: str, device: str, dtype: str, config: Sequence[Any]) -> None:
        Benchmark.__init__(self, mode, device, dtype)
        definition = self._definition
        for name, value in zip(definition.workspace.sets, config, strict=False):
            setattr(self, _attribute(name), value)
        for name, found in definition.workspace.resolve(config).items():
            setattr(self, _attribute(name), self._spec(found))
        # Binding readies the layers that it finds here: device, dtype and gradients.
        self._layers = [v for v in functions.reached(definition.function) if functions.is_layer(v)]

    def _spec(self, found: Input) -> TensorSpec:
        source, layout = found.source, found.layout or Layout.CONTIGUOUS
        if isinstance(source, Stored):
            given = Distribution.GIVEN
            return self._input(given, source.shape, found.dtype, True, layout, data=source.array)
        first, last = found.arguments[0], found.arguments[-1]
        details = {
            "randn": {"shift": first, "scale": last},
            "rand": {"shift": first, "scale": last - first},
            "randint": {"shift": first, "parameter": last - first},
            "mask": {"parameter": first},
        }[found.distribution or ""]
        distribution = _DISTRIBUTIONS[found.distribution or ""]
        return self._input(distribution, source, found.dtype, True, layout, **details)

    def _notes(self) -> Sequence[str]:
        definition, dtype = self._definition, dtype_name(self.dtype)
        notes = [
            f"{name} is {spec.dtype}, not {dtype}"
            for name in definition.workspace.names
            if (spec := getattr(self, _attribute(name))).is_float and spec.dtype != dtype
        ]
        if any(map(functions.is_tensor, functions.reached(definition.function))):
            notes.append(
                "it holds a tensor that is not an input, which keeps its own dtype, gets no "
                "gradient and is left out of the bytes"
            )
        return notes

    @classmethod
    def module(cls) -> str:
        return cls._definition.name

    @classmethod
    def default_configs(cls) -> Sequence[Sequence[Any]]:
        return cls._definition.workspace.configs()


def _forward(definition: Definition, imports: bool) -> Callable[..., Any]:
    """Compiled, so that a call costs what a hand-written `forward` does and compilers trace it."""
    space = definition.workspace
    given = [name for name in [*space.names, *space.sets] if name in definition.names]
    lines = [f"{name} = _self.{_attribute(name)}" for name in given]
    lines += ["ops = _self"] * ("ops" in definition.names)
    tree: Any = ast.parse(f"def forward(_self): {'; '.join([*lines, 'return 0'])}")
    tree.body[0].body[-1].value = ast.parse(definition.code, mode="eval").body
    namespace: dict[str, Any] = {"__name__": __name__, "_function": definition.function}
    for name in definition.names.difference(given) & set(expressions.MODULES) if imports else ():
        namespace[name] = importlib.import_module(expressions.MODULES[name])
    # An error names the innermost file of the user's, which for a function is its own.
    exec(compile(tree, "<call>" if definition.function else "expression", "exec"), namespace)
    del namespace["__name__"]  # Or torch.compile would look for these globals in this module.
    forward: Any = namespace["forward"]
    return forward


def benchmark_class(definition: Definition, imports: bool = True) -> type[Benchmark]:
    """Without `imports`, the class can be described but not run."""

    def construct(self: Defined, mode: str, device: str, dtype: str, *config: Any) -> None:
        self._set_up(mode, device, dtype, config)

    space = definition.workspace
    names = ["_self", "_mode", "_device", "_dtype", *space.sets]
    kind = inspect.Parameter.POSITIONAL_ONLY
    signature = [inspect.Parameter(name, kind) for name in names]
    signature += [inspect.Parameter(p.name, kind, default=p.text) for p in space.patterns]
    vars(construct)["__signature__"] = inspect.Signature(signature)
    namespace = {
        "__init__": construct,
        "__module__": getattr(definition.function, "__module__", None) or __name__,
        "_definition": definition,
        "_rivals": space.digest(),
        "default_dtype": space.dtype,
        "family": definition.family,
        "forward": _forward(definition, imports),
        "framework": definition.framework,
    }
    return type(definition.name, (Defined,), namespace)
