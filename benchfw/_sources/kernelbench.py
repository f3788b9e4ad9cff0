"""Files in KernelBench's form as benchmarks: `Model`, `get_inputs`, and perhaps `ModelNew`."""

import ast
import functools
import inspect
import random
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from types import ModuleType
from typing import Any, ClassVar

from benchfw._core.dtypes import FLOATS, dtype_name
from benchfw._core.errors import UsageError
from benchfw._core.specs import Distribution, Tensor, TensorSpec
from benchfw._protocol import Source
from benchfw._sources import files
from benchfw.benchmark import Benchmark, register_benchmark_class
from benchfw.engines._engine import FRAMEWORKS

Sizes = Mapping[str, Any]


def _defines(source: Source, name: str) -> bool:
    pattern = rf"^(?:(?:class|def) +{name}\b|{name} *=)"
    return re.search(pattern, files.decode(source.content), re.MULTILINE) is not None


def with_problems(sources: Sequence[Source]) -> list[Source]:
    """A file with a `ModelNew` alone gets the nearest before it that has a model and inputs."""
    problems = [s for s in sources if _defines(s, "Model") and _defines(s, "get_inputs")]
    paired, latest = [], next(iter(problems), None)
    for source in sources:
        latest = source if source in problems else latest
        is_rival = source not in problems and _defines(source, "ModelNew")
        paired.append(replace(source, problem=latest) if is_rival else source)
    return paired


def _is_size(value: object) -> bool:
    if isinstance(value, (list, tuple)):
        return bool(value) and all(type(item) is int for item in value)
    return type(value) in (int, float, bool)


def _constants(statement: ast.stmt) -> dict[str, Any]:
    """The numbers and shapes that a statement assigns without reading any name."""
    found: dict[str, Any] = {}
    if isinstance(statement, ast.Assign | ast.AnnAssign) and statement.value:
        reads = any(isinstance(node, ast.Name) for node in ast.walk(statement.value))
        with suppress(Exception):  # It may assign to an attribute.
            exec("" if reads else compile(ast.Module([statement], []), "", "exec"), {}, found)
    return {name: value for name, value in found.items() if _is_size(value) and name[0] != "_"}


def _run_at(source: Source, sizes: Sizes, names: Mapping[str, object]) -> ModuleType:
    """The file with other sizes, so that what it derives from them follows."""
    tree = files.parse(source)
    statements, tree.body = tree.body, []
    for statement in statements:
        tree.body.append(statement)
        for name in _constants(statement).keys() & sizes.keys():
            tree.body += ast.parse(f"{name} = __sizes__[{name!r}]").body
    return files.execute(source, tree, {**names, "__sizes__": sizes})


def inherited(source: Source, sizes: Sizes) -> dict[str, object]:
    """KernelBench runs a rival in its problem's namespace."""
    names = vars(_run_at(source.problem, sizes, {})) if source.problem else {}
    return {name: value for name, value in names.items() if not name.startswith("__")}


class Problem:
    """A loaded file at some sizes."""

    def __init__(self, module: ModuleType, original: Mapping[str, Any]) -> None:
        """A rival's file may define anew what its problem's namespace, `original`, has."""
        self._rival, self._names = getattr(module, "ModelNew", None), original or vars(module)

    def model(self, rival: bool) -> tuple[Any, str]:
        """The model, or its rival with the same weights, and a note."""
        arguments = self._arguments("get_init_inputs") if "get_init_inputs" in self._names else []
        model = self._names["Model"](*arguments)
        if not (rival and self._rival):
            return model, ""
        new = self._rival(*arguments)
        return new, "" if _copy_weights(model, new) else _OTHER_WEIGHTS

    def _arguments(self, function: str) -> list[Any]:
        given = self._names[function]()
        if not isinstance(given, (list, tuple)):
            raise UsageError(f"{function}() must return a list, not {type(given).__name__}")
        return list(given)

    def inputs(self, seed: int) -> tuple[list[Any], Any]:
        """The arguments' leaves, and their structure."""
        import numpy as np
        import torch
        from torch.utils._pytree import tree_flatten

        with torch.random.fork_rng(devices=[]):
            for seeder in (torch.manual_seed, np.random.seed, random.seed):
                seeder(seed)
            return tree_flatten(self._arguments("get_inputs"))

    def inputs_without_values(self) -> tuple[list[Any], Any] | None:
        """The same on the meta device, since many files are sized for more memory than there is."""
        import torch

        with suppress(Exception), torch.device("meta"):
            return self.inputs(0)
        return None


_OTHER_WEIGHTS = (
    "its weights differ from Model's in name and shape, so it was only built from the same seed"
)


def _copy_weights(model: Any, rival: Any) -> bool:
    """By name or, failing that, by order. False unless all of the model's find a place."""
    ours, theirs = (each.state_dict() for each in (model, rival))
    by_name = [(x, theirs.get(name)) for name, x in ours.items()]
    by_order: list[Any] = [*zip(model.parameters(), [*rival.parameters(), None], strict=False)]
    for pairs in (by_name, by_order):
        if all(y is not None and x.shape == y.shape for x, y in pairs):
            for x, y in pairs:
                y.data.copy_(x.data)
            return True
    return False


