"""Values as people type them: lists, ranges, shapes and percentages."""

import math
import re
from collections.abc import Iterable, Sequence
from typing import Any

from benchfw._core.errors import UsageError

#: The most cases in one run, and so the most values in one range.
MAX_CASES = 100_000

_WORDS = {"true": True, "false": False, "none": None}
_INTEGER = re.compile(r"[+-]?[0-9]{1,30}(_[0-9]{3})*")
_POWER = re.compile(r"([0-9]{1,4})(?:\^|\*\*)([0-9]{1,2})")
_FLOAT = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?")


def split(text: str) -> list[str]:
    """The items of a comma-separated list. Commas inside brackets separate nothing."""
    items, depth = [""], 0
    for character in text:
        if character in "([":
            depth += 1
        elif character in ")]":
            depth -= 1
        if character == "," and depth == 0:
            items.append("")
        else:
            items[-1] += character
    if depth != 0:
        raise UsageError(f"the brackets in {text!r} do not match")
    items = [item.strip() for item in items]
    if len(items) > 1 and not items[-1]:
        items.pop()
    if not all(items):
        raise UsageError(f"a value is missing in {text!r}")
    return items


def _bracketed(text: str) -> bool:
    return text[:1] + text[-1:] in ("()", "[]")


def parse_value(text: str) -> Any:
    """A number (`4096`, `1e6`, `2^20`, `0.5`), `true`, `false`, `none`, a list or a word."""
    text = text.strip()
    if _bracketed(text):
        return parse_config(text)
    if _INTEGER.fullmatch(text):
        return int(text)
    if power := _POWER.fullmatch(text):
        return int(power[1]) ** int(power[2])
    if _FLOAT.fullmatch(text):
        number = float(text)
        if not math.isfinite(number):
            raise UsageError(f"{text} is too large a number")
        return int(number) if "e" in text.lower() and number.is_integer() else number
    return _WORDS.get(text.lower(), text.strip("'\""))


def _items(text: str) -> list[str]:
    """The items of `8,32`, `8x32`, `(8, 32)`, `[8, 32]` or `8 32`."""
    text = text.strip()
    if text.count("(") + text.count("[") > 32:
        raise UsageError(f"too many brackets in {text[:40]!r}...")
    items = split(text) if text else []
    if len(items) == 1 and _bracketed(items[0]):
        inner = items[0][1:-1].strip()
        items = split(inner) if inner else []
    if len(items) == 1 and re.fullmatch(r"[0-9]+(\s*[xX\u00d7 ]\s*[0-9]+)+", items[0]):
        return re.findall("[0-9]+", items[0])
    return items


def parse_config(text: str) -> tuple[Any, ...]:
    return tuple(parse_value(item) for item in _items(text))


def config_text(config: Sequence[Any]) -> str:
    """What `parse_config` reads as this config."""
    text = ",".join(map(_value_text, config))
    return text if parse_config(text) == tuple(config) else f"[{_value_text(config[0], True)}]"


def _value_text(value: Any, quoted: bool = False) -> str:
    if isinstance(value, tuple | list):
        return f"[{config_text(value) if len(value) != 1 else _value_text(value[0], True)}]"
    if isinstance(value, str) and (quoted or not value or parse_value(value) != value):
        return f"'{value}'"
    return str(value)


def parse_shape(text: str) -> tuple[int | str, ...]:
    """A shape. An extent is a positive whole number or a name, as in `Nx32`."""
    items = _items(re.sub(r"^\s*(?:torch\.Size|TensorShape)\((.*)\)\s*$", r"\1", text))
    # A name may hold an x itself, so there one is a separator only between capitals or numbers.
    if len(items) == 1 and re.fullmatch(r"[0-9].*x.*|[0-9A-Z_^]+(?:x[0-9A-Z_^e]+)+", items[0]):
        items = [item.strip() for item in items[0].split("x")]
    shape = tuple(parse_value(item) for item in items)
    for item, extent in zip(items, shape, strict=True):
        if not ((type(extent) is int and extent > 0) or (item == extent and item.isidentifier())):
            raise UsageError(
                f"{item!r} in the shape {text!r} is neither a positive whole number nor a name"
            )
    return shape


def parse_range(text: str) -> list[int]:
    """`start:stop[:step]` with its end included. A step is a number, `pow2` or `pow2+1`."""
    parts = [parse_value(part) for part in text.split(":")]
    start, stop, step = (*parts, 1, 1)[:3]
    if len(parts) not in (2, 3) or type(start) is not int or type(stop) is not int:
        raise UsageError(f"a range is START:STOP:STEP in whole numbers, not {text!r}")
    if stop < start:
        raise UsageError(f"the range {text!r} ends before it starts")
    if step in ("pow2", "pow2+1"):
        offset = int(step == "pow2+1")
        if start <= offset:
            raise UsageError(f"the range {text!r} must start above {offset} to grow")
        values = [start]
        while (following := (values[-1] - offset) * 2 + offset) <= stop:
            values.append(following)
        return values
    if type(step) is not int or step < 1:
        raise UsageError(f"the step in {text!r} must be a positive whole number, pow2 or pow2+1")
    check_count((stop - start) // step + 1, f"the range {text!r}")
    return list(range(start, stop + 1, step))


def parse_values(text: str) -> list[Any]:
    """A comma-separated list of values and ranges."""
    values: list[Any] = []
    for item in split(text):
        is_range = re.match(r"[+-]?[0-9][^:]*:", item)
        values += parse_range(item) if is_range else [parse_value(item)]
        check_count(len(values), repr(text))
    return values


def parse_assignments(texts: Iterable[str], flag: str) -> dict[str, str]:
    """`KEY=VALUES` arguments. A key that is given twice has both lists."""
    found: dict[str, str] = {}
    for text in texts:
        key, equals, value = (part.strip() for part in text.partition("="))
        if not key or not equals:
            raise UsageError(f"{flag} takes NAME=VALUE, not {text!r}")
        found[key] = f"{found[key]},{value}" if key in found else value
    return found


def parse_percent(text: str, flag: str) -> float:
    """`5%` or `5`, as the fraction 0.05."""
    number = text.strip().removesuffix("%").strip()
    if not _FLOAT.fullmatch(number) or not 0 <= float(number) < math.inf:
        raise UsageError(f"{flag} takes a percentage such as 5%, not {text!r}")
    if "%" not in text and 0 < float(number) < 1:
        raise UsageError(f"{flag}={text} could mean {number}% or {float(number):.0%}; write the %")
    return float(number) / 100


def check_count(count: int, what: str) -> None:
    if count > MAX_CASES:
        raise UsageError(f"{what} makes {count:,} cases; the limit is {MAX_CASES:,} in one run")
