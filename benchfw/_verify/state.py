"""Guards against a call whose result depends on the calls before it."""

import itertools
import sys
import time
from collections.abc import Sequence
from functools import cache
from types import FrameType
from typing import Any

import numpy as np

from benchfw._binding import values
from benchfw._binding.prepared import PreparedCase
from benchfw._binding.program import CHECKED, TIMED, UNSEEN, Program
from benchfw._core.dtypes import with_tf32
from benchfw._core.errors import is_users_file
from benchfw._protocol import Expected, Mismatch
from benchfw._verify import closeness
from benchfw._verify.references import precision_of
from benchfw.engines._framework import Array, Call

_SAMPLE = 4096
#: How often a second call on the same values must run less code than the first. Code that takes a
#: random path next to never does so every time.
_TURNS = 16


def _samples(prepared: PreparedCase, call: Call) -> list[Array]:
    outputs, gradients = prepared.split(prepared.finish(call))
    arrays = (prepared.framework.stored(y) for y in [*outputs, *gradients] if y is not None)
    return [closeness.sample(y, _SAMPLE) for y in arrays]


def expectation(prepared: PreparedCase) -> Expected | None:
    """What the call gives on the check's inputs in new tensors, if it gives the same twice."""
    inputs = prepared.program.inputs(CHECKED)
    first, second = (_samples(prepared, prepared.call_on(inputs)) for _ in range(2))
    samples = tuple(tuple(y.tolist()) for y in first)
    return Expected(samples) if closeness.identical(first, second) else None


def _refilled(prepared: PreparedCase, inputs: Sequence[Array]) -> Call:
    """The timed call with other values in its own buffers or, failing that, in new ones."""
    feed = prepared.feeds[0]
    if not all(feed.refill(index, x) for index, x in enumerate(inputs)):
        return prepared.call_on(inputs)
    return prepared.step.bind(feed.inputs, prepared.seeded_cotangents(inputs))


@np.errstate(all="ignore")
def difference(prepared: PreparedCase, expected: Expected) -> str | None:
    """How the timed call now differs from what was expected, if it does."""
    inputs = prepared.program.inputs(CHECKED)
    # A few random values may have agreed twice by chance, and then they will again.
    for _ in range(64 if prepared.program.elements < _SAMPLE else 1):
        found = _samples(prepared, _refilled(prepared, inputs))
        if (sentence := _difference(prepared, found, expected)) is None:
            break
    return sentence


def _difference(prepared: PreparedCase, found: Sequence[Array], expected: Expected) -> str | None:
    if list(map(len, found)) != list(map(len, expected.samples)):
        return "its results have other shapes"
    # An engine may have optimised the code meanwhile, which then rounds otherwise.
    dtype = with_tf32(precision_of(prepared.program), prepared.framework.uses_tf32)
    allowed = 4 * closeness.tolerance(dtype, prepared.program.elements)
    for got, sample in zip(found, expected.samples, strict=True):
        want = np.array(sample, got.dtype)
        errors = closeness.errors(got, want, np.inf, in_domain=False)
        bound = allowed * closeness.largest(want) if got.dtype.kind in "fc" else 0.0
        share = np.mean(errors > bound)
        if got.size and share > 0.01:
            return f"{share:.0%} of a result's elements are wrong"
    return None


def require_no_memory(prepared: PreparedCase, expected: Expected) -> None:
    """Raises `Mismatch` if the call remembers a result, by its inputs' identity or values."""
    timed = prepared.program.inputs(TIMED)
    prepared.finish(_refilled(prepared, timed))
    if found := difference(prepared, expected):
        raise Mismatch(f"it remembers a result: with new values in the same buffers, {found}")
    turns = (_unseen(prepared.program, turn) for turn in range(_TURNS))
    if all(_instructions(prepared, inputs) > _instructions(prepared, inputs) for inputs in turns):
        raise Mismatch(
            "it remembers a result: it runs less of its code on values that it has just seen"
        )
    _refilled(prepared, timed)


def _unseen(program: Program, turn: int) -> list[Array]:
    """Values that no call has had."""
    return [
        program.values(spec, TIMED, skip=turn + 1)
        if values.is_large(spec)
        else program.values(spec, UNSEEN + turn)
        for spec in program.specs
    ]


def _instructions(prepared: PreparedCase, inputs: Sequence[Array]) -> int:
    """How much of the user's own Python code a call runs."""
    call, count = _refilled(prepared, inputs), itertools.count()

    def step(frame: FrameType, event: str, argument: object) -> Any:
        next(count)
        return step

    def enter(frame: FrameType, event: str, argument: object) -> Any:
        if not _is_users(frame.f_code.co_filename):
            return None
        frame.f_trace_opcodes = True
        return step

    outer = sys.gettrace()
    sys.settrace(enter)
    try:
        prepared.finish(call)
    finally:
        sys.settrace(outer)
    return next(count)


@cache
def _is_users(file: str) -> bool:
    return is_users_file(file) or file.startswith(("<stdin", "<ipython", "<string"))


def require_finished(prepared: PreparedCase) -> None:
    """Raises `Mismatch` if results still change after the call has returned."""
    framework = prepared.framework
    call = prepared.call_on(prepared.program.inputs(CHECKED))
    outputs = prepared.split(prepared.finish(call))[0]
    early = [closeness.sample(framework.stored(y), _SAMPLE) for y in outputs]
    time.sleep(0.03)
    late = [closeness.sample(framework.stored(y), _SAMPLE) for y in outputs]
    if not closeness.identical(early, late):
        raise Mismatch(
            "the output still changes after the call has returned, so the work is not all timed; "
            "wait for it in forward"
        )
