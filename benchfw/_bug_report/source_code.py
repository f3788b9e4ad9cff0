"""Cuts functions, and all that they refer to, out of their modules as source code."""

import ast
import builtins
import collections
import copy
import functools
import importlib
import inspect
import linecache
import sys
from collections.abc import Callable, Iterable
from enum import Enum
from types import FunctionType, ModuleType
from typing import Any, cast

from benchfw._core.dtypes import dtype_name
from benchfw._core.errors import is_users_file

#: A plain `dtype_name` for scripts. benchfw's own would bring its error messages along.
_DTYPE_NAME = 'def {}(dtype):\n    return str(getattr(dtype, "name", dtype)).removeprefix("torch.")'


class NotStandalone(Exception):
    """Why there is no source code for something."""


def _is_library(module: str | None) -> bool:
    """Whether a maintainer can import it."""
    found = sys.modules.get(module or "")
    if found is None or found.__name__.partition(".")[0] in ("benchfw", "__main__"):
        return False
    file = getattr(found, "__file__", None)
    return not is_users_file(file) if file else getattr(found, "__spec__", None) is not None


def _covers(node: ast.Lambda, function: FunctionType) -> bool:
    """Whether this is the function's own lambda, and not another on the same line."""
    body = node.body
    own = (body.lineno, body.end_lineno, body.col_offset, body.end_col_offset)
    inside = {
        (n.lineno, n.end_lineno, n.col_offset, n.end_col_offset)
        for n in ast.walk(body)
        if isinstance(n, ast.expr)
    }
    places = set(function.__code__.co_positions())
    nested = isinstance(body, ast.Lambda) and own not in places
    return node.lineno == function.__code__.co_firstlineno and bool(inside & places) and not nested


@functools.cache
def _functions_in(text: str) -> list[ast.AST]:
    try:
        return [n for n in ast.walk(ast.parse(text)) if isinstance(n, ast.Lambda | ast.FunctionDef)]
    except SyntaxError:  # A notebook's cell with magics in it.
        return []


def syntax_of(function: FunctionType) -> ast.FunctionDef:
    """A function's syntax tree, without decorators, annotations and docstring."""
    code = function.__code__
    for node in _functions_in("".join(linecache.getlines(code.co_filename))):
        if isinstance(node, ast.Lambda) and code.co_name == "<lambda>" and _covers(node, function):
            found: Any = ast.parse("def function(): pass").body[0]
            found.args, found.body = node.args, [ast.Return(node.body)]
            break
        if isinstance(node, ast.FunctionDef) and node.name == code.co_name:
            first = min([node.lineno, *(each.lineno for each in node.decorator_list)])
            if first == code.co_firstlineno:
                found = node
                break
    else:
        raise NotStandalone(f"the source of {function.__name__} is not to be found")
    definition: ast.FunctionDef = copy.deepcopy(found)
    definition.decorator_list = []
    for node in ast.walk(definition):
        if isinstance(node, ast.arg):
            node.annotation = None
        elif isinstance(node, ast.FunctionDef):
            node.returns = None
            if ast.get_docstring(node) is not None:
                node.body = node.body[1:] or [ast.Pass()]
    return definition


class SourceWriter:
    """Writes values as source code, and collects the imports and definitions that it needs."""

    def __init__(self, taken: Iterable[str] = (), **known: object) -> None:
        """`taken` are names to avoid, and `known` those that are defined where the code goes."""
        self.imports: list[str] = []
        self.definitions: list[str] = []
        self._names = {id(value): (name, value) for name, value in known.items()}
        self._taken = {*taken, *known, *dir(builtins)}

    def reserve(self, name: str) -> bool:
        """Keep a name for the caller's own use. False if it is in use already."""
        free = name not in self._taken
        self._taken.add(name)
        return free

    def know(self, identity: int, code: str) -> None:
        """The value with that id is `code`, which is defined where the code goes."""
        self._names[identity] = code, None

    def name_for(self, value: object, hint: str, define: Callable[[str], str]) -> str:
        """The name of `value`. The first time, `define` gives its statement under that name."""
        if id(value) not in self._names:
            name = hint if hint.isidentifier() else "function"
            while not self.reserve(name):
                name += "_"
            self._names[id(value)] = name, value
            text = define(name)
            is_import = text.startswith(("import ", "from "))
            (self.imports if is_import else self.definitions).append(text)
        return self._names[id(value)][0]

    def _imported(self, value: object, hint: str, module: str, member: str | None = None) -> str:
        def define(name: str) -> str:
            alias = f" as {name}" if name != (member or module) else ""
            return f"from {module} import {member}{alias}" if member else f"import {module}{alias}"

        return self.name_for(value, hint, define)

    def code_for(self, value: Any, hint: str = "") -> str:
        """An expression for `value`. `hint` is the name that it goes by."""
        if (text := literal(value)) is not None:
            return text
        if id(value) in self._names:
            return self._names[id(value)][0]
        if type(value) in (list, tuple):
            return sequence(value, self.code_for)
        if type(value) is dict:
            pairs = (f"{self.code_for(k)}: {self.code_for(v)}" for k, v in value.items())
            return f"{{{', '.join(pairs)}}}"
        if isinstance(value, ModuleType) and _is_library(value.__name__):
            return self._imported(value, hint or value.__name__.partition(".")[0], value.__name__)
        if isinstance(value, functools.partial):
            parts = [self.code_for(item) for item in (value.func, *value.args)]
            parts += [f"{key}={self.code_for(item)}" for key, item in value.keywords.items()]
            return f"{self.code_for(functools.partial)}({', '.join(parts)})"
        if value is dtype_name:
            return self.name_for(value, hint, _DTYPE_NAME.format)
        if isinstance(value, FunctionType) and not _is_library(value.__module__):
            hint = hint or value.__name__
            return self.name_for(value, hint, lambda name: self.definition(value, name))
        if isinstance(value, type) and value in vars(builtins).values():
            return value.__name__
        if place := _public_place(value):
            return self._imported(value, hint or place[1], *place)
        if (
            isinstance(value, type)
            and value.__module__.startswith("benchfw.")
            and (fields := getattr(value, "_fields", None))
        ):
            make = f"{self.code_for(collections)}.namedtuple({value.__name__!r}, {fields!r})"
            return self.name_for(value, hint, lambda name: f"{name} = {make}")
        if isinstance(value, type) and issubclass(value, Exception):
            return "RuntimeError"
        if type(value).__module__.startswith("benchfw.") and not callable(value):
            fields = ", ".join(f"{k}={self.code_for(v)}" for k, v in vars(value).items())
            holder = self.code_for(sys.modules["types"])
            return self.name_for(value, hint, lambda n: f"{n} = {holder}.SimpleNamespace({fields})")
        raise NotStandalone(f"it holds a {type(value).__name__}, which cannot be written as code")

    def definition(self, function: FunctionType, name: str) -> str:
        """The function's definition under this name, referring to what is collected here."""
        node = syntax_of(function)
        node.name = name
        cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
        scope = function.__globals__ | {name: cell.cell_contents for name, cell in cells}
        if "__class__" in scope:
            raise NotStandalone(f"{function.__qualname__} uses super()")
        defaults, keywords = function.__defaults__ or (), function.__kwdefaults__ or {}
        node.args.defaults, node.args.kw_defaults = [], [None] * len(node.args.kwonlyargs)
        self.rewrite(node, scope)
        node.args.defaults = [_parsed(self.code_for(value)) for value in defaults]
        node.args.kw_defaults = [
            _parsed(self.code_for(keywords[arg.arg])) if arg.arg in keywords else None
            for arg in node.args.kwonlyargs
        ]
        return ast.unparse(ast.fix_missing_locations(node))

    def rewrite(self, tree: ast.AST, scope: dict[str, Any]) -> None:
        scope = scope | _imported_from_benchfw(tree)
        nodes = list(ast.walk(tree))
        own = {n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}
        own |= {n.arg for n in nodes if isinstance(n, ast.arg)}
        self._taken |= own
        _Rewriter(self, {name: scope[name] for name in scope if name not in own}).visit(tree)


