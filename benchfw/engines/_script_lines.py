"""How an engine runs a case, as the statements of `--script`.

A statement names a standalone function that the engine itself calls, so the script cannot drift
from what was timed. These variables stand before the first:

- `model`, the PyTorch layers that the case holds, if it has any;
- `forward`, a function of the inputs that returns a flat tuple of tensors;
- `inputs`, a list of tensors, and `calibration`, a list of such lists of NumPy arrays.

The last statement sets `call`, which takes no arguments.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Line:
    """`target = function(*arguments)`. Without a function it is `target = arguments[0]`."""

    target: str | None
    function: Callable[..., Any] | None
    #: As source code.
    arguments: Sequence[str] = ()
    #: Whether this line is what sets the engine apart. The function's body is then written in its
    #: place, also in the table, so it may return only at its end.
    is_key: bool = False


def key_line(target: str | None, function: Callable[..., Any], *arguments: str) -> Line:
    return Line(target, function, arguments, is_key=True)
