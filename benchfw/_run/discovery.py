"""Fills a catalogue. Users' files and plug-ins are imported in a worker, never in the parent."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from importlib.metadata import entry_points
from pathlib import Path

from benchfw._core import credentials
from benchfw._core.case import Variables, freeze
from benchfw._core.errors import Notify, UsageError
from benchfw._plan.catalogue import Catalogue
from benchfw._plan.namesakes import told_apart
from benchfw._plan.request import Request, Settings
from benchfw._protocol import Contents, Failure, FirstSizes, Requests, Source, SourceKind, Tree
from benchfw._reports.escape import plain
from benchfw._results.model import OWN_ENGINES
from benchfw._results.records import Status
from benchfw._run.host import Host
from benchfw._run.processes.interpreters import base_interpreter, eager_interpreter, thread_count
from benchfw._run.processes.launcher import Interpreter, Launcher, Worker
from benchfw._sources import describe, files, kernelbench, onnx_files
from benchfw.engines._engine import FRAMEWORKS

PLUGIN_GROUP = "benchfw.plugins"
MAX_SOURCE_BYTES = 16 << 20
_PLUGIN_TIMEOUT = 60.0


@dataclass(frozen=True)
class Place:
    """Where a file is read, which must be where its imports exist."""

    python: str | None = None
    env: Variables = ()
    tree: Tree | None = None
    threads: int | None = None
    sizes: FirstSizes = field(default_factory=FirstSizes)
    #: The allocator for a model's ops, if that needs its own template process. That template does
    #: its imports while the file's does.
    ops_allocator: str | None = None


def places_for(request: Request, trees: Mapping[tuple[str, Variables], Tree]) -> list[Place]:
    """The run's first setting in each revision, and then with each other `PYTHONPATH`."""
    python = next(iter(request.values("python")), None)
    threads = next(iter(request.values("threads")), None)
    env = {name: values[0] for name, values in request.env.items() if values}
    envs = [env, *(env | {"PYTHONPATH": path} for path in request.env.get("PYTHONPATH", [])[1:])]
    newest_first = request.values("revision")[::-1] or [""]
    sets = tuple((name, values[0]) for name, values in request.sets.items() if values)
    sizes = FirstSizes(freeze(next(iter(request.configs), ())), freeze(sets))
    variables = (tuple(each.items()) for each in envs)
    return [
        Place(python, own, trees.get((name, own)), threads, sizes)
        for own in variables
        for name in newest_first
    ]


def read_source(path: str | os.PathLike[str]) -> Source:
    file = Path(path).expanduser()
    try:
        if onnx_files.is_one(file):
            # Its external data lies beside the name that it was given by, which may be a link.
            path = str(file.parent.resolve() / file.name)
            return Source(SourceKind.FILE, path, f"# {onnx_files.digest(file)}".encode())
        with file.open("rb") as opened:  # A pipe or a device has no size to look at.
            content = opened.read(MAX_SOURCE_BYTES + 1)
        if len(content) > MAX_SOURCE_BYTES:
            raise UsageError(f"cannot load {path}: it is larger than {MAX_SOURCE_BYTES >> 20} MiB")
        return Source(SourceKind.FILE, str(file.resolve()), content)
    except OSError as error:
        raise UsageError(f"cannot load {path}: {error.strerror}") from None


def _frameworks_at_top(source: Source) -> tuple[str, ...]:
    """The frameworks that a file imports at its top level, which are imported off its time-out."""
    if source.kind is not SourceKind.FILE:
        return ()
    imports = r"^(?:import|from) +([\w., ]+?)(?: +import\b|[#;\r]|$)"
    modules = re.findall(imports, files.decode(source.content), re.MULTILINE)
    names = re.findall(r"(?:^|,) *(\w+)", ",".join(modules))
    return tuple(name for name in dict.fromkeys(names) if name in FRAMEWORKS)


def _inspect_on_each_path(
    source: Source, timeout: float, launcher: Launcher, places: Sequence[Place]
) -> dict[str | None, Contents]:
    """A source's contents for each `PYTHONPATH`, from the first place where it loads.

    If it loads nowhere, the first failure is raised.
    """
    found: dict[str | None, Contents] = {}
    failures = []
    for place in places:
        if (path := dict(place.env).get("PYTHONPATH")) not in found:
            try:
                found[path] = _inspect(source, timeout, launcher, place)
            except Failure as failure:
                failures.append(failure)
    if not found:
        raise failures[0]
    return found


def _worker_for(source: Source, launcher: Launcher, place: Place) -> Worker:
    """A worker from the template of the file's framework, which its cases will then reuse."""
    imported = [name for name in _frameworks_at_top(source) if name != "numpy"]
    return _worker_with(imported, launcher, place)


def _worker_with(imported: Sequence[str], launcher: Launcher, place: Place) -> Worker:
    if not imported:
        env = tuple(credentials.revealed(place.env).items())
        return launcher.start(Interpreter(place.python, env, ("numpy",)))
    threads = thread_count(place.threads, place.env)
    base = base_interpreter(imported[0], threads, place.python, place.env)
    own = replace(base, modules=(*base.modules, *imported[1:]))
    if place.ops_allocator and (engine := OWN_ENGINES.get(imported[0])):
        launcher.prepare([own, eager_interpreter(base, engine, place.ops_allocator)])
    return launcher.start(own)


def _inspect(source: Source, timeout: float, launcher: Launcher, place: Place) -> Contents:
    try:
        with _worker_for(source, launcher, place) as worker:
            contents = worker.request(Requests.contents, source, place.tree, place.sizes)(timeout)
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


@contextmanager
def worker_with(imported: Sequence[str], host: Host, place: Place) -> Iterator[Worker]:
    """A worker that has imported those modules, of which the first is a framework."""
    with host.progress.shown(), _worker_with(imported, host.launcher, place) as worker:
        yield worker


def open_catalogue(
    sources: Sequence[Source],
    notify: Notify,
    host: Host | None = None,
    places: Sequence[Place] = (Place(),),
) -> Catalogue:
    """The built-ins, then plug-ins, then `sources`, in the first place where they load."""
    if host is None:
        with Host(Settings(), notify) as own:
            return open_catalogue(sources, notify, own, places)
    catalogue, launcher, timeout = Catalogue(), host.launcher, host.settings.timeout
    catalogue.add(describe.built_in(), None, notify)
    for entry in entry_points(group=PLUGIN_GROUP):
        plugin = Source(SourceKind.PLUGIN, entry.name, entry.value.encode())
        try:
            catalogue.add(
                _inspect(plugin, min(timeout, _PLUGIN_TIMEOUT), launcher, Place()), plugin, notify
            )
        except Failure as failure:
            package = f" of {entry.dist.name}" if entry.dist else ""
            notify(f"the plug-in {entry.name!r}{package} is broken and left out: {failure.reason}")
    loaded: dict[Source, dict[str | None, Contents]] = {}
    for source in kernelbench.with_problems(list(dict.fromkeys(sources))):
        host.progress.stage(f"importing {plain(Path(source.name).name)}")
        try:
            loaded[source] = _inspect_on_each_path(source, timeout, launcher, places)
        except Failure as failure:
            catalogue.broken.append((source, failure))
    firsts = {source: next(iter(found.values())) for source, found in loaded.items()}
    for source, contents in told_apart(firsts).items():
        catalogue.add(contents, source, notify)
        for path, each in loaded[source].items():
            catalogue.digests |= {(source, b.name, path): b.digest for b in each.benchmarks}
    return catalogue
