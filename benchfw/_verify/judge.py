"""Holds an observation against one reference, element by element."""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from benchfw._binding.results import Output, Values
from benchfw._core.dtypes import coarsest, roundoff, with_tf32
from benchfw._protocol import Mismatch
from benchfw._sources import frameworks
from benchfw._verify import blanks, closeness, randomness, structure
from benchfw._verify.allowance import ERROR_SIZE, RARE_RANDOMNESS
from benchfw._verify.closeness import Grade
from benchfw._verify.noise import Noise, noise_hides_result
from benchfw._verify.observation import Observation, lowest_precision
from benchfw._verify.references import HasState, OwnCode, Reference, Unusable, precision_of
from benchfw.benchmark import Benchmark
from benchfw.engines._framework import Array

#: From this many elements on, or seconds for a run of the reference, it is nudged less often.
_MANY, _SLOW = 1 << 22, 2.0
#: From this many elements on, results are first tried with a rougher idea of the noise.
_LARGE = 1 << 20
#: How many nudges measure the noise, and how many give a rough estimate. That estimate takes up to
#: `_ROUGH_RUNS` runs of the reference.
_NUDGES, _FEW_NUDGES, _ROUGH_RUNS = 6, 2, 5
_DECOMPOSITIONS = {"svd", "eig", "eigh", "qr"}
#: An array's name, its values, and its dtype if that is known.
Compared = tuple[str, Array, str | None]


class WrongGradient(Mismatch):
    """The outputs are right, and a gradient is not."""


@dataclass(frozen=True)
class Finding:
    """What a reference says of results that are not wrong."""

    error: float | None = None
    inexact: str | None = None
    #: What it could not confirm.
    doubts: tuple[str, ...] = ()
    random: bool = False


