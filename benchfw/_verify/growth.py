"""Notices code whose state grows from call to call, as a key-value cache does."""

import math
from contextlib import suppress
from typing import Any

from benchfw._binding.prepared import PreparedCase
from benchfw._sources import frameworks, snapshot


def held_elements(prepared: PreparedCase) -> int:
    """The number of elements in all the arrays that the timed code can reach."""
    benchmark = prepared.program.benchmark
    owners = [prepared.instance or benchmark, benchmark]
    held = snapshot.held_by([*map(vars, owners), *frameworks.reached(benchmark.forward, benchmark)])
    return sum(map(_elements, held))


def _elements(value: Any) -> int:
    with suppress(Exception):  # A symbolic, lazy or nested tensor has no shape of numbers.
        if frameworks.is_tensor(value):
            return int(math.prod(value.shape))
    return 0


def keeps_growing(prepared: PreparedCase, before: int) -> bool:
    """Whether the state has grown from `before` elements, and grows again in one more call.

    State that grows only once is just being set up.
    """
    if (now := held_elements(prepared)) <= before:
        return False
    prepared.finish(prepared.calls[0])
    return held_elements(prepared) > now
