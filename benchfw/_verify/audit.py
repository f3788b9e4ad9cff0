"""Guards that watch the timed call itself, at its full size."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest

import numpy as np

from benchfw._binding.feed import Feed
from benchfw._binding.prepared import PreparedCase
from benchfw._binding.program import CHECKED
from benchfw._core.specs import Tensor, TensorSpec
from benchfw._protocol import Mismatch
from benchfw._sources.optimisers import Optimisers
from benchfw.engines._framework import Array, Framework

Span = tuple[int, int]
#: Above this share of the results' bytes, views spoil the bandwidth.
_VIEW_SHARE = 0.1
#: Above this share of one input's values, denormals get a flag.
_DENORMAL_SHARE = 1e-4


@dataclass(frozen=True)
class Audit:
    """What the guards found."""

    flags: tuple[str, ...]
    notes: tuple[str, ...]
    finite_outputs: bool
    call_us: float
    #: Inputs that only receive an output, as with `out=`.
    buffers: frozenset[TensorSpec]
    #: The indices of the other inputs that a call changes.
    changed: tuple[int, ...]


def _checksum(values: Array) -> int:
    flat = values.ravel(order="K").view(np.uint8)
    whole = flat.size // 8 * 8
    # The sum alone would miss a change of order, or of an even number of signs.
    sample = flat[:: flat.size // 4096 | 1].tobytes() + flat[whole:].tobytes()
    return hash((int(flat[:whole].view(np.uint64).sum()), sample))


def checksums(feed: Feed) -> list[int]:
    """A checksum of each input. Take them before the first call, to see what calls change."""
    framework = feed.framework
    return [_checksum(framework.numpy(x)) if framework.mutable else 0 for x in feed.inputs]


def _overlaps(span: Span | None, others: Sequence[Span | None]) -> bool:
    return span is not None and any(
        span[0] < other[0] + other[1] and other[0] < span[0] + span[1] for other in others if other
    )


def _is_finite(values: Array) -> bool:
    """Masks of -inf count as finite."""
    if values.dtype.kind not in "fc":
        return True
    flat, chunk = values.ravel(order="K"), 1 << 16
    parts = (flat[i : i + chunk] for i in range(0, flat.size, chunk))
    return all(np.isfinite(part).all() or (part.real < np.inf).all() for part in parts)


def has_finite_outputs(prepared: PreparedCase) -> bool:
    outputs, _ = prepared.split(prepared.finish(prepared.calls[0]))
    return all(_is_finite(prepared.framework.stored(y)) for y in outputs)


def _unmoved_share(framework: Framework, results: Sequence[Tensor], sources: list[Span]) -> float:
    """The share of the results' bytes that the call never wrote."""
    unmoved = total = 0
    written: set[Span] = set()
    for result in results:
        kind, span = framework.type_of(result), framework.span(result)
        size = kind.nbytes if kind else 0
        total += size
        if span is None:
            continue
        if span in written or _overlaps(span, sources):
            unmoved += size
        else:
            unmoved += max(size - span[1], 0)  # A broadcast view.
            written.add(span)
    return unmoved / max(total, 1)


def _require_afresh(prepared: PreparedCase, first: Sequence[Tensor], sources: list[Span]) -> float:
    """Call again while the first outputs are alive, and return how long that took."""
    framework = prepared.framework
    # Under CUDA graphs, each call makes the outputs of those before it unreadable.
    earlier = [framework.span(y) for y in first]
    start = time.perf_counter()
    latest = second = prepared.split(prepared.finish(prepared.calls[0]))[0]
    elapsed = (time.perf_counter() - start) * 1e6
    spans = [framework.span(y) for y in second]
    for index, (old, new, span) in enumerate(zip(first, second, spans, strict=False)):
        if _overlaps(span, sources) or not (old is new or _overlaps(span, [earlier[index]])):
            continue
        # The same memory twice is honest if the call writes it again.
        if framework.mutable:
            framework.overwrite(latest[index])
            spoiled = _checksum(framework.stored(latest[index]))
            latest = prepared.split(prepared.finish(prepared.calls[0]))[0]
            if _checksum(framework.stored(latest[index])) != spoiled:
                continue
        raise Mismatch("the output is not computed afresh: each call returns a stored result")
    return elapsed


