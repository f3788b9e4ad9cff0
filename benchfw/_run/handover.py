"""Adds what the caller holds to a catalogue: expressions, functions, classes and engines."""

import pickle
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from importlib.machinery import PathFinder
from types import ModuleType
from typing import Any

from benchfw._core import expressions
from benchfw._core.errors import UsageError, explain, is_users_file, unknown
from benchfw._core.inputs import Pattern
from benchfw._run.catalogue import Catalogue
from benchfw._run.request import Request
from benchfw._worker import definitions, describe, functions, natives, received
from benchfw._worker.definitions import Defined, Definition
from benchfw._worker.messages import Contents, Source, SourceKind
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
    return replace(request, exact=[*request.exact, *added], sets=sets)


def _sets(request: Request, patterns: Sequence[Pattern]) -> Mapping[str, Sequence[Any]]:
    """A config holds the named dimensions in their order, then the other parameters."""
    dimensions = [name for pattern in patterns for name in pattern.dimensions]
    given = zip(dict.fromkeys(dimensions), zip(*request.configs, strict=False), strict=False)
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
        code = _pickled(definition.function, definition.name)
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
        imports = tuple(sorted(natives.imported_frameworks(cls) & {natives.framework_needed(cls)}))
        info = describe.benchmark_info(name, cls, source)
        catalogue.add(Contents((info,), imports=imports), source, lambda _: None)
    return name


def add_engine(catalogue: Catalogue, cls: type[Engine]) -> None:
    source = _code_source(cls, cls.name)
    catalogue.add(Contents(engines=(describe.engine_info(cls, source),)), source, lambda _: None)


def _code_source(cls: type, name: str) -> Source:
    return _source(name, partial(received.register_code, sys.version_info[:2], _pickled(cls, name)))


def _source(name: str, loader: object) -> Source:
    return Source(SourceKind.PICKLE, name, _pickled(loader, name))


def _pickled(value: object, name: str) -> bytes:
    import cloudpickle

    own = [m for m in list(sys.modules.values()) if _is_users(m)]
    lost = [module for module in own if not _is_importable(module)]
    kinds = [v if isinstance(v, type) else type(v) for v in functions.reached(value)]
    named = {getattr(value, "__module__", None), *(c.__module__ for k in kinds for c in k.__mro__)}
    # By value, a worker needs neither the file nor to run it again. But a module's own state may
    # not pickle, and then importing it is the way.
    with suppress(Exception), _by_value({*lost, *(m for m in own if m.__name__ in named)}):
        return bytes(cloudpickle.dumps(value, pickle.HIGHEST_PROTOCOL))
    try:
        with _by_value(lost):
            return bytes(cloudpickle.dumps(value, pickle.HIGHEST_PROTOCOL))
    except Exception as error:
        raise UsageError(
            f"cannot send {name} to a worker process ({explain(error)}); make what cannot be "
            "pickled inside it, or put it in a file and use --load"
        ) from None


def _is_users(module: object) -> bool:
    file = vars(module).get("__file__") if type(module) is ModuleType else None
    return isinstance(file, str) and file.endswith(".py") and is_users_file(file)


def _is_importable(module: ModuleType) -> bool:
    """A test runner loads modules from where a plain import would not find them."""
    top = module.__name__.partition(".")[0]
    finders: list[Any] = [PathFinder, *(f for f in sys.meta_path if "editable" in repr(f).lower())]
    return any(finder.find_spec(top, None) for finder in finders)


@contextmanager
def _by_value(modules: Iterable[ModuleType]) -> Iterator[None]:
    import cloudpickle

    before = cloudpickle.list_registry_pickle_by_value()
    added = [m for m in modules if m.__name__ not in before and sys.modules.get(m.__name__) is m]
    for module in added:
        cloudpickle.register_pickle_by_value(module)
    try:
        yield
    finally:
        for module in added:
            cloudpickle.unregister_pickle_by_value(module)
