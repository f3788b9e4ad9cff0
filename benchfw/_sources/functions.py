"""How a user's function is named and called."""

import functools
import inspect
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from benchfw._core.errors import UsageError
from benchfw._sources.frameworks import is_layer


def name_of(function: object) -> str:
    while isinstance(function, functools.partial):
        function = function.func
    return str(getattr(function, "__name__", None) or type(function).__name__).strip("<>")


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


@dataclass(frozen=True)
class Slot:
    """Stands for one of the inputs among a call's other arguments."""

    index: int


def call_with(
    function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any], *inputs: Any
) -> Any:
    return function(*_filled(args, inputs), **_filled(kwargs, inputs))


def slots_in(value: Any) -> list[Slot]:
    if type(value) in (list, tuple, dict):
        items = value.values() if type(value) is dict else value
        return [slot for item in items for slot in slots_in(item)]
    return [value] if type(value) is Slot else []


def _filled(value: Any, inputs: Sequence[Any]) -> Any:
    if type(value) in (list, tuple):
        return type(value)([_filled(item, inputs) for item in value])
    if type(value) is dict:
        return {key: _filled(item, inputs) for key, item in value.items()}
    return inputs[value.index] if type(value) is Slot else value
