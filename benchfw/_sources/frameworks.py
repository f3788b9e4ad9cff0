"""Which framework a benchmark is written in, if any, told without importing one."""

import dis
import functools
import inspect
import itertools
import sys
from collections.abc import Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

from benchfw.benchmark import Benchmark

_PACKAGES = {
    "torch": "torch",
    "torchvision": "torch",
    "triton": "torch",
    "tensorflow": "tensorflow",
    "tensorflow_addons": "tensorflow",
    "keras": "tensorflow",
    "tf_keras": "tensorflow",
    "jax": "jax",
    "jaxlib": "jax",
}
#: Methods that PyTorch's tensors and NumPy's and JAX's arrays all have, with different meanings.
_TWO_MEANINGS = frozenset(
    {"max", "min", "nonzero", "repeat", "resize", "sort", "std", "transpose", "var", "view"}
)


def _of_module(name: object) -> str | None:
    return _PACKAGES.get(name.partition(".")[0]) if isinstance(name, str) else None


def framework_of(value: object) -> str | None:
    """The framework that a module, function, class or object comes from or derives from."""
    if isinstance(value, ModuleType):
        return _of_module(value.__name__)
    classes = (value if isinstance(value, type) else type(value)).__mro__
    modules = [cls.__module__ for cls in classes]
    if inspect.isroutine(value):
        modules.append(getattr(value, "__module__", ""))
        modules.append(getattr(getattr(value, "__objclass__", None), "__module__", ""))
    return next(filter(None, map(_of_module, modules)), None)


def _codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _codes(constant)


def _mentions(function: FunctionType, owner: object) -> Iterator[object]:
    """What a function refers to: globals, closed-over values, and attributes of `owner`."""
    for cell, name in zip(function.__closure__ or (), function.__code__.co_freevars, strict=True):
        try:
            if name != "__class__":
                yield cell.cell_contents
        except ValueError:  # Not assigned yet.
            continue
    for code in _codes(function.__code__):
        for instruction in dis.get_instructions(code):
            name = instruction.argval
            if instruction.opname == "LOAD_GLOBAL":
                yield function.__globals__.get(name)
            elif instruction.opname == "IMPORT_NAME":
                yield ModuleType(name)
            elif "ATTR" in instruction.opname or instruction.opname == "LOAD_METHOD":
                yield inspect.getattr_static(owner, name, None)
                classes = (owner if isinstance(owner, type) else type(owner)).__mro__
                if "super" in code.co_names:
                    yield from (vars(cls).get(name) for cls in classes)


def _reachable(start: object, owner: object) -> Iterator[object]:
    """What `start` refers to, through the user's own code. Attributes are looked up on `owner`."""
    seen: dict[int, object] = {}
    pending = [start]
    while pending and len(seen) < 10_000:
        value = pending.pop()
        if id(value) in seen:
            continue
        seen[id(value)] = value
        yield value
        if isinstance(value, staticmethod | classmethod) or inspect.ismethod(value):
            pending.append(value.__func__)
        elif isinstance(value, functools.partial):
            pending += [value.func, *value.args, *value.keywords.values()]
        elif isinstance(value, list | tuple | dict):
            pending += list(value.values() if isinstance(value, dict) else value)[:100]
        elif isinstance(value, type):
            # A portable benchmark's class may be named in `super(Name, self)`.
            if not issubclass(value, Benchmark) and _is_users(value):
                pending += vars(value).values()
        elif isinstance(value, FunctionType) and _is_users(value):
            pending += _mentions(value, owner)


def framework_used(start: object, owner: object = None) -> str | None:
    """The framework whose code `start` calls. Dtypes and constant tensors tie code to none."""
    code = (x for x in _reachable(start, owner) if callable(x) or isinstance(x, ModuleType))
    return next(filter(None, map(framework_of, code)), None)


def ambiguous_methods(benchmark: Benchmark) -> list[str]:
    """The tensor methods that `forward` calls and on whose meaning the frameworks disagree."""
    steps = (
        pair
        for value in _reachable(benchmark.forward, benchmark)
        if isinstance(value, FunctionType) and _is_users(value)
        for code in _codes(value.__code__)
        for pair in itertools.pairwise(dis.get_instructions(code))
    )
    names = {
        step.argval
        for receiver, step in steps
        if step.opname in ("LOAD_ATTR", "LOAD_METHOD")
        and receiver.opname != "LOAD_GLOBAL"
        and receiver.argval != "self"
    }
    return sorted(names & _TWO_MEANINGS)


def _is_users(value: Any) -> bool:
    root = (value.__module__ or "").partition(".")[0]
    if root in ("benchfw", "numpy", "scipy"):
        return False
    # A loaded file may be called `select.py`; it is still the user's.
    return root not in sys.stdlib_module_names


def framework_needed(benchmark: Benchmark | type[Benchmark]) -> str | None:
    """The only framework that this benchmark can run on, or None if it is portable."""
    return benchmark.framework or framework_used(benchmark.forward, benchmark)


def imported_frameworks(cls: type) -> set[str]:
    """The frameworks that the files of a class and its bases import by name."""
    namespaces = [
        member.__globals__
        for base in cls.__mro__
        for member in vars(base).values()
        if isinstance(member, FunctionType) and _is_users(member)
    ]
    modules = [v for names in namespaces for v in names.values() if isinstance(v, ModuleType)]
    return set(filter(None, map(framework_of, modules)))
