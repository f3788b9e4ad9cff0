"""Fills a catalogue. Users' files and plug-ins are imported in a worker, never in the parent."""

import os
import re
from collections.abc import Sequence
from importlib.metadata import entry_points
from pathlib import Path

from benchfw._core.errors import Notify, UsageError
from benchfw._plan.catalogue import Catalogue
from benchfw._plan.request import DEFAULT_TIMEOUT
from benchfw._protocol import Contents, Failure, Requests, Source, SourceKind
from benchfw._results.records import Status
from benchfw._run.processes.launcher import Interpreter, Launcher
from benchfw._sources import describe, files, kernelbench
from benchfw.engines._engine import FRAMEWORKS

PLUGIN_GROUP = "benchfw.plugins"
MAX_SOURCE_BYTES = 16 << 20
_PLUGIN_TIMEOUT = 60.0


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
    names = re.findall(r"^(?:import|from) +(\w+)", files.decode(source.content), re.MULTILINE)
    return tuple(name for name in dict.fromkeys(names) if name in FRAMEWORKS)


def _inspect(source: Source, timeout: float, echo: bool, python: str | None) -> Contents:
    interpreter = Interpreter(python, modules=_frameworks_at_top(source))
    try:
        with Launcher(echo).spawn(interpreter) as worker:
            contents = worker.request(Requests.contents, source)(timeout)
    except Failure as failure:
        if failure.status is Status.TIMEOUT:
            raise Failure(failure.status, f"importing it took more than {timeout:g} s") from None
        raise
    if source.kind is SourceKind.FILE and not (contents.benchmarks or contents.engines):
        raise Failure(
            Status.ERROR,
            "it registers nothing; put @benchfw.register_benchmark_class on a class "
            "or @benchfw.register_function on a function, or define Model and get_inputs()",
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
    for source in kernelbench.with_problems(list(dict.fromkeys(sources))):
        try:
            catalogue.add(_inspect(source, timeout, echo, python), source, notify)
        except Failure as failure:
            catalogue.broken.append((source, failure))
    return catalogue