class KernelBenchmark(Benchmark):
    """The base of the classes that are made of such files."""

    framework = "torch"
    _source: ClassVar[Source]
    _sizes: ClassVar[Sizes]
    _is_rival: ClassVar[bool]
    #: By the sizes that differ from the file's.
    _problems: ClassVar[dict[str, Problem]]

    def _set_up(self, mode: str, device: str, dtype: str, config: Sequence[Any]) -> None:
        from torch.utils._pytree import tree_unflatten

        Benchmark.__init__(self, mode, device, dtype)
        problem = self._problem(config)
        self.model, self._note = problem.model(self._is_rival)
        drawn = functools.lru_cache(1)(lambda seed: problem.inputs(seed)[0])
        leaves, structure = problem.inputs_without_values() or problem.inputs(0)
        specs = [self._spec(x, i, drawn) if _is_tensor(x) else x for i, x in enumerate(leaves)]
        self.inputs = tree_unflatten(specs, structure)

    def _problem(self, config: Sequence[Any]) -> Problem:
        sizes: dict[str, Any] = {}
        for (name, usual), value in zip(self._sizes.items(), config, strict=False):
            if isinstance(usual, (list, tuple)):
                value = type(usual)(value if isinstance(value, (list, tuple)) else [value])
            sizes |= {name: value} if value != usual else {}
        if repr(sizes) not in self._problems:
            names = inherited(self._source, sizes)
            self._problems[repr(sizes)] = Problem(_run_at(self._source, sizes, names), names)
        return self._problems[repr(sizes)]

    def _spec(self, like: Tensor, index: int, drawn: Any) -> TensorSpec:
        def values(seed: int = 0) -> Any:
            tensor = drawn(seed)[index]
            tensor = tensor if tensor.shape == like.shape else drawn(0)[index]
            return (tensor.float() if own == "bfloat16" else tensor).numpy(force=True)

        own = dtype_name(like.dtype)
        dtype = dtype_name(self.dtype) if own == self.default_dtype else own
        spec = TensorSpec(tuple(like.shape), dtype, Distribution.GIVEN)
        spec = FRAMEWORKS["torch"].input_spec(like, spec, False)
        gradient = self.requires_grad and spec.is_differentiable
        return replace(spec, data=values, redraw=values, requires_grad=gradient)

    def _notes(self) -> Sequence[str]:
        return [self._note] if self._note else []

    def forward(self, *inputs: Any) -> Any:
        return self.model(*inputs)


def _is_tensor(value: object) -> bool:
    return hasattr(value, "is_floating_point")


def register(source: Source, module: ModuleType, original: Mapping[str, Any]) -> None:
    """Register what the file has of this form. `original` is its problem's namespace, if any."""
    _require_form(original or vars(module))
    whole, problem = source.problem or source, Problem(module, original)
    sizes = {k: v for each in files.parse(whole).body for k, v in _constants(each).items()}
    leaves, _ = problem.inputs_without_values() or ([], None)
    floats = {dtype_name(x.dtype) for x in leaves if _is_tensor(x)} & set(FLOATS)

    def construct(self: KernelBenchmark, mode: str, device: str, dtype: str, *config: Any) -> None:
        self._set_up(mode, device, dtype, config)

    names = ["_self", "_mode", "_device", "_dtype", *sizes]
    parameters = [inspect.Parameter(name, inspect.Parameter.POSITIONAL_ONLY) for name in names]
    vars(construct)["__signature__"] = inspect.Signature(parameters)
    shared = {
        "__init__": construct,
        "__module__": module.__name__,
        "configs": [list(sizes.values())],
        "default_dtype": floats.pop() if len(floats) == 1 else "float32",
        "family": Path(whole.name).stem,
        "_problems": {repr({}): problem},
        "_rivals": whole.name,
        "_sizes": sizes,
        "_source": source,
    }
    stem = Path(source.name).stem
    for kind, name in {"Model": stem, "ModelNew": f"{stem}.ModelNew"}.items():
        if hasattr(module, kind) and not (kind == "Model" and source.problem):
            own = {"name": name, "_is_rival": kind == "ModelNew"}
            register_benchmark_class(type(kind, (KernelBenchmark,), shared | own))


def has_form(module: ModuleType) -> bool:
    return any(hasattr(module, name) for name in ("Model", "ModelNew", "get_inputs"))


def _require_form(names: Mapping[str, Any]) -> None:
    if "Model" not in names and "ModelNew" in names:
        raise UsageError("its ModelNew has no Model to be held against; --load that file too")
    if "Model" not in names:
        raise UsageError("it has get_inputs() and no class named Model")
    if "get_inputs" not in names:
        raise UsageError("its Model has no inputs; add get_inputs(), which returns a list of them")
