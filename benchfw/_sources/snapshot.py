"""Puts the state of the user's objects back after calls that benchfw makes for its own ends."""

import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from types import CellType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from benchfw._core.errors import is_users_file
from benchfw._sources import frameworks

_SEQUENCES = (list, deque, set)
_SCALARS = (type(None), bool, int, float, str)
#: Larger arrays are data sets or weights, and not worth a copy in every call.
MOST_ELEMENTS = 1 << 24
Restorer = Callable[[], None]


def has_fields(value: object) -> bool:
    """Whether it is a PyTorch module, a key-value cache, or a plain object of the user's own.

    Callables and libraries' objects may be tied to native state, as a Numba kernel is.
    """
    if isinstance(value, type | ModuleType) or not hasattr(value, "__dict__"):
        return False
    if framework := frameworks.framework_of(value):
        return framework == "torch" and frameworks.is_layer(value)
    if callable(value):
        return False
    module = type(value).__module__
    if isinstance(value, SimpleNamespace) or module == "transformers.cache_utils":
        return True
    # A notebook's class has no file.
    file = getattr(sys.modules.get(module), "__file__", None)
    return is_users_file(file) if file else module not in sys.stdlib_module_names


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


def restorers(values: Iterable[object]) -> list[Restorer]:
    """Calls that give the containers and arrays among `values` what they hold now."""
    return list(filter(None, map(_restorer, values)))


@contextmanager
def restored(values: Iterable[object]) -> Iterator[None]:
    with ExitStack() as stack:
        for restore in restorers(values):
            stack.callback(restore)
        yield


def _restorer(value: object) -> Restorer | None:
    if isinstance(value, dict):
        return partial(_restore_dict, value, dict(value))
    if isinstance(value, _SEQUENCES):
        return partial(_restore_items, value, list(value))
    if isinstance(value, CellType):
        with suppress(ValueError):  # Not assigned yet.
            return partial(setattr, value, "cell_contents", value.cell_contents)
    # Not a subclass: one that maps a file is the user's to write.
    if type(value) is np.ndarray and value.flags.writeable and value.size <= MOST_ELEMENTS:
        return partial(_restore_array, value, value.copy())
    return None


def _restore_array(value: np.ndarray[Any, Any], before: np.ndarray[Any, Any]) -> None:
    if value.shape == before.shape and value.tobytes() != before.tobytes():
        value[...] = before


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
