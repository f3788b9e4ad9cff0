"""Holds a prepared case against the best reference that it has."""

from collections.abc import Sequence

import numpy as np

from benchfw._binding.prepared import CHECKED, Feed, PreparedCase, Values
from benchfw._core.errors import explain
from benchfw._protocol import Checked, Mismatch
from benchfw._results.records import Check
from benchfw._verify import closeness, references
from benchfw._verify.gradients import GradientCheck, Imprecise
from benchfw._verify.references import Candidate
from benchfw.engines._engine import FRAMEWORKS
from benchfw.engines._framework import Array
from benchfw.engines._numpy.ops import ReferenceOps

#: How many values of a random op make its distribution, and how many calls may go to that.
_SAMPLE, _MOST_DRAWS = 20_000, 1000


def _output_name(index: int, count: int) -> str:
    return "the output" if count == 1 else f"output {index}"


def require_agreement(prepared: PreparedCase, got: Values, want: Values) -> None:
    """Hold outputs and gradients against another implementation's, which rounds too."""
    dtype, allowed = _precision(prepared)
    closeness.require_count(got.outputs, want.outputs)
    for index, (ours, theirs) in enumerate(zip(got.outputs, want.outputs, strict=True)):
        name = _output_name(index, len(got.outputs))
        closeness.require_close(name, ours, theirs, dtype, 2 * allowed)
    names = [name for name, spec in prepared.program.named().items() if spec.requires_grad]
    for name, g, h in zip(names, got.gradients, want.gradients, strict=False):
        if (some := h if g is None else g) is not None:
            ours, theirs = (np.zeros_like(some) if x is None else x for x in (g, h))
            closeness.require_close(f"the gradient of {name}", ours, theirs, dtype, 4 * allowed)


def _precision(prepared: PreparedCase) -> tuple[str, float]:
    types = [*prepared.program.specs, *prepared.feeds[0].types]
    dtype = closeness.coarsest(kind.dtype for kind in types)
    return dtype, closeness.tolerance(dtype, prepared.program.elements)


