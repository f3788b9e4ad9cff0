"""What can be told about a user's function without calling it."""

import dis
import functools
import inspect
from collections.abc import Callable, Collection, Iterator, Sequence
from types import CodeType, FunctionType, ModuleType
from typing import Any

from benchfw._core.errors import UsageError, is_users_file
from benchfw._sources import frameworks

#: NumPy's arrays and PyTorch's tensors both have these, and mean different things by them.
_FALSE_FRIENDS = {"argsort", "flatten", "max", "min", "nonzero", "repeat", "resize", "size"}
_FALSE_FRIENDS |= {"sort", "std", "take", "transpose", "var", "view"}
_NUMBERS = {"e", "finfo", "inf", "nan", "newaxis", "pi"}


def name_of(function: object) -> str:
    while isinstance(function, functools.partial):
        function = function.func
    return str(getattr(function, "__name__", None) or type(function).__name__).strip("<>")


def is_layer(value: object) -> bool:
    """Whether this is a `torch.nn.Module` or a Keras layer."""
    bases = type(value).__mro__
    return any(c.__name__ in ("Module", "Layer") and frameworks.framework_of(c) for c in bases)


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _instructions(constant)


def _is_users(value: object) -> bool:
    if not isinstance(value, FunctionType):
        return False
    file = value.__code__.co_filename
    return is_users_file(file) or (file.startswith("<") and not file.startswith("<frozen"))


def reached(function: object) -> list[Any]:
    """`function` and what it refers to, following the user's own functions."""
    found: dict[int, Any] = {}
    pending: list[Any] = [function]
    while pending and len(found) < 10_000:
        if id(value := pending.pop(0)) in found:
            continue
        found[id(value)] = value
        if isinstance(value, functools.partial):
            pending += [value.func, *value.args, *value.keywords.values()]
        elif inspect.ismethod(value):
            pending += [value.__self__, value.__func__]
        elif type(value) in (list, tuple, dict):
            pending += list(value.values() if isinstance(value, dict) else value)[:1000]
        elif _is_users(value):
            for cell in value.__closure__ or ():
                try:
                    pending.append(cell.cell_contents)
                except ValueError:  # Not assigned yet.
                    continue
            names = (i.argval for i in _instructions(value.__code__) if i.opname == "LOAD_GLOBAL")
            pending += [value.__globals__.get(name) for name in names]
            pending += value.__defaults__ or ()
    return list(found.values())


def is_tensor(value: object) -> bool:
    return hasattr(type(value), "__array__") and len(getattr(value, "shape", ())) > 0


def framework_of(function: object, portable: bool, home: str) -> str | None:
    """`portable` says that it takes `ops`; `home` is whose tensor methods it is taken to use."""
    values = reached(function)
    owners = (frameworks.framework_of(v) for v in values if is_tensor(v) or is_layer(v))
    if found := frameworks.framework_used(function) or next(filter(None, owners), None):
        return found
    code = [i for v in values if _is_users(v) for i in _instructions(v.__code__)]
    attributes = {i.argval for i in code if i.opname in ("LOAD_ATTR", "LOAD_METHOD")}
    if not portable and any(_is_numpy(value, attributes) for value in values):
        return "numpy"
    return home if attributes & _FALSE_FRIENDS else None


def _is_numpy(value: object, attributes: set[str]) -> bool:
    if isinstance(value, ModuleType):
        numpy = value.__name__.partition(".")[0] in ("numpy", "scipy")
        return numpy and any(name in vars(value) for name in attributes - _NUMBERS - {"shape"})
    module = getattr(value, "__module__", None) or type(value).__module__
    return callable(value) and str(module).partition(".")[0] in ("numpy", "scipy")


def arguments(
    function: Callable[..., Any], name: str, inputs: Sequence[str], parameters: Collection[str]
) -> tuple[list[str], list[str]]:
    """The names to pass by position, and by keyword.

    A function gets what its parameters name. If they name no input, it gets all, in their order.
    """
    try:
        layer = getattr(function, "forward", None) or getattr(function, "call", None)
        signature = inspect.signature(layer if layer and is_layer(function) else function)
    except (TypeError, ValueError):  # Written in C.
        return list(inputs), []
    known = {"ops", *inputs, *parameters}
    own = [
        p for p in signature.parameters.values() if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)
    ]
    by_name = any(p.name in inputs for p in own) and all(
        p.name in known or p.default is not p.empty for p in own
    )
    waiting = [] if by_name else list(inputs)
    positional: list[str] = []
    keywords: list[str] = []
    for index, parameter in enumerate(own):
        in_line = index == len(positional) and parameter.kind is not parameter.KEYWORD_ONLY
        if parameter.name in known and (by_name or parameter.name not in inputs):
            (positional if in_line else keywords).append(parameter.name)
        elif waiting and in_line:
            # Some by name and some by order could swap them without a word.
            if parameter.name in inputs and parameter.name != waiting[0]:
                break
            positional.append(waiting.pop(0))
    positional += waiting
    try:
        signature.bind(*positional, **dict.fromkeys(keywords))
        if not by_name and any(
            p.name in inputs and p.name != given for p, given in zip(own, positional, strict=False)
        ):
            raise TypeError("name all of its inputs alike, or none")
    except TypeError as error:
        raise UsageError(
            f"{name}({', '.join(p.name for p in own)}) cannot take the inputs "
            f"({', '.join(inputs)}): {error}"
        ) from None
    return positional, keywords
