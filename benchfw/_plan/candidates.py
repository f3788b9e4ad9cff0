"""`--fastest`: the options and precisions that each engine races in."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from benchfw._core.case import Case
from benchfw._core.precisions import HALVES, NATIVE, PRECISIONS
from benchfw._plan.request import Request, assignments
from benchfw._protocol import EngineInfo
from benchfw.engines._engine import ENGINES

#: Those that are not the engine's default.
Options = tuple[tuple[str, str], ...]
#: What Linux calls a CPU's arithmetic in each half precision. Without it, that is emulated.
ARITHMETIC = {
    "bfloat16": ("avx512_bf16", "amx_bf16", "bf16"),
    "float16": ("avx512_fp16", "amx_fp16", "asimdhp"),
}


class Candidate(NamedTuple):
    options: Options
    precision: str


def _raced(engine: EngineInfo, case: Case) -> Mapping[str, Sequence[str]]:
    """A plug-in races in all of its options."""
    if engine.source:
        return engine.options
    return ENGINES.built_in[engine.name]._raced_options(case.device != "cpu", case.mode != "fwd")


def _unusual(engine: EngineInfo, options: Options) -> Options:
    return tuple(sorted(pair for pair in options if pair[1] != engine.options[pair[0]][0]))


def as_it_stands(engine: EngineInfo, request: Request, case: Case) -> Options:
    """The baseline has only those of the given options that are no way to speed, as `keras`."""
    raced = _raced(engine, case)
    given = ((key, values[0]) for key, values in request.options.items() if key not in raced)
    return _unusual(engine, tuple(pair for pair in given if pair[0] in engine.options))


def candidates(engine: EngineInfo, request: Request, case: Case) -> list[Candidate]:
    """What the request gives on an axis takes the place of the engine's own values."""
    given = {key: values for key, values in request.options.items() if key in engine.options}
    usual = PRECISIONS if case.mode == "fwd" else (NATIVE, *HALVES)
    # A pair that the user has named gets a row, which says why it cannot run.
    is_named = bool(request.engines and request.values("precision"))
    every = [
        Candidate(_unusual(engine, options), precision)
        for precision in request.values("precision") or usual
        if precision == NATIVE or precision in engine.precisions or is_named
        for options in assignments({**_raced(engine, case), **given})
    ]
    if engine.source:
        return every

    def is_needless(candidate: Candidate) -> bool:
        own = ENGINES.built_in[engine.name](dict(candidate.options))
        better = (tuple(each.items()) for each in own._better_options(candidate.precision))
        return any((_unusual(engine, each), candidate.precision) in every for each in better)

    return [candidate for candidate in every if not is_needless(candidate)]
