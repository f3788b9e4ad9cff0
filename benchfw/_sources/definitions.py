"""Expressions and plain functions as benchmarks."""

import ast
import importlib
import inspect
import re
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from types import ModuleType
from typing import Any, ClassVar

from benchfw._core.arrays import Stored
from benchfw._core.dtypes import dtype_name, roundoff
from benchfw._core.specs import Distribution, Layout, TensorSpec
from benchfw._sources import expressions, frameworks, functions, optimisers, sparse
from benchfw._sources.inputs import Input, InputSet
from benchfw._sources.pretrained import Pretrained
from benchfw.benchmark import Benchmark

_DISTRIBUTIONS = {
    "randn": Distribution.NORMAL,
    "rand": Distribution.UNIFORM,
    "randint": Distribution.INTEGERS,
    "mask": Distribution.MASK,
}
_TAKEN = {*dir(Benchmark), "mode", "device", "dtype", "requires_grad", "inputs"}
#: An expression with only these methods has no reason to prefer PyTorch's engine.
_COMMON = {"T", "mT", "all", "any", "argmax", "argmin", "clip", "conj", "cumprod", "cumsum"}
_COMMON |= {"diagonal", "dot", "dtype", "imag", "mean", "ndim", "prod", "ravel", "real", "reshape"}
_COMMON |= {"shape", "squeeze", "sum", "swapaxes", "trace"}
#: A function that calls one of these on a tensor is not meant for NumPy's arrays.
_NOT_NUMPYS = {"abs", "bfloat16", "clamp", "clone", "contiguous", "cos", "detach", "exp", "float"}
_NOT_NUMPYS |= {"half", "log", "masked_fill", "permute", "pow", "relu", "rsqrt", "sigmoid", "sin"}
_NOT_NUMPYS |= {"softmax", "sqrt", "square", "tanh", "to", "unsqueeze"}


@dataclass(frozen=True)
class Definition:
    """An expression or a function with its inputs. An expression's can go to any interpreter."""

    name: str
    family: str
    inputs: InputSet
    #: What `forward` returns. For a function, this is the call of `_function`.
    code: str
    #: The inputs, parameters and modules that `code` reads. Not a set: its order would change the
    #: pickle, and so the digest, from one process to the next.
    names: tuple[str, ...]
    function: Callable[..., Any] | None = None
    #: What its class declares as `framework`.
    framework: str | None = None
    #: Whose engine it gets when none is asked for, if it is portable.
    default_framework: str | None = None
    #: Loads, in the worker, the model that `code` calls as `_self._built`.
    build: Callable[[], Pretrained] | None = None
    #: What its class derives from, if it is a special kind.
    base: "type[DefinedBenchmark] | None" = None

    @property
    def modules(self) -> list[str]:
        """The dotted names in an expression that start with a module beyond the usual ones."""
        if self.function or self.build:
            return []
        paths = expressions.other_modules(self.code, [*self.inputs.names, *self.inputs.sets])
        return [path for path in paths if path.partition(".")[0] in self.names]

    @property
    def dtype(self) -> str:
        """The inputs' dtype or, if they are integers such as indices, that of the weights."""
        if roundoff(self.inputs.dtype) or self.function is None:
            return self.inputs.dtype
        return frameworks.dtype_of_weights(self.function) or self.inputs.dtype

    @property
    def ignored(self) -> tuple[str, ...]:
        """The parameters that neither its code nor an input's shape uses."""
        unread = (name for name in self.inputs.sets if name not in self.names)
        return tuple(n for n in unread if not any(p.mentions(n) for p in self.inputs.patterns))

    def benchmark_class(self) -> type[Benchmark]:
        def construct(
            self: DefinedBenchmark, mode: str, device: str, dtype: str, *config: Any
        ) -> None:
            self._set_up(mode, device, dtype, config)

        inputs, kind = self.inputs, inspect.Parameter.POSITIONAL_ONLY
        names = ["_self", "_mode", "_device", "_dtype", *inputs.sets]
        signature = [inspect.Parameter(name, kind) for name in names]
        signature += [inspect.Parameter(p.name, kind, default=p.text) for p in inputs.patterns]
        vars(construct)["__signature__"] = inspect.Signature(signature)
        namespace = {
            "__init__": construct,
            "__module__": getattr(self.function, "__module__", None) or __name__,
            "_definition": self,
            "default_dtype": self.dtype,
            "family": self.family,
            "forward": _forward(self),
            "framework": self.framework,
        }
        return type(self.name, (self.base or DefinedBenchmark,), namespace)


def define(code: Any, name: str | None, inputs: InputSet, with_torch: bool = True) -> Definition:
    """`code` is an expression or a function. `with_torch` is false if PyTorch is not asked for."""
    if isinstance(code, str):
        name = name or " ".join(line.strip() for line in code.strip().splitlines())
        names = tuple(sorted(expressions.names_in(code, inputs.names, inputs.sets)))
        return _with_frameworks(Definition(name, "expr", inputs, code.strip(), names), with_torch)
    name = name or functions.name_of(code)
    positional, keywords = functions.arguments(code, name, inputs.names, inputs.sets)
    call = f"_function({', '.join([*positional, *(f'{k}={k}' for k in keywords)])})"
    names = (*positional, *keywords)
    return _with_frameworks(Definition(name, "functions", inputs, call, names, code), with_torch)


