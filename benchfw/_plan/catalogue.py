"""Every benchmark and engine that a run can use, as plain data."""

import fnmatch
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from benchfw._core.case import Variables
from benchfw._core.errors import BrokenCode, Notify, UsageError
from benchfw._protocol import (
    BenchmarkInfo,
    Contents,
    EngineInfo,
    Failure,
    Source,
    SourceKind,
    Tree,
)

_Info = TypeVar("_Info", BenchmarkInfo, EngineInfo)


@dataclass
class Catalogue:
    """The benchmarks and engines that a request can name."""

    benchmarks: dict[str, BenchmarkInfo] = field(default_factory=dict)
    engines: dict[str, EngineInfo] = field(default_factory=dict)
    #: The frameworks that each source imports.
    imports: dict[Source, tuple[str, ...]] = field(default_factory=dict)
    #: The benchmarks that the user handed over, which a run without names selects.
    loaded: list[str] = field(default_factory=list)
    #: The files that could not be loaded.
    broken: list[tuple[Source, Failure]] = field(default_factory=list)
    #: By a benchmark's source and name, and the `--env PYTHONPATH` that decides what it imports.
    digests: dict[tuple[Source | None, str, str | None], str] = field(default_factory=dict)
    #: Where each revision has been unpacked, for the cases with those variables.
    trees: dict[tuple[str, Variables], Tree] = field(default_factory=dict)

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
                        f"both {old.source.name} and {info.source.name} register a {kind} named "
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
            raise BrokenCode(f"cannot load {source.name}: {failure.reason}")
