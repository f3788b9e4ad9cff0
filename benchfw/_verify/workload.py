"""Bytes and FLOPs per call: what the benchmark declares, held against what its tensors imply."""

import math
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from numbers import Real
from statistics import fmean
from typing import Any, NamedTuple

from benchfw._binding.feed import Feed
from benchfw._binding.prepared import PreparedCase
from benchfw._binding.program import Program
from benchfw._core.dtypes import ITEMSIZE, real_dtype
from benchfw._core.errors import UsageError, explain
from benchfw._core.specs import Tensor, TensorSpec
from benchfw._results.records import Traffic, Workload
from benchfw._sources.frameworks import framework_of
from benchfw._sources.holdings import Holdings
from benchfw._verify.counting import needed_by_gradients
from benchfw.engines._ledger import OUTSIDE, Work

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
    gaps: Mapping[str, str]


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


def declares_totals(program: Program) -> bool:
    with suppress(Exception):  # Reported when the bytes are counted.
        return bool(flops_of(program)) or "sol" in declared(program)
    return False


def _sol(inputs: Sequence[TensorSpec], outputs: float, cotangents: float, backward: bool) -> float:
    """Inputs read and outputs written once; in `both`, also cotangents and gradients."""
    total = sum(spec.nbytes * spec.read_share for spec in inputs) + outputs
    if backward:
        total += cotangents + sum(spec.nbytes for spec in inputs if spec.requires_grad)
    return total


class Tally:
    """The counts of one of the shapes that a case cycles through."""

    def __init__(
        self,
        prepared: PreparedCase,
        feed: Feed,
        work: Work | None = None,
        held: Holdings | None = None,
    ) -> None:
        """`work` is what a call was seen to do. Without it, every tensor counts in full.

        `held` is given for any code but the catalogue's, which declares all that it does.
        """
        self._prepared, self._feed, self._work, self._held = prepared, feed, work, held
        self._program = feed.program

    @property
    def _unseen(self) -> list[str]:
        """What it runs that could not be watched."""
        if self._held is None:
            return []
        return sorted(self._work.opaque) if self._work else ["its code"]

    @property
    def _was_watched(self) -> bool:
        """Whether all of the call's reads were seen."""
        return self._work is not None and OUTSIDE not in self._work.opaque

    def _held_sizes(self) -> list[int]:
        """The sizes in bytes of the arrays that the code holds beside its inputs."""
        if self._held is None:
            return [self._size([weight]) for weight in self._prepared.bound.held_weights]
        inputs = self._prepared.program.held
        return [_stored_bytes(x) for x in self._held.arrays if id(x) not in inputs]

    def _read(self, among: Collection[TensorSpec]) -> float:
        """The bytes read from weights and from the inputs `among`, given as the first shape's."""
        prepared, seen = self._prepared, self._work.inputs if self._work else {}
        pairs = enumerate(zip(self._program.specs, prepared.program.specs, strict=True))
        inputs = sum(
            seen.get(index, spec.nbytes) if spec.read_share == 1 else spec.nbytes * spec.read_share
            for index, (spec, first) in pairs
            if first in among
        )
        held = self._work.held if self._work else 0
        return inputs + (held if self._was_watched else max(held, sum(self._held_sizes())))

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

    def _written(self) -> int:
        written = self._work.written if self._work else 0
        return (
            written if self._was_watched else max(written, sum(y.nbytes for y in self._feed.types))
        )

    def derived_sol(self) -> float:
        return self._read(self._prepared.used) + self._written() + self._of_gradients()

    def traffic(self, changed: Collection[int]) -> Traffic:
        """The kind that most of its bytes belong to. Each byte written pairs with one read."""
        written = self._written() + self._of_gradients() / 2
        updated = min(sum(self._program.specs[index].nbytes for index in changed), written)
        parts = {Traffic.COPY: 2 * (written - updated), Traffic.UPDATE: 2 * updated}
        parts[Traffic.READ] = self.derived_sol() - 2 * written
        return max(parts, key=parts.__getitem__)

    def of_whole_call(self) -> Bytes | None:
        derived, program = self.derived_sol(), self._program
        try:
            counts = declared(program)
        except Exception as error:
            return derived, derived, f"memory_workload failed ({explain(error, 120)})"
        sol = counts.get("sol", derived)
        if sol is None or (self._sealed and "sol" not in counts):
            return None
        algorithmic = counts.get("algorithmic") or sol + (counts.get("extra") or 0)
        ratio = sol / derived
        indexes = any(spec.dtype.startswith("int") for spec in program.specs)
        # An author may count a row once for each time that it is looked up, or know of more.
        whole = Tally(self._prepared, self._feed).derived_sol()
        partial = indexes and sum(y.nbytes for y in self._feed.types) <= sol < whole / _EQUAL
        if 1 / _EQUAL <= ratio <= _EQUAL or partial or self._sealed:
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
            if own:
                extra -= own - (counts.get("sol") or own)
            else:
                extra -= counts.get("extra") or 0
        return sol, max(sol, self._of_gradients() + extra), whole[2]

    @property
    def _sealed(self) -> list[str]:
        """The objects that it may read any amount from."""
        return self._held.sealed if self._held and not self._was_watched else []

    def flops(self) -> dict[str, float] | None:
        """The FLOPs by the dtype that they are done in. None if they are unknown."""
        program, work = self._program, self._work
        seen: dict[str, float] = defaultdict(float)
        if work and not self._unseen:
            for flops in (
                work.backward_flops,
                {} if program.backward_alone else work.forward_flops,
            ):
                for dtype, count in flops.items():
                    seen[dtype] += count
        if (declared := flops_of(program)) is None:
            return None if self._unseen else {d: count for d, count in seen.items() if count}
        if declared and program.backward_alone:
            declared -= flops_of(program.at(mode="fwd")) or 0
        shares = seen if any(seen.values()) else {real_dtype(program.case.dtype): 1.0}
        return {d: declared * n / sum(shares.values()) for d, n in shares.items() if n and declared}

    def gaps(self) -> dict[str, str]:
        """Under "bytes" and "flops": why they are not known, and what to declare."""
        gaps = {}
        if self._sealed and self.of_whole_call() is None:
            gaps["bytes"] = (
                f"no bandwidth: what its {self._sealed[0]} reads cannot be seen; a class can "
                "declare that in memory_workload"
            )
        elif self._held and self._counts_tables_in_full():
            gaps["bytes"] = (
                "no share of the limit, since SOL is an upper bound: it counts a tensor in full "
                "that the integers may only look rows up in; a class can declare its own "
                "memory_workload"
            )
        if self.flops() is None:
            gaps["flops"] = (
                f"no share of the limit: the FLOPs of {', '.join(self._unseen)} cannot be seen; a "
                "class can declare them in compute_workload, as 0 if it has no products"
            )
        return gaps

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
        tables += [] if self._was_watched else self._held_sizes()
        rest = sum(kind.nbytes for kind in [*indices, *self._feed.types])
        return bool(indices) and max(tables, default=0) > rest


