"""The rule for which framework code belongs to, applied without importing one or running the code.

Code belongs to a framework if it declares it, or refers to its modules, functions or layers. All
other code is portable. An expression or a function is judged as the `forward` that is made of it.
"""

import dis
import functools
import inspect
import itertools
import math
import os
import sys
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from types import CodeType, FunctionType, ModuleType
from typing import Any

from benchfw._core.dtypes import FLOATS
from benchfw._core.errors import is_our_file, is_users_file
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
_NUMPY = ("numpy", "scipy")
#: Attributes that are no sign of computing with NumPy.
_NUMBERS = {"e", "finfo", "inf", "nan", "newaxis", "pi", "shape"}
#: What PyTorch's tensors and NumPy's and JAX's arrays all have, with different meanings.
TWO_MEANINGS = {"argsort", "flatten", "max", "min", "nonzero", "repeat", "resize", "size"}
TWO_MEANINGS |= {"sort", "std", "take", "transpose", "var", "view"}
#: Only `x.max(0)` differs, where PyTorch also returns indices.
_SAME_WITHOUT_ARGUMENTS = {"flatten", "max", "min"}
_MOST_VALUES = 10_000


def _package(value: object) -> str:
    name = value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", None)
    return str(name or type(value).__module__).partition(".")[0]


def framework_of(value: object) -> str | None:
    """The framework that a module, function, class or object comes from or derives from."""
    origins: list[object] = [*(value if isinstance(value, type) else type(value)).__mro__]
    if isinstance(value, ModuleType) or inspect.isroutine(value):
        origins.append(value)
    if inspect.isroutine(value):
        origins.append(getattr(value, "__objclass__", None))
    return next(filter(None, (_PACKAGES.get(_package(origin)) for origin in origins)), None)


def is_layer(value: object) -> bool:
    """Whether this is a `torch.nn.Module` or a Keras layer."""
    return any(c.__name__ in ("Module", "Layer") and framework_of(c) for c in type(value).__mro__)


def is_tensor(value: object) -> bool:
    is_array = hasattr(type(value), "__array__") and hasattr(value, "dtype")
    return is_array and len(getattr(value, "shape", ())) > 0


def _is_users(value: object, installed: bool) -> bool:
    """With `installed`, a function or class of any unknown package counts, such as a plug-in's."""
    if isinstance(value, FunctionType):
        file = value.__code__.co_filename
        if is_users_file(file) if os.path.isabs(file) else not file.startswith("<frozen"):
            return True
    # A portable benchmark's class may be named in `super(Name, self)`.
    elif not isinstance(value, type) or issubclass(value, Benchmark):
        return False
    return installed and not _is_library(value) and _package(value) not in _PACKAGES


def _is_library(value: object) -> bool:
    package = _package(value) if getattr(value, "__module__", None) else ""
    return package in ("benchfw", *_NUMPY) or package in sys.stdlib_module_names


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    for step in dis.get_instructions(code):
        if "FAST" in step.opname and isinstance(step.argval, tuple):  # Python 3.13 joins pairs.
            yield from (step._replace(opname="LOAD_FAST", argval=name) for name in step.argval)
        else:
            yield step
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _instructions(constant)


def _held(function: FunctionType) -> dict[str, object]:
    """What a function closes over, and its default arguments."""
    code, held = function.__code__, {}
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # Not assigned yet.
            held[name] = cell.cell_contents
    held.pop("__class__", None)
    defaults = function.__defaults__ or ()
    names = code.co_varnames[code.co_argcount - len(defaults) :]
    for name, value in zip(names, defaults, strict=False):
        # `act=torch.relu` may well be overridden in every call.
        if not (callable(value) and framework_of(value)) or is_layer(value):
            held[name] = value
    return held


