"""The decorators that go on an op's declaration. They record a fact and change nothing."""

from collections.abc import Callable
from typing import Any, TypeVar

_F = TypeVar("_F", bound=Callable[..., Any])


class Indices:
    """In place of a shape: an input of integers from 0 up to, but without, `below`."""

    def __init__(self, shape: tuple[int, ...], below: int) -> None:
        self.shape, self.below = shape, below


Shape = tuple[int, ...] | Indices
MATRIX, IMAGE = (12, 20), (2, 4, 9, 11)

#: By op: each of its cases, as a function of the ops and the inputs, and the inputs' shapes.
CASES: dict[str, list[tuple[Callable[..., Any], tuple[Shape, ...]]]] = {}
#: The ops whose declared body is right on every framework.
SHARED: set[str] = set()


def case(*shapes: Shape, call: Callable[..., Any] | None = None) -> Callable[[_F], _F]:
    """Give an op a conformance case, whose inputs are standard normal and of these shapes.

    The op is called on the inputs as they are, unless `call(ops, *inputs)` says how.
    """

    def record(op: _F) -> _F:
        name = op.__name__
        function = call or (lambda o, *inputs: getattr(o, name)(*inputs))
        CASES.setdefault(name, []).insert(0, (function, shapes))  # Decorators apply upwards.
        return op

    return record


def shared(op: _F) -> _F:
    """Have every framework inherit this op's body."""
    SHARED.add(op.__name__)
    return op
