"""Inputs that a quantiser may learn its ranges from. None of them is one that is judged."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from benchfw._binding import values
from benchfw._binding.program import TIMED, UNSEEN, Program
from benchfw._core.specs import TensorSpec
from benchfw._sources.definitions import DefinedBenchmark
from benchfw.engines._framework import Array

#: Random inputs come in this many sets, or in fewer if those would have more elements than this.
_MOST_SETS, _MOST_ELEMENTS = 8, 1 << 24


@dataclass(frozen=True)
class Calibration:
    """It implements the protocol of that name in `engines/_framework.py`."""

    program: Program

    @property
    def draws(self) -> range:
        affordable = max(_MOST_ELEMENTS // max(self.program.elements, 1), 1)
        return range(UNSEEN, UNSEEN + (len(self._spare()) or min(affordable, _MOST_SETS)))

    @property
    def note(self) -> str:
        if self._spare():
            return "calibrated on other lines of the sample than those that are judged"
        return "calibrated on random inputs, which are not those that are judged"

    def sets(self) -> list[list[Array]]:
        spare = self._spare() or [{}] * len(self.draws)
        return [
            [given[s] if s in given else self._values(s, draw) for s in self.program.specs]
            for draw, given in zip(self.draws, spare, strict=True)
        ]

    def _spare(self) -> list[Mapping[TensorSpec, Array]]:
        benchmark = self.program.benchmark
        if not isinstance(benchmark, DefinedBenchmark):
            return []
        specs = benchmark._inputs_by_name()
        return [
            {
                specs[n]: values.rounded(x.array(), specs[n].dtype)
                for n, x in each.items()
                if n in specs
            }
            for each in benchmark._definition.inputs.spare
        ]

    def _values(self, spec: TensorSpec, draw: int) -> Array:
        program = self.program
        found = program.values(spec, draw)
        is_given = spec.data is not None and spec not in program.constants
        if is_given and np.array_equal(found, program.values(spec, TIMED)):
            return _like(found, np.random.default_rng(program.key(spec, draw)))
        return found


def _like(given: Array, random: np.random.Generator) -> Array:
    """Random values in the range of `given`. A mask of zeros and ones stays as it is."""
    if np.isin(given, (0, 1)).all():
        return given
    low, high = given.min(), given.max()
    if not values.has_fractions(given):
        return random.integers(low, high, given.shape, endpoint=True).astype(given.dtype)
    return random.normal(given.mean(), given.std(), given.shape).clip(low, high).astype(given.dtype)
