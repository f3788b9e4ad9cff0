"""Runs the code that registers users' benchmarks and engines. Only workers call this."""

import importlib
import pickle
import sys
from dataclasses import replace
from typing import Any

from benchfw import benchmark
from benchfw._core.errors import Unsupported
from benchfw._protocol import Source, SourceKind
from benchfw._sources import files, kernelbench, onnx_files, revision
from benchfw.engines._engine import ENGINES, Engine

_loaded: set[Source] = set()


def load(source: Source | None) -> None:
    if source is None or source in _loaded:
        return
    _loaded.add(source)
    if source.kind is SourceKind.FILE and onnx_files.is_one(source.name):
        onnx_files.register(revision.own_path(source.name))
    elif source.kind is SourceKind.FILE:
        _load_file(revision.own_copy(source))
    elif source.kind is SourceKind.PLUGIN:
        importlib.import_module(source.content.decode().partition(":")[0].strip())
    else:
        pickle.loads(source.content)()


def register_pickled(python: tuple[int, int], code: bytes | None, definition: Any) -> None:
    """`code` is a pickled benchmark class or engine class, or the function of `definition`."""
    if code and sys.version_info[:2] != python:
        raise Unsupported(
            f"code from Python {python[0]}.{python[1]} cannot be sent to Python "
            f"{sys.version_info[0]}.{sys.version_info[1]}; put it in a file and use --load"
        )
    value = pickle.loads(code) if code else None
    cls: Any = replace(definition, function=value).benchmark_class() if definition else value
    # Not `Registry.add`: unpickling may have imported a module that registers the same name.
    if issubclass(cls, Engine):
        ENGINES.added[cls.name] = cls
    else:
        benchmark._REGISTRY.added[cls.module()] = cls


def _load_file(source: Source) -> None:
    registered = dict(benchmark._REGISTRY.added), dict(ENGINES.added)
    names = kernelbench.inherited(source, {})
    module = files.execute(source, files.parse(source), names)
    if registered == (benchmark._REGISTRY.added, ENGINES.added) and kernelbench.has_form(module):
        kernelbench.register(source, module, names)


def keras_layer(classes: dict[str, type], rebuild: Any, arguments: tuple[Any, ...]) -> Any:
    """Unpickles one that has layers of the user's own `classes`."""
    import keras

    with keras.saving.custom_object_scope(classes):
        return rebuild(*arguments)


def set_gradient(tensor: Any, state: list[Any]) -> None:
    """The last step in unpickling a tensor that has a gradient."""
    (tensor.grad,) = state
