"""`benchfw.register_function`. Loaded files call it in workers, so it needs what they have."""

from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from benchfw._core.errors import UsageError
from benchfw._plan.values import patterns_of, sets_of
from benchfw._sources import definitions, functions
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
    space = definitions.workspace(patterns_of(inputs), sets_of(set))

    def register(function: _F) -> _F:
        if not callable(function) or isinstance(function, type):
            raise UsageError(f"register_function takes a function or a layer, not {function!r}")
        own = name or functions.name_of(function)
        definition = definitions.of_function(function, own, space, "torch", "")
        register_benchmark_class(definitions.benchmark_class(definition))
        return function

    return register