def _imported_from_benchfw(tree: ast.AST) -> dict[str, Any]:
    """Takes those imports out of a function's body. Engines import a framework only there."""
    found, body = dict[str, Any](), getattr(tree, "body", None)
    for node in list(body) if isinstance(body, list) else ():
        if isinstance(node, ast.ImportFrom) and (node.module or "").startswith("benchfw.engines."):
            module = importlib.import_module(node.module or "")
            found |= {each.asname or each.name: getattr(module, each.name) for each in node.names}
            cast(list[ast.stmt], body).remove(node)
    return found


class _Rewriter(ast.NodeTransformer):
    """Replaces each name from `scope` with the writer's code for its value."""

    def __init__(self, writer: SourceWriter, scope: dict[str, Any]) -> None:
        self.writer, self.scope = writer, scope

    def visit_Name(self, node: ast.Name) -> ast.expr:
        if node.id not in self.scope:
            return node
        return _parsed(self.writer.code_for(self.scope[node.id], node.id))

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        owner = self.scope.get(node.value.id) if isinstance(node.value, ast.Name) else None
        if isinstance(owner, ModuleType) and not _is_library(owner.__name__):
            return _parsed(self.writer.code_for(getattr(owner, node.attr), node.attr))
        return self.generic_visit(node)

    def visit_Import(self, node: ast.Import | ast.ImportFrom) -> ast.AST:
        names = [node.module] if isinstance(node, ast.ImportFrom) else [a.name for a in node.names]
        for name in names:
            if name is None or (name in sys.modules and not _is_library(name)):
                raise NotStandalone(f"it imports {name or 'a neighbour'} while it runs")
        return node

    visit_ImportFrom = visit_Import


def _parsed(text: str) -> ast.expr:
    return ast.parse(text, mode="eval").body


def sequence(value: list[Any] | tuple[Any, ...], code_for: Callable[[Any], str]) -> str:
    items = ", ".join(map(code_for, value))
    if isinstance(value, list):
        return f"[{items}]"
    return f"({items},)" if len(value) == 1 else f"({items})"


def literal(value: Any) -> str | None:
    """Source code that needs no other name, if there is any."""
    if isinstance(value, Enum):
        return None
    if type(value).__module__ == "numpy" and getattr(value, "ndim", None) == 0:
        value = value.item()
    if type(value) is float and value - value != 0:
        return f'float("{value}")'
    try:
        plain = type(value) in (type(None), bool, int, float, str, list, tuple, dict, set)
        return repr(value) if plain and ast.literal_eval(repr(value)) == value else None
    except (ValueError, SyntaxError):
        return None


def _public_place(value: Any) -> tuple[str, str] | None:
    """A library's module that holds `value`, and its name there."""
    name = getattr(value, "__name__", None) or getattr(value, "name", None)
    name = name if isinstance(name, str) else str(type(value).__module__ == "torch" and value)
    name = name.rpartition(".")[2]
    home = getattr(value, "__module__", None) or type(value).__module__
    usual = ("torch", "torch.nn.functional", "tensorflow", "jax.numpy", "jax.nn", "numpy", home)
    for module in usual:
        if _is_library(module) and inspect.getattr_static(sys.modules[module], name, None) is value:
            return module, name
    return None