def _is_only_written(prepared: PreparedCase, index: int) -> bool:
    """Whether the outputs are the same whatever that input holds."""
    inputs = prepared.program.inputs(CHECKED)

    def results(held: Array) -> list[int]:
        found = prepared.evaluate([*inputs[:index], held, *inputs[index + 1 :]])
        return [_checksum(y) for y in found.outputs]

    given = inputs[index]
    try:
        first = results(given)
        return all(results(np.full_like(given, value)) == first for value in (0, 1))
    except Exception:  # It refuses those values, so it reads them.
        return False


def _denormal_share(prepared: PreparedCase) -> float:
    framework, feed = prepared.framework, prepared.feeds[0]
    given = [
        x
        for x, spec in zip(feed.inputs, prepared.program.specs, strict=True)
        if spec.data is not None or abs(spec.scale) < 1e-30
    ]
    shares = [0.0]
    for tensor in [*given, *prepared.bound.held_weights]:
        values = framework.numpy(tensor)
        # CPUs widen float16 before they compute, so its denormals cost nothing.
        if values.dtype in (np.float32, np.float64) and values.size:
            small = np.abs(values) < np.finfo(values.dtype).smallest_normal
            shares.append(np.count_nonzero(small & (values != 0)) / values.size)
    return max(shares)


def audit(prepared: PreparedCase, before: Sequence[int], skip_repeat: bool) -> Audit:
    """Run the guards. `before` has the inputs' checksums from before the first call.

    Raises `Mismatch` if the call returns a stored result. `skip_repeat` leaves out that guard,
    which takes another call, and a further pass over the inputs for their checksums.
    """
    framework, feed = prepared.framework, prepared.feeds[0]
    flags, notes = [], []
    # Changes can cancel, as two negations do, so one call is watched on its own as well.
    lately = before if skip_repeat else checksums(feed)
    start = time.perf_counter()
    outputs, gradients = prepared.split(prepared.finish(prepared.calls[0]))
    call_us = (time.perf_counter() - start) * 1e6
    gradients = [g for g in gradients if g is not None]

    changed = [len(set(sums)) > 1 for sums in zip(before, lately, checksums(feed), strict=True)]
    spans = [framework.span(x) for x in [*feed.inputs, *feed.cotangents]]
    returned = [framework.span(y) for y in outputs]
    # An optimiser has no input that is only written, and testing each would take three steps.
    candidates = [] if isinstance(prepared.program.assembly, Optimisers) else prepared.program.specs
    buffers = frozenset(
        spec
        for index, spec in enumerate(candidates)
        if changed[index] and spans[index] in returned and _is_only_written(prepared, index)
    )
    mutated = [i for i, s in enumerate(prepared.program.specs) if changed[i] and s not in buffers]
    if mutated:
        flags.append("mutates-inputs")
    sources = [span for span in spans if span]
    # An output that is written into an input's memory is no view.
    unwritten = [span for span, moved in zip_longest(spans, changed) if span and not moved]
    if _unmoved_share(framework, [*outputs, *gradients], unwritten) > _VIEW_SHARE:
        flags.append("view")

    finite = all(_is_finite(framework.stored(y)) for y in outputs)
    if not (finite and all(_is_finite(framework.numpy(g)) for g in gradients)):
        flags.append("non-finite")
    if (share := _denormal_share(prepared)) > _DENORMAL_SHARE:
        flags.append("denormals")
        notes.append(f"{share * 100:.2g}% of an input's values are denormal")
    del gradients
    if not skip_repeat:
        call_us = min(call_us, _require_afresh(prepared, outputs, sources))
    return Audit(tuple(flags), tuple(notes), finite, call_us, buffers, tuple(mutated))
