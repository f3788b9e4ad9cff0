"""Registered classes as plain data, which the parent can plan with."""

import hashlib
import inspect
import io
import os
import sys
import tokenize
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

from benchfw._core.case import freeze
from benchfw._core.dtypes import dtype_name
from benchfw._core.errors import UsageError, is_users_file
from benchfw._protocol import (
    BenchmarkInfo,
    Contents,
    EngineInfo,
    FirstSizes,
    Source,
    SourceKind,
    UsedFiles,
)
from benchfw._results.sources import source_digest
from benchfw._sources import files, frameworks, imported, loading, revision
from benchfw._sources.definitions import definition_of
from benchfw._sources.kernelbench import KernelBenchmark
from benchfw._sources.onnx_files import OnnxBenchmark
from benchfw.benchmark import _REGISTRY, Benchmark
from benchfw.engines._engine import ENGINES, FRAMEWORKS, Engine, compiles
from benchfw.engines._onnx.base import OnnxEngine


def _signature(cls: type[Benchmark]) -> tuple[list[inspect.Parameter], bool]:
    """The config's parameters. A constructor that takes just `*args` has its base's."""
    positional = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)
    passes_on = False
    for base in cls.__mro__:
        if base is Benchmark:
            break
        if "__init__" in vars(base) and issubclass(base, Benchmark):
            parameters = list(inspect.signature(vars(base)["__init__"]).parameters.values())[1:]
            named = [p for p in parameters if p.kind in positional]
            variadic = any(p.kind is p.VAR_POSITIONAL for p in parameters)
            if len(named) < 3 and not variadic:
                raise UsageError(f"{cls.__name__} must take (mode, device, dtype, ...)")
            # tensorexpr's bases take the kind of op first, which their subclasses fill in.
            own = next((i + 1 for i, p in enumerate(named) if p.name == "dtype"), 3)
            if len(named) > own or not variadic:
                return named[own:], variadic
            passes_on = True
    return [], passes_on


def takes(cls: type[Benchmark], parameters: Sequence[str]) -> bool:
    """Whether a config with these names means the same to it."""
    own, variadic = _signature(cls)
    names = [parameter.name for parameter in own]
    return variadic or names[: len(parameters)] == list(parameters)


@cache
def _module_digest(name: str) -> str:
    try:
        return digest(Path(sys.modules[name].__file__ or "").read_bytes())
    except (KeyError, AttributeError, OSError):
        return digest(name.encode())


def _digest(cls: type[Benchmark], source: Source | None) -> str:
    if source is None or source.kind is SourceKind.PLUGIN:
        return _module_digest(cls.forward.__module__)
    if source.kind is SourceKind.FILE:
        parts = filter(None, [source.problem, source])
        content = "\n".join(files.decode(part.content) for part in parts).encode()
    else:
        content = source.content
    return digest(content)


def digest(content: bytes) -> str:
    lines = [line.rstrip() for line in content.splitlines() if line.strip()]
    return hashlib.sha256(b"\n".join(lines)).hexdigest()[:12]


def _own_digest(function: Any) -> str | None:
    if not (isinstance(function, FunctionType) and frameworks.is_self_contained(function)):
        return None
    functions = frameworks.functions_of(function)
    # A function that `exec` has made has no text, and a lambda's may end inside a bracket.
    with suppress(OSError, SyntaxError, tokenize.TokenError):
        parts = [(_tokens_of(each), frameworks.meanings_in(each)) for each in functions]
        return digest(repr(parts).encode())
    return None


def _tokens_of(function: FunctionType) -> list[tuple[int, str]]:
    """A function's tokens, without comments and blank lines."""
    tokens = tokenize.generate_tokens(io.StringIO(inspect.getsource(function)).readline)
    return [(t.type, t.string) for t in tokens if t.type not in (tokenize.COMMENT, tokenize.NL)]


def _imports_digest(modules: Iterable[str]) -> str | None:
    parts = [f"{name} {digest(text)}" for name, text in sorted(imported.contents(modules).items())]
    return digest("\n".join(parts).encode()) if parts else None


def callers_info(name: str, cls: type[Benchmark], source: Source) -> BenchmarkInfo:
    """For a class in this process. The module that defines it travels in `source`."""
    definition = definition_of(cls)
    code = definition.function if definition else cls
    values = frameworks.reached(code)
    values += frameworks.reached(list(dict.fromkeys(map(type, values))))  # A layer's methods.
    used = {v.__name__ if isinstance(v, ModuleType) else _module_of(v) for v in values}
    info, modules = benchmark_info(name, cls, source), used - {_module_of(code), "__main__", ""}
    return replace(info, digest=source_digest(info.digest, _imports_digest(modules)))


