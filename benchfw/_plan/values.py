"""Python's forms of what the command line takes as text."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from benchfw._core import parsing
from benchfw._core.errors import UsageError
from benchfw._sources.inputs import Pattern, pattern


def several(given: Any) -> list[Any]:
    """None, one value or many, as a list."""
    if given is None:
        return []
    if hasattr(given, "tolist") and not callable(given):
        given = given.tolist()
    is_one = isinstance(given, str) or not isinstance(given, Iterable) or callable(given)
    return [given] if is_one else list(given)


def listed(given: Any, split: Callable[[str], Sequence[Any]] = parsing.split) -> list[Any]:
    """Text may hold several values; anything else, such as a path, is taken whole."""
    return [
        v for item in several(given) for v in (split(item) if isinstance(item, str) else [item])
    ]


def numbers(given: Any) -> list[Any]:
    """Text may hold lists and ranges."""
    if isinstance(given, str):
        return parsing.parse_values(given)
    return [os.fspath(item) if isinstance(item, os.PathLike) else item for item in several(given)]


def mapping(given: object, argument: str) -> Mapping[str, Any]:
    if not isinstance(given, Mapping | None):
        raise UsageError(f"{argument} takes a dictionary by name, not {type(given).__name__}")
    return given or {}


def sets_of(given: object) -> dict[str, list[Any]]:
    sets = {name: numbers(values) for name, values in mapping(given, "set").items()}
    if empty := [name for name, values in sets.items() if not values]:
        raise UsageError(f"the parameter {empty[0]} has no values")
    return sets


def patterns_of(given: object) -> list[Pattern]:
    return [pattern(name, value) for name, value in mapping(given, "inputs").items()]