class Judge:
    """Compares outputs and, if the reference has them, gradients. `tolerance` is the user's."""

    def __init__(self, seen: Observation, reference: Reference, tolerance: float | None) -> None:
        """Raises `Unusable`, or `Mismatch` if the results do not even pair up."""
        self.seen, self.reference, self._tolerance = seen, reference, tolerance
        self._program = reference.program
        self.point = [*seen.inputs, *reference.weights]
        self.first = reference.run(self.point)
        self.pairs = structure.paired(seen.found.results, self.first.results)
        self.dtype = with_tf32(
            coarsest([precision_of(self._program), reference.declared]), seen.tf32
        )
        self._doubts: list[str] = []
        self._canonical: Callable[..., Any] | None = None
        if self._program.cls.canonical_outputs is not Benchmark.canonical_outputs:
            self._canonical = self._program.benchmark.canonical_outputs
        #: By the index of one of our gradients, the index of the reference's.
        self._gradients = self._paired_gradients() if isinstance(reference, OwnCode) else {}

    def _paired_gradients(self) -> dict[int, int]:
        """Rivals may hold their weights in another order, so those pair up by their values."""
        seen, reference = self.seen, self.reference
        if not seen.cotangents:
            return {}
        if len(seen.found.gradients) < len(seen.sources):
            raise WrongGradient(
                f"there are {len(seen.found.gradients)} gradients, not {len(seen.sources)}"
            )
        inputs = len(seen.sources) - len(seen.weights)
        pairs = {index: index for index in range(inputs)}
        for theirs, index in enumerate(reference.trainable, inputs):
            free = (ours for ours in range(inputs, len(seen.sources)) if ours not in pairs)
            weight = [reference.weights[index]]
            same = (i for i in free if closeness.identical([seen.weights[i - inputs]], weight))
            if (ours := next(same, None)) is not None:
                pairs[ours] = theirs
        if len(pairs) < max(len(seen.sources), inputs + len(reference.trainable)):
            self._doubts.append(
                "the gradients of its weights are not confirmed: its rival holds other weights"
            )
        return pairs

    def cotangents(self) -> list[Array]:
        """The observed cotangents, in the order of the reference's floating-point outputs."""
        ours = {pair.theirs: self.seen.cotangents.get(pair.ours) for pair in self.pairs}
        return [
            np.zeros_like(y.values) if (c := ours.get(index)) is None else c
            for index, y in enumerate(self.first.results)
            if y.is_differentiable
        ]

    def finding(self, draw: randomness.Draw) -> Finding:
        """Raises `Mismatch`. `draw` makes more calls of the code under test."""
        if not self._same_shapes():
            return Finding(doubts=("its values are not confirmed: rounding decides their number",))
        suspect = self.seen.varies or self._program.elements < 64
        if suspect and self._is_random():
            return self._random_finding(draw)
        try:
            return self._steady_finding()
        except Mismatch:
            if not suspect and self._is_random():
                return self._random_finding(draw)
            if not self._has_free_signs():
                raise
        self._canonical = lambda *outputs: list(map(np.abs, outputs))
        self._doubts.append(
            "its signs are not confirmed, since a decomposition may choose them; a class's "
            "canonical_outputs hook can settle them"
        )
        return self._steady_finding()

    def _has_free_signs(self) -> bool:
        """Whether the code calls a decomposition, whose signs are arbitrary.

        That excuses a mismatch only if no other reference is left to try, and no
        `canonical_outputs` hook has fixed the signs.
        """
        benchmark = self._program.benchmark
        if self._canonical or self._gradients or getattr(self.reference, "dtype", None):
            return False
        return bool(frameworks.names_used(benchmark.forward, benchmark) & _DECOMPOSITIONS)

    def _same_shapes(self) -> bool:
        try:
            for pair in self.pairs:
                got, want = self.seen.found.results[pair.ours], self.first.results[pair.theirs]
                structure.require_shape(pair.name, got.values, want.values)
        except Mismatch:
            want_all, arithmetic = self.first.arrays, self.reference.arithmetic
            dtype = lowest_precision(self.seen, self.dtype) or self.dtype

            def compute(point: Sequence[Array]) -> list[Array]:
                return self.reference.run(point).arrays

            if Noise(compute, self.point, want_all, dtype, arithmetic).changes_shape():
                return False
            raise
        return True

    def _is_random(self) -> bool:
        """Whether the results depend on the seed, beyond the rounding of atomics' sums."""
        reference, first, elements = self.reference, self.first.arrays, self._program.elements
        own = closeness.tolerance(reference.arithmetic, elements)
        rounding = min(own, closeness.tolerance("float32", elements))
        if isinstance(reference, OwnCode):
            repeat = reference.run if self.seen.is_first_call else reference.run_again
            again = repeat(self.point).arrays
            if not closeness.alike(first, again, own):
                raise HasState("its results differ from call to call")
            if not closeness.identical(first, again):
                rounding = own
        wanted = 24 if elements < 4096 else 1
        seeds = self.seen.allowance.count(RARE_RANDOMNESS, wanted, 1, reference.seconds)
        others = (reference.run(self.point, seed + 1) for seed in range(seeds))
        return any(not closeness.alike(first, other.arrays, rounding) for other in others)

    def _random_finding(self, draw: randomness.Draw) -> Finding:
        ours = draw()
        cotangents = self.cotangents() if self._gradients else None
        found = (self.reference.run(self.point, seed, cotangents) for seed in range(ours.count))
        theirs = randomness.collect(found)
        dtype = lowest_precision(self.seen, self.dtype) or self.dtype
        allowed = max(closeness.tolerance(dtype, self._program.elements), self._tolerance or 0)
        pairs = structure.paired(ours.first.results, theirs.first.results)
        sources = {self.seen.sources[a]: (a, b) for a, b in self._gradients.items()}
        steady = randomness.require_alike(ours, theirs, pairs, sources, allowed)
        self._gradients = {}
        return replace(self._steady_finding(steady) if steady else Finding(), random=True)

    def _outputs(self, results: Sequence[Output], only: Collection[str] | None) -> list[Compared]:
        """Of results in the order of `pairs`, what is compared."""
        named = zip(self.pairs, results, strict=True)
        outputs = [(p.name, y.values, y.dtype) for p, y in named if not only or p.name in only]
        # Gradients belong to the outputs as they were returned, so those are not made canonical.
        if only or self._gradients or not self._canonical:
            return outputs
        found = self._canonical(*(np.array(y.values) for y in results))
        arrays = found if isinstance(found, list | tuple) else [found]
        return [(f"canonical output {i}", np.asarray(y), None) for i, y in enumerate(arrays)]

    def _arrays(self, found: Values, only: Collection[str] | None) -> list[Array]:
        """Of the reference's results, those that are compared."""
        pairs = structure.paired(self.seen.found.results, found.results)
        outputs = self._outputs([found.results[pair.theirs] for pair in pairs], only)
        gradients = [self._gradient(found, b, a) for a, b in self._gradients.items()]
        return [*(values for _, values, _ in outputs), *gradients]

    def _gradient(self, found: Values, index: int, source: int) -> Array:
        if (gradient := found.gradients[index]) is not None:
            return gradient
        wanted = zip(self.seen.inputs, self._program.specs, strict=True)
        sources = [*(x for x, spec in wanted if spec.requires_grad), *self.seen.weights]
        return np.zeros_like(sources[source])

    def _steady_finding(self, only: Collection[str] | None = None) -> Finding:
        grades, outputs = self._grades(self.dtype, only)
        error = max(grade.error for grade in grades)
        inexact = max(grades, key=lambda grade: (bool(grade.inexact), grade.error)).inexact
        wrong = _first_wrong(grades, outputs)
        lower = lowest_precision(self.seen, self.dtype)
        if lower and wrong:
            wrong = _first_wrong(self._grades(lower, only, explaining=True)[0], outputs)
            if wrong:
                raise type(wrong)(f"{wrong}; rounding to {lower} does not explain that")
            inexact = f"it works in {lower}, which explains its error"
        elif wrong:
            raise wrong
        elif lower and inexact:
            inexact = f"it works in {lower}, and {inexact}"
        return Finding(error if np.isfinite(error) else None, inexact, tuple(self._doubts))

    def _grades(
        self, dtype: str, only: Collection[str] | None, explaining: bool = False
    ) -> tuple[list[Grade], int]:
        """A grade for each output and then each gradient, and the number of outputs.

        With `explaining`, nothing but the noise of `dtype` is allowed.
        """
        seen, reference, count = self.seen, self.reference, len(self.point)
        items = self._outputs([seen.found.results[pair.ours] for pair in self.pairs], only)
        outputs = len(items)
        items += [
            (f"the gradient of {seen.sources[i]}", self._gradient(seen.found, i, i), self.dtype)
            for i in self._gradients
        ]

        def compute(point: Sequence[Array]) -> list[Array]:
            try:
                found = reference.run(point[:count], 0, point[count:] if self._gradients else None)
                return self._arrays(found, only)
            except Mismatch as other_structure:
                raise Unusable(str(other_structure)) from None

        point = [*self.point, *(self.cotangents() if self._gradients else ())]
        want = compute(point) if self._gradients else self._arrays(self.first, only)
        if self._program.is_users:  # A built-in benchmark that gives zeros is meant to.
            names = [name for name, _, _ in items]
            self._doubts += blanks.doubts(names, want[:outputs], compute, point)
        errors = [self._errors(*item, right) for item, right in zip(items, want, strict=True)]
        if not any(error.any() for error in errors):
            return [Grade()] * len(items), outputs
        noise = Noise(compute, point, want, dtype, reference.arithmetic)
        limits, elements = closeness.limits(dtype), sum(x.size for x in [*point, *want])
        slow = elements > _MANY or reference.seconds > _SLOW

        def are_enough(units: Sequence[Array]) -> bool:
            pairs = zip(want, errors, units, strict=True)
            return all(closeness.is_within(y, error / unit, limits) for y, error, unit in pairs)

        # Results that are right by a lower bound of the noise are right by the noise itself.
        is_costly = not seen.allowance.affords(_ROUGH_RUNS * reference.seconds)
        is_large = elements > _LARGE and math.isfinite(seen.allowance.seconds)
        if (is_costly or (is_large and not seen.needs_error)) and are_enough(noise.least_units()):
            if seen.needs_error:
                seen.allowance.left_out.append(ERROR_SIZE)
            return [Grade(math.inf)] * len(items), outputs
        units = noise.units(_FEW_NUDGES if slow or is_large else _NUDGES)
        if is_large and not (slow or are_enough(units)):
            units = noise.units(_NUDGES)
        excused = noise.excuse_jumps(errors, [unit * limits.worst for unit in units], slow)
        finer = roundoff(reference.arithmetic) < roundoff(dtype)
        for item, y, unit, count in zip(items[:outputs], want, units, excused, strict=False):
            if y.size < 64:
                continue
            if count > y.size / 4 or (finer and noise_hides_result(y, unit, limits.typical)):
                self._doubts.append(f"{item[0]} is not confirmed: rounding decides its values")
        allowed = closeness.tolerance(dtype, self._program.elements)
        # The reference rounds too.
        if not finer:
            allowed *= 2
        grades = []
        for index, (name, ours, _) in enumerate(items):
            share = self._tolerance or allowed * (1 if index < outputs else 2)
            chosen = (0.0, True) if explaining else (share, self._tolerance is not None)
            arrays = ours, want[index], errors[index], units[index]
            grades.append(closeness.grade(name, *arrays, limits, *chosen))
        return grades, outputs

    def _errors(self, name: str, got: Array, dtype: str | None, want: Array) -> Array:
        structure.require_shape(name, got, want)
        ceiling = {"float16": 65504.0, "float64": 1.7e308, None: 1.7e308}.get(dtype, 3.4e38)
        found = closeness.errors(got, want, ceiling, in_domain=self._program.hard is not None)
        if found.any() and structure.breaks_ties_otherwise(got, want, self.seen.inputs):
            return np.zeros(found.shape)
        return found


def _first_wrong(grades: Sequence[Grade], outputs: int) -> Mismatch | None:
    for index, grade in enumerate(grades):
        if grade.wrong:
            return (Mismatch if index < outputs else WrongGradient)(grade.wrong)
    return None
