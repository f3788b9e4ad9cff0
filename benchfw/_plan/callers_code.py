"""Adds what the caller holds to a catalogue: expressions, functions, classes and engines."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from benchfw._core.errors import UsageError
from benchfw._plan.catalogue import Catalogue
from benchfw._plan.request import Request
from benchfw._protocol import BenchmarkInfo, Contents
from benchfw._results.model import WHOLE
from benchfw._sources import describe, expressions, frameworks, onnx_files
from benchfw._sources.definitions import Definition, define, definition_of
from benchfw._sources.inputs import InputSet, Pattern, dimensions_of, input_set
from benchfw._sources.pickling import source_of
from benchfw._sources.pretrained import Pretrained
from benchfw.benchmark import Benchmark, _validated_name
from benchfw.engines._engine import Engine


def add_rivals(
    catalogue: Catalogue,
    request: Request,
    targets: Sequence[tuple[str | None, Any]],
    patterns: Sequence[Pattern],
) -> Request:
    """Add expressions and functions, each with a name or None. Returns the request for them."""
    names, sets = [pattern.name for pattern in patterns], _sets(request, patterns)
    read = {t: expressions.names_in(t, names, sets) for _, t in targets if isinstance(t, str)}
    if len(read) == len(targets):  # An archive may hold many arrays that none of them reads.
        patterns = [p for p in patterns if any(p.name in each for each in read.values())]
    inputs = input_set(patterns, sets)
    asked = [catalogue.engines.get(name) for name in request.engines or ["all"]]
    with_torch = any(engine is None or engine.framework == "torch" for engine in asked)
    added: dict[str, Definition] = {}
    for name, target in targets:
        definition = define(target, name, inputs, with_torch)
        name = definition.name
        # The same code twice is a fair question: how large is the noise?
        while name in added:
            name = f"{definition.name} #{len(added) + 1}"
        added[name] = replace(definition, name=name)
    # Tables call the benchmark axis `expr`, so `--best` takes that name too.
    best = tuple("benchmark" if n == "expr" and n not in sets else n for n in request.best)
    used = {name for definition in added.values() for name in definition.names}
    for name in sets:
        if name not in used and not any(pattern.mentions(name) for pattern in patterns):
            raise UsageError(f"nothing uses the parameter {name}, so its cases would be the same")
    for definition in added.values():
        _add_definition(catalogue, definition)
    # The definitions hold the values of --set as their default configs.
    sets = request.sets if request.names or request.exact or request.configs else {}
    # Only the dimensions are in a config; --set then fills in the other parameters.
    count = len(dimensions_of(patterns))
    if any(len(config) != count for config in request.configs) and not request.names:
        wanted = ", ".join(dimensions_of(patterns)) or "there are none"
        raise UsageError(f"a config has a value for each named dimension ({wanted})")
    rest = () if request.names else inputs.configs()[0][count:]
    configs = [(*config, *rest) for config in request.configs]
    exact = [*request.exact, *added]
    return replace(request, exact=exact, sets=sets, configs=configs, best=best)


def add_pretrained(
    catalogue: Catalogue,
    title: str,
    imports: Sequence[str],
    build: Callable[[], Pretrained],
    inputs: InputSet,
) -> BenchmarkInfo:
    """A Hugging Face model, which takes its inputs by name, or Keras's, which takes a list.

    `imports` are its framework, and then the modules of its library.
    """
    framework, *libraries = imports
    if framework == "torch":
        arguments = ", ".join(f"{each}={each}" for each in inputs.names)
    else:
        arguments = inputs.names[0] if len(inputs.names) == 1 else f"[{', '.join(inputs.names)}]"
    call, names = f"_self._built({arguments})", tuple(inputs.names)
    definition = Definition(WHOLE, title, inputs, call, names, None, framework, build=build)
    _add_definition(catalogue, definition, tuple(libraries))
    return catalogue.benchmarks[WHOLE]


def add_onnx_file(
    catalogue: Catalogue, title: str, path: str, digest: str, inputs: InputSet
) -> BenchmarkInfo:
    _add_definition(catalogue, onnx_files.definition(WHOLE, title, path, digest, inputs))
    return catalogue.benchmarks[WHOLE]


def _sets(request: Request, patterns: Sequence[Pattern]) -> Mapping[str, Sequence[Any]]:
    """A config holds the named dimensions in their order, then the other parameters."""
    given = zip(dimensions_of(patterns), zip(*request.configs, strict=False), strict=False)
    return {name: list(dict.fromkeys(values)) for name, values in given} | dict(request.sets)


def _add_definition(
    catalogue: Catalogue, definition: Definition, imports: tuple[str, ...] = ()
) -> None:
    rest, revised = replace(definition, function=None), bool(catalogue.trees)
    source = source_of(definition.name, definition.function, rest, revised)
    info = describe.callers_info(definition.name, definition.benchmark_class(), source)
    # Its framework is its engine's, or else the case is skipped, so there is none to preload.
    catalogue.add(Contents((info,), imports=imports), source, lambda _: None)


def add_class(catalogue: Catalogue, cls: type[Benchmark]) -> str:
    """Returns its name."""
    name = _validated_name(cls)
    if definition := definition_of(cls):
        _add_definition(catalogue, replace(definition, family=cls.family or "functions"))
    else:
        source = source_of(name, cls, revised=bool(catalogue.trees))
        info = describe.callers_info(name, cls, source)
        imports = tuple(frameworks.imported_frameworks(cls) & {info.framework})
        catalogue.add(Contents((info,), imports=imports), source, lambda _: None)
    return name


def add_engine(catalogue: Catalogue, cls: type[Engine]) -> None:
    source = source_of(cls.name, cls, revised=bool(catalogue.trees))
    catalogue.add(Contents(engines=(describe.engine_info(cls, source),)), source, lambda _: None)
