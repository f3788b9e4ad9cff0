"""Holds a case against a rival. Its results pass through a file to a worker of that rival's."""

import pickle
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from benchfw._binding.open_case import OpenCase
from benchfw._binding.prepared import PreparedCase
from benchfw._binding.program import CHECKED, Program
from benchfw._core.case import Case
from benchfw._core.dtypes import roundoff
from benchfw._protocol import Checked, Mismatch
from benchfw._verify import randomness, references, structure
from benchfw._verify.check import accept_without_float64, as_checked, is_too_slow_for_float64
from benchfw._verify.judge import Finding, Judge
from benchfw._verify.observation import Observation, rescaled
from benchfw._verify.references import HasState, OwnCode, Unusable
from benchfw.engines._framework import Array, Framework, Survey


def save(
    prepared: PreparedCase, seen: Observation, case: Case, tolerance: float | None, path: str
) -> None:
    draws = randomness.draws_of(prepared, seen) if seen.varies else None
    _store(prepared.program, case, tolerance, seen, draws, path)


def save_first_call(program: Program, opened: OpenCase, tolerance: float | None, path: str) -> None:
    """Save the outputs of a first call, run op by op. Nothing may have called `program` yet."""
    own, inputs = OwnCode(program, opened.framework, None), program.inputs(CHECKED)
    found, framework = own.run([*inputs, *own.weights]), opened.framework
    seen = Observation(
        inputs,
        found,
        cotangents={},
        sources=(),
        weights=(),
        survey=own.survey or Survey(),
        varies=False,
        framework=framework.engine.framework,
        tf32=framework.uses_tf32,
        is_first_call=True,
    )
    _store(program, opened.job.case, tolerance, seen, None, path)


def _store(
    program: Program,
    case: Case,
    tolerance: float | None,
    seen: Observation,
    draws: randomness.Draws | None,
    path: str,
) -> None:
    # What the user's code draws may come from a generator that no seed reaches.
    # A rival also takes the values of the weights that an engine has compiled in.
    own = (i for i, spec in enumerate(program.specs) if spec.redraw or spec in program.constants)
    drawn = {index: seen.inputs[index] for index in own}
    with open(path, "wb") as file:
        seen = replace(seen, inputs=())
        pickle.dump((case, program.case.config, tolerance, seen, drawn, draws), file)


def _inputs(program: Program, seen: Observation, drawn: Mapping[int, Array]) -> list[Array]:
    """The inputs that the stored results were computed from."""
    inputs = program.inputs(CHECKED)
    if seen.is_rescaled:
        inputs = rescaled(program, inputs)
    for index, spec in enumerate(program.specs):
        if index in drawn and drawn[index].shape == spec.shape:
            inputs[index] = drawn[index]
    return inputs


def _counterpart(own: Case, other: Case, checked: tuple[Any, ...]) -> tuple[Any, ...]:
    """Our config at the size that the other was checked at. A raced parameter keeps our value."""
    if own.config == other.config:
        return checked
    theirs, smaller = (
        dict(zip(other.parameters, c, strict=False)) for c in (other.config, checked)
    )
    return tuple(
        smaller.get(name, value) if theirs.get(name) == value else value
        for name, value in zip(own.parameters, own.config, strict=False)
    )


@np.errstate(all="ignore")
def judge(opened: OpenCase, path: str, name: str) -> Checked:
    """Raises `Mismatch` unless the stored results are those of the open case."""
    with open(path, "rb") as file:
        other, checked, tolerance, seen, drawn, draws = pickle.load(file)
    config = _counterpart(opened.job.case, other, checked)
    program = opened.program if config == opened.job.case.config else opened.program.at(config)
    if program.draws_shapes:  # Otherwise the stored config is that of one shape already.
        program = opened.variants_of(program)[0]
    seen = replace(seen, inputs=_inputs(program, seen, drawn))

    def draw() -> randomness.Draws:
        if seen.is_first_call:
            raise Unusable("it is random")
        if draws is None:
            raise Mismatch("the output should be random, but is the same on every call")
        return draws

    if not seen.is_first_call:  # Code may make its weights, or load its kernels, in its first call.
        OwnCode(program, opened.framework, None).call(seen.inputs)
    try:
        plain = Judge(seen, OwnCode(program, opened.framework, None), tolerance)
        narrower = _require_dtypes(plain, opened.framework.engine.framework)
        found = as_checked(_finding(plain, opened.framework, tolerance, draw), name)
    except Unusable as error:
        doubt = f"it could not be held against {name} ({error})"
        return Checked(doubts=(doubt,), rival_has_state=isinstance(error, HasState))
    return found.merged(Checked(inexact=narrower, left_out=tuple(seen.allowance.left_out)))


def _finding(
    plain: Judge, framework: Framework, tolerance: float | None, draw: randomness.Draw
) -> Finding:
    """Judge by the rival in the most precise dtype that agrees. `plain` has its own dtype."""
    seen, program = plain.seen, plain.reference.program
    if is_too_slow_for_float64(seen, program):
        with suppress(Mismatch, Unusable):
            if accept_without_float64(finding := plain.finding(draw), seen):
                return finding
    for reference in references.own_code(program, framework):
        if reference.dtype is None:
            break
        with suppress(Mismatch, Unusable):  # Code may do other things in another dtype.
            return Judge(seen, reference, tolerance).finding(draw)
    return Judge(seen, reference, tolerance).finding(draw)


def _require_dtypes(judge: Judge, framework: str) -> str | None:
    """Returns a sentence if an output is less precise than the rival's."""
    narrower, case = None, references.precision_of(judge.reference.program)
    for pair in judge.pairs:
        got, want = (
            judge.seen.found.results[pair.ours].dtype,
            judge.first.results[pair.theirs].dtype,
        )
        if got and want:
            floats = [case, want] if roundoff(want) else [case]
            structure.require_dtype(pair.name, got, want, floats, judge.seen.framework == framework)
            if roundoff(got) > roundoff(want):
                narrower = f"{pair.name} is {got}, where its rival's is {want}"
    return narrower
