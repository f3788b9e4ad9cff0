"""Bytes and FLOPs per call: what the benchmark declares, held against what its tensors imply."""

import math
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from numbers import Real
from statistics import fmean
from typing import NamedTuple

from benchfw._binding.feed import Feed
from benchfw._binding.prepared import PreparedCase
from benchfw._binding.program import Program
from benchfw._core.dtypes import roundoff
from benchfw._core.errors import UsageError, explain
from benchfw._core.specs import Tensor, TensorSpec
from benchfw._results.records import Workload
from benchfw._verify.counting import needed_by_gradients
from benchfw.engines._ledger import Work

#: A declared SOL within the first factor of the derived one stands. Beyond that the derived one is
#: used, and beyond the second the row is flagged.
_EQUAL, _NEAR = 1.03, 1.2
#: The keys that `memory_workload` may give together.
_KEYS = ({"sol", "algorithmic", "outputs"}, {"sol", "extra", "outputs"})
#: SOL bytes, algorithmic bytes, and what is wrong with the declared ones.
Bytes = tuple[float, float, str | None]


class Counts(NamedTuple):
    workload: Workload
    #: What is wrong with the declared bytes.
    correction: str | None
    bounds: Sequence[str]


def declared(program: Program) -> Mapping[str, float | None]:
    counts = program.benchmark.memory_workload()
    if counts is None:
        return {}
    valid = isinstance(counts, Mapping) and any(set(counts) <= keys for keys in _KEYS)
    if not valid or not all(x is None or 0 <= x < math.inf for x in counts.values()):
        raise UsageError(
            'memory_workload must return {"sol": bytes, "algorithmic": bytes} or '
            f'{{"extra": bytes}}, not {counts!r}'
        )
    return counts


def _sol(inputs: Sequence[TensorSpec], outputs: float, cotangents: float, backward: bool) -> float:
    """Inputs read and outputs written once; in `both`, also cotangents and gradients."""
    total = sum(spec.nbytes * spec.read_share for spec in inputs) + outputs
    if backward:
        total += cotangents + sum(spec.nbytes for spec in inputs if spec.requires_grad)
    return total


class Tally:
    """The counts of one of the shapes that a case cycles through."""

    def __init__(self, prepared: PreparedCase, feed: Feed, work: Work | None) -> None:
        """`work` is what a call was seen to do. Without it, every tensor counts in full."""
        self._prepared, self._feed, self._work = prepared, feed, work
        self._program = feed.program

    def _read(self, among: Collection[TensorSpec]) -> float:
        """The bytes of weights, and of those of the first shape's inputs."""
        prepared, seen = self._prepared, self._work.inputs if self._work else {}
        pairs = enumerate(zip(self._program.specs, prepared.program.specs, strict=True))
        inputs = sum(
            seen.get(index, spec.nbytes) if spec.read_share == 1 else spec.nbytes * spec.read_share
            for index, (spec, first) in pairs
            if first in among
        )
        return inputs + (self._work.held if self._work else self._size(prepared.bound.held_weights))

    def _size(self, weights: Sequence[Tensor]) -> int:
        return sum(kind.nbytes for w in weights if (kind := self._prepared.framework.type_of(w)))

    def _of_gradients(self) -> float:
        """Cotangents read and gradients written."""
        if not self._program.backward:
            return 0
        pairs = zip(self._program.specs, self._prepared.program.specs, strict=True)
        wanted = [s for s, first in pairs if s.requires_grad and first in self._prepared.used]
        cotangents = [y for y in self._feed.types if y.is_differentiable]
        weights = self._size(self._prepared.bound.weights)
        return sum(each.nbytes for each in [*wanted, *cotangents]) + weights

    def derived_sol(self) -> float:
        written = self._work.written if self._work else sum(y.nbytes for y in self._feed.types)
        return self._read(self._prepared.used) + written + self._of_gradients()

    def of_whole_call(self) -> Bytes | None:
        derived, program = self.derived_sol(), self._program
        try:
            counts = declared(program)
        except Exception as error:
            return derived, derived, f"memory_workload failed ({explain(error, 120)})"
        sol = counts.get("sol", derived)
        if sol is None:
            return None
        algorithmic = counts.get("algorithmic") or sol + (counts.get("extra") or 0)
        ratio = sol / derived
        indexes = any(spec.dtype.startswith("int") for spec in program.specs)
        # An author may count a row once for each time that it is looked up, or know of more.
        whole = Tally(self._prepared, self._feed, None).derived_sol()
        partial = indexes and sum(y.nbytes for y in self._feed.types) <= sol < whole / _EQUAL
        if 1 / _EQUAL <= ratio <= _EQUAL or partial:
            return sol, algorithmic, None
        corrected = max(algorithmic / ratio if ratio else 0, derived)
        if 1 / _NEAR <= ratio <= _NEAR:
            return derived, corrected, None
        cause = _likely_cause(ratio, program.benchmark.dtype_to_bytes())
        note = (
            f"memory_workload declares {ratio:.2g} times the SOL bytes that the inputs and outputs "
            f"imply, and is corrected: it probably {cause}"
        )
        return derived, corrected, note

    def of_backward_pass(self, needed: Collection[TensorSpec]) -> Bytes | None:
        """`needed` are the inputs that the gradients depend on."""
        if (whole := self.of_whole_call()) is None:
            return None
        sol, extra = self._read(needed) + self._of_gradients(), whole[1] - whole[0]
        with suppress(Exception):  # `whole` has the note.
            counts = declared(self._program.at(mode="fwd"))
            own = counts.get("algorithmic")
            extra -= own - (counts.get("sol") or own) if own else counts.get("extra") or 0
        return sol, max(sol, self._of_gradients() + extra), whole[2]

    def flops(self) -> float | None:
        program, work = self._program, self._work
        if count := flops_of(program):
            forward = program.backward_alone and flops_of(program.at(mode="fwd"))
            return count - (forward or 0)
        # Products in another precision than the case's have another limit than the one shown.
        if work is None or any(roundoff(d) != roundoff(program.case.dtype) for d in work.dtypes):
            return None
        forward = 0 if program.backward_alone else work.forward_flops
        return forward + work.backward_flops if roundoff(program.case.dtype) else None

    def bounds(self) -> list[str]:
        """Notes on the counts that are only bounds."""
        work, notes = self._work, []
        if work and work.opaque and self.flops() and not flops_of(self._program):
            unseen = ", ".join(sorted(work.opaque))
            notes.append(f"the FLOPs are a lower bound, which leaves out {unseen}")
        if self._counts_tables_in_full():
            notes.append(
                "SOL is an upper bound: it counts a tensor in full that the integers may only "
                "look rows up in; a class can declare its own memory_workload"
            )
        return notes

    def _counts_tables_in_full(self) -> bool:
        with suppress(Exception):  # Reported when the bytes are counted.
            if "sol" in declared(self._program):
                return False
        prepared, seen = self._prepared, self._work.inputs if self._work else {}
        indices = [spec for spec in prepared.used if spec.dtype.startswith("int")]
        specs = enumerate(prepared.program.specs)
        tables = [
            s.nbytes for i, s in specs if s in prepared.used and s.read_share == 1 and i not in seen
        ]
        tables += [self._size([w]) for w in prepared.bound.held_weights if not self._work]
        rest = sum(kind.nbytes for kind in [*indices, *self._feed.types])
        return bool(indices) and max(tables, default=0) > rest