def _steps(function: FunctionType) -> Iterator[tuple[dis.Instruction, object]]:
    """Each instruction, with the value that it loads by name where that is known."""
    held = _held(function)
    for step in _instructions(function.__code__):
        if step.opname == "LOAD_GLOBAL":
            yield step, function.__globals__.get(step.argval)
        elif step.opname == "IMPORT_NAME":
            yield step, ModuleType(step.argval)
        else:
            yield step, held.get(step.argval) if _is_variable(step) else None


def _is_variable(step: dis.Instruction) -> bool:
    return step.opname.startswith(("LOAD_FAST", "LOAD_DEREF"))


def _is_attribute(step: dis.Instruction) -> bool:
    return step.opname in ("LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR")


def _mentions(function: FunctionType, owner: object) -> Iterator[object]:
    yield from _held(function).values()
    steps = list(_steps(function))
    bases = (owner if isinstance(owner, type) else type(owner)).__mro__
    calls_super = any(step.argval == "super" for step, _ in steps)
    for step, value in steps:
        yield value
        if _is_attribute(step) and owner is not None:
            yield inspect.getattr_static(owner, step.argval, None)
            yield from (vars(base).get(step.argval) for base in bases if calls_super)


def reached(start: object, benchmark: object = None) -> list[Any]:
    """`start` and what it refers to through the user's own functions, the nearest first.

    With a `benchmark`, also through its attributes, through classes and through installed code.
    """
    found: list[Any] = [start]
    seen = {id(start), id(benchmark), id(None)}
    for value in found:
        inner: Iterable[object] = ()
        if isinstance(value, staticmethod | classmethod) or inspect.ismethod(value):
            inner = [getattr(value, "__self__", None), value.__func__]
        elif isinstance(value, functools.partial):
            inner = [value.func, *value.args, *value.keywords.values()]
        elif isinstance(value, list | tuple | dict):
            inner = list(value.values() if isinstance(value, dict) else value)[:1000]
        elif _is_users(value, installed=benchmark is not None):
            inner = vars(value).values() if isinstance(value, type) else _mentions(value, benchmark)
        elif isinstance(value, FunctionType) and is_our_file(value.__code__.co_filename):
            inner = [getattr(value, "__wrapped__", None)]
        for item in inner if len(found) < _MOST_VALUES else ():
            if id(item) not in seen and type(item) not in (int, float, str):
                seen.add(id(item))
                found.append(item)
    return found


def functions_of(start: object, benchmark: object = None) -> list[FunctionType]:
    values = (value for value in reached(start, benchmark) if isinstance(value, FunctionType))
    return [value for value in values if _is_users(value, installed=benchmark is not None)]


def meanings_in(function: FunctionType) -> list[object]:
    """What its names stand for, in their order: numbers, texts, and others' own names."""
    return [
        value if type(value) in (int, float, str) else _own_name(value)
        for value in _mentions(function, None)
        if value is not None
    ]


def _own_name(value: object) -> tuple[str, ...]:
    return tuple(str(getattr(value, name, "")) for name in ("__module__", "__name__"))


def is_self_contained(function: FunctionType) -> bool:
    """Whether it reaches nothing but functions of its own file, and a framework's own code."""

    def is_known(value: object) -> bool:
        if isinstance(value, FunctionType) and value.__globals__ is function.__globals__:
            steps = _instructions(value.__code__)
            # `torch.ops` has what extensions register.
            return not any(_is_attribute(step) and step.argval == "ops" for step in steps)
        is_code = isinstance(value, ModuleType) or inspect.isroutine(value)
        return is_code and _package(value) in (*_PACKAGES, *_NUMPY, "math")

    return all(map(is_known, reached(function)))


def framework_needed(benchmark: Benchmark | type[Benchmark]) -> str | None:
    """The only framework that this benchmark can run on, or None if it is portable."""
    if benchmark.framework:
        return benchmark.framework
    # Dtypes and constant tensors tie code to none: other frameworks can often take them.
    values = reversed(reached(benchmark.forward, benchmark))
    code = (value for value in values if callable(value) or isinstance(value, ModuleType))
    return next(filter(None, map(framework_of, code)), None)


