"""Registers, in a worker, what the parent has pickled."""

import pickle
import sys
from dataclasses import replace
from typing import Any

from benchfw._core.errors import Unsupported
from benchfw._sources import definitions
from benchfw.benchmark import _REGISTRY
from benchfw.engines._engine import ENGINES, Engine


def register(value: Any) -> None:
    """A definition, a benchmark class or an engine class."""
    # Not `Registry.add`: unpickling may have imported a module that registers the same name.
    if isinstance(value, definitions.Definition):
        # On another framework's engine it is only ever skipped, and this one may be absent.
        imports = value.framework in (None, *sys.modules)
        _REGISTRY.added[value.name] = definitions.benchmark_class(value, imports)
    elif issubclass(value, Engine):
        ENGINES.added[value.name] = value
    else:
        _REGISTRY.added[value.module()] = value


def register_code(python: tuple[int, int], code: bytes, definition: Any = None) -> None:
    """`code` is a pickled class, or the function that belongs in `definition`."""
    if sys.version_info[:2] != python:
        raise Unsupported(
            f"code from Python {python[0]}.{python[1]} cannot be sent to Python "
            f"{sys.version_info[0]}.{sys.version_info[1]}; put it in a file and use --load"
        )
    value = pickle.loads(code)
    register(value if definition is None else replace(definition, function=value))
