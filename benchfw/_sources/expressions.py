"""What can be told about an expression without running it."""

import ast
import builtins
import unicodedata
from collections.abc import Collection
from dataclasses import dataclass

from benchfw._core.errors import UsageError, unknown
from benchfw._core.ops import Ops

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

#: What means the same on every framework's tensors, where it exists at all.
_SHARED = {"T", "mT", "all", "any", "argmax", "argmin", "clip", "conj", "cumprod", "cumsum"}
_SHARED |= {"diagonal", "dot", "dtype", "imag", "mean", "ndim", "prod", "ravel", "real", "reshape"}
_SHARED |= {"shape", "squeeze", "sum", "swapaxes", "trace"}
#: PyTorch's `x.max(0)` also returns indices.
_SHARED_WITHOUT_ARGUMENTS = {"flatten", "max", "min"}


@dataclass(frozen=True)
class Expression:
    text: str
    #: The names that it reads and does not bind itself.
    names: frozenset[str]
    #: The framework that it names.
    framework: str | None
    #: Whether it uses tensor methods that frameworks do not share, or disagree on (`x.std()`).
    has_own_methods: bool


def parse(text: str, inputs: Collection[str], parameters: Collection[str]) -> Expression:
    """Raises `UsageError`, which points at a syntax error or an unknown name."""
    text = text.strip()
    tree = _tree(text)
    nodes = list(ast.walk(tree))
    bound = {n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}
    bound |= {n.arg for n in nodes if isinstance(n, ast.arg)}
    given = {*inputs, *parameters}
    known = [*inputs, *parameters, "ops", *MODULES]
    read = [n for n in nodes if isinstance(n, ast.Name)]
    for node in sorted(read, key=lambda n: (n.lineno, n.col_offset)):
        if node.id not in known and node.id not in bound and not hasattr(builtins, node.id):
            raise _pointing(_unknown_name(node.id, known), text, node)
    for attribute in (n for n in nodes if isinstance(n, ast.Attribute)):
        if _is_name(attribute.value, {"ops"}) and attribute.attr not in OPS:
            raise _pointing(str(unknown("op", attribute.attr, OPS)), text, attribute)
    names = {n.id for n in read if n.id in given or n.id not in bound}
    modules = {name for name in names - given if name in MODULES}
    tensors = {*inputs, *bound}
    return Expression(
        text,
        frozenset(names),
        _framework(text, nodes, modules, tensors if names & set(inputs) else None),
        _has_own_methods(nodes, {"ops", *modules}),
    )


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
    indent = sum(1 + (unicodedata.east_asian_width(c) in "WF") for c in line[:start])
    return UsageError(f"{message}\n  {line}\n  {' ' * indent}{'^' * max(end - start, 1)}")


def _is_name(node: ast.AST, names: Collection[str]) -> bool:
    return isinstance(node, ast.Name) and node.id in names


def _starts_at(node: ast.AST, names: Collection[str]) -> bool:
    while isinstance(node, ast.Attribute):
        node = node.value
    return _is_name(node, names)


def _framework(
    text: str, nodes: list[ast.AST], modules: set[str], tensors: set[str] | None
) -> str | None:
    named = sorted({MODULES[name].partition(".")[0] for name in modules} - {"numpy", "math"})
    if len(named) > 1:
        raise UsageError(
            f"{text} uses both {named[0]} and {named[1]}; write one expression for each"
        )
    if named or "np" not in modules:
        return next(iter(named), None)
    # `x * np.sqrt(2)` only borrows a number.
    calls = [n for n in nodes if isinstance(n, ast.Call) and _starts_at(n.func, {"np"})]
    computes = tensors is None or any(_is_name(n, tensors) for c in calls for n in ast.walk(c))
    return "numpy" if computes else None


def _has_own_methods(nodes: list[ast.AST], modules: set[str]) -> bool:
    calls = {n.func: n for n in nodes if isinstance(n, ast.Call)}
    for node in nodes:
        if isinstance(node, ast.Attribute) and not _starts_at(node, modules):
            call = calls.get(node)
            arguments = len(call.args) + len(call.keywords) if call else 0
            if call and any(keyword.arg in ("dim", "keepdim") for keyword in call.keywords):
                return True
            if node.attr not in _SHARED | (set() if arguments else _SHARED_WITHOUT_ARGUMENTS):
                return True
    return False
