"""Runs the code that registers users' benchmarks and engines. Only workers call this."""

import importlib
import io
import linecache
import pickle
import re
import sys
import tokenize
from dataclasses import replace
from pathlib import Path
from types import ModuleType
from typing import Any

from benchfw import benchmark, tensor_engine
from benchfw._core.errors import Unsupported
from benchfw._protocol import Source, SourceKind
from benchfw.engines._engine import ENGINES, Engine

#: The package that loaded files belong to, so that `from . import benchmark` works in them.
_PACKAGE = "_benchfw_loaded"
_loaded: set[Source] = set()


def load(source: Source | None) -> None:
    if source is None or source in _loaded:
        return
    _loaded.add(source)
    if source.kind is SourceKind.FILE:
        _load_file(Path(source.name), source.content)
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


def decode(content: bytes) -> str:
    """Source code as editors save it: with a BOM, in UTF-16, with any line ends."""
    if content[:2] in (b"\xff\xfe", b"\xfe\xff"):
        text = content.decode("utf-16")
    else:
        try:
            text = content.decode(tokenize.detect_encoding(io.BytesIO(content).readline)[0])
        except (SyntaxError, UnicodeDecodeError):
            text = content.decode("cp1252", "replace")
    return re.sub(r"\r+\n|\r", "\n", text.removeprefix("\ufeff"))


def _load_file(path: Path, content: bytes) -> None:
    package = sys.modules.setdefault(_PACKAGE, ModuleType(_PACKAGE))
    package.__path__ = [str(path.parent)]
    # The folder may be tensorexpr's own, with its benchmark.py; ours must win.
    for name, ours in (("benchmark", benchmark), ("tensor_engine", tensor_engine)):
        setattr(package, name, ours)
        sys.modules[name] = sys.modules[f"{_PACKAGE}.{name}"] = ours
    # Last, so that a neighbour called `random.py` hides nothing.
    sys.path.append(str(path.parent))

    module = ModuleType(f"{_PACKAGE}.{re.sub(r'[^0-9A-Za-z_]', '_', path.stem)}_file")
    module.__file__, module.__package__ = str(path), _PACKAGE
    sys.modules[module.__name__] = module
    text = decode(content)
    # Tracebacks and compilers read source from here, also where the file itself is absent.
    linecache.cache[str(path)] = (len(text), None, text.splitlines(keepends=True), str(path))
    exec(compile(text, str(path), "exec", dont_inherit=True), vars(module))


def set_gradient(tensor: Any, state: list[Any]) -> None:
    """The last step in unpickling a tensor that has a gradient."""
    (tensor.grad,) = state