def framework_of_constants(start: object) -> str | None:
    """The framework of the tensors that code holds besides its inputs."""
    return next(filter(None, map(framework_of, filter(is_tensor, reached(start)))), None)


def dtype_of_weights(start: object) -> str | None:
    """The floating-point dtype of most elements in the layers and tensors that code holds."""
    counts: Counter[str] = Counter()
    for value in reached(start):
        held = [value] if is_tensor(value) else []
        if is_layer(value):
            held = value.parameters() if hasattr(value, "parameters") else value.weights
        for tensor in held:
            name = str(getattr(tensor.dtype, "name", tensor.dtype)).removeprefix("torch.")
            counts[name] += math.prod(tensor.shape)
    return next((name for name, _ in counts.most_common() if name in FLOATS), None)


def tensor_methods(start: object, benchmark: object = None) -> set[str]:
    """The attributes that code reads from what may be tensors, which modules and `ops` are not."""
    names = set()
    for function in functions_of(start, benchmark):
        on_tensor = on_self = False
        for (step, value), (after, _) in itertools.pairwise(_steps(function)):
            if not _is_attribute(step):
                on_tensor = step.opname != "LOAD_GLOBAL" and not isinstance(value, ModuleType)
                on_self = step.argval in ("self", "_self", "ops")
                continue
            bare = after.opname in ("PRECALL", "CALL") and after.arg == 0
            if on_tensor and not on_self and not (bare and step.argval in _SAME_WITHOUT_ARGUMENTS):
                names.add(step.argval)
            on_self = False
    return names


def names_used(start: object, benchmark: object = None) -> set[str]:
    """The global and attribute names in the user's own code."""
    steps = (s for f in functions_of(start, benchmark) for s in _instructions(f.__code__))
    return {step.argval for step in steps if _is_attribute(step) or step.opname == "LOAD_GLOBAL"}


def _is_numpy(value: object) -> bool:
    while isinstance(value, functools.partial):
        value = value.func
    if _package(type(value)) == "numba":  # Its kernels take NumPy's arrays.
        return True
    return (callable(value) or isinstance(value, ModuleType)) and _package(value) in _NUMPY


def uses_numpy(start: object) -> bool:
    """Whether code refers to more of NumPy or SciPy than numbers such as `np.pi`."""
    steps = (step for function in functions_of(start) for step in _instructions(function.__code__))
    names = {step.argval for step in steps if _is_attribute(step)} - _NUMBERS
    found = filter(_is_numpy, reached(start))
    return any(callable(value) or not names.isdisjoint(vars(value)) for value in found)


def passes_to_numpy(start: object, numbers: Collection[str]) -> bool:
    """Whether a call of NumPy or SciPy has a variable in it, other than those in `numbers`."""
    for function in functions_of(start):
        steps = [
            (step, value, (at.lineno, at.col_offset), (at.end_lineno, at.end_col_offset))
            for step, value in _steps(function)
            if (at := step.positions) and None not in at
        ]
        callees = {first for _, value, first, _ in steps if _is_numpy(value)}
        calls = [(a, b) for step, _, a, b in steps if "CALL" in step.opname and a in callees]
        for step, value, place, _ in steps:
            unknown = _is_variable(step) and step.argval not in numbers and not _is_numpy(value)
            if unknown and any(first < place < last for first, last in calls):
                return True
    return False


def imported_frameworks(cls: type) -> set[str]:
    """The frameworks that the files of a class and its bases import by name."""
    namespaces = [
        member.__globals__
        for base in cls.__mro__
        for member in vars(base).values()
        if isinstance(member, FunctionType) and not _is_library(member)
    ]
    modules = [v for names in namespaces for v in names.values() if isinstance(v, ModuleType)]
    return set(filter(None, map(framework_of, modules)))