def _stored_bytes(array: Any) -> int:
    """The bytes that an array of any library takes as it is stored."""
    if framework_of(array) == "torch":
        from benchfw.engines._torch.counting import stored_parts

        return sum(part.numel() * part.element_size() for part in stored_parts(array))
    return math.prod(array.shape) * ITEMSIZE.get(getattr(array.dtype, "name", array.dtype), 1)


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


def workload(
    prepared: PreparedCase,
    works: Sequence[Work | None] | None = None,
    held: Holdings | None = None,
    changed: Collection[int] = (),
) -> Counts:
    """The mean over the shapes that the case cycles through. `works` has one for each.

    `changed` are the indices of the inputs that a call updates in place.
    """
    pairs = zip(prepared.feeds, works or [None] * len(prepared.feeds), strict=True)
    tallies = [Tally(prepared, *pair, held) for pair in pairs]
    gaps, flops = tallies[0].gaps(), [tally.flops() or {} for tally in tallies]
    by_dtype = {dtype: fmean(each.get(dtype, 0) for each in flops) for dtype in flops[0]}
    mean = Workload(
        flops=sum(by_dtype.values()) or None,
        flops_by_dtype=by_dtype,
        unknown=tuple(gaps),
        traffic=tallies[0].traffic(changed),
    )
    needed = needed_by_gradients(prepared) if prepared.program.backward_alone else None
    found = (t.of_whole_call() if needed is None else t.of_backward_pass(needed) for t in tallies)
    if not (counts := list(filter(None, found))):
        return Counts(mean, None, {"bytes": gaps["bytes"]} if "bytes" in gaps else {})
    sol, algorithmic, corrections = zip(*counts, strict=True)
    mean = replace(mean, sol=round(fmean(sol)), algorithmic=round(fmean(algorithmic)))
    return Counts(mean, corrections[0], gaps)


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
