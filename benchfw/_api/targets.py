"""From what the caller hands to `run`, `check` or `evaluate` to a driver that can run it."""

import contextlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from benchfw._core.errors import UsageError
from benchfw._plan import callers_code
from benchfw._plan.catalogue import Catalogue
from benchfw._plan.flags import Flags
from benchfw._plan.values import patterns_of, several
from benchfw._protocol import Source, SourceKind
from benchfw._run.driver import Driver
from benchfw._sources import describe
from benchfw._sources.definitions import definition_of
from benchfw._sources.optimisers import is_optimiser
from benchfw.benchmark import _REGISTRY, Benchmark
from benchfw.engines._engine import ENGINES, Engine, register_engine


def driver_flags(flags: Flags) -> dict[str, Any]:
    """A caller's arguments as a driver takes them. An `Engine` subclass gets registered."""
    names = []
    for item in several(flags.get("engine")):
        if isinstance(item, type) and issubclass(item, Engine):
            known = ENGINES.all().get(getattr(item, "name", ""))
            names.append((item if known is item else register_engine(item)).name)
        else:
            names.append(item)
    return {**flags, "engine": names, "stays_warm": True}


def add_engines(driver: Driver) -> None:
    """The caller's own that are asked for."""
    for engine in ENGINES.added.values():
        if {engine.name, "all"} & set(driver.request.engines):
            callers_code.add_engine(driver.catalogue, engine)


def driver_for(
    targets: Sequence[Any],
    inputs: Mapping[str, Any] | None,
    flags: Flags,
    kind: type[Driver] = Driver,
) -> Driver:
    """With `inputs`, text is an expression; without, it selects benchmarks."""
    driver = kind(driver_flags(flags))
    catalogue, request = driver.catalogue, driver.request
    named: list[tuple[str | None, Any]] = []
    for target in targets:
        if isinstance(target, Mapping):
            named += [(str(name), value) for name, value in target.items()]
        else:
            named += [(None, t) for t in (target if type(target) in (list, tuple) else [target])]
    add_engines(driver)
    if inputs is None and any(is_optimiser(getattr(t, "__self__", None)) for _, t in named):
        inputs = {}  # An optimiser's `step` has them all.
    names, exact, rivals = [], [], []
    for name, target in named:
        if isinstance(target, str) and inputs is None:
            names.append(target)
        elif cls := class_of(target, inputs is None):
            exact.append(callers_code.add_class(catalogue, cls))
        elif not isinstance(target, str) and (isinstance(target, type) or not callable(target)):
            raise UsageError(
                f"cannot run {target!r}; give a name, a Benchmark class, a function or a layer"
            )
        elif inputs is None:
            raise UsageError('a function needs its inputs, such as inputs={"x": (8, 32)}')
        else:
            rivals.append((name, target))
    if len(set(exact)) < len(exact):
        raise UsageError(f"two of the benchmarks are named {max(exact, key=exact.count)!r}")
    if inputs is not None and not rivals:
        raise UsageError("inputs are for functions and expressions; a benchmark makes its own")
    if not (named or _REGISTRY.added or driver.options.load):
        raise UsageError('give something to run, as in benchfw.run("normalization")')
    for cls in _registered(catalogue, names) if named else _REGISTRY.added.values():
        if cls.module() not in exact:
            callers_code.add_class(catalogue, cls)
    request = replace(request, names=names, exact=exact)
    if rivals:
        request = callers_code.add_rivals(catalogue, request, rivals, patterns_of(inputs))
    if len(rivals) == len(named) > 0 and not request.axes["mode"]:
        request = request.along(mode=["fwd"])
    driver.request = request
    return driver


def class_of(target: object, registered: bool) -> type[Benchmark] | None:
    if isinstance(target, type) and issubclass(target, Benchmark):
        return target
    for cls in _REGISTRY.added.values() if registered else ():
        if (definition := definition_of(cls)) and definition.function is target:
            return cls
    return None


def _registered(catalogue: Catalogue, names: Sequence[str]) -> list[type[Benchmark]]:
    """The caller's classes that `names` may select. The others need not even be picklable."""
    trial, unsent = Catalogue(dict(catalogue.benchmarks)), Source(SourceKind.PICKLE, "", b"")
    for name, cls in _REGISTRY.added.items() if names else ():
        with contextlib.suppress(Exception):  # It is reported if it is asked for by its name.
            trial.benchmarks[name] = describe.benchmark_info(name, cls, unsent)
        trial.loaded.append(name)
    found = {info.name for name in names for info in trial.matching(name)}
    return [
        cls
        for name, cls in _REGISTRY.added.items()
        if name in found or any(given == name or given.startswith(f"{name}_") for given in names)
    ]
