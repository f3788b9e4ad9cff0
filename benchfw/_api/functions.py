"""`benchfw.register_function`. Loaded files call it in workers, so it needs what they have."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, TypeVar

from benchfw._core.errors import UsageError
from benchfw._plan.values import patterns_of, sets_of
from benchfw._sources.definitions import define
from benchfw._sources.inputs import input_set
from benchfw.benchmark import register_benchmark_class

_F = TypeVar("_F", bound=Callable[..., Any])


def register_function(
    inputs: Mapping[str, Any], *, set: Mapping[str, Any] | None = None, name: str | None = None
) -> Callable[[_F], _F]:
    """A decorator that makes a plain function a benchmark, and returns it unchanged.

    `inputs` and `set` are those of `benchfw.run`. Functions with the same ones are compared.
    """
    if not isinstance(inputs, Mapping):
        raise UsageError('say what the function takes: @register_function({"x": "8,32"})')
    shared = input_set(patterns_of(inputs), sets_of(set))

    def register(function: _F) -> _F:
        if not callable(function) or isinstance(function, type):
            raise UsageError(f"register_function takes a function or a layer, not {function!r}")
        # Without a family of its own, it is in its file's.
        definition = replace(define(function, name, shared), family="")
        register_benchmark_class(definition.benchmark_class())
        return function

    return register
