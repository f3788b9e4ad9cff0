"""What the code under test did on the check's inputs, as plain data that a reference can judge."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from time import perf_counter

import numpy as np

from benchfw._binding import values
from benchfw._binding.binding import Binding
from benchfw._binding.prepared import PreparedCase
from benchfw._binding.program import CHECKED, TIMED, Program
from benchfw._binding.results import Values
from benchfw._core.dtypes import roundoff
from benchfw._verify import closeness
from benchfw._verify.allowance import RARE_RANDOMNESS, Allowance
from benchfw.engines._framework import Array, Survey


@dataclass(frozen=True)
class Observation:
    """One call's inputs and results."""

    inputs: Sequence[Array]
    found: Values
    #: The cotangents, by the index of their result. There are none in mode `fwd`.
    cotangents: dict[int, Array]
    #: For each gradient, the name of its input or weight.
    sources: Sequence[str]
    #: The values of the trainable weights, whose gradients come last.
    weights: Sequence[Array]
    survey: Survey
    #: Whether another call on the same inputs gave other results.
    varies: bool
    framework: str
    tf32: bool = False
    #: Whether `inputs` are the `rescaled` ones.
    is_rescaled: bool = False
    #: Whether the code had not been called before.
    is_first_call: bool = False
    #: What a call takes at most.
    seconds: float = 0.0
    allowance: Allowance = field(default_factory=Allowance)
    #: False where the size of its error is known already, or is not shown.
    needs_error: bool = True


def observe(prepared: PreparedCase, allowance: Allowance) -> Observation:
    """Call the code that is timed, on other values than it was traced with."""
    program, framework = prepared.program, prepared.framework
    for _ in range(framework.warm_up_calls - 1):  # The engine may still change the code.
        prepared.finish(prepared.calls[0])
    inputs = program.inputs(CHECKED)
    weights = [np.array(framework.numpy(weight)) for weight in prepared.bound.weights]
    call, start = prepared.call_on(inputs), perf_counter()
    first = prepared.on_host(prepared.finish(call))
    seconds = min(perf_counter() - start, prepared.first_call_us / 1e6)
    del call
    if is_rescaled := _ignores_fixed_inputs(prepared, inputs, first):
        inputs = rescaled(program, inputs)
        first = prepared.evaluate(inputs)
    found, cotangents = (
        _with_gradients(prepared, inputs, first) if program.backward else (first, {})
    )
    # A dropout of one element agrees half of the time by chance.
    calls = allowance.count(RARE_RANDOMNESS, 24 if program.elements < 64 else 1, 1, seconds)
    others = [found] if program.backward else []
    others += [prepared.evaluate(inputs) for _ in range(calls - len(others))]
    varies = any(not closeness.identical(first.outputs, other.outputs) for other in others)
    sources = [name for name, spec in program.named().items() if spec.requires_grad]
    sources += [f"weights[{index}]" for index in range(len(weights))]
    return Observation(
        inputs,
        found,
        cotangents,
        sources,
        weights,
        _survey(prepared, inputs),
        varies,
        framework.engine.framework,
        framework.uses_tf32,
        is_rescaled,
        seconds=seconds,
        allowance=allowance,
        needs_error=program.hard is None,
    )


def rescaled(program: Program, inputs: Sequence[Array]) -> list[Array]:
    """Other values, with the same zeros, signs and order. Masks and indices stay."""
    return [
        values.rounded(x * 0.75, spec.dtype) if values.has_fractions(x) else x
        for x, spec in zip(inputs, program.specs, strict=True)
    ]


def _ignores_fixed_inputs(prepared: PreparedCase, inputs: Sequence[Array], first: Values) -> bool:
    """Given arrays are the same in every draw, so on them a stored result would look right."""
    program = prepared.program
    floats = [(x, s) for x, s in zip(inputs, program.specs, strict=True) if values.has_fractions(x)]
    if not (program.is_users and floats) or any(spec.data is None for _, spec in floats):
        return False
    if not all(closeness.identical([x], [program.values(spec, TIMED)]) for x, spec in floats):
        return False
    with suppress(Exception):  # Code may refuse other values, and then it reads them.
        other = prepared.evaluate(rescaled(program, inputs))
        return closeness.identical(first.outputs, other.outputs)
    return False


def _with_gradients(
    prepared: PreparedCase, inputs: Sequence[Array], first: Values
) -> tuple[Values, dict[int, Array]]:
    random = np.random.default_rng(prepared.program.seed)
    floats = {index: y for index, y in enumerate(first.results) if y.is_differentiable}
    wanted = {index: _cotangent(y.values, random) for index, y in floats.items()}
    # A float16 parameter's gradient sums many cotangents, and can overflow.
    for scale in (1, 2**-6, 2**-12) if prepared.program.case.dtype == "float16" else (1,):
        rounded = {i: values.rounded(c * scale, str(floats[i].dtype)) for i, c in wanted.items()}
        found = prepared.evaluate(inputs, list(rounded.values()))
        if all(g is None or np.isfinite(g).all() for g in found.gradients):
            break
    return found, rounded


def _cotangent(y: Array, random: np.random.Generator) -> Array:
    """A random cotangent for `y`.

    It has a mean and correlates with `y`. Otherwise terms that are missing from a normalisation's
    gradient would average out.
    """
    if y.dtype.kind == "c":
        return _cotangent(y.real, random) + 1j * _cotangent(y.imag, random)
    usable = np.abs(y) <= np.float64(closeness.largest(y))
    ordinary = np.where(usable, y, 0).astype(np.promote_types(y.dtype, np.float32))
    ordinary /= closeness.rms(ordinary) or 1
    drawn = random.standard_normal(y.shape, np.float32) + 0.5 + 0.5 * np.clip(ordinary, -4, 4)
    # Beside a value of this size, no slope can be told from rounding.
    return np.where(np.abs(y) <= np.float64(1e12), drawn, 0) if not usable.all() else drawn


def _survey(prepared: PreparedCase, inputs: Sequence[Array]) -> Survey:
    if not prepared.program.is_users:
        return Survey()
    framework = prepared.framework.eager()
    with suppress(Exception):  # Not all that an engine compiles also runs op by op.
        bound = Binding(prepared.program, framework)
        held = [np.array(framework.numpy(weight)) for weight in bound.held_weights]
        with bound.as_reference(None, held, 0):
            if prepared.bound.kernels:  # The timed case holds its kernels in another order.
                return framework.survey(bound, list(map(framework.tensor, inputs, bound.specs)))
            return framework.survey(bound, prepared.tensors(inputs))
    return Survey()


def lowest_precision(seen: Observation, than: str) -> str | None:
    """The least precise dtype that the code works in, if that is less precise than `than`."""
    dtypes = [*seen.survey.dtypes, *(y.dtype for y in seen.found.results if y.dtype)]
    return max((d for d in dtypes if roundoff(d) > roundoff(than)), key=roundoff, default=None)
