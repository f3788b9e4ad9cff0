"""`--fastest`: the engines, precisions and options that race."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from benchfw._core.case import Case, option_axis
from benchfw._core.precisions import HALVES, NATIVE, PRECISIONS
from benchfw._plan.catalogue import Catalogue
from benchfw._plan.grouping import (
    Group,
    Task,
    Way,
    own_engine,
    selected,
    task_for,
    tasks_of,
    validate_options,
)
from benchfw._plan.request import Request, assignments
from benchfw._protocol import BenchmarkInfo, EngineInfo
from benchfw.engines._engine import ENGINES

#: The options whose values are not the engine's defaults.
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
    """The options that race, with their values. For a plug-in, that is all of its options."""
    if engine.source:
        return engine.options
    return ENGINES.built_in[engine.name]._raced_options(case.device != "cpu", case.mode != "fwd")


def _unusual(engine: EngineInfo, options: Options) -> Options:
    return tuple(sorted(pair for pair in options if pair[1] != engine.options[pair[0]][0]))


def _baseline_options(engine: EngineInfo, request: Request, case: Case) -> Options:
    """The baseline's options: those that were given and do not race, such as `keras`."""
    raced = _raced(engine, case)
    given = ((key, values[0]) for key, values in request.options.items() if key not in raced)
    return _unusual(engine, tuple(pair for pair in given if pair[0] in engine.options))


def _candidates(engine: EngineInfo, request: Request, case: Case) -> list[Candidate]:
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


def races(catalogue: Catalogue, request: Request) -> list[Group]:
    """A group for each case as it stands."""
    chosen, named = selected(catalogue, request)
    engines = [catalogue.engines[name] for name in named or catalogue.engines]
    own = {i.info.name: own_engine(catalogue, i.info, i.info.framework or "torch") for i in chosen}
    used = [*engines, *(catalogue.engines[name] for name in own.values())]
    validate_options(request, used, catalogue)
    groups = []
    for item in chosen:
        info, plain = item.info, replace(item.request, options={}).along(precision=())
        fitting = [engine for engine in engines if named or can_run(engine, info)]
        tasks = tasks_of(
            catalogue, replace(item, request=plain), [catalogue.engines[own[info.name]]]
        )
        groups += [_race_of(catalogue, request, task, fitting) for task in tasks]
    return groups


def can_run(engine: EngineInfo, info: BenchmarkInfo) -> bool:
    return engine.runs_onnx if info.is_onnx_file else info.framework in (None, engine.framework)


def _race_of(
    catalogue: Catalogue, request: Request, own: Task, engines: Sequence[EngineInfo]
) -> Group:
    def task_of(engine: EngineInfo, candidate: Candidate) -> Task:
        options, precision = candidate
        if engine.name == "pt-script":
            options += tuple(request.fuser.items())
        case = replace(own.case, engine=engine.name, options=options, precision=precision)
        is_unasked = precision in HALVES and not request.values("precision")
        return replace(
            task_for(catalogue, case, own.benchmark, engine),
            facts={"min_snr": request.min_snr},
            needs_arithmetic=is_unasked and case.device == "cpu",
        )

    tasks = [
        task_of(own.engine, Candidate(_baseline_options(own.engine, request, own.case), NATIVE))
    ]
    tasks += [task_of(e, each) for e in engines for each in _candidates(e, request, own.case)]
    options = (option_axis(key) for task in tasks for key, _ in task.case.options)
    raced = tuple(dict.fromkeys(["engine", "precision", *options]))
    return Group(tuple({t.case.key: t for t in tasks}.values()), "engine", Way.FASTEST, raced)
