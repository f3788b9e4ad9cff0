"""What a user's code holds beside its inputs: arrays, other libraries' objects, and libraries."""

import sys
from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from importlib.machinery import EXTENSION_SUFFIXES
from types import CellType, FunctionType, ModuleType
from typing import Any

from benchfw._core.errors import is_users_file
from benchfw._sources import frameworks
from benchfw.benchmark import Benchmark

_MOST_VALUES = 100_000
#: Their native objects, such as dtypes and generators, hold no data to speak of.
_KNOWN = ("benchfw", "numpy", "torch", "jax", "jaxlib", "ml_dtypes")


@dataclass(frozen=True)
class Holdings:
    #: Arrays of any library, including the weights of layers.
    arrays: list[Any]
    #: The dictionaries, lists and cells that it reaches them through.
    containers: list[Any]
    #: The classes of native objects that may hold any amount, such as another runtime's session.
    sealed: list[str]
    #: The packages that its modules, functions and objects come from.
    packages: set[str]

    @property
    def installed(self) -> set[str]:
        return set(filter(_is_installed, self.packages))


def of(benchmark: Benchmark) -> Holdings:
    found = Holdings([], [], [], set())
    named = frameworks.names_used(benchmark.forward, benchmark)
    waiting = deque(frameworks.reached(benchmark.forward, benchmark))
    found.containers.append(vars(benchmark))
    seen: dict[int, object] = {id(benchmark): benchmark}
    while waiting and len(seen) < _MOST_VALUES:
        value = waiting.popleft()
        if id(value) not in seen and type(value) not in (int, float, str):
            seen[id(value)] = value
            found.packages.add(_package(value))
            with suppress(Exception):  # A proxy or a lazy object may refuse to be looked at.
                waiting += _enter(value, found, named)
    return found


def _enter(value: Any, found: Holdings, named: set[str]) -> Iterable[object]:
    """Note what it is, and return what it holds in turn."""
    if isinstance(value, ModuleType):
        if not is_users_file(vars(value).get("__file__") or sys.prefix):
            return ()
        found.containers.append(vars(value))
        return [own for name in named for own in frameworks.reached(vars(value).get(name))]
    if isinstance(value, FunctionType):
        if _is_installed(_package(value)):
            return ()
        found.containers.extend([value.__globals__, *(value.__closure__ or ())])
        return frameworks.reached(value)
    if isinstance(value, dict | list | tuple):
        found.containers.append(value)
        return value.values() if isinstance(value, dict) else value
    if frameworks.is_tensor(value) and not isinstance(value, type):
        found.arrays.append(value)
        return ()
    if frameworks.is_layer(value):
        if hasattr(value, "modules"):
            return [*value.parameters(), *value.buffers(), *set(map(type, value.modules()))]
        return value.weights
    fields = vars(value) if hasattr(value, "__dict__") and not isinstance(value, type) else {}
    # A compiler's wrapper, such as Numba's or Triton's, stands for its function.
    if wrapped := [fields[name] for name in ("__wrapped__", "py_func", "fn") if name in fields]:
        return wrapped
    if _package(type(value)) in _KNOWN or _package(type(value)) in sys.stdlib_module_names:
        return [fields] if type(value).__name__ == "SimpleNamespace" else ()
    if any(map(_is_native, type(value).__mro__)):
        found.sealed.append(type(value).__name__)
        return ()
    return [fields]


def _package(value: object) -> str:
    """A value's package. An object's is its class's, since wrappers copy `__module__`."""
    owner = value if isinstance(value, type | FunctionType) else type(value)
    name = value.__name__ if isinstance(value, ModuleType) else owner.__module__
    return str(name).partition(".")[0]


def _file(module: str) -> str:
    return getattr(sys.modules.get(module), "__file__", None) or ""


def _is_installed(package: str) -> bool:
    if package == "benchfw" or package in sys.stdlib_module_names:
        return False
    return bool(_file(package)) and not is_users_file(_file(package))


def _is_native(cls: type) -> bool:
    return _file(cls.__module__).endswith(tuple(EXTENSION_SUFFIXES)) or any(
        name in type(cls).__name__ for name in ("pybind11", "nb_type")
    )


def versions(held: Holdings) -> dict[str, str]:
    """The versions of the packages that the code uses.

    That includes those that are only on the path, which is how other versions are often tried.
    """
    files = {name: _file(name) for name in held.packages}
    on_path = {
        name for name, file in files.items() if file.endswith("__init__.py") and is_users_file(file)
    }
    names = held.installed | on_path
    found = {name: getattr(sys.modules[name], "__version__", None) for name in names}
    return {name: str(version) for name, version in sorted(found.items()) if version}


def replace(containers: Iterable[Any], others: dict[int, Any]) -> None:
    """Put `others`, which are by the ids of what they stand for, into the containers."""
    for container in containers:
        if isinstance(container, CellType):
            if id(container.cell_contents) in others:
                container.cell_contents = others[id(container.cell_contents)]
        elif not isinstance(container, tuple):
            items = container.items() if isinstance(container, dict) else enumerate(container)
            for key, value in list(items):
                if id(value) in others:
                    container[key] = others[id(value)]
