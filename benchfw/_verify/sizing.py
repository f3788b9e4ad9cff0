"""Chooses the size that a case is checked at."""

from contextlib import suppress

from benchfw._binding.program import Program
from benchfw._protocol import Extents
from benchfw._verify.workload import flops_of

#: Elements, in and out, up to which a case is checked as it is although it has a small config.
SMALL = 1 << 19
#: The same for FLOPs.
SMALL_FLOPS = 2e8
#: The bytes that a check needs for each element of inputs and outputs: without gradients, and with
#: them.
BYTES_FOR_VALUES, BYTES_FOR_GRADIENTS = 56, 120


def looks_small(program: Program) -> bool:
    """Whether it is small by its inputs and its FLOPs, which are known without a call."""
    return program.elements <= SMALL and (flops_of(program) or 0) <= SMALL_FLOPS


def extents(program: Program) -> Extents:
    if not looks_small(program):
        program = smaller(program) or program
    config, dimensions = program.case.config, []
    for index, value in enumerate(config):
        with suppress(Exception):  # Not every config is a valid one.
            if type(value) is int and value > 0:
                other = program.at([*config[:index], 2 * value, *config[index + 1 :]])
                pairs = zip(other.specs, program.specs, strict=False)
                if any(a.shape != b.shape for a, b in pairs):
                    dimensions.append(index)
    return Extents(config, tuple(dimensions))


def smaller(program: Program) -> Program | None:
    """The program at its `small_config`, or else with its largest extents halved."""
    config = program.benchmark.small_config()
    if config is None:
        return _shrunk(program)
    small = program.at(config)
    return small if small.elements < program.elements else None


def _shrunk(program: Program) -> Program | None:
    config, shrunk = list(program.case.config), program
    while shrunk.elements > SMALL:
        largest = max((value for value in config if type(value) is int), default=0)
        if largest <= 16:
            break
        # Equal values often have to stay equal.
        config = [
            value // 2 if type(value) is int and value == largest else value for value in config
        ]
        try:
            shrunk = program.at(config)
        except Exception:  # Not every config is a valid one.
            return None
    return shrunk if shrunk.elements < program.elements else None
