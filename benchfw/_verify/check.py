"""Holds a prepared case against the best references that it has."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cache, partial

import numpy as np

from benchfw._binding.prepared import PreparedCase
from benchfw._binding.program import Program
from benchfw._core.dtypes import roundoff
from benchfw._core.errors import Unsupported
from benchfw._protocol import HOOK, Checked, Mismatch
from benchfw._verify import closeness, hooks, randomness, references, structure
from benchfw._verify.allowance import FLOAT64_RUN
from benchfw._verify.judge import Finding, Judge, WrongGradient
from benchfw._verify.observation import Observation, lowest_precision, observe
from benchfw._verify.references import NUMPY, OwnCode, Unusable
from benchfw._verify.slopes import Slopes, Stepwise
from benchfw.engines._framework import Array

NO_BACKWARD = (
    "no gradient: no output is connected to an input or a weight, so no backward pass runs; "
    "look for no_grad, detach or stop_gradient, or use --mode=fwd"
)
#: From this many elements on, finite differences take fewer directions.
_MANY = 1 << 22
_MOST_NAMED = 3
#: Judging by the code's own run in float64 takes about as long as this many calls.
_CALLS_FOR_FLOAT64 = 16


class Checker:
    """Outputs go to an independent reference, and gradients to the benchmark's own code in
    float64, whose backward pass is then held against the slope of the forward one.
    """

    def __init__(self, prepared: PreparedCase, tolerance: float | None, seen: Observation) -> None:
        self.prepared, self.program = prepared, prepared.program
        self._tolerance = tolerance
        self.seen = seen
        self._draw = cache(partial(randomness.draws_of, prepared, self.seen))
        self._findings: list[Finding] = []
        self._notes: list[str] = []
        self._doubts: list[str] = []

    def run(self) -> Checked:
        """Raises `Mismatch` for a wrong result."""
        constant = self._is_constant()
        self._require_traced_dtypes()
        independent = self._independent()
        against = independent.reference.name if independent else None
        if self.program.backward and against != NUMPY:
            self._require_backward_pass()
        if self.program.backward or not independent:
            own = self._own_code()
            if self.program.backward:
                self._slopes(independent, own)
            against = against or (self.prepared.framework.eager_name if own else None)
        if not self.prepared.framework.own_methods and (text := references.ambiguity(self.program)):
            self._notes.append(text)
        # A comparison or an argmax may well give the same answer twice.
        outputs = self.seen.found.outputs
        if against:
            should_vary = any(y.dtype.kind == "f" and y.size > 1 for y in outputs)
        else:
            should_vary = any(y.dtype.kind == "f" or y.size > 1 for y in outputs)
        suspect = constant and should_vary
        return self._checked(against, ("constant-output",) if suspect else ())

    def against_eager(self) -> Checked:
        """Hold a compiled case against nothing but its framework's own ops."""
        return self._checked("eager execution" if self._own_code() else None)

    def _checked(self, against: str | None, flags: tuple[str, ...] = ()) -> Checked:
        checked = Checked(against, flags=flags, notes=(*self._notes,), doubts=(*self._doubts,))
        for finding in self._findings:
            checked = checked.merged(as_checked(finding))
        return checked.merged(Checked(left_out=tuple(self.seen.allowance.left_out)))

    def _is_constant(self) -> bool:
        prepared = self.prepared
        if not any(spec.data is None and spec.numel() > 64 for spec in self.program.specs):
            return False
        timed = map(prepared.framework.numpy, prepared.split(prepared.finish(prepared.calls[0]))[0])
        outputs = self.seen.found.outputs
        return any(y.size for y in outputs) and closeness.identical(list(timed), outputs)

    def _require_traced_dtypes(self) -> None:
        """An engine must keep the dtypes that the code gives without it."""
        found = [y.dtype for y in self.seen.found.results if y.dtype]
        traced = [y.dtype for y in self.prepared.feeds[0].types]
        if len(found) == len(traced) and found != traced:
            raise Mismatch(f"the outputs are {', '.join(found)}, not {', '.join(traced)}")

    def _require_backward_pass(self) -> None:
        zeros = not any(g is not None and g.any() for g in self.seen.found.gradients)
        filled = self.prepared.framework.fills_gradients and self.seen.survey.stops_gradients
        if not self.prepared.has_gradients or (zeros and filled):
            raise Unsupported(NO_BACKWARD)

    def _independent(self) -> Judge | None:
        for reference in references.independent(self.program, self.prepared.framework):
            try:
                if reference.name == HOOK:
                    judge, form = hooks.judge_of(self.seen, reference, self._tolerance)
                    self._notes += form.notes
                    self._doubts += form.doubts
                else:
                    judge = Judge(self.seen, reference, self._tolerance)
                self._findings.append(judge.finding(self._draw))
            except Unusable as error:
                said = self._doubts if reference.name == HOOK else self._notes
                said.append(f"{reference.name} gave no reference ({error})")
            except Mismatch as mismatch:
                if reference.doubt is None:
                    raise
                self._notes.append(
                    f"{reference.name} disagrees ({mismatch}), but {reference.doubt}"
                )
            else:
                return judge
        return None

    def _own_code(self) -> Judge | None:
        """The most precise form of the benchmark's own code that gives the same outputs."""
        framework = self.prepared.framework
        if is_too_slow_for_float64(self.seen, self.program):
            with suppress(Mismatch, Unusable):
                judge = Judge(self.seen, OwnCode(self.program, framework, None), self._tolerance)
                finding = judge.finding(self._draw) if framework.compiles else Finding()
                if accept_without_float64(finding, self.seen):
                    self._findings.append(finding)
                    return judge
        for reference in references.own_code(self.program, framework):
            try:
                judge = Judge(self.seen, reference, self._tolerance)
                if reference.dtype or framework.compiles:  # Otherwise it is the very same call.
                    self._findings.append(judge.finding(self._draw))
            except Unusable:
                continue
            except Mismatch as mismatch:
                # Code may do other things in another dtype.
                if reference.dtype is None or isinstance(mismatch, WrongGradient):
                    raise
            else:
                return judge
        return None

    def _slopes(self, independent: Judge | None, own: Judge | None) -> None:
        seen = self.seen
        wanted = [index for index, spec in enumerate(self.program.specs) if spec.requires_grad]
        names = dict(zip(wanted, seen.sources, strict=False))
        # Only the benchmark's own code can be run with other weights, or with the same random mask
        # twice.
        random = any(finding.random for finding in self._findings) or seen.varies
        if own and (seen.weights or random or not independent or _is_precise(own)):
            judge = own
            places = [len(seen.inputs) + index for index in own.reference.trainable]
            names |= dict(zip(places, seen.sources[len(wanted) :], strict=False))
        elif independent and not (seen.weights or random):
            judge = independent
        else:
            self._doubts.append("its gradients are not confirmed: its code does not run op by op")
            return
        try:
            if blurred := self._unconfirmed(judge, names, random):
                self._doubt(blurred, "rounding or kinks blur the slope of the forward pass")
        except Unusable as error:
            self._doubt(list(names.values()), str(error))
        except WrongGradient as wrong:
            portable = independent is not None and independent.reference.name == NUMPY
            if isinstance(wrong, Stepwise) and not portable:
                self._doubt([str(wrong)], "the outputs move in steps, which have no slope")
            elif isinstance(wrong, Stepwise):
                raise Mismatch(f"the gradient of {wrong} should be zero") from None
            elif seen.survey.stops_gradients and not portable:
                self._doubts.append(
                    f"not confirmed: {wrong}, which may be by design, since the code stops "
                    "gradients, as detach() does"
                )
            else:
                raise

    def _unconfirmed(self, judge: Judge, names: dict[int, str], random: bool) -> list[str]:
        seen, reference, point = self.seen, judge.reference, list(judge.point)
        cotangents, found, dtype = judge.cotangents(), seen.found.gradients, judge.dtype
        dtype = lowest_precision(seen, dtype) or dtype
        if isinstance(reference, OwnCode) and (reference.dtype or random):
            if reference.dtype:  # Half-precision inputs are full of ties, which have no slope.
                shake = np.random.default_rng(0).standard_normal
                for index in names if roundoff(judge.dtype) > 1e-4 else ():
                    point[index] = point[index] * (1 + 1e-3 * shake(point[index].shape))
            found, dtype = reference.run(point, 0, cotangents).gradients, reference.arithmetic
            if seen.varies:
                first, second = (reference.run(point).arrays for _ in range(2))
                rounding = closeness.tolerance(dtype, self.program.elements)
                if not closeness.alike(first, second, rounding):
                    raise Unusable("its results differ from call to call")

        def forward(point: Sequence[Array]) -> list[Array]:
            return [y.values for y in reference.run(point).results if y.is_differentiable]

        if len(found) < len(names):
            raise Mismatch(f"there are {len(found)} gradients, not {len(names)}")
        gradients = {}
        for (index, name), g in zip(names.items(), found, strict=False):
            gradients[index] = np.zeros_like(point[index]) if g is None else g
            structure.require_shape(f"the gradient of {name}", gradients[index], point[index])
        slow = sum(x.size for x in point) > _MANY or reference.seconds > 1
        slopes = Slopes(forward, point, cotangents, (dtype, reference.arithmetic), slow)
        blurred = slopes.unconfirmed(gradients, names)
        self._require_finite(gradients, names)
        return blurred

    def _require_finite(self, gradients: dict[int, Array], names: dict[int, str]) -> None:
        """Finite outputs need finite gradients, unless the inputs are hard ones."""
        if not self.program.hard and all(np.isfinite(y).all() for y in self.seen.found.outputs):
            for index, g in gradients.items():
                if not np.isfinite(g).all():
                    raise Mismatch(f"the gradient of {names[index]} holds NaN or infinity")

    def _doubt(self, names: Sequence[str], why: str) -> None:
        listed = ", ".join(names[:_MOST_NAMED])
        if len(names) > _MOST_NAMED:
            listed += ", ..."
        self._doubts.append(f"the gradient of {listed} is not confirmed: {why}")


