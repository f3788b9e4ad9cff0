"""Reads an expression without running it, and points at its mistakes."""

import ast
import builtins
import importlib.util
import unicodedata
from collections.abc import Collection
from types import ModuleType

from benchfw._core.errors import UsageError, unknown
from benchfw._core.ops import Ops, no_such_op

#: The modules that an expression sees, by the name that it sees them under.
MODULES = {
    "torch": "torch",
    "F": "torch.nn.functional",
    "tf": "tensorflow",
    "jax": "jax",
    "jnp": "jax.numpy",
    "np": "numpy",
    "math": "math",
}
OPS = tuple(name for name in vars(Ops) if not name.startswith("_"))


def names_in(text: str, inputs: Collection[str], parameters: Collection[str]) -> frozenset[str]:
    """The names that it reads and does not bind itself. Raises `UsageError` for a mistake."""
    text = text.strip()
    tree = _tree(text)
    nodes = list(ast.walk(tree))
    bound = {n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}
    bound |= {n.arg for n in nodes if isinstance(n, ast.arg)}
    given = {*inputs, *parameters}
    known = [*inputs, *parameters, "ops", *MODULES]
    read = [n for n in nodes if isinstance(n, ast.Name)]
    installed = {path.partition(".")[0] for path in other_modules(text, [*known, *bound])}
    for node in sorted(read, key=lambda n: (n.lineno, n.col_offset)):
        if node.id not in {*known, *bound, *installed} and not hasattr(builtins, node.id):
            raise _pointing(_unknown_name(node.id, known), text, node)
    for attribute in (n for n in nodes if isinstance(n, ast.Attribute)):
        if getattr(attribute.value, "id", None) == "ops" and attribute.attr not in OPS:
            raise _pointing(no_such_op(attribute.attr), text, attribute)
    names = {n.id for n in read if n.id in given or n.id not in bound}
    packages = {MODULES[name].partition(".")[0] for name in names - given if name in MODULES}
    if len(named := sorted(packages - {"numpy", "math"})) > 1:
        raise UsageError(
            f"{text} uses both {named[0]} and {named[1]}; write one expression for each"
        )
    return frozenset(names)


def other_modules(text: str, taken: Collection[str]) -> list[str]:
    """Each dotted name that starts with an installed module's, such as `scipy.fft.dct`."""
    paths = (ast.unparse(n) for n in ast.walk(_tree(text)) if isinstance(n, ast.Attribute))
    found = []
    for path in paths:
        first, *rest = path.split(".")
        is_free = first not in (*taken, *MODULES, "ops") and not hasattr(builtins, first)
        if (
            is_free
            and all(map(str.isidentifier, [first, *rest]))
            and importlib.util.find_spec(first)
        ):
            found.append(path)
    return found


def import_module_of(path: str) -> ModuleType:
    """Import as much of a dotted name as is modules, and return the first."""
    first, *rest = path.split(".")
    found = module = importlib.import_module(first)
    for name in rest:
        if hasattr(found, "__path__") and not hasattr(found, name):
            importlib.import_module(f"{found.__name__}.{name}")
        found = getattr(found, name)
    return module


def _tree(text: str) -> ast.Expression:
    if not text:
        raise UsageError("an expression is empty")
    try:
        tree = ast.parse(text, mode="eval")
        compile(tree, "expression", "eval")  # Finds what parses but cannot run, such as `yield`.
    except SyntaxError as error:
        line = text.split("\n")[min(error.lineno or 1, text.count("\n") + 1) - 1]
        start = error.offset - 1 if error.offset else len(line)
        end = error.end_offset - 1 if error.end_offset and error.end_lineno == error.lineno else 0
        message = f"syntax error in the expression: {error.msg}"
        raise _marked(message, line, start, end) from None
    except (ValueError, RecursionError, MemoryError) as error:
        raise UsageError(f"cannot read the expression: {error or 'it nests too deeply'}") from None
    return tree


def _unknown_name(name: str, known: Collection[str]) -> str:
    if name in OPS:
        return f"unknown name {name!r}; did you mean 'ops.{name}'?"
    guess = str(unknown("name", name, known))
    if "did you mean" in guess:
        return guess
    return (
        f"unknown name {name!r}; give it with --input {name}=SHAPE or --set {name}=VALUES "
        f"(known: {', '.join(known)})"
    )


def _pointing(message: str, text: str, node: ast.expr) -> UsageError:
    line = text.splitlines()[node.lineno - 1]
    # A node's columns count UTF-8 bytes.
    start, end = (
        len(line.encode()[:offset].decode(errors="ignore"))
        for offset in (node.col_offset, node.end_col_offset or 0)
    )
    return _marked(message, line, start, end)


def _marked(message: str, line: str, start: int, end: int) -> UsageError:
    line = line.replace("\t", " ")
    indent = sum(2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in line[:start])
    return UsageError(f"{message}\n  {line}\n  {' ' * indent}{'^' * max(end - start, 1)}")
