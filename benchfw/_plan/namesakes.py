"""Benchmarks of one name in several loaded files are versions of one kernel, and so rivals."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from benchfw._protocol import BenchmarkInfo, Contents, Source


def told_apart(files: Mapping[Source, Contents]) -> dict[Source, Contents]:
    """Each namesake gets its folder or its file before its name, as in `v1/kernel`."""
    by_name: dict[str, dict[Source, BenchmarkInfo]] = {}
    for source, contents in files.items():
        for info in contents.benchmarks:
            by_name.setdefault(info.name, {})[source] = info
    renamed: dict[tuple[Source, str], str] = {}
    #: By a benchmark's own set of rivals, the set that it joins.
    joined: dict[str, str] = {}
    for name, infos in by_name.items():
        if len(infos) == 1:
            continue
        first = next(iter(infos.values()))
        for (source, info), prefix in zip(infos.items(), _prefixes(list(infos)), strict=True):
            renamed[source, name] = f"{prefix}/{name}"
            if (info.parameters, info.configs) == (first.parameters, first.configs):
                joined[_set_of(info)] = _set_of(first)

    def changed(source: Source, info: BenchmarkInfo) -> BenchmarkInfo:
        info = replace(info, rivals=joined.get(_set_of(info), info.rivals))
        name = renamed.get((source, info.name))
        return replace(info, name=name, registered_as=info.name) if name else info

    return {
        source: replace(own, benchmarks=tuple(changed(source, info) for info in own.benchmarks))
        for source, own in files.items()
    }


def file_names(sources: Sequence[Source]) -> list[str]:
    """Each one's name, with as much of its path as tells it from the others."""
    paths = [Path(source.name) for source in sources]
    if len({path.name for path in paths}) == len(paths):
        return [path.name for path in paths]
    common = os.path.commonpath([path.parent for path in paths])
    return [path.relative_to(common).as_posix() for path in paths]


def _set_of(info: BenchmarkInfo) -> str:
    return info.rivals or f"named {info.name}"


def _prefixes(sources: Sequence[Source]) -> list[str]:
    """The part of each path that is its own: the folders, if those are enough."""
    paths = [Path(source.name) for source in sources]
    common = os.path.commonpath([path.parent for path in paths])
    own = [path.relative_to(common) for path in paths]
    folders = [path.parent.as_posix() for path in own]
    if len(set(folders)) == len(folders) and "." not in folders:
        return folders
    return [path.with_suffix("").as_posix() for path in own]
