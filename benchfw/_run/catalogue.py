"""Every benchmark and engine that a run can use. Users' code is only ever loaded in a worker."""

import fnmatch
import os
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from importlib.metadata import entry_points
from pathlib import Path
from typing import TypeVar

from benchfw._core.errors import UsageError
from benchfw._results.records import Status
from benchfw._worker import describe, loading
from benchfw._worker.messages import (
    BenchmarkInfo,
    Contents,
    EngineInfo,
    Failure,
    Source,
    SourceKind,
)
from benchfw.engines._engine import FRAMEWORKS

Notify = Callable[[str], None]
_Info = TypeVar("_Info", BenchmarkInfo, EngineInfo)

PLUGIN_GROUP = "benchfw.plugins"
MAX_SOURCE_BYTES = 16 << 20
DEFAULT_TIMEOUT = 600.0
_PLUGIN_TIMEOUT = 60.0


@dataclass
class Catalogue:
    benchmarks: dict[str, BenchmarkInfo] = field(default_factory=dict)
    engines: dict[str, EngineInfo] = field(default_factory=dict)
    #: The frameworks that each source imports.
    imports: dict[Source, tuple[str, ...]] = field(default_factory=dict)
    #: The benchmarks that the user handed over, which a run without names selects.
    loaded: list[str] = field(default_factory=list)
    #: The files that could not be loaded.
    broken: list[tuple[Source, Failure]] = field(default_factory=list)

    def add(self, contents: Contents, source: Source | None, notify: Notify) -> None:
        self._merge("benchmark", self.benchmarks, contents.benchmarks, notify)
        self._merge("engine", self.engines, contents.engines, notify)
        if source is not None:
            self.imports[source] = contents.imports
            if source.kind is not SourceKind.PLUGIN:
                self.loaded += [info.name for info in contents.benchmarks]

    @staticmethod
    def _merge(kind: str, table: dict[str, _Info], added: Iterable[_Info], notify: Notify) -> None:
        for info in added:
            if (old := table.get(info.name)) and info.source:
                new = Path(info.source.name).name
                if old.source and old.source.kind is info.source.kind is SourceKind.FILE:
                    raise UsageError(
                        f"both {Path(old.source.name).name} and {new} register a {kind} named "
                        f"{info.name!r}; give one of them another name"
                    )
                if info.source.kind is not SourceKind.PICKLE:
                    whose = f"the one in {old.source.name}" if old.source else "the built-in one"
                    notify(f"the {kind} {info.name!r} from {new} replaces {whose}")
            table[info.name] = info

    def matching(self, name: str) -> list[BenchmarkInfo]:
        """A family, else one benchmark, else those that a substring or a glob fits."""
        everything = list(self.benchmarks.values())
        tests: list[Callable[[BenchmarkInfo], bool]] = [
            lambda info: info.family == name,
            lambda info: info.name == name,
            lambda info: name in info.name or fnmatch.fnmatchcase(info.name, name),
        ]
        if name in self.loaded:  # It may share its name with a built-in family.
            tests[0] = lambda info: info.family == name and info.name in self.loaded
        return next(filter(None, (list(filter(test, everything)) for test in tests)), [])

    def names(self) -> list[str]:
        return list(
            dict.fromkeys([*(b.family for b in self.benchmarks.values()), *self.benchmarks])
        )

    def require_loadable(self) -> None:
        for source, failure in self.broken:
            raise UsageError(f"cannot load {source.name}: {failure.reason}")


def read_source(path: str | os.PathLike[str]) -> Source:
    file = Path(path).expanduser()
    try:
        with file.open("rb") as opened:  # A pipe or a device has no size to look at.
            content = opened.read(MAX_SOURCE_BYTES + 1)
        if len(content) > MAX_SOURCE_BYTES:
            raise UsageError(f"cannot load {path}: it is larger than {MAX_SOURCE_BYTES >> 20} MiB")
        return Source(SourceKind.FILE, str(file.resolve()), content)
    except OSError as error:
        raise UsageError(f"cannot load {path}: {error.strerror}") from None


def _frameworks_at_top(source: Source) -> tuple[str, ...]:
    """What a file is sure to import. The seconds that this takes are not the file's own."""
    if source.kind is not SourceKind.FILE:
        return ()
    names = re.findall(r"^(?:import|from) +(\w+)", loading.decode(source.content), re.MULTILINE)
    return tuple(name for name in dict.fromkeys(names) if name in FRAMEWORKS)


def _inspect(source: Source, timeout: float, echo: bool, python: str | None) -> Contents:
    from benchfw._run.processes import Interpreter, Launcher

    interpreter = Interpreter(python, modules=_frameworks_at_top(source))
    try:
        with Launcher(echo).spawn(interpreter) as worker:
            contents: Contents = worker.ask("contents", source, timeout=timeout)
    except Failure as failure:
        if failure.status is Status.TIMEOUT:
            raise Failure(failure.status, f"importing it took more than {timeout:g} s") from None
        raise
    if source.kind is SourceKind.FILE and not (contents.benchmarks or contents.engines):
        raise Failure(
            Status.ERROR,
            "it registers nothing; put @benchfw.register_benchmark_class on a class "
            "or @benchfw.register_function on a function",
        )
    return contents


def open_catalogue(
    sources: Sequence[Source],
    notify: Notify,
    timeout: float = DEFAULT_TIMEOUT,
    echo: bool = False,
    python: str | None = None,
) -> Catalogue:
    """The built-ins, then installed plug-ins, then `sources`, which `python` can import."""
    catalogue = Catalogue()
    catalogue.add(describe.built_in(), None, notify)
    for entry in entry_points(group=PLUGIN_GROUP):
        plugin = Source(SourceKind.PLUGIN, entry.name, entry.value.encode())
        try:
            catalogue.add(
                _inspect(plugin, min(timeout, _PLUGIN_TIMEOUT), echo, None), plugin, notify
            )
        except Failure as failure:
            package = f" of {entry.dist.name}" if entry.dist else ""
            notify(f"the plug-in {entry.name!r}{package} is broken and left out: {failure.reason}")
    for source in dict.fromkeys(sources):
        try:
            catalogue.add(_inspect(source, timeout, echo, python), source, notify)
        except Failure as failure:
            catalogue.broken.append((source, failure))
    return catalogue