def _module_of(value: object) -> str:
    return str(getattr(value, "__module__", ""))


def _configs(cls: type[Benchmark]) -> tuple[tuple[Any, ...], ...]:
    configs = list(cls.default_configs() or ())
    if not configs or not all(isinstance(config, list | tuple) for config in configs):
        raise UsageError(
            f"{cls.__name__}.default_configs() must return a list of configs, each a list, "
            f"such as [[1024], [4096]] or [[]]; it returned {configs!r}"
        )
    return tuple(freeze(config) for config in configs)


def benchmark_info(name: str, cls: type[Benchmark], source: Source | None) -> BenchmarkInfo:
    parameters, variadic = _signature(cls)
    names, configs = [p.name for p in parameters], _configs(cls)
    if variadic:
        names += [f"arg{index}" for index in range(len(names), max(map(len, configs)))]
    # Classes that a table generates may claim another module than their family's.
    module = sys.modules.get(cls.__module__ if source else cls.forward.__module__)
    summary = (getattr(module, "__doc__", None) or cls.__doc__ or "").strip().partition("\n")[0]
    origin = Path(source.name).stem if source and source.kind is SourceKind.FILE else None
    definition = definition_of(cls)
    needed = frameworks.framework_needed(cls) if source else cls.framework
    return BenchmarkInfo(
        name=name,
        family=cls.family or origin or (source.name if source else name),
        summary=summary,
        parameters=tuple(names),
        defaults=tuple(freeze(p.default) for p in parameters if p.default is not p.empty),
        variadic=variadic,
        configs=configs,
        default_dtype=dtype_name(cls.default_dtype),
        framework=needed or (definition.default_framework if definition else None),
        digest=_digest(cls, source),
        source=source,
        rivals=definition.inputs.digest() if definition else cls._rivals,
        ignored=definition.ignored if definition else (),
        unread=cls._unread,
        own_digest=_own_digest(definition.function) if definition and origin else None,
        is_onnx_file=issubclass(cls, OnnxBenchmark),
    )


def engine_info(cls: type[Engine], source: Source | None) -> EngineInfo:
    options = {key: tuple(map(str, values)) for key, values in cls.option_values.items()}
    info = EngineInfo(cls.name, cls.framework, options, compiles(cls), source)
    info = replace(info, precisions=tuple(cls._precisions))
    if issubclass(cls, OnnxEngine):
        return replace(info, runs_onnx=True, packages=tuple(cls.packages))
    return info


def built_in() -> Contents:
    import benchfw.benchmarks  # noqa: F401

    return Contents(
        tuple(benchmark_info(name, cls, None) for name, cls in _REGISTRY.built_in.items()),
        tuple(engine_info(cls, None) for cls in ENGINES.built_in.values()),
    )


def _modules(loaded: Iterable[str], source: Source | None) -> set[str]:
    """The user's among those that are `loaded`, and those that the source's statements name."""
    modules = set(filter(imported.is_on_path, loaded))
    for file in (source, source.problem if source else None):
        if file and file.kind is SourceKind.FILE:
            modules |= imported.named_in(file.content, files._PACKAGE)
    return modules


def used_files(source: Source | None, before: set[str]) -> UsedFiles:
    """`before` are the modules that had been imported before the case was opened."""
    modules = imported.paths(_modules(set(sys.modules) - before, source))
    others = (os.path.realpath(path) for path in revision.opened() if is_users_file(path))
    return UsedFiles(tuple(modules), tuple(filter(os.path.isfile, others)))


def contents(source: Source, sizes: FirstSizes) -> Contents:
    """Load a source into this fresh process and say what it registered."""
    before = set(sys.modules)
    loading.load(source)
    for cls in _REGISTRY.added.values():
        if issubclass(cls, KernelBenchmark):
            cls.find_dtype(sizes.config, dict(sizes.sets))
    infos = [benchmark_info(name, cls, source) for name, cls in _REGISTRY.added.items()]
    others = _imports_digest(_modules(set(sys.modules) - before, source))
    return Contents(
        tuple(replace(info, digest=source_digest(info.digest, others)) for info in infos),
        tuple(engine_info(cls, source) for cls in ENGINES.added.values()),
        tuple(name for name in FRAMEWORKS if name in sys.modules),
    )
