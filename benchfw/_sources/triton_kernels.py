"""Sends Triton's kernels to a worker. One holds a lock and compiled code, so it is made anew."""

import ast
import importlib
import inspect
import linecache
import sys
import textwrap
from collections.abc import Callable, Mapping
from types import FunctionType
from typing import Any

from benchfw._core.errors import is_users_file

#: What `triton.jit` makes. The worker's TRITON_INTERPRET decides between them.
_JITTED = ("JITFunction", "InterpretedFunction")
_OPTIONS = (
    *("version", "do_not_specialize", "do_not_specialize_on_alignment"),
    *("debug", "noinline", "launch_metadata"),
)


def is_kernel(value: object) -> bool:
    """The autotuner and heuristics around a kernel pickle as they are."""
    kinds = (c for c in type(value).__mro__ if c.__module__.startswith("triton."))
    return any(kind.__name__ in (*_JITTED, "JITCallable") for kind in kinds)


def reduction(kernel: Any) -> tuple[Callable[..., Any], tuple[Any, ...]]:
    """As from `__reduce__`."""
    function, kind = kernel.fn, type(kernel)
    file, module = function.__code__.co_filename, sys.modules.get(function.__module__)
    installed = function.__module__ != "__main__" and not is_users_file(file)
    if installed and getattr(module, function.__name__, None) is kernel:
        return _imported, (function.__module__, function.__name__)
    given = kernel.rewriter.kwargs if hasattr(kernel, "rewriter") else vars(kernel)
    options = {name: given[name] for name in _OPTIONS if given.get(name) is not None}
    maker = None if kind.__name__ in _JITTED else kind
    return _rebuilt, (maker, function, options, _globals_in(function), linecache.getlines(file))


def _globals_in(function: FunctionType) -> dict[str, object]:
    """Triton reads the source, so it also needs what only annotations and defaults name."""
    definition: Any = ast.parse(textwrap.dedent(inspect.getsource(function))).body[0]
    nodes = (node for part in (definition.args, *definition.body) for node in ast.walk(part))
    names = {node.id for node in nodes if isinstance(node, ast.Name)}
    names -= {*function.__code__.co_varnames, *function.__code__.co_freevars}
    # The interpreter looks for `triton.language` among them, whether the kernel names it or not.
    language = sys.modules["triton.language"]
    return {k: v for k, v in function.__globals__.items() if k in names or v is language}


def _imported(module: str, name: str) -> Any:
    return getattr(importlib.import_module(module), name)


def _rebuilt(
    maker: Callable[..., Any] | None,
    function: FunctionType,
    options: Mapping[str, object],
    names: Mapping[str, object],
    lines: list[str],
) -> Any:
    # A notebook's cell is in no file, and a script may have been edited since.
    file = function.__code__.co_filename
    linecache.cache[file] = (sum(map(len, lines)), None, lines, file)
    function.__globals__.update(names)
    return (maker or _imported("triton", "jit"))(function, **options)
