"""Files in KernelBench's form as benchmarks: `Model`, `get_inputs`, and perhaps `ModelNew`."""

import inspect
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from types import ModuleType
from typing import Any, ClassVar

from benchfw._core.case import spell
from benchfw._core.dtypes import dtype_name
from benchfw._core.errors import UsageError
from benchfw._protocol import Source
from benchfw._sources import files, kernelbench_sizes
from benchfw._sources.kernelbench_inputs import Inputs, arguments_from, main_dtype, seed_generators
from benchfw._sources.kernelbench_sizes import Sizes, run_at
from benchfw.benchmark import Benchmark, register_benchmark_class

_OTHER_WEIGHTS = (
    "its weights differ from Model's in name and shape, so it was only built from the same seed"
)


def _defines(source: Source, name: str) -> bool:
    pattern = rf"^(?:(?:class|def) +{name}\b|{name} *=)"
    return re.search(pattern, files.decode(source.content), re.MULTILINE) is not None


def with_problems(sources: Sequence[Source]) -> list[Source]:
    """Pair a file that has only `ModelNew` with the nearest earlier one with model and inputs."""
    problems = [s for s in sources if _defines(s, "Model") and _defines(s, "get_inputs")]
    paired, latest = [], next(iter(problems), None)
    for source in sources:
        latest = source if source in problems else latest
        is_rival = source not in problems and _defines(source, "ModelNew")
        paired.append(replace(source, problem=latest) if is_rival else source)
    return paired


def inherited(source: Source, sizes: Sizes) -> dict[str, object]:
    """KernelBench runs a rival in its problem's namespace."""
    names = vars(run_at(source.problem, sizes, {})) if source.problem else {}
    return {name: value for name, value in names.items() if not name.startswith("__")}


class Problem:
    """A loaded file at some sizes."""

    def __init__(self, module: ModuleType, original: Mapping[str, Any]) -> None:
        """A rival's file may define anew what its problem's namespace, `original`, has."""
        self._rival: Any = getattr(module, "ModelNew", None)
        self._names = original or vars(module)
        self.inputs = Inputs(self._names)

    @classmethod
    def at(cls, source: Source, sizes: Sizes) -> "Problem":
        names = inherited(source, sizes)
        return cls(run_at(source, sizes, names), names)

    def lacking(self, sizes: Sizes) -> dict[str, Any]:
        """Those of the sizes that the file does not have."""
        return {name: value for name, value in sizes.items() if self._names.get(name) != value}

    def loading_code(self, path: str, as_saved: "Problem") -> str:
        """Statements that construct its model from the file."""
        plain = {k: v for k, v in self._names.items() if type(v) in (int, float, tuple, list)}
        changed = {k: v for k, v in plain.items() if repr(v) != repr(as_saved._names.get(k))}
        arguments = "*net.get_init_inputs()" if "get_init_inputs" in self._names else ""
        lines = [
            "import importlib.util",
            f"sys.path.append({str(Path(path).parent)!r})",
            f"spec = importlib.util.spec_from_file_location('net', {path!r})",
            "net = sys.modules['net'] = importlib.util.module_from_spec(spec)",
            "spec.loader.exec_module(net)",
            *(f"net.{name} = {value!r}" for name, value in changed.items()),
            f"model = net.Model({arguments})",
        ]
        return "\n".join(lines)

    def models(self, with_rival: bool) -> list[Any]:
        """As in KernelBench, each constructor starts from the same seed."""
        import torch

        seed, names, made = torch.initial_seed(), self._names, []
        arguments = arguments_from(names, "get_init_inputs") if "get_init_inputs" in names else []
        for cls in [names["Model"], self._rival] if with_rival else [names["Model"]]:
            seed_generators(seed)
            made.append(cls(*arguments))
        return made


def _paired_weights(model: Any, rival: Any) -> list[tuple[Any, Any]] | None:
    """Pair weights by name or else by order. None unless each of the model's has a partner."""
    ours, theirs = (each.state_dict() for each in (model, rival))
    by_name = [(x, theirs.get(name)) for name, x in ours.items()]
    by_order: list[Any] = [*zip(model.parameters(), [*rival.parameters(), None], strict=False)]
    for pairs in (by_name, by_order):
        if all(y is not None and x.shape == y.shape for x, y in pairs):
            return pairs
    return None


