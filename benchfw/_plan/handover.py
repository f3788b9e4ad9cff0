"""Adds what the caller holds to a catalogue: expressions, functions, classes and engines."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from benchfw._core.errors import UsageError, unknown
from benchfw._plan.catalogue import Catalogue
from benchfw._plan.request import Request
from benchfw._protocol import Contents, Source, SourceKind
from benchfw._sources import definitions, describe, expressions, frameworks, functions, received
from benchfw._sources.definitions import Defined, Definition
from benchfw._sources.inputs import Pattern, dimensions_of
from benchfw._sources.pickling import pickled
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
    parsed = {t: expressions.parse(t, names, sets) for _, t in targets if isinstance(t, str)}
    if len(parsed) == len(targets):  # An archive may hold many arrays that none of them reads.
        patterns = [p for p in patterns if any(p.name in e.names for e in parsed.values())]
    space, home = definitions.workspace(patterns, sets), _home(catalogue, request)
    added: dict[str, Definition] = {}
    for name, target in targets:
        if isinstance(target, str):
            definition = definitions.of_expression(parsed[target], space, home)
        else:
            own = name or functions.name_of(target)
            definition = definitions.of_function(target, own, space, home, "functions")
        # The same code twice is a fair question: how large is the noise?
        first = name = name or definition.name
        while name in added:
            name = f"{first} #{len(added) + 1}"
        added[name] = replace(definition, name=name)
    used = {name for definition in added.values() for name in definition.names}
    for name in sets:
        if name not in used and not any(pattern.mentions(name) for pattern in patterns):
            raise UsageError(f"nothing uses the parameter {name}, so its cases would be the same")
    for definition in added.values():
        add_definition(catalogue, definition)
    # The definitions hold the values of --set as their default configs.
    sets = request.sets if request.names or request.exact or request.configs else {}
    # Only the dimensions are in a config; --set then fills in the other parameters.
    count = len(dimensions_of(patterns))
    if any(len(config) != count for config in request.configs) and not request.names:
        wanted = ", ".join(dimensions_of(patterns)) or "there are none"
        raise UsageError(f"a config has a value for each named dimension ({wanted})")
    rest = () if request.names else space.configs()[0][count:]
    configs = [(*config, *rest) for config in request.configs]
    return replace(request, exact=[*request.exact, *added], sets=sets, configs=configs)


def _sets(request: Request, patterns: Sequence[Pattern]) -> Mapping[str, Sequence[Any]]:
    """A config holds the named dimensions in their order, then the other parameters."""
    given = zip(dimensions_of(patterns), zip(*request.configs, strict=False), strict=False)
    return {name: list(dict.fromkeys(values)) for name, values in given} | dict(request.sets)


def _home(catalogue: Catalogue, request: Request) -> str:
    """The framework whose tensor methods are meant where the code names none."""
    for name in request.engines:
        if name != "all" and name not in catalogue.engines:
            raise unknown("engine", name, [*catalogue.engines, "all"])
    asked = [catalogue.engines[name].framework for name in request.engines if name != "all"]
    return "torch" if not asked or "torch" in asked or "all" in request.engines else asked[0]


def add_definition(catalogue: Catalogue, definition: Definition) -> None:
    if definition.function is None:
        loader = partial(received.register, definition)
    else:
        code = pickled(definition.function, definition.name)
        bare = replace(definition, function=None)
        loader = partial(received.register_code, sys.version_info[:2], code, bare)
    source = _source(definition.name, loader)
    cls = definitions.benchmark_class(definition, imports=False)
    info = describe.benchmark_info(definition.name, cls, source)
    # Its framework is its engine's, or else the case is skipped, so there is none to preload.
    catalogue.add(Contents((info,)), source, lambda _: None)


def add_class(catalogue: Catalogue, cls: type[Benchmark]) -> str:
    """Returns its name."""
    name = _validated_name(cls)
    if issubclass(cls, Defined):
        add_definition(catalogue, replace(cls._definition, family=cls.family or "functions"))
    else:
        source = _code_source(cls, name)
        imports = tuple(
            sorted(frameworks.imported_frameworks(cls) & {frameworks.framework_needed(cls)})
        )
        info = describe.benchmark_info(name, cls, source)
        catalogue.add(Contents((info,), imports=imports), source, lambda _: None)
    return name


def add_engine(catalogue: Catalogue, cls: type[Engine]) -> None:
    source = _code_source(cls, cls.name)
    catalogue.add(Contents(engines=(describe.engine_info(cls, source),)), source, lambda _: None)


def _code_source(cls: type, name: str) -> Source:
    return _source(name, partial(received.register_code, sys.version_info[:2], pickled(cls, name)))


def _source(name: str, loader: object) -> Source:
    return Source(SourceKind.PICKLE, name, pickled(loader, name))