def _is_precise(judge: Judge) -> bool:
    """Whether its reference has more digits than the case, or all that there are."""
    arithmetic = judge.reference.arithmetic
    return arithmetic == "float64" or roundoff(arithmetic) < roundoff(judge.dtype)


def is_too_slow_for_float64(seen: Observation, program: Program) -> bool:
    """Whether to try the reference in the case's own dtype first, since float64 would be slow.

    Never with gradients, which need float64.
    """
    has_more_digits = roundoff(references.precision_of(program)) > roundoff("float64")
    is_slow = not seen.allowance.affords(_CALLS_FOR_FLOAT64 * seen.seconds)
    return has_more_digits and is_slow and not program.backward


def accept_without_float64(finding: Finding, seen: Observation) -> bool:
    """Whether a finding in the case's own dtype is final. If so, the skipped run is noted.

    Only plain agreement is final: anything else may be the reference's own rounding.
    """
    if finding.inexact or finding.doubts:
        return False
    seen.allowance.left_out.append(FLOAT64_RUN)
    return True


def as_checked(finding: Finding, against: str | None = None) -> Checked:
    notes = ("random, so checked by its distribution",) if finding.random else ()
    return Checked(
        against, notes=notes, doubts=finding.doubts, error=finding.error, inexact=finding.inexact
    )


def check(prepared: PreparedCase, tolerance: float | None, seen: Observation) -> Checked:
    """Raises `Mismatch` for a wrong result."""
    checked = Checker(prepared, tolerance, seen).run()
    if len(prepared.feeds) > 1:  # A trace may have kept the first shape's sizes.
        last = prepared.last_shape()
        checked = checked.merged(Checker(last, tolerance, observe(last, seen.allowance)).run())
    return checked
