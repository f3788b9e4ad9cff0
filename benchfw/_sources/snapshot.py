"""Puts the state of the user's objects back after calls that benchfw makes for its own ends."""

import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from types import CellType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from benchfw._sources import frameworks

_SEQUENCES = (list, deque, set)
_SCALARS = (type(None), bool, int, float, str)


def has_fields(value: object) -> bool:
    """Whether it is a PyTorch module or a plain holder of values, such as a key-value cache."""
    if isinstance(value, type | ModuleType) or not hasattr(value, "__dict__"):
        return False
    if framework := frameworks.framework_of(value):
        return framework == "torch" and frameworks.is_layer(value)
    package = type(value).__module__.partition(".")[0]
    is_library = package in ("benchfw", "numpy") or package in sys.stdlib_module_names
    return isinstance(value, SimpleNamespace) or not is_library


def held_by(roots: Iterable[object]) -> list[Any]:
    """The roots, and all that they hold in containers and attributes."""
    found, seen, waiting = [], set(), list(roots)
    while waiting:
        value = waiting.pop()
        if type(value) in _SCALARS or id(value) in seen:
            continue
        seen.add(id(value))
        found.append(value)
        if isinstance(value, dict):
            waiting += value.values()
        elif isinstance(value, (tuple, *_SEQUENCES)):
            waiting += value
        elif has_fields(value):
            waiting.append(vars(value))
    return found


def held_by_code(function: object) -> list[Any]:
    """What the user's functions behind this one reach by name, and where they bind those names."""
    functions = frameworks.functions_of(function)
    cells = [cell for each in functions for cell in each.__closure__ or ()]
    namespaces = {id(each.__globals__): each.__globals__ for each in functions}
    return [*held_by(frameworks.reached(function)), *namespaces.values(), *cells]


@contextmanager
def restored(values: Iterable[object]) -> Iterator[None]:
    """Afterwards, the containers and arrays among `values` hold what they did before."""
    with ExitStack() as stack:
        for restore in filter(None, map(_restorer, values)):
            stack.callback(restore)
        yield


def _restorer(value: object) -> Callable[[], None] | None:
    if isinstance(value, dict):
        return partial(_restore_dict, value, dict(value))
    if isinstance(value, _SEQUENCES):
        return partial(_restore_items, value, list(value))
    if isinstance(value, CellType):
        with suppress(ValueError):  # Not assigned yet.
            return partial(setattr, value, "cell_contents", value.cell_contents)
    if isinstance(value, np.ndarray) and value.flags.writeable:
        return partial(np.copyto, value, value.copy())
    return None


def _same(now: Iterable[object], before: Iterable[object]) -> bool:
    return list(map(id, now)) == list(map(id, before))


def _restore_dict(value: dict[Any, Any], before: dict[Any, Any]) -> None:
    if _same(value, before) and _same(value.values(), before.values()):
        return
    for key in value.keys() - before.keys():
        del value[key]
    for key, item in before.items():
        value[key] = item


def _restore_items(value: Any, before: list[object]) -> None:
    if not _same(value, before):
        value.clear()
        (value.update if isinstance(value, set) else value.extend)(before)
