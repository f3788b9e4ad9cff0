"""Gradients against finite differences, which find a backward pass that is not the forward's.

For a direction `d` in the inputs, `gradient . d` must equal `cotangent . (slope of the outputs)`.
The bound is the uncertainty of the two sides, which in float64 is so small that one wrong element
among millions shows. Halving the direction then finds that element.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from benchfw._core.dtypes import roundoff
from benchfw._verify import closeness
from benchfw._verify.judge import WrongGradient
from benchfw.engines._framework import Array

#: From a point, the floating-point outputs.
Forward = Callable[[Sequence[Array]], list[Array]]
#: Arrays by their indices in the point. In a direction, an array that is left out does not move.
Arrays = Mapping[int, Array]

#: The steps to try, as shares of an input's size. The next is tried while rounding blurs the slope.
_STEPS: tuple[float, ...] = (3e-8, 1e-5, 2e-3, 4e-2)
#: How many standard errors the two sides may lie apart.
_STANDARD_ERRORS = 6
#: With a bound beyond this share of the gradient, agreement confirms nothing.
_BLURRED = 0.4
#: Gradients are checked in at most this many groups, each along its own directions.
_MOST_GROUPS = 6
#: A second step, this many times as long, shows how well the slope at the first is known.
_FAR = 2.3
#: No longer step is tried once the slope's uncertainty is below this share of the gradient.
_PRECISE = 1e-4
#: With an uncertainty above this share, the gradient's own direction is tried too.
_IMPRECISE = 1e-3
#: A slope within its uncertainty is zero if longer steps have shrunk that to this share.
_FLAT = 1e-2
#: The roundoffs allowed in a gradient that should be zero, and in a slope along the gradient.
_ROUNDOFFS_IF_FLAT, _ROUNDOFFS_ALONG = 8, 4
#: A gap at a step up to `_SHORT_STEP` must persist at a step `_LONGER` times as long.
_SHORT_STEP, _LONGER = 1e-3, 16
#: Outputs move in steps if, of those that change by `_CHANGED` of their size over `_HUGE_STEP`,
#: less than the share `_STEPWISE` have a slope.
_HUGE_STEP, _CHANGED, _STEPWISE = 0.5, 1e-6, 0.1
#: The elements that are worked on at once, so that they stay in cache.
_CHUNK = 1 << 16


class Stepwise(WrongGradient):
    """The outputs move in steps, and yet there is a gradient: a straight-through estimator."""


@dataclass(frozen=True)
class _Slope:
    """The outputs' slope along one direction, weighted by the cotangents."""

    value: float
    #: How far off it may be, if its terms' errors have random signs, and if they have not.
    scattered: float
    aligned: float
    #: The norm of its terms, and how many outputs moved.
    terms: float
    moved: int


def _norm(arrays: Sequence[Array]) -> float:
    """In float64, since the squares of a float16 array soon overflow."""
    wide = (np.asarray(x, np.float64) for x in arrays)
    return math.sqrt(sum(float(np.vdot(x, x)) for x in wide))


def _real(x: Array) -> Array:
    """A complex array gets a last dimension for its two parts."""
    return np.stack([x.real, x.imag], -1) if x.dtype.kind == "c" else x


def _finite(x: Array) -> Array:
    x = np.asarray(x, np.float64)
    return x if np.isfinite(x.sum()) else np.nan_to_num(x, posinf=0, neginf=0)