def _likely_cause(ratio: float, itemsize: int) -> str:
    """Why a count might be `ratio` times the right one."""
    causes = [
        (1 / itemsize, "counts elements, not bytes"),
        (4 / itemsize, "assumes 4 bytes an element"),
        (itemsize, "multiplies by the element size twice"),
        (0.5, "leaves out the outputs or the backward pass"),
    ]
    for factor, cause in causes:
        if factor != 1 and abs(math.log(max(ratio, 1e-9) / factor)) < math.log(_NEAR):
            return cause
    if ratio < 0.5:
        return "counts elements, not bytes, or leaves traffic out"
    return "counts other traffic than each input and output once"


def flops_of(program: Program) -> float | None:
    count = program.benchmark.compute_workload()
    if count and not (isinstance(count, Real) and 0 < float(count) < math.inf):
        raise UsageError(f"compute_workload must return a count of operations, not {count!r}")
    return count


def workload(prepared: PreparedCase, works: Sequence[Work | None] | None = None) -> Counts:
    """The mean over the shapes that the case cycles through. `works` has one for each."""
    pairs = zip(prepared.feeds, works or [None] * len(prepared.feeds), strict=True)
    tallies = [Tally(prepared, *pair) for pair in pairs]
    flops = [count for tally in tallies if (count := tally.flops())]
    mean_flops = float(fmean(flops)) if flops else None
    needed = needed_by_gradients(prepared) if prepared.program.backward_alone else None
    found = (t.of_whole_call() if needed is None else t.of_backward_pass(needed) for t in tallies)
    bounds = tallies[0].bounds() if works else []
    if not (counts := list(filter(None, found))):
        return Counts(Workload(flops=mean_flops), None, bounds)
    sol, algorithmic, notes = zip(*counts, strict=True)
    mean = Workload(round(fmean(sol)), round(fmean(algorithmic)), mean_flops)
    return Counts(mean, notes[0], bounds)


def least_memory(program: Program) -> int:
    """What the case certainly needs: inputs and their staging, or all that it reads and writes."""
    sizes = [spec.nbytes for spec in program.specs]
    gradients = sum(spec.nbytes for spec in program.specs if spec.requires_grad)
    least = sum(sizes) + max(max(sizes, default=0), gradients)
    try:
        counts = declared(program)
    except Exception:  # Reported when the bytes are counted.
        return least
    # Only the declaration tells of large outputs.
    if outputs := counts.get("outputs"):
        return max(least, round(_sol(program.specs, outputs, outputs, program.backward)))
    sol = round(counts.get("sol") or 0)
    return sol if sol > 10 * least else least  # It may be off by an element's size.
