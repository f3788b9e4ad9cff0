"""Runs a user's file as a module. Only workers run one."""

import ast
import io
import linecache
import re
import sys
import tokenize
from collections.abc import Mapping
from pathlib import Path
from types import ModuleType

from benchfw import benchmark, tensor_engine
from benchfw._protocol import Source
from benchfw._sources import revision

#: The package that loaded files belong to, so that `from . import benchmark` works in them.
_PACKAGE = "_benchfw_loaded"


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


def parse(source: Source) -> ast.Module:
    return ast.parse(decode(source.content), source.name)


def execute(source: Source, tree: ast.Module, names: Mapping[str, object]) -> ModuleType:
    """Run `tree`, which was parsed from `source`, in a new module that starts with `names`."""
    path = Path(revision.moved(source.name))
    package = sys.modules.setdefault(_PACKAGE, ModuleType(_PACKAGE))
    package.__path__ = [str(path.parent)]
    # The folder may be tensorexpr's own, with its benchmark.py; ours must win.
    for name, ours in (("benchmark", benchmark), ("tensor_engine", tensor_engine)):
        setattr(package, name, ours)
        sys.modules[name] = sys.modules[f"{_PACKAGE}.{name}"] = ours
    # Last, so that a neighbour called `random.py` hides nothing.
    sys.path.append(str(path.parent))

    name = f"{_PACKAGE}.{re.sub(r'[^0-9A-Za-z_]', '_', path.stem)}_file"
    while name in sys.modules:
        name += "_"
    module = sys.modules[name] = ModuleType(name)
    vars(module).update(names, __file__=str(path), __package__=_PACKAGE)
    text = decode(source.content)
    # Tracebacks and compilers read source from here, also where the file itself is absent.
    linecache.cache[str(path)] = (len(text), None, text.splitlines(keepends=True), str(path))
    exec(compile(tree, str(path), "exec", dont_inherit=True), vars(module))
    return module
