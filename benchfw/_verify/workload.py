"""Bytes and FLOPs per call: what the benchmark declares, held against what its tensors imply."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from numbers import Real
from statistics import fmean

from benchfw._binding.prepared import Feed, PreparedCase
from benchfw._binding.program import Program
from benchfw._core.errors import UsageError, explain
from benchfw._core.specs import TensorSpec
from benchfw._results.records import Workload

#: A declared SOL within the first factor of the derived one stands. Beyond that the derived one is
#: used, and beyond the second the row is flagged.
_EQUAL, _NEAR = 1.03, 1.2
#: The keys that `memory_workload` may give together.
_KEYS = ({"sol", "algorithmic", "outputs"}, {"sol", "extra", "outputs"})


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


def derived_sol(prepared: PreparedCase, feed: Feed | None = None) -> float:
    """The SOL bytes that the tensors of a call imply."""
    feed = feed or prepared.feeds[0]
    pairs = zip(feed.program.specs, prepared.program.specs, strict=True)
    inputs = [spec for spec, first in pairs if first in prepared.used]
    outputs = sum(output.nbytes for output in feed.types)
    cotangents = sum(output.nbytes for output in feed.types if output.is_float)
    type_of, bound = prepared.framework.type_of, prepared.bound
    weights = sum(t.nbytes for w in [*bound.held_weights, *bound.weights] if (t := type_of(w)))
    return _sol(inputs, outputs, cotangents, prepared.program.backward) + weights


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


def _one(prepared: PreparedCase, feed: Feed) -> tuple[float, float, str | None] | None:
    """SOL bytes, algorithmic bytes, and what is wrong with the declared ones."""
    derived = derived_sol(prepared, feed)
    try:
        counts = declared(feed.program)
    except Exception as error:
        return derived, derived, f"memory_workload failed ({explain(error, 120)})"
    sol = counts.get("sol", derived)
    if sol is None:
        return None
    algorithmic = counts.get("algorithmic") or sol + (counts.get("extra") or 0)
    ratio = sol / derived
    indexes = any(spec.dtype.startswith("int") for spec in feed.program.specs)
    # A gather reads only part of its table, and only its author knows how much.
    partial = indexes and sum(output.nbytes for output in feed.types) <= sol < derived
    if 1 / _EQUAL <= ratio <= _EQUAL or partial:
        return sol, algorithmic, None
    corrected = max(algorithmic / ratio if ratio else 0, derived)
    if 1 / _NEAR <= ratio <= _NEAR:
        return derived, corrected, None
    cause = _likely_cause(ratio, feed.program.benchmark.dtype_to_bytes())
    note = (
        f"memory_workload declares {ratio:.2g} times the SOL bytes that the inputs and outputs "
        f"imply, and is corrected: it probably {cause}"
    )
    return derived, corrected, note


def flops_of(program: Program) -> float | None:
    count = program.benchmark.compute_workload()
    if count and not (isinstance(count, Real) and 0 < float(count) < math.inf):
        raise UsageError(f"compute_workload must return a count of operations, not {count!r}")
    return count


def workload(prepared: PreparedCase) -> tuple[Workload, str | None]:
    """The mean over the shapes that the case cycles through, and a note if it was corrected."""
    flops = [n for feed in prepared.feeds if (n := flops_of(feed.program))]
    mean_flops = float(fmean(flops)) if flops else None
    counts = [x for feed in prepared.feeds if (x := _one(prepared, feed))]
    if not counts:
        return Workload(flops=mean_flops), None
    sol, algorithmic, notes = zip(*counts, strict=True)
    return Workload(round(fmean(sol)), round(fmean(algorithmic)), mean_flops), notes[0]


def lookup_note(prepared: PreparedCase) -> str | None:
    """A warning where the derived SOL may count a table that is only indexed."""
    with suppress(Exception):  # Reported when the bytes are counted.
        if "sol" in declared(prepared.program):
            return None
    indices = [spec for spec in prepared.used if spec.dtype.startswith("int")]
    weights = filter(None, map(prepared.framework.type_of, prepared.bound.held_weights))
    tables = [spec for spec in prepared.used if spec.read_share == 1]
    rest = sum(kind.nbytes for kind in [*indices, *prepared.feeds[0].types])
    if indices and any(kind.nbytes > rest for kind in [*tables, *weights]):
        return (
            "SOL counts every input and weight in full, which is too much if the integers only "
            "look rows up; a class can declare its own memory_workload"
        )
    return None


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
