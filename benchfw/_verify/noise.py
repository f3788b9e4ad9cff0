"""How far rounding alone moves each element of a result, found by nudging a reference's inputs."""

from collections.abc import Callable, Sequence
from contextlib import suppress

import numpy as np

from benchfw._binding.values import has_fractions
from benchfw._core.dtypes import roundoff
from benchfw._verify import closeness
from benchfw._verify.references import Unusable
from benchfw.engines._framework import Array

#: From a point, the arrays that are compared.
Compute = Callable[[Sequence[Array]], list[Array]]

#: Scales the root mean square of an element's movements to about the largest of six.
_PEAK = 1.6
#: Results this small may be flushed to zero, or have fewer digits.
_UNDERFLOW = {"float64": 2.0**-1022, "float16": 2.0**-24}
_MOST_SEARCHES = 32
#: A nudge repeats after this many elements. It is a prime, so that rows differ.
_PERIOD = 65521


class Noise:
    """The rounding noise of `want`, which `compute` gives at `point`, in a kernel of `dtype`."""

    def __init__(
        self,
        compute: Compute,
        point: Sequence[Array],
        want: Sequence[Array],
        dtype: str,
        arithmetic: str,
    ) -> None:
        """`arithmetic` is the dtype that `compute` itself rounds to."""
        self._compute, self._point, self._want, self._dtype = compute, point, want, dtype
        #: A smaller nudge would be rounded away.
        self._least = 2 * roundoff(arithmetic)
        self._size = max(roundoff(dtype), self._least)
        self._random = np.random.default_rng(0)
        self._movable = [has_fractions(x) for x in point]

    def _nudge(self, size: float) -> list[Array | None]:
        """For each array, the shares that its elements move by, with `size` as their rms."""
        reach = size * 3**0.5
        return [
            self._random.uniform(-reach, reach, min(x.size, _PERIOD)) if movable else None
            for x, movable in zip(self._point, self._movable, strict=True)
        ]

    def _at(self, point: Sequence[Array]) -> list[Array] | None:
        """None where the reference refuses the point, or gives other shapes there."""
        with suppress(Unusable):
            found = self._compute(point)
            if [y.shape for y in found] == [y.shape for y in self._want]:
                return found
        return None

    def units(self, tries: int) -> list[Array]:
        """For each array, each element's unit of rounding noise."""
        moves = self._moves(self._point, self._want, self._size, tries)
        floors = list(map(self._floor, moves, self._want))
        # The reference's own rounding errors, scaled up to the kernel's dtype, are all the noise of
        # a result that no input changes, such as a softmax's sum. The first nudge breaks ties.
        point = _moved(self._point, self._nudge(self._size))
        if self._least < self._size and (found := self._at(point)):
            few = any(y.size < 64 for y in found)
            inner = self._moves(point, found, self._least, tries if few else 1)
            own = [self._floor(*pair) / _PEAK for pair in zip(inner, self._want, strict=True)]
            if hidden := [i for i, floor in enumerate(floors) if own[i] > 8 * floor]:
                inner = self._moves(point, found, self._least, tries)
            for index in hidden:
                np.maximum(moves[index], inner[index], out=moves[index])
            floors = list(map(max, floors, own))
        return list(map(self._unit, moves, self._want, floors))

    def least_units(self) -> list[Array]:
        """A lower bound of `units`, which takes no run of the reference."""
        moves = [np.zeros(y.shape) for y in self._want]
        return list(map(self._unit, moves, self._want, map(self._floor, moves, self._want)))

    def _moves(
        self, point: Sequence[Array], centre: Sequence[Array], size: float, tries: int
    ) -> list[Array]:
        """How far nudges of `size` move each element, scaled to the kernel's rounding."""
        squares = [np.zeros(y.shape) for y in centre]
        for _ in range(tries):
            found = self._at(_moved(point, self._nudge(size))) or centre
            for total, y, right in zip(squares, found, centre, strict=True):
                moves = _distance(y, right)
                total += np.square(moves, out=moves)
        for total in squares:
            np.sqrt(total, out=total)
            total *= _PEAK / tries**0.5 * self._size / size
        return squares

    def _floor(self, moves: Array, want: Array) -> float:
        if want.dtype.kind not in "fc":
            return 0.0
        some_moves, some = closeness.sample(moves), np.abs(closeness.sample(want))
        # Masks, and zeros that stay zero, say nothing of the other elements.
        live = (some <= closeness.largest(want)) & ((some > 0) | (some_moves > 0))
        return max(_median(some_moves[live]), _median(some[live]) * self._size)

    def _unit(self, moves: Array, want: Array, floor: float) -> Array:
        """Each element's unit of noise. For floats, `moves` is overwritten with it."""
        if want.dtype.kind not in "fc":
            return np.full(want.shape, _UNDERFLOW["float64"])
        size = _distance(np.zeros(()), want)
        moves += np.multiply(size, self._size, out=size)
        moves += floor + _UNDERFLOW.get(self._dtype, 2.0**-126)
        return moves

    def excuse_jumps(
        self, errors: Sequence[Array], bounds: Sequence[Array], slow: bool
    ) -> list[int]:
        """Take off `errors` what a tie or a threshold accounts for, where they exceed `bounds`.

        A second difference is next to nothing where a result is smooth, and is the jump's size
        where nudges carry it over one. Returns how many elements of each array that excuses.
        """
        places = [np.flatnonzero(e > bound) for e, bound in zip(errors, bounds, strict=True)]
        first = [e.flat[at] for e, at in zip(errors, places, strict=True)]
        left, excused = [sum(map(len, places))], [0] * len(places)
        stall_after = 2 if slow else 8
        reaches = (2, 6) if self._size > 1e-4 else (8, 32)
        # A threshold may lie behind an op that flattens its input's nudges, and rounds on its own.
        pairs = zip(self._want, places, strict=True)
        if all(y.dtype.kind == "b" for y, at in pairs if at.size):
            reaches = (reaches[1], 2 * reaches[1])
        for attempt in range(_MOST_SEARCHES):
            stalled = attempt >= stall_after and left[-1] >= 0.9 * left[-1 - stall_after]
            if not left[-1] or stalled:
                break
            nudge = self._nudge(self._size * reaches[attempt % 2])
            sides = [self._at(_moved(self._point, nudge, sign)) or self._want for sign in (1, -1)]
            for index, at in enumerate(places):
                jump = _jump(*(side[index].flat[at] for side in (*sides, self._want)))
                rest = np.where(first[index] <= 2 * jump, 0, first[index] - 2 * jump)
                errors[index].flat[at] = np.minimum(errors[index].flat[at], rest)
            found = zip(errors, bounds, places, strict=True)
            excused = [int((e.flat[at] <= b.flat[at]).sum()) for e, b, at in found]
            left.append(left[0] - sum(excused))
        return excused

    def changes_shape(self) -> bool:
        """Whether rounding decides a result's shape, as when it selects by a threshold."""
        points = (_moved(self._point, self._nudge(8 * self._size)) for _ in range(8))
        return any(self._at(point) is None for point in points)


