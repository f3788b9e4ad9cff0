"""A case as source code that needs no benchfw."""

from collections.abc import Mapping
from dataclasses import dataclass

from benchfw._core.arrays import Stored


@dataclass(frozen=True)
class Reproduction:
    #: The body of a function that returns the benchmark as a function of its inputs.
    body: str
    #: That function's parameters, each with its value as source code.
    constants: Mapping[str, str]
    #: For each shape that the calls cycle through, a list of `(values, dtype, gradient)`, as code.
    feeds: tuple[str, ...]
    #: The arrays that `feeds` loads, by key.
    arrays: Mapping[str, Stored]
