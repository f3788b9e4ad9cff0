"""Gradients against finite differences of a float64 forward pass.

For a direction `d` in the inputs, `gradient . d` must equal `cotangent . (change of the outputs)`.
The cotangent has a mean and follows the output, because one of zero mean hides a missing mean or
variance term. Outputs at a kink (relu at 0, a tie in max) have no single right gradient, so they
get a cotangent of zero, and all the others are still held to the full tolerance.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np

from benchfw._binding import values
from benchfw._binding.prepared import PreparedCase
from benchfw._core.errors import Unsupported
from benchfw._protocol import Mismatch
from benchfw.engines._framework import Array

#: From float64 inputs and a seed for its random ops, the outputs.
Forward = Callable[[Sequence[Array], int], list[Array]]
#: By the input's index; an input that is left out does not move.
Direction = Mapping[int, Array]

#: Of an input's size. float64 still has nine digits left for the difference.
_STEP = 1e-7
#: The error allowed along a chosen direction, as a share of the largest that it could be.
_ALONG = {"float64": 1e-5, "float32": 1e-3, "float16": 1e-2, "bfloat16": 1e-2}
#: Along a random direction, the score estimates the gradient's whole relative error.
_OVERALL = {"float64": 1e-5, "float32": 2e-3, "float16": 2e-2, "bfloat16": 1e-1}
#: How near to a kink a dtype's rounding can carry a value, as a share of the value.
_ROUNDING = {"float16": 2e-3, "bfloat16": 1.6e-2}
_MOST_GROUPS = 6


class Imprecise(Exception):
    """The forward pass rounds to fewer digits than finite differences need."""


def _norm(arrays: Sequence[Array]) -> float:
    return math.sqrt(sum(float(np.vdot(x, x)) for x in arrays))


def _dot(a: Sequence[Array], b: Sequence[Array]) -> float:
    return sum(float(np.vdot(x, y)) for x, y in zip(a, b, strict=True))


def _rms(x: Array) -> float:
    return _norm([x]) / math.sqrt(max(x.size, 1))


def _finite(x: Array) -> Array:
    return np.nan_to_num(x, nan=0, posinf=0, neginf=0)


class GradientCheck:
    """Holds an engine's gradients against finite differences of a forward pass in float64."""

    def __init__(
        self, prepared: PreparedCase, inputs: Sequence[Array], forward: Forward, dtype: str
    ) -> None:
        self.prepared, self.inputs, self.dtype = prepared, inputs, dtype
        self._forward = forward
        specs = prepared.program.specs
        self.types = prepared.feeds[0].types
        self.sources = [index for index, spec in enumerate(specs) if spec.requires_grad]
        self.names = {specs.index(spec): name for name, spec in prepared.program.named().items()}
        self.x = [
            x.astype(np.float64) if spec.is_float else x
            for x, spec in zip(inputs, specs, strict=True)
        ]
        self.sizes = {index: _rms(_finite(self.x[index])) or 1.0 for index in self.sources}
        #: Slopes below this can be float64's own noise.
        self._roundoff = 1e-8 * max(self.sizes.values())
        self.random = np.random.default_rng(prepared.program.seed)
        self.y = self._at({}, 0)
        #: Whether no output varies at all, like the sum of a softmax.
        self._flat = False

    def _at(self, direction: Direction, step: float, seed: int = 0) -> list[Array]:
        moved = [x + step * direction[i] if i in direction else x for i, x in enumerate(self.x)]
        return [
            np.asarray(y, np.float64).reshape(kind.shape)
            for y, kind in zip(self._forward(moved, seed), self.types, strict=True)
            if kind.is_float
        ]

    def _differences(self, direction: Direction, step: float) -> tuple[list[Array], list[Array]]:
        """Each output's slope, and how far the slopes of the two sides lie from it."""
        ahead, behind = self._at(direction, step), self._at(direction, -step)
        sides = list(zip(ahead, self.y, behind, strict=True))
        slopes = [(a - b) / (2 * step) for a, _, b in sides]
        return slopes, [np.abs(a - 2 * y + b) / (2 * step) for a, y, b in sides]

    def _noise(self, indices: Sequence[int]) -> dict[int, Array]:
        return {i: self.random.standard_normal(self.x[i].shape) * self.sizes[i] for i in indices}

    def _smooth(self) -> list[Array]:
        """For each output, where it has one right gradient."""
        direction = self._noise(self.sources)
        slopes, bends = self._differences(direction, _STEP)
        self._flat = all(
            (np.abs(slope) <= 1e-7 * np.abs(y)).all()
            for slope, y in zip(slopes, self.y, strict=True)
        )
        self._require_digits(direction, slopes)
        smooth = [
            bend
            <= 1e-5 * (np.abs(slope) + _rms(_finite(slope))) + 1e-7 * np.abs(y) + self._roundoff
            for slope, bend, y in zip(slopes, bends, self.y, strict=True)
        ]
        for _ in range(3 if self.dtype in _ROUNDING else 0):
            relative = {
                i: self.random.standard_normal(self.x[i].shape) * self.x[i] for i in direction
            }
            slopes, bends = self._differences(relative, _ROUNDING[self.dtype])
            smooth = [
                kept & (bend <= 0.1 * np.abs(slope) + 0.05 * _rms(_finite(slope)))
                for kept, slope, bend in zip(smooth, slopes, bends, strict=True)
            ]
        # Where nearly every output sums over some kink, the doubt is allowed for in the score.
        return [
            kept if kept.mean() >= 0.05 else np.isfinite(y)
            for kept, y in zip(smooth, self.y, strict=True)
        ]

    def _require_digits(self, direction: Direction, slopes: Sequence[Array]) -> None:
        longer, _ = self._differences(direction, 16 * _STEP)
        for short, long in zip(slopes, longer, strict=True):
            moving = np.isfinite(long) & (np.abs(long) > self._roundoff)
            if moving.any() and np.median(np.abs(short[moving] / long[moving] - 1)) > 1e-3:
                raise Imprecise

    def _gradients(self, cotangents: Sequence[Array]) -> tuple[list[Array], dict[int, Array]]:
        """The cotangents as the engine saw them, and its gradients."""
        dtypes = [kind.dtype for kind in self.types if kind.is_float]
        # A float16 parameter's gradient sums many cotangents, and can overflow.
        for scale in (1, 2**-6, 2**-12) if self.dtype == "float16" else (1,):
            seen = [values.rounded(c * scale, d) for c, d in zip(cotangents, dtypes, strict=True)]
            found = self.prepared.evaluate(self.inputs, seen).gradients
            if all(g is None or np.isfinite(g).all() for g in found):
                break
        return [c.astype(np.float64) for c in seen], self._by_input(found)

    def _by_input(self, found: Sequence[Array | None]) -> dict[int, Array]:
        if len(found) < len(self.sources):
            raise Mismatch(f"there are {len(found)} gradients, not {len(self.sources)}")
        gradients = {}
        for index, g in zip(self.sources, found, strict=False):
            x = self.x[index]
            if g is not None and g.shape != x.shape:
                raise Mismatch(f"the gradient of {self.names[index]} has shape {list(g.shape)}")
            gradients[index] = np.zeros_like(x) if g is None else g.astype(np.float64)
        return gradients

    def _directions(
        self, group: Sequence[int], gradients: Direction
    ) -> Iterator[tuple[str, Direction]]:
        def scaled(arrays: Direction) -> Direction:
            return {i: d * (self.sizes[i] / (_rms(d) or 1)) for i, d in arrays.items()}

        yield "random", self._noise(group)
        yield "random", self._noise(group)
        yield "ones", scaled({i: np.ones_like(self.x[i]) for i in group})
        yield "itself", scaled({i: gradients[i] for i in group})
        outputs = {y.shape: _finite(y) for y in self.y}
        if alike := {i: outputs[self.x[i].shape] for i in group if self.x[i].shape in outputs}:
            yield "the output", scaled(alike)

    def run(self) -> list[str]:
        """Raise `Mismatch` for a wrong gradient. Returns notes."""
        wanted = [
            (self.random.standard_normal(y.shape) + 0.5 + 0.5 * y / (_rms(y) or 1)) * smooth
            for y, smooth in zip(map(_finite, self.y), self._smooth(), strict=True)
        ]
        cotangents, gradients = self._gradients(wanted)
        defined = all(np.isfinite(y).all() for y in self.y)
        for index, g in gradients.items():
            if defined and not np.isfinite(g).all():
                raise Mismatch(f"the gradient of {self.names[index]} holds NaN or infinity")
        notes = set()
        for first in range(min(len(self.sources), _MOST_GROUPS)):
            group = self.sources[first::_MOST_GROUPS]
            for kind, direction in self._directions(
                group, {i: _finite(gradients[i]) for i in group}
            ):
                usable = {i: d * np.isfinite(gradients[i]) for i, d in direction.items()}
                if self._score(kind, usable, cotangents, gradients) > 0.25:
                    notes.add("kinks in nearly every output loosen the check of the gradient")
        return sorted(notes)

    def _score(
        self, kind: str, direction: Direction, cotangents: Sequence[Array], gradients: Direction
    ) -> float:
        """Hold one direction to its tolerance. Returns the share that kinks leave in doubt."""
        slopes, bends = ([_finite(x) for x in side] for side in self._differences(direction, _STEP))
        g, d = [_finite(gradients[i]) for i in direction], list(direction.values())
        weights = [np.abs(c) for c in cotangents]
        if kind == "random":
            scale = _norm([part * self.sizes[i] for i, part in zip(direction, g, strict=True)])
        else:
            scale = _norm(g) * _norm(d)
        # Terms that cancel leave rounding errors of their own size; and float64 has an end.
        terms = _norm([c * slope for c, slope in zip(cotangents, slopes, strict=True)])
        floor = 1e-7 * _norm([c * _finite(y) for c, y in zip(cotangents, self.y, strict=True)])
        scale = max(scale, terms, 1e-300)
        if self._flat:  # The right gradient is zero, and the engine's is its rounding error.
            scale = max(scale, _dot(weights, [np.abs(y) for y in self.y]))
        doubt = _dot(weights, bends)
        error = (abs(_dot(g, d) - _dot(cotangents, slopes)) - doubt - floor) / scale
        allowed = (_OVERALL if kind == "random" else _ALONG)[self.dtype]
        if error > allowed:
            names = [self.names[i] for i in direction]
            whose = names[0] if len(names) == 1 else f"one of {', '.join(names[:3])}, ..."
            raise Mismatch(
                f"the gradient of {whose} is off by {error:.2g} against finite differences "
                f"(allowed: {allowed:.2g})"
            )
        return (doubt - floor) / scale if kind == "random" and terms > floor else 0.0

    def run_random(self, draws: int) -> None:
        """For a random op: the mean slope over many draws must be the reference's."""
        ones = [np.ones_like(y) for y in self.y]
        call = self.prepared.call_on(self.inputs, ones)
        found = [
            self._by_input(self.prepared.on_host(self.prepared.finish(call)).gradients)
            for _ in range(draws)
        ]
        for index in self.sources[:_MOST_GROUPS]:
            direction = {index: np.full_like(self.x[index], self.sizes[index])}
            ours = np.array([_dot([g[index]], [direction[index]]) for g in found])
            ends = [
                [_dot(ones, self._at(direction, step, seed)) for step in (_STEP, -_STEP)]
                for seed in range(draws)
            ]
            theirs = np.array([(ahead - behind) / (2 * _STEP) for ahead, behind in ends])
            chance = 6 * math.sqrt((ours.var() + theirs.var()) / draws)
            rounding = _ALONG[self.dtype] * abs(theirs.mean()) + 1e-6 * abs(ends[0][0])
            if not abs(ours.mean() - theirs.mean()) <= chance + rounding:
                raise Mismatch(
                    f"the gradient of {self.names[index]} sums to {ours.mean():.3g} on average, "
                    f"not {theirs.mean():.3g}"
                )
        if not any(g.any() for draw in found for g in draw.values()):
            raise Unsupported("no gradient: the outputs do not vary with the inputs")
