"""Code that returns nothing has its results in the inputs that it changes."""

from collections.abc import Sequence

from benchfw._binding.binding import Binding
from benchfw._binding.program import TIMED, Program
from benchfw.engines._framework import Framework, flatten


def find_results(programs: Sequence[Program], framework: Framework) -> None:
    """Set their `results_in`, by a call of the first."""
    if not framework.mutable or programs[0].backward:
        return
    # Use ordinary inputs: hard ones may equal what the code writes, which would hide the change.
    plain = programs[0]
    plain = Program(plain.cls, plain.case, plain.seed, plain.threads, is_users=plain.is_users)
    inputs = list(map(framework.tensor, plain.inputs(TIMED), plain.specs))
    before = [framework.numpy(x).tobytes() for x in inputs]
    if any(map(framework.type_of, flatten(Binding(plain, framework).eager(inputs)()))):
        return
    after = (framework.numpy(x).tobytes() for x in inputs)
    changed = tuple(i for i, pair in enumerate(zip(before, after, strict=True)) if len({*pair}) > 1)
    for program in programs:
        program.results_in = changed