def _with_frameworks(definition: Definition, with_torch: bool) -> Definition:
    """Declares NumPy where a class would have to, or else picks portable code's default engine."""
    cls, inputs, names = definition.benchmark_class(), definition.inputs, {*definition.names}
    if frameworks.framework_needed(cls):
        return definition
    methods = frameworks.tensor_methods(cls.forward)
    if definition.function is None:
        numpy = bool({"np", "scipy"} & names.difference(inputs.names, inputs.sets))
        keywords = re.search(r"\b(keep)?dim\s*=", definition.code)
        torch = bool(methods - _COMMON or (methods and keywords))
    elif held := frameworks.framework_of_constants(definition.function):
        return replace(definition, default_framework=held)
    else:
        numpy = "ops" not in names and frameworks.uses_numpy(definition.function)
        torch = bool(methods & frameworks.TWO_MEANINGS)
    # `x * np.sqrt(2)` only borrows a number.
    passes = frameworks.passes_to_numpy(cls.forward, {"_self", *inputs.sets})
    if numpy and (passes or names.isdisjoint(inputs.names)):
        return replace(definition, framework="numpy")
    if any(x.scipy_kind for x in inputs.given):
        return replace(definition, default_framework="numpy")
    if numpy and definition.function is not None and methods.isdisjoint(_NOT_NUMPYS):
        return replace(definition, default_framework="numpy")
    return replace(definition, default_framework="torch" if torch and with_torch else None)


def _attribute(name: str) -> str:
    return f"_{name}_" if name in _TAKEN else name


class DefinedBenchmark(Benchmark):
    """The base of the benchmark classes that are made of definitions."""

    _definition: ClassVar[Definition]
    _build_notes: Sequence[str] = ()

    def _set_up(self, mode: str, device: str, dtype: str, config: Sequence[Any]) -> None:
        Benchmark.__init__(self, mode, device, dtype)
        definition = self._definition
        for name, value in zip(definition.inputs.sets, config, strict=False):
            setattr(self, _attribute(name), value)
        for name, found in definition.inputs.resolve(config).items():
            setattr(self, _attribute(name), self._held(found))
        for path in definition.modules:  # Here, since only a worker constructs.
            module = expressions.import_module_of(path)
            self.forward.__globals__[path.partition(".")[0]] = module
        # A model's buffers may be more precise than its weights on purpose.
        self._keeps_layer_dtypes = (
            dtype_name(dtype) == self.default_dtype != definition.inputs.dtype
        )
        if definition.build:
            pretrained = definition.build()
            self._built, self._build_notes = pretrained.model, pretrained.notes(dtype_name(dtype))
            self._loading_code = pretrained.code
        # Binding readies the layers that it finds here: device, dtype and gradients.
        reached = frameworks.reached(definition.function)
        if stepped := list(filter(optimisers.is_optimiser, reached)):
            self._optimisers = optimisers.Optimisers(stepped)  # The optimisers own the layers.
        else:
            self._layers = list(filter(frameworks.is_layer, reached))

    def _inputs_by_name(self) -> dict[str, Any]:
        return {name: getattr(self, _attribute(name)) for name in self._definition.inputs.names}

    def _held(self, found: Input) -> TensorSpec | sparse.Sparse:
        if isinstance(found.source, Stored) and found.source.sparse_layout:
            return sparse.given(found.source, found.dtype or dtype_name(self.dtype))
        spec = self._spec(found)
        return sparse.scattered(*found.sparsity, spec) if found.sparsity else spec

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
        specs = self._inputs_by_name()
        specs = {name: x.values if isinstance(x, sparse.Sparse) else x for name, x in specs.items()}
        notes = [
            f"{name} is {spec.dtype}, not {dtype}"
            for name, spec in specs.items()
            if spec.is_differentiable and spec.dtype != dtype
        ]
        notes += self._build_notes
        held = any(map(frameworks.is_tensor, frameworks.reached(definition.function)))
        if held and not hasattr(self, "_optimisers"):
            notes.append(
                "it holds a tensor that is not an input, which keeps its own dtype and gets no "
                "gradient"
            )
        return notes

    @classmethod
    def module(cls) -> str:
        return cls._definition.name

    @classmethod
    def default_configs(cls) -> Sequence[Sequence[Any]]:
        return cls._definition.inputs.configs()


def definition_of(cls: type[Benchmark]) -> Definition | None:
    """The expression or function that a class was made of, if any."""
    return cls._definition if issubclass(cls, DefinedBenchmark) else None


def _forward(definition: Definition) -> Callable[..., Any]:
    """Compiled, so that a call costs what a hand-written `forward` does and compilers trace it."""
    inputs = definition.inputs
    given = [name for name in [*inputs.names, *inputs.sets] if name in definition.names]
    lines = [f"{name} = _self.{_attribute(name)}" for name in given]
    if "ops" in definition.names:
        lines.append("ops = _self")
    code = definition.code
    if any(map(optimisers.is_optimiser, frameworks.reached(definition.function))):
        lines, code = [*lines, "_self._optimisers.before()"], f"_self._optimisers.after({code})"
    tree: Any = ast.parse(f"def forward(_self): {'; '.join([*lines, 'return 0'])}")
    tree.body[0].body[-1].value = ast.parse(code, mode="eval").body
    namespace: dict[str, Any] = {"__name__": __name__, "_function": definition.function}
    for name in {*definition.names}.difference(given) & set(expressions.MODULES):
        # A worker has imported its framework. Any other is only named, and may not be installed.
        module = expressions.MODULES[name]
        usable = name == "math" or sys.modules.get(module.partition(".")[0])
        namespace[name] = importlib.import_module(module) if usable else ModuleType(module)
    namespace |= {name: ModuleType(name) for name in (p.split(".")[0] for p in definition.modules)}
    # An error names the innermost file of the user's, which for a function is its own.
    file = "<call>" if definition.function or definition.build else "expression"
    exec(compile(tree, file, "exec"), namespace)
    del namespace["__name__"]  # Or torch.compile would look for these globals in this module.
    forward: Any = namespace["forward"]
    return forward