class Slopes:
    """Holds `gradients`, computed in one dtype, against a forward pass in another."""

    def __init__(
        self,
        forward: Forward,
        point: Sequence[Array],
        cotangents: Sequence[Array],
        dtypes: tuple[str, str],
        slow: bool,
    ) -> None:
        """`dtypes` are those of the gradients and of `forward`. `slow` means fewer runs."""
        self._function, self._point, self._slow = forward, list(map(_real, point)), slow
        self._complex = [x.dtype.kind == "c" for x in point]
        # Code that takes float64 may still compute in float32, out of sight.
        self._rounding = max(roundoff(dtypes[0]), roundoff("float32"))
        self._own_rounding = roundoff(dtypes[1])
        coarsest = max(map(roundoff, dtypes))
        if coarsest <= roundoff("float64"):
            self._steps = _STEPS
        elif coarsest <= roundoff("float32"):
            self._steps = _STEPS[1:]
        else:
            self._steps = _STEPS[-1:]
        self._random = np.random.default_rng(0)
        self._y = self._forward(self._point)
        pairs = zip(map(_real, cotangents), self._y, strict=True)
        self._cotangents = [c * np.isfinite(y) for c, y in pairs]
        self._y = list(map(_finite, self._y))
        self._weighted = _norm([c * y for c, y in zip(self._cotangents, self._y, strict=True)])

    def _forward(self, point: Sequence[Array]) -> list[Array]:
        pairs = zip(point, self._complex, strict=True)
        given = [x[..., 0] + 1j * x[..., 1] if parts else x for x, parts in pairs]
        return list(map(_real, self._function(given)))

    def _at(self, direction: Arrays, step: float) -> list[Array]:
        point = [
            x + step * direction[i] if i in direction else x for i, x in enumerate(self._point)
        ]
        found = self._forward(point)
        if [y.shape for y in found] != [y.shape for y in self._y]:
            return [np.full(y.shape, np.nan) for y in self._y]
        return [np.asarray(y, np.float64) for y in found]

    def _chunks(self, sides: Sequence[Sequence[Array]]) -> Iterator[list[Array]]:
        """Parts of a cotangent, its output and that output on each side, which fit in cache."""
        for arrays in zip(self._cotangents, self._y, *sides, strict=True):
            flat = [np.ravel(array) for array in arrays]
            for start in range(0, flat[0].size, _CHUNK):
                yield [array[start : start + _CHUNK] for array in flat]

    def _slope(self, direction: Arrays, step: float) -> _Slope:
        """The slope by central differences, with its uncertainty."""
        sides = [self._at(direction, factor * step) for factor in (1, -1, _FAR, -_FAR)]
        value = scattered = aligned = terms = 0.0
        moved = 0
        for c, y, ahead, behind, far_ahead, far_behind in self._chunks(sides):
            slope = (ahead - behind) / (2 * step)
            far = (far_ahead - far_behind) / (2 * _FAR * step)
            slope, drift, bend = (
                np.where(c == 0, 0, c * x)
                for x in (slope, slope - far, (ahead - 2 * y + behind) / (2 * step))
            )
            value, terms = value + float(slope.sum()), terms + _norm([slope]) ** 2
            scattered += _norm([drift, bend]) ** 2
            aligned += abs(float(drift.sum())) + float(np.abs(bend).sum())
            moved += int(np.count_nonzero(slope))
        rounding = self._own_rounding * self._weighted / step
        scattered = _STANDARD_ERRORS * (math.sqrt(scattered) + rounding)
        if not math.isfinite(scattered):  # The step left the function's domain.
            return _Slope(0, math.inf, math.inf, 0, moved)
        return _Slope(value, scattered, scattered + aligned, math.sqrt(terms), moved)

    def unconfirmed(self, gradients: Arrays, names: Mapping[int, str]) -> list[str]:
        """The names of the gradients that no step can confirm. Raises `WrongGradient`."""
        gradients = {index: _real(gradient) for index, gradient in gradients.items()}
        count = min(len(gradients), 1 if self._slow else _MOST_GROUPS)
        groups = [list(gradients)[first::count] for first in range(count)]
        return [
            names[index]
            for group in groups
            if not self._confirm({index: gradients[index] for index in group}, names)
            for index in group
        ]

    def _confirm(self, gradients: Arrays, names: Mapping[int, str]) -> bool:
        """Whether finite differences are precise enough to confirm these gradients.

        Raises `WrongGradient` if they contradict them.
        """
        sizes = {i: closeness.rms(_finite(self._point[i])) or 1.0 for i in gradients}
        usable = {i: np.isfinite(g) * sizes[i] for i, g in gradients.items()}
        g = {index: _finite(gradient) for index, gradient in gradients.items()}
        norm = _norm([g[i] * sizes[i] for i in g])

        def drawn() -> Arrays:
            # Signs alone, so that every element counts in full.
            return {i: np.sign(self._random.random(x.shape) - 0.5) * x for i, x in usable.items()}

        direction, tried = drawn(), {}
        for step in self._steps:
            tried[step] = slope = self._slope(direction, step)
            if not (norm or slope.moved):
                return True
            if slope.scattered <= _PRECISE * max(norm, slope.terms):
                break
        step = min(tried, key=lambda step: tried[step].scattered)
        slope, first = tried[step], tried[self._steps[0]]
        # A result that is the same whatever the input has a gradient of rounding errors alone.
        flat = len(tried) > 1 and slope.terms <= slope.scattered < _FLAT * first.scattered
        flat |= not any(each.moved for each in tried.values())
        elements = sum(x.size for x in g.values())
        scale = self._weighted + _norm(self._cotangents) * math.sqrt(elements)
        # Where the gradients' or the outputs' norm overflows, no bound holds.
        if not math.isfinite(norm) or not (flat or math.isfinite(scale)):
            return False
        floor = _ROUNDOFFS_IF_FLAT * scale if flat else 0.0
        rounding = _STANDARD_ERRORS * self._rounding * (2 * max(norm, slope.terms) + floor)
        trials = [(direction, slope, slope.scattered + rounding)]
        if not self._slow:
            other = self._slope(direction := drawn(), step)
            trials.append((direction, other, other.scattered + rounding))
        if norm and not flat and slope.scattered + rounding > _IMPRECISE * norm:
            # Along the gradient itself, rounding errors average out and a wrong factor does not.
            direction = {i: g[i] * usable[i] / (closeness.rms(g[i]) or 1) for i in g}
            along = self._slope(direction, step)
            bound = along.aligned + _ROUNDOFFS_ALONG * self._rounding * abs(along.value)
            trials.append((direction, along, bound))
        for direction, found, bound in trials:
            gap = abs(_dot(g, direction) - found.value)
            if gap > max(bound, rounding) and self._persists(gap, g, direction, step):
                raise self._fault(g, direction, step, found, names)
        return flat or slope.scattered + rounding <= _BLURRED * max(norm, slope.terms)

    def _persists(self, gap: float, g: Arrays, direction: Arrays, step: float) -> bool:
        """A rounding error that many outputs share, as in their mean, fades at a longer step."""
        return step > _SHORT_STEP or abs(self._gap(g, direction, _LONGER * step)) > gap / 2

    def _fault(
        self, g: Arrays, direction: Arrays, step: float, found: _Slope, names: Mapping[int, str]
    ) -> WrongGradient:
        """The error to raise. Unless runs are slow, it names a wrong element, found by halving."""
        far = self._at(direction, _HUGE_STEP)
        sides = zip(self._cotangents, far, self._y, strict=True)
        moving = sum(
            np.count_nonzero(c * _finite(a - y) * (abs(a - y) > _CHANGED * abs(y)))
            for c, a, y in sides
        )
        if found.moved < _STEPWISE * moving:
            return Stepwise(", ".join(names[index] for index in g))
        while len(direction) > 1:
            parts = [dict(list(direction.items())[half::2]) for half in (0, 1)]
            direction = max(parts, key=lambda part: abs(self._gap(g, part, step)))
        ((index, whole),) = direction.items()
        sentence = f"the gradient of {names[index]} is not the slope of the forward pass"
        if self._slow:
            return WrongGradient(sentence)
        low, high, gap = 0, whole.size, self._gap(g, direction, step)

        def part(low: int, high: int) -> Arrays:
            kept = np.zeros(whole.size)
            kept[low:high] = whole.flat[low:high]
            return {index: kept.reshape(whole.shape)}

        while high - low > 1:
            middle = (low + high) // 2
            left = self._gap(g, part(low, middle), step)
            on_left = abs(left) >= abs(gap - left)
            low, high, gap = (low, middle, left) if on_left else (middle, high, gap - left)
        got, at = g[index].flat[low], list(map(int, np.unravel_index(low, whole.shape)))
        want = got - self._gap(g, part(low, high), step) / whole.flat[low]
        return WrongGradient(f"{sentence} (at {at}: got {got:.5g}, expected {want:.5g})")

    def _gap(self, g: Arrays, direction: Arrays, step: float) -> float:
        """The slope that the gradients predict along `direction`, less the measured one."""
        sides = zip(self._cotangents, *(self._at(direction, s) for s in (step, -step)), strict=True)
        slope = sum(float(np.vdot(c, _finite(a - b))) for c, a, b in sides) / (2 * step)
        return _dot(g, direction) - slope


def _dot(g: Arrays, direction: Arrays) -> float:
    return sum(float(np.vdot(g[index], d)) for index, d in direction.items())