def noise_hides_result(want: Array, unit: Array, typical: float) -> bool:
    """Whether `typical` units of noise are as large as a result that is not simply zero."""
    top = closeness.largest(want)
    usual = _median(closeness.sample(unit)[np.abs(closeness.sample(want)) <= np.float64(top)])
    return top / 4 < usual * typical and usual < 16 * top


def _wide(x: Array) -> np.dtype[np.generic]:
    return np.promote_types(x.dtype, np.float64)


def _moved(point: Sequence[Array], nudge: Sequence[Array | None], sign: int = 1) -> list[Array]:
    moved = []
    for x, shares in zip(point, nudge, strict=True):
        if shares is not None:
            x, factors = np.array(x, _wide(x), order="C"), 1 + sign * shares
            for start in range(0, x.size, _PERIOD):
                part = x.reshape(-1)[start : start + _PERIOD]
                part *= factors[: part.size]
        moved.append(x)
    return moved


def _distance(a: Array, b: Array) -> Array:
    """`|a - b|`, and 0 where either is not finite."""
    if b.dtype.kind not in "fc":
        return np.zeros(b.shape)
    found = closeness.distance(a, b)
    return found if np.isfinite(found.sum()) else np.nan_to_num(found, copy=False, posinf=0)


def _median(values: Array) -> float:
    return float(np.median(values)) if values.size else 0.0


def _jump(ahead: Array, behind: Array, want: Array) -> Array:
    if want.dtype.kind not in "fc":
        return np.where((ahead != want) | (behind != want), np.inf, 0)
    finite = np.isfinite(want)
    edge = (np.isfinite(ahead) != finite) | (np.isfinite(behind) != finite)
    wide = want.astype(_wide(want))
    return np.where(edge, np.inf, _distance(ahead - wide, wide - behind))