class Checker:
    """Calls the code that will be timed, on other values than it was traced with."""

    def __init__(self, prepared: PreparedCase, gradients: bool = True) -> None:
        self.prepared, self.program = prepared, prepared.program
        self.with_gradients = gradients and any(s.requires_grad for s in self.program.specs)
        self.dtype, self.allowed = _precision(prepared)
        self.inputs = [self.program.values(spec, CHECKED) for spec in self.program.specs]
        self.notes: list[str] = []

    def run(self) -> Checked:
        """Raises `Mismatch` for a wrong result."""
        before = self.prepared.on_host(self.prepared.finish(self.prepared.calls[0])).outputs
        got = self.prepared.evaluate(self.inputs)
        drawn = any(spec.data is None and spec.numel() > 64 for spec in self.program.specs)
        constant = drawn and closeness.identical(before, got.outputs)
        del before
        against = self._against_references(got) or self._against_own_framework(got)
        if not self.prepared.framework.own_methods and (
            warning := references.ambiguity(self.program)
        ):
            self.notes.append(warning)
        outcome = Check.PASSED if against else Check.UNCHECKED
        # A comparison or an argmax may well give the same answer twice.
        suspect = constant and any(y.dtype.kind == "f" and y.size > 1 for y in got.outputs)
        flags = ("constant-output",) if suspect or (constant and not against) else ()
        return Checked(outcome, against, None, flags, tuple(self.notes))

    def _against_references(self, got: Values) -> str | None:
        vouched = None
        for candidate in references.candidates(self.program, self.prepared.framework):
            ReferenceOps.halves.clear()
            try:
                want = candidate.forward(self.inputs, 0)
            except Exception as error:
                self.notes.append(f"{candidate.name} gave no reference ({explain(error, 120)})")
                continue
            self.dtype = closeness.coarsest([self.dtype, *ReferenceOps.halves])
            self.allowed = closeness.tolerance(self.dtype, self.program.elements)
            try:
                self._hold(candidate, got, want)
            except Imprecise:
                self.notes.append(f"{candidate.name} is not in float64, so cannot check gradients")
                vouched = candidate.name
            except Mismatch as mismatch:
                if candidate.doubt is None:
                    raise
                self.notes.append(f"{candidate.name} disagrees ({mismatch}), but {candidate.doubt}")
            else:
                return candidate.name
        return vouched if vouched and self._own_gradients() else None

    def _hold(self, candidate: Candidate, got: Values, want: Sequence[Array]) -> None:
        closeness.require_count(got.outputs, want)
        for index, (ours, theirs) in enumerate(zip(got.outputs, want, strict=True)):
            closeness.aligned(_output_name(index, len(want)), ours, theirs)
        try:
            for index, (ours, theirs) in enumerate(zip(got.outputs, want, strict=True)):
                name = _output_name(index, len(want))
                closeness.require_close(name, ours, theirs, self.dtype, self.allowed)
            # A dropout of one element agrees half of the time by chance.
            random = self.program.elements < 64 and self._is_random(candidate, want, 24)
        except Mismatch:
            if not self._is_random(candidate, want, 24 if self.program.elements < 4096 else 1):
                raise
            random = True
        if random:
            self._hold_random(candidate, want)
        elif self.with_gradients:
            check = GradientCheck(self.prepared, self.inputs, candidate.forward, self.dtype)
            self.notes += check.run()

    def _is_random(self, candidate: Candidate, first: Sequence[Array], tries: int) -> bool:
        draws = (candidate.forward(self.inputs, seed) for seed in range(1, tries + 1))
        return any(not closeness.identical(first, other) for other in draws)

    def _hold_random(self, candidate: Candidate, first: Sequence[Array]) -> None:
        smallest = max(min(y.size for y in first), 1)
        work = self.program.elements + sum(y.size for y in first)
        draws = min(max(_SAMPLE // smallest, 32), _MOST_DRAWS, max((1 << 25) // work, 8))
        call = self.prepared.call_on(self.inputs)

        def sample(outputs: Sequence[Array]) -> list[Array]:
            return [y.ravel()[:: y.size // _SAMPLE | 1].copy() for y in outputs]

        got = [
            sample(self.prepared.on_host(self.prepared.finish(call)).outputs) for _ in range(draws)
        ]
        want = [sample(candidate.forward(self.inputs, seed)) for seed in range(draws)]
        for index in range(len(first)):
            name = _output_name(index, len(first))
            ours, theirs = ([draw[index] for draw in side] for side in (got, want))
            if all(closeness.identical(theirs[:1], [y]) for y in theirs):
                closeness.require_close(name, ours[0], theirs[0], self.dtype, self.allowed)
            elif all(closeness.identical(ours[:1], [y]) for y in ours):
                raise Mismatch(f"{name} should be random, but is the same on every call")
            else:
                closeness.require_same_distribution(name, ours, theirs, self.allowed)
        if self.with_gradients:
            check = GradientCheck(self.prepared, self.inputs, candidate.forward, self.dtype)
            check.run_random(min(draws, 400))
        self.notes.append("random, so checked by its distribution")

    def _against_own_framework(self, got: Values) -> str | None:
        """For code in one framework's own terms, which NumPy cannot run."""
        try:
            require_agreement(self.prepared, got, self.prepared.evaluate(self.inputs))
        except Mismatch:
            return None  # Random or stateful: there is nothing to hold it against.
        self._own_gradients()
        engine = self.prepared.framework.engine
        default = FRAMEWORKS[engine.framework].default_engine
        if engine.name == default or not self.prepared.framework.compiles:
            return None
        eager = PreparedCase(
            [Feed(self.program, references.default_engine(self.prepared.framework))]
        )
        require_agreement(self.prepared, got, eager.evaluate(self.inputs))
        return f"the {default} engine"

    def _own_gradients(self) -> bool:
        """Check gradients against the benchmark's own forward pass, if that runs in float64."""
        if not self.with_gradients or self.prepared.bound.layers:
            return False
        try:
            forward = references.own_float64(self.program, self.prepared.framework)
            check = GradientCheck(self.prepared, self.inputs, forward, self.dtype)
        except Exception:  # It has no float64 form, which says nothing against it.
            return False
        try:
            self.notes += check.run()
        except Imprecise:
            return False
        return True


def check(prepared: PreparedCase, gradients: bool = True) -> Checked:
    """Raises `Mismatch` for a wrong result."""
    checked = Checker(prepared, gradients).run()
    if len(prepared.feeds) > 1:  # A trace may have kept the first shape's sizes.
        Checker(prepared.last_shape(), gradients).run()
    return checked
