"""A benchmark's `reference` hook as a judge: how far its results' form must be the code's."""

from dataclasses import replace

from benchfw._core.dtypes import roundoff
from benchfw._protocol import HOOK, Checked, Mismatch
from benchfw._verify import references, structure
from benchfw._verify.judge import Judge
from benchfw._verify.observation import Observation
from benchfw._verify.references import OnNumPy


def judge_of(seen: Observation, hook: OnNumPy, tolerance: float | None) -> tuple[Judge, Checked]:
    """A judge for the hook, with any notes and doubts on its shapes and dtypes.

    Raises `Mismatch` and `Unusable`.

    A portable `forward` defines the op, so there the hook need only give its values.
    """
    try:
        judge = Judge(seen, hook, tolerance)
        if _has_axis_of_the_list(judge):
            hook.form = seen.found.results
            judge = Judge(seen, hook, tolerance)
        _require_axes(judge)
        return judge, _require_dtypes(judge)
    except Mismatch as other_form:
        if not references.is_portable(hook.program):
            raise
        hook.form = seen.found.results
        note = f"the hook confirms its values alone: {other_form}"
        return Judge(seen, hook, tolerance), Checked(notes=(note,))


def _shapes(judge: Judge) -> list[tuple[tuple[int, ...], tuple[int, ...]]]:
    got, want = judge.seen.found.results, judge.first.results
    return [(got[pair.ours].values.shape, want[pair.theirs].values.shape) for pair in judge.pairs]


def _has_axis_of_the_list(judge: Judge) -> bool:
    """tensorexpr's hooks hand NumPy the list `self.inputs`, which it takes for an axis."""
    inputs = getattr(judge.reference.program.benchmark, "inputs", None)
    is_one = isinstance(inputs, list | tuple) and len(inputs) == 1
    return is_one and all(want == (1, *got) for got, want in _shapes(judge))


def _require_axes(judge: Judge) -> None:
    """Require the same axes of size 1. `Judge` compares other shapes, which rounding may decide."""
    for pair in judge.pairs:
        got = judge.seen.found.results[pair.ours].values
        want = judge.first.results[pair.theirs].values
        if got.squeeze().shape == want.squeeze().shape:
            structure.require_shape(pair.name, got, want)


def _require_dtypes(judge: Judge) -> Checked:
    """Require the dtypes that the hook implies.

    A hook runs in float64, so a float64 result alone says nothing. It asks for float64 only if it
    also returns that for float32 inputs.
    """
    program, seen, said = judge.reference.program, judge.seen, Checked()
    own = {spec.dtype for spec in program.specs if roundoff(spec.dtype)}
    own.add(references.precision_of(program))
    usual = {"float32", *own}  # Sums and losses of half precision are often float32.
    for pair in judge.pairs:
        got, want = seen.found.results[pair.ours], judge.first.results[pair.theirs]
        if not (got.dtype and want.dtype):
            continue
        floats = set(usual)
        if got.dtype == "float32" and roundoff(got.dtype) < min(map(roundoff, own)):
            sentence = f"{pair.name} is float32, unlike the inputs"
            reduces = any(got.values.size < x.size for x in seen.inputs)
            if reduces or want.dtype == "float32":
                said = replace(said, notes=(*said.notes, sentence))
            else:
                doubt = f"{sentence}; if that is meant, have the hook cast to it"
                said = replace(said, doubts=(*said.doubts, doubt))
        if 0 < roundoff(got.dtype) < min(map(roundoff, usual)):
            narrow = OnNumPy(program, HOOK, "float32").run(seen.inputs)
            floats |= {d for d in [narrow.results[pair.theirs].dtype] if d and roundoff(d)}
        try:
            structure.require_dtype(pair.name, got.dtype, want.dtype, floats, exactly=False)
        except Mismatch as other:
            raise Mismatch(f"{other}; if that is meant, have the hook cast to it") from None
    return said
