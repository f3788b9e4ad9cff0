"""The sizes that a KernelBench file sets at its top level, and the file run with other ones."""

import ast
import copy
import symtable
from collections.abc import Collection, Mapping
from contextlib import suppress
from types import ModuleType
from typing import Any

from benchfw._protocol import Source
from benchfw._sources import files

Sizes = Mapping[str, Any]
#: These read a name without spelling it out.
_INDIRECT = {"eval", "exec", "globals", "locals", "vars"}
_IS_SCRIPT = "__name__ == '__main__'"


def _is_size(value: object) -> bool:
    if isinstance(value, (list, tuple)):
        return bool(value) and all(type(item) is int for item in value)
    return type(value) in (int, float, bool)


def _constants(statement: ast.stmt) -> list[str]:
    """The names that a statement gives a number or a shape, without reading any name."""
    found: dict[str, Any] = {}
    if isinstance(statement, ast.Assign | ast.AnnAssign) and statement.value:
        reads = any(isinstance(node, ast.Name) for node in ast.walk(statement.value))
        with suppress(Exception):  # It may assign to an attribute.
            exec("" if reads else compile(ast.Module([statement], []), "", "exec"), {}, found)
    return [name for name, value in found.items() if _is_size(value) and name[0] != "_"]


def sizes_of(source: Source, names: Mapping[str, Any]) -> dict[str, Any]:
    """The file's sizes, with their final values from `names`: a file may set one twice."""
    constants = (name for each in files.parse(source).body for name in _constants(each))
    return {name: copy.copy(names[name]) for name in constants if _is_size(names.get(name))}


def _as_imported(source: Source) -> str:
    """Its code without the part that only a script runs."""
    body = files.parse(source).body
    main = (s for s in body if isinstance(s, ast.If) and ast.unparse(s.test) == _IS_SCRIPT)
    for statement in main:
        statement.body = [ast.Pass()]
    return ast.unparse(ast.Module(body, []))


def unread(sources: Collection[Source], sizes: Sizes) -> tuple[str, ...]:
    """The sizes that no code in these files reads."""
    tables = [symtable.symtable(_as_imported(source), source.name, "exec") for source in sources]
    read = set()
    for table in tables:
        tables += table.get_children()
        read |= {s.get_name() for s in table.get_symbols() if s.is_referenced() and s.is_global()}
    return () if read & _INDIRECT else tuple(name for name in sizes if name not in read)


class _Pinner(ast.NodeTransformer):
    """Sets a size again after each statement outside functions and classes that assigns it."""

    def __init__(self, sizes: Sizes) -> None:
        self._sizes = sizes

    def visit(self, node: ast.AST) -> Any:
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef | ast.expr):
            return node
        if not isinstance(node, ast.Assign | ast.AnnAssign | ast.AugAssign):
            return self.generic_visit(node)
        names = (each for each in ast.walk(node) if isinstance(each, ast.Name))
        stored = {name.id for name in names if isinstance(name.ctx, ast.Store)}
        lines = (f"{name} = __size__({name!r})" for name in self._sizes if name in stored)
        return [node, *ast.parse("\n".join(lines)).body]


def run_at(source: Source, sizes: Sizes, names: Mapping[str, object]) -> ModuleType:
    """The file with other sizes, so that what it derives from them follows."""
    tree = _Pinner(sizes).visit(files.parse(source))
    return files.execute(source, tree, {**names, "__size__": lambda n: copy.copy(sizes[n])})
