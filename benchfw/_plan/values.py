"""Python's forms of what the command line takes as text."""

import os
import reprlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import islice
from typing import Any

from benchfw._core import parsing
from benchfw._core.errors import UsageError
from benchfw._sources.inputs import Pattern, pattern


def several(given: Any) -> list[Any]:
    """None, one value or many, as a list."""
    if given is None:
        return []
    if hasattr(given, "tolist") and not callable(given):
        given = (given[: parsing.MAX_CASES + 1] if getattr(given, "ndim", 0) else given).tolist()
    is_one = isinstance(given, str) or not isinstance(given, Iterable) or callable(given)
    # A range or a generator may be longer than any memory, or have no end.
    values = [given] if is_one else list(islice(given, parsing.MAX_CASES + 1))
    if len(values) > parsing.MAX_CASES:
        raise UsageError(
            f"{reprlib.repr(given)} has more than {parsing.MAX_CASES:,} values, which is the limit "
            "for the cases in one run"
        )
    return values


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
    if strays := [name for name in given or {} if not isinstance(name, str)]:
        raise UsageError(f"{argument} takes a dictionary by name, and {strays[0]!r} is no name")
    return given or {}


def texts_by_name(
    given: object, argument: str, values_of: Callable[[Any], list[Any]]
) -> dict[str, list[str]]:
    """Options or variables. One without a value would leave the run without cases."""
    found = {name: values_of(values) for name, values in mapping(given, argument).items()}
    for name, values in found.items():
        if not values or any(value is None for value in values):
            raise UsageError(f"{argument} gives {name} no value; give it one, or leave {name} out")
    return {name: list(map(str, values)) for name, values in found.items()}


def sets_of(given: object) -> dict[str, list[Any]]:
    sets = {name: numbers(values) for name, values in mapping(given, "set").items()}
    if empty := [name for name, values in sets.items() if not values]:
        raise UsageError(f"the parameter {empty[0]} has no values")
    return sets


def patterns_of(given: object) -> list[Pattern]:
    return [pattern(name, value) for name, value in mapping(given, "inputs").items()]
