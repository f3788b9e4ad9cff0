"""Chooses the config that a large case is checked at."""

from benchfw._binding.program import Program

#: Elements, in and out, up to which a case is checked as it is although it has a small config.
SMALL = 1 << 19
#: The same for FLOPs.
SMALL_FLOPS = 2e8
#: Finite differences take some twenty passes in float64; above this they move to a smaller config.
MOST_FOR_GRADIENTS = 1 << 22
#: What a check takes for each element, in and out.
BYTES_FOR_VALUES, BYTES_FOR_GRADIENTS = 48, 96


def shrunk(program: Program) -> Program | None:
    """The program with its largest extents halved until it is small, if its config allows that."""
    config, smaller = list(program.case.config), program
    while smaller.elements > SMALL:
        largest = max((value for value in config if type(value) is int), default=0)
        if largest <= 16:
            break
        # Equal values often have to stay equal.
        config = [
            value // 2 if type(value) is int and value == largest else value for value in config
        ]
        try:
            smaller = program.at(config)
        except Exception:  # Not every config is a valid one.
            return None
    return smaller if smaller is not program and smaller.elements <= MOST_FOR_GRADIENTS else None