class KernelBenchmark(Benchmark):
    """The base of the classes that are made of such files."""

    framework = "torch"
    _source: ClassVar[Source]
    _sizes: ClassVar[Sizes]
    _is_rival: ClassVar[bool]
    _keeps_weights: ClassVar[bool] = False
    #: By the sizes that differ from the file's.
    _problems: ClassVar[dict[str, Problem]]

    def _set_up(self, mode: str, device: str, dtype: str, config: Sequence[Any]) -> None:
        Benchmark.__init__(self, mode, device, dtype)
        problem, self._note = self._problem(config), ""
        *original, self.model = problem.models(self._is_rival)
        if original and not self._keeps_weights:
            self._take_weights(*original)
        self.inputs = problem.inputs.specs(dtype_name(self.dtype), self.requires_grad)
        if not self._is_rival:
            self._loading_code = problem.loading_code(self._source.name, self._problem([]))

    @classmethod
    def find_dtype(cls, config: Sequence[Any], sets: Sizes) -> None:
        """Set `default_dtype` from the inputs.

        It uses the sizes that will run and not the file's, since NumPy draws its values even on the
        meta device.
        """
        given = config if len(config) == len(cls._sizes) else cls._sizes.values()
        sizes = [sets.get(name, value) for name, value in zip(cls._sizes, given, strict=True)]
        try:
            problem = cls._problem(sizes)
        except Exception:  # The case's row reports it.
            problem = cls._problem([])
        cls.default_dtype = main_dtype(problem.inputs.without_values())

    @classmethod
    def _problem(cls, config: Sequence[Any]) -> Problem:
        wanted: dict[str, Any] = {}
        for (name, usual), value in zip(cls._sizes.items(), config, strict=False):
            if isinstance(usual, (list, tuple)):
                value = type(usual)(value if isinstance(value, (list, tuple)) else [value])
            wanted[name] = value
        changed = {name: value for name, value in wanted.items() if value != cls._sizes[name]}
        if repr(changed) not in cls._problems:
            problem = Problem.at(cls._source, changed)
            if moved := problem.lacking(wanted):  # One size may decide another.
                problem = Problem.at(cls._source, changed | moved)
            for name, value in problem.lacking(wanted).items():
                raise UsageError(f"the file changes {name} itself, so it cannot be {spell(value)}")
            cls._problems[repr(changed)] = problem
        return cls._problems[repr(changed)]

    def _take_weights(self, model: Any) -> None:
        if (pairs := _paired_weights(model, self.model)) is None:
            self._note = _OTHER_WEIGHTS
        for x, y in pairs or ():
            if not y.data.equal(x.data.to(y)):
                y.data.copy_(x.data)
                self._took_weights = True

    def _notes(self) -> Sequence[str]:
        return [self._note] if self._note else []

    def forward(self, *inputs: Any) -> Any:
        return self.model(*inputs)


def with_own_weights(cls: type[Benchmark]) -> type[Benchmark]:
    """A rival's class that keeps its constructor's weights, and does not take the model's."""
    return type(cls.__name__, (cls,), {"__module__": cls.__module__, "_keeps_weights": True})


def register(source: Source, module: ModuleType, original: Mapping[str, Any]) -> None:
    """Register what the file has of this form. `original` is its problem's namespace, if any."""
    _require_form(original or vars(module))
    whole, problem = source.problem or source, Problem(module, original)
    sizes = kernelbench_sizes.sizes_of(whole, original or vars(module))

    def construct(self: KernelBenchmark, mode: str, device: str, dtype: str, *config: Any) -> None:
        self._set_up(mode, device, dtype, config)

    names = ["_self", "_mode", "_device", "_dtype", *sizes]
    parameters = [inspect.Parameter(name, inspect.Parameter.POSITIONAL_ONLY) for name in names]
    vars(construct)["__signature__"] = inspect.Signature(parameters)
    shared = {
        "__init__": construct,
        "__module__": module.__name__,
        "configs": [list(sizes.values())],
        "family": Path(whole.name).stem,
        "_problems": {repr({}): problem},
        "_rivals": whole.name,
        "_sizes": sizes,
        "_source": source,
        "_unread": kernelbench_sizes.unread({whole, source}, sizes),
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
