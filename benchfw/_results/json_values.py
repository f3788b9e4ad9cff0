"""Typed access to JSON that came from a file, so that no wrong value gets into a record."""

import json
import sys
from collections.abc import Callable, Container, Mapping
from enum import StrEnum
from typing import Any, TypeAlias, TypeVar

T = TypeVar("T")
E = TypeVar("E", bound=StrEnum)
Kind: TypeAlias = Callable[[Any], T]

#: Far beyond any time, count or rate, yet small enough that products and quotients stay finite.
LARGEST = 1e30


class Malformed(ValueError):
    """A value that no run can have produced. The message follows the name of its key."""


def expected(what: str, value: Any) -> Malformed:
    shown = json.dumps(value)
    return Malformed(f"must be {what}, not {shown if len(shown) <= 40 else shown[:37] + '...'}")


def text(value: Any) -> str:
    if type(value) is not str:
        raise expected("a string", value)
    # Most strings recur in every record of a run.
    return sys.intern(value)


def boolean(value: Any) -> bool:
    if type(value) is not bool:
        raise expected("true or false", value)
    return value


def _between(low: float, what: str) -> Kind[float]:
    def convert(value: Any) -> float:
        if type(value) not in (int, float) or not low <= value <= LARGEST:
            raise expected(what, value)
        return float(value)

    return convert


number = _between(-LARGEST, "a finite number")
amount = _between(0, "a number from 0 to 1e30")
positive = _between(1 / LARGEST, "a number from 1e-30 to 1e30")


def integer(value: Any) -> int:
    # Tools that hold every number as a double write 2 as 2.0 and 10**17 as 1e+17.
    if type(value) is not int and not (type(value) is float and value.is_integer()):
        raise expected("a whole number", value)
    return int(value)


def count(value: Any) -> int:
    if not 0 <= integer(value) <= LARGEST:
        raise expected("a whole number from 0 to 1e30", value)
    return int(value)


def member(enum: type[E]) -> Kind[E]:
    def convert(value: Any) -> E:
        try:
            return enum(text(value))
        except ValueError:
            raise expected("one of " + ", ".join(enum), value) from None

    return convert


def list_of(kind: Kind[T]) -> Kind[tuple[T, ...]]:
    def convert(value: Any) -> tuple[T, ...]:
        if type(value) is not list:
            raise expected("a list", value)
        return tuple(map(kind, value))

    return convert


def map_of(kind: Kind[T]) -> Kind[dict[str, T]]:
    def convert(value: Any) -> dict[str, T]:
        fields = Fields(value)
        return {text(key): fields.need(key, kind) for key in value}

    return convert


class Fields:
    """One JSON object. Null counts as absent, and unknown keys are left for later releases."""

    def __init__(self, value: Any) -> None:
        if type(value) is not dict:
            raise expected("an object", value)
        self._values = value

    def get(self, key: str, kind: Kind[T]) -> T | None:
        value = self._values.get(key)
        try:
            return None if value is None else kind(value)
        except Malformed as error:
            raise Malformed(f"{key!r} {error}") from None

    def need(self, key: str, kind: Kind[T]) -> T:
        value = self.get(key, kind)
        if value is None:
            raise Malformed(f"{key!r} is missing")
        return value

    def present(
        self, kinds: Mapping[str, Kind[Any]], required: Container[str] = ()
    ) -> dict[str, Any]:
        """The values of those keys that it has."""
        found = {k: (self.need if k in required else self.get)(k, kinds[k]) for k in kinds}
        return {key: value for key, value in found.items() if value is not None}
