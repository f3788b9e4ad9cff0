"""Notices code whose state grows from call to call, as a key-value cache does."""

import math

from benchfw._binding.prepared import PreparedCase
from benchfw._sources import frameworks, snapshot


def held_elements(prepared: PreparedCase) -> int:
    """Of all the arrays that the timed code can reach."""
    benchmark = prepared.program.benchmark
    owners = [prepared.instance or benchmark, benchmark]
    held = snapshot.held_by([*map(vars, owners), *frameworks.reached(benchmark.forward, benchmark)])
    arrays = (x for x in held if frameworks.is_tensor(x) and not getattr(x, "is_nested", False))
    return sum(math.prod(x.shape) for x in arrays)


def keeps_growing(prepared: PreparedCase, before: int) -> bool:
    """`before` is from before the latest calls. What grows only once is being set up."""
    if (now := held_elements(prepared)) <= before:
        return False
    prepared.finish(prepared.calls[0])
    return held_elements(prepared) > now
