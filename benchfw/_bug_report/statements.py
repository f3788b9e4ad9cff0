"""An engine's `Line`s as source code."""

import ast
import functools
import io
import tokenize
from collections.abc import Sequence
from contextlib import suppress
from itertools import pairwise
from types import FunctionType, MethodType
from typing import Any

from benchfw._bug_report.source_code import NotStandalone, SourceWriter, syntax_of
from benchfw._core.errors import Unsupported
from benchfw._core.specs import Tensor
from benchfw.engines._framework import Bound, Framework
from benchfw.engines._script_lines import Line

_WIDTH = 92


class _Substituter(ast.NodeTransformer):
    def __init__(self, code: dict[str, str]) -> None:
        self._code = code

    def visit_Name(self, node: ast.Name) -> ast.expr:
        return ast.parse(self._code[node.id], mode="eval").body if node.id in self._code else node

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        own = {arg.arg for arg in ast.walk(node.args) if isinstance(arg, ast.arg)}
        inner = _Substituter({name: code for name, code in self._code.items() if name not in own})
        return inner.generic_visit(node)


def _is_guard(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.If) and isinstance(statement.body[0], ast.Raise)


def _constant(value: object, source: SourceWriter) -> str:
    is_dtype = (type(value).__module__, type(value).__name__) == ("torch", "dtype")
    return str(value) if is_dtype else source.code_for(value)


def _body_in_place(line: Line, source: SourceWriter) -> str:
    """The function's statements, with the arguments for its parameters."""
    function: Any = line.function
    arguments, keywords = list(line.arguments), {}
    if isinstance(function, functools.partial):
        function, keywords = function.func, function.keywords
    if isinstance(function, MethodType):
        function, arguments = function.__func__, ["self", *arguments]
    if not isinstance(function, FunctionType):
        raise NotStandalone(f"the source of {function!r} is not to be found")
    definition = syntax_of(function)
    names = [arg.arg for arg in definition.args.args]
    defaults = dict(zip(reversed(names), reversed(function.__defaults__ or ()), strict=False))
    given = dict(zip(names, arguments, strict=False))
    given |= {n: _constant(v, source) for n, v in (defaults | keywords).items() if n not in given}
    tree = ast.Module([each for each in definition.body if not _is_guard(each)], [])
    scope = function.__globals__
    source.rewrite(tree, {name: value for name, value in scope.items() if name not in given})
    _Substituter(given).visit(tree)
    _assign_result(tree.body, line.target)
    nodes = list(ast.walk(tree))
    if function.__closure__ or any(getattr(node, "id", None) == "self" for node in nodes):
        raise NotStandalone(f"{function.__qualname__} uses more than its arguments")
    code = ast.unparse(ast.fix_missing_locations(tree))
    try:
        compile(code, "script", "exec")
    except SyntaxError:
        raise NotStandalone(f"{function.__qualname__} returns before its end") from None
    return code


def _assign_result(body: list[ast.stmt], target: str | None) -> None:
    """Replace the `return` that ends these statements with an assignment to `target`."""
    last = body[-1]
    if isinstance(last, ast.With):
        _assign_result(last.body, target)
    elif isinstance(last, ast.Return):
        value = ast.unparse(last.value) if last.value else target
        body[-1:] = ast.parse(f"{target} = {value}").body if value != target else []


def _wrapped(code: str) -> str:
    """One line, broken after commas that are inside brackets."""
    ends, depth = [], 0
    with suppress(tokenize.TokenError, IndentationError):
        for token in tokenize.generate_tokens(io.StringIO(code).readline):
            if token.string in ("(", "[", "{"):
                depth += 1
            elif token.string in (")", "]", "}"):
                depth -= 1
            elif token.string == "," and depth:
                ends.append(token.end[1])
    lines, indent = [""], " " * (len(code) - len(code.lstrip()) + 3)
    for start, end in pairwise([0, *ends, len(code)]):
        if start and len(lines[-1]) + end - start > _WIDTH:
            lines.append(indent)
        lines[-1] += code[start:end]
    return "\n".join(lines)


def statement(line: Line, source: SourceWriter) -> str:
    if line.is_key:
        return "\n".join(map(_wrapped, _body_in_place(line, source).split("\n")))
    if line.function is None:
        return f"{line.target} = {line.arguments[0]}"
    function, words = line.function, list(line.arguments)
    if isinstance(function, functools.partial):
        words[:0] = map(source.code_for, function.args)
        words += [f"{key}={source.code_for(value)}" for key, value in function.keywords.items()]
        function = function.func
    call = f"{source.code_for(function)}({', '.join(words)})"
    return f"{line.target} = {call}" if line.target else call


def key_lines(framework: Framework, bound: Bound, inputs: Sequence[Tensor]) -> tuple[str, ...]:
    """The lines that set the engine up, without imports. Empty if they cannot be written out."""
    source = SourceWriter()
    try:
        lines = [line for line in framework.script_lines(bound, inputs) if line.is_key]
        text = "\n".join(statement(line, source) for line in lines)
    except (NotStandalone, Unsupported):
        return ()
    return tuple(x for x in text.split("\n") if x and not x.startswith(("import ", "from ")))
