"""Turns a request into cases, and cases into the groups that are measured together."""

import importlib.util
import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import Any

from benchfw._core.axes import one_of, parse_device
from benchfw._core.case import AXES, ENGINE_PRECISION, SETTINGS, Case, option_axis, spell
from benchfw._core.credentials import masked
from benchfw._core.dtypes import roundoff
from benchfw._core.errors import UsageError, unknown
from benchfw._core.parsing import check_count, parse_value
from benchfw._plan.catalogue import Catalogue
from benchfw._plan.request import Request, assignments
from benchfw._plan.selection import Selected, select
from benchfw._protocol import (
    BenchmarkInfo,
    Capture,
    Checked,
    EngineInfo,
    Examined,
    Rewrite,
    Role,
    Tree,
    UsedFiles,
)
from benchfw.engines._engine import FRAMEWORKS
from benchfw.engines._framework import FORWARD_ONLY, ONNX_ENGINES_ONLY
from benchfw.engines._onnx.base import EXPORTER_PACKAGES

#: Options that the built-in engines gained after the second release, so a plug-in may have its own
#: of the same name.
_LATER_OPTIONS = {"freeze", "channels_last"}


@dataclass(frozen=True)
class Task:
    """A case, and where its benchmark and its engine come from."""

    case: Case
    benchmark: BenchmarkInfo
    engine: EngineInfo
    #: The frameworks that the benchmark's and the engine's files import.
    imports: tuple[str, ...] = ()
    #: The same case of the benchmark whose results this one must give.
    rival: "Task | None" = None
    #: A `--baseline` to suggest, in case it is meant to give other results than its rival.
    other_baseline: str | None = None
    #: The user has named this value of a race as the baseline, so its results count as right.
    is_trusted: bool = False
    role: Role | None = None
    #: Of a model's whole pass: as `Job.step`, and the rows that are timed inside it.
    step: str | None = None
    capture: Capture | None = field(default=None, compare=False)
    #: Why it is listed and not run.
    skip: str | None = None
    #: Fields of its record that the plan already knows.
    facts: Mapping[str, Any] = field(default_factory=dict, hash=False)
    tree: Tree | None = None
    #: Flags of its row that the plan already knows.
    flags: tuple[str, ...] = ()
    #: Under `--watch`: its last right version, which is timed beside it.
    previous: "Task | None" = None
    #: If set, it is not checked and this is the outcome, such as what was found for a previous
    #: version when that was saved.
    checked: Checked | None = None
    tries_hard_inputs: bool = False
    #: Is told which of the user's files its examination has used so far.
    on_files: Callable[[UsedFiles], None] | None = field(default=None, compare=False)
    #: Under `--fastest` and `--why`: the folder that keeps its compiled code from stage to stage,
    #: and what its heat has found.
    cache: str | None = None
    from_heat: Examined | None = field(default=None, compare=False)
    #: Nobody has asked for its half precision, so it is left out on a CPU that only emulates that.
    needs_arithmetic: bool = False
    rewrite: Rewrite | None = None

    @property
    def has_heat(self) -> bool:
        """Whether it is one of several ways to run a case, which begin with a heat."""
        return self.cache is not None

    @property
    def min_snr(self) -> float | None:
        """None unless it is a candidate of `--fastest`."""
        return self.facts.get("min_snr")


class Way(Enum):
    """How a group is measured."""

    #: Its tasks take turns, and are compared if there are several.
    TIMED = auto()
    #: Those that differ only on the `tuned` axes race, and their winners are compared.
    RACED = auto()
    #: On ordinary and on hard inputs, without a time.
    CHECKED = auto()
    #: The first task is a case as it stands, and the others race to run that faster.
    FASTEST = auto()


@dataclass(frozen=True)
class Group:
    """One case, or the sides of a comparison along `axis` with the baseline first."""

    tasks: tuple[Task, ...]
    axis: str | None = None
    way: Way = Way.TIMED
    tuned: tuple[str, ...] = ()
    #: The share of the default seconds that its cases get. With 0, each gets one process.
    time_factor: float = 1

    @property
    def contests(self) -> list[list[Task]]:
        found: dict[object, list[Task]] = {}
        for task in self.tasks:
            found.setdefault(
                task.case.apart_from(self.tuned) if self.tuned else id(task), []
            ).append(task)
        return list(found.values())


def count_comparisons(groups: Sequence[Group]) -> int:
    raced = sum(max(len(g.contests) - 1, 1) for g in groups if g.way is Way.RACED and g.tuned)
    # The winner with the same results, and the one within the loss.
    raced += 2 * sum(group.way is Way.FASTEST for group in groups)
    others = (task for group in groups if not group.tuned for task in group.tasks[1:])
    pairs = sum(task.previous is not None for group in groups for task in group.tasks)
    return max(1, raced + pairs + sum(not task.skip for task in others))


def is_installed(engine: EngineInfo) -> bool:
    exporter = EXPORTER_PACKAGES if engine.runs_onnx else ()
    modules = (engine.framework, *engine.packages, *exporter)
    return all(importlib.util.find_spec(name.partition(".")[0]) for name in modules)


def engine_for_onnx(catalogue: Catalogue) -> str:
    """The one that runs an ONNX file unless another is asked for."""
    runtimes = [engine for engine in catalogue.engines.values() if engine.runs_onnx]
    return next(filter(is_installed, runtimes), runtimes[0]).name


def _engines(catalogue: Catalogue, request: Request) -> list[str]:
    names: list[str] = []
    for name in map(one_of("engine", [*catalogue.engines, "all"]), request.engines):
        installed = (
            engine.name
            for engine in catalogue.engines.values()
            if request.axes.get("python") or is_installed(engine)
        )
        names += installed if name == "all" else [name]
    return list(dict.fromkeys(names))


def validate_options(request: Request, engines: Sequence[EngineInfo], catalogue: Catalogue) -> None:
    for key, values in request.options.items():
        takers = [engine for engine in engines if key in engine.options]
        others = [engine.name for engine in catalogue.engines.values() if key in engine.options]
        if not takers and others:
            raise UsageError(f"the option {key} needs one of these engines: {', '.join(others)}")
        if not takers:
            keys = (key for engine in catalogue.engines.values() for key in engine.options)
            raise unknown("engine option", key, keys)
        for engine, value in itertools.product(takers, values):
            one_of(f"value of {key}", engine.options[key])(value)


def _settings(chosen: Selected) -> dict[str, Sequence[Any]]:
    """The values to run on each axis but the engine."""
    defaults = {name: axis.defaults or [getattr(Case, name)] for name, axis in AXES.items()}
    defaults["dtype"] = [chosen.info.default_dtype]
    if chosen.info.is_onnx_file or chosen.request.is_for_fastest:
        defaults["mode"] = ["fwd"]
    del defaults["engine"]
    return {name: chosen.request.values(name) or usual for name, usual in defaults.items()}


def tasks_of(
    catalogue: Catalogue, chosen: Selected, engines: Sequence[EngineInfo]
) -> Iterator[Task]:
    info, request = chosen.info, chosen.request
    ways = [
        (engine, options + tuple(request.fuser.items() if engine.name == "pt-script" else ()))
        for engine in engines
        for options in assignments(
            {k: v for k, v in request.options.items() if k in engine.options}
        )
    ]
    # In the order of `Case.axes`, so that the table's last columns change fastest.
    values = _settings(chosen)
    columns = {name: values.pop(name) for name in SETTINGS if name in values}
    columns |= {"env": request.environments, **values}
    for config, *chosen_values, (engine, options) in itertools.product(
        chosen.configs(), *columns.values(), ways
    ):
        own: dict[str, Any] = dict(zip(columns, chosen_values, strict=True))
        own["device"], threads = parse_device(own["device"])
        own["threads"] = threads or own["threads"]
        names = (*info.parameters, *(f"arg{i}" for i in range(len(info.parameters), len(config))))
        case = Case(
            info.name,
            config,
            names[: len(config)],
            info.family,
            engine.name,
            options=options,
            **own,
        )
        yield task_for(catalogue, case, info, engine)


def task_for(catalogue: Catalogue, case: Case, info: BenchmarkInfo, engine: EngineInfo) -> Task:
    sources = [source for source in (info.source, engine.source) if source]
    imports = dict.fromkeys(name for source in sources for name in catalogue.imports[source])
    name, path = info.registered_as or info.name, dict(case.env).get("PYTHONPATH")
    if digest := catalogue.digests.get((info.source, name, path)):
        info = replace(info, digest=digest)
    tree = catalogue.trees.get((case.revision or "", case.env))
    return Task(case, info, engine, tuple(imports), skip=_why_not(case, info, engine), tree=tree)


def _why_not(case: Case, info: BenchmarkInfo, engine: EngineInfo) -> str | None:
    """What a worker would say too, after seconds of importing."""
    if info.is_onnx_file and not engine.runs_onnx:
        return ONNX_ENGINES_ONLY
    if case.is_lossy and case.precision not in engine.precisions:
        return f"{engine.name} has no means of its own to compute in {case.precision}"
    return FORWARD_ONLY.format(engine.name) if engine.runs_onnx and case.mode != "fwd" else None


def _with_rivals(
    catalogue: Catalogue, group: Group, firsts: Mapping[str | None, BenchmarkInfo]
) -> Group:
    """Give each task its rival: the task whose results it must match.

    Along the benchmark axis, that is the baseline. Otherwise it is the first benchmark of the
    task's set of rivals. That first benchmark is itself checked against the baseline's revision or
    build, or else against the first value of its race.
    """
    starters = {id(task): contest[0] for contest in group.contests for task in contest}

    def with_rival(task: Task) -> Task:
        own = task.benchmark
        if group.axis == "benchmark":
            first = group.tasks[0]
            if "dtype" in group.tuned:  # Results are comparable only within one.
                first = next(each for each in group.tasks if each.case.dtype == task.case.dtype)
            return task if task is first else replace(task, rival=first)
        info = firsts[own.rivals] if own.rivals else own
        if info.name == own.name:
            is_other_code = group.axis == "revision" or task.tree != group.tasks[0].tree
            first = group.tasks[0] if is_other_code else starters[id(task)]
            comparable = first is not task and first.case.dtype == task.case.dtype
            return replace(task, rival=first) if comparable else task
        engine, case = task.engine, replace(task.case, benchmark=info.name)
        if info.framework in FRAMEWORKS and info.framework != engine.framework:
            engine = catalogue.engines[FRAMEWORKS[info.framework].default_engine]
            case = replace(case, engine=engine.name, options=())
        return replace(task, rival=task_for(catalogue, case, info, engine))

    return replace(group, tasks=tuple(map(with_rival, group.tasks)))


def _most_cases(chosen: Selected, engines: int) -> int:
    request = chosen.request
    lists = [*_settings(chosen).values(), *request.options.values(), *request.env.values()]
    return chosen.most_configs() * engines * math.prod(len(values) or 1 for values in lists)


def _rivals(chosen: Sequence[Selected]) -> list[list[Selected]]:
    """Each set of expressions or functions that take the same inputs, and then all the rest."""
    sets: dict[str | None, list[Selected]] = {}
    for item in chosen:
        sets.setdefault(item.info.rivals, []).append(item)
    several = [key for key, items in sets.items() if key and len({i.info.name for i in items}) > 1]
    return [*(sets[key] for key in several), [i for i in chosen if i.info.rivals not in several]]


def _with_rivals_dtype(chosen: Sequence[Selected]) -> list[Selected]:
    """On inputs of whole numbers, a function with no weights to be seen takes its rivals' dtype."""
    infos = (item.info for item in reversed(chosen) if item.info.rivals)
    floats = {info.rivals: info.default_dtype for info in infos if roundoff(info.default_dtype)}

    def with_dtype(info: BenchmarkInfo) -> BenchmarkInfo:
        if roundoff(info.default_dtype) or info.rivals not in floats:
            return info
        return replace(info, default_dtype=floats[info.rivals])

    return [replace(item, info=with_dtype(item.info)) for item in chosen]


def _baseline(request: Request, engines: Sequence[str]) -> tuple[str, str] | None:
    """The axis to compare along and the baseline's value, as `Case.axes` spells them."""
    options = {option_axis(key): values for key, values in request.options.items()}
    if request.baseline is None:
        implied = {name: request.values(name) for name, axis in AXES.items() if axis.compared}
        implied |= {"engine": list(engines)}
        lists = {**implied, **request.env, **options}
        return next(((axis, v[0]) for axis, v in lists.items() if len(set(v)) > 1), None)
    axis, value = request.baseline
    if axis in ("expr", "benchmark"):
        return "benchmark", value.strip()
    if axis == "device":
        return axis, parse_device(value)[0]
    if value in options.get(option_axis(axis), ()):
        return option_axis(axis), value
    if axis in AXES:
        with suppress(UsageError):  # The error that follows lists the run's own values.
            return axis, spell(AXES[axis].read(value))
    if axis in request.env:
        return axis, masked(axis, value)
    return axis, value if axis in options else spell(parse_value(value))


def _grouped(
    tasks: Sequence[Task], axis: str, value: str, request: Request, loose: set[str]
) -> list[Group]:
    """`loose` are the axes that may also differ within a comparison."""
    sides: dict[tuple[tuple[str, str], ...], list[tuple[str | None, Task]]] = {}
    names: dict[str, None] = {}
    for task in tasks:
        axes = task.case.axes()
        names |= dict.fromkeys(axes)
        own = task.case.precision if axis == ENGINE_PRECISION else axes.get(axis)
        sides.setdefault(task.case.apart_from({axis, *loose}), []).append((own, task))
    if axis not in names:
        raise unknown("axis", axis, names)
    present = dict.fromkeys(own for group in sides.values() for own, _ in group if own is not None)
    if value not in present:
        raise UsageError(
            f"the baseline {axis}={value} is not in this run, where {axis} is "
            + ", ".join(list(present)[:12])
        )
    groups, way = [], Way.RACED if request.best else Way.TIMED
    for group in sides.values():
        ordered = tuple(task for _, task in sorted(group, key=lambda side: side[0] != value))
        if len(group) > 1 and any(own == value for own, _ in group):
            groups.append(Group(ordered, axis, way, request.best))
        elif len(group) > 1 and request.best:
            groups.append(Group(ordered, request.best[0], way, request.best))
        else:
            groups += [Group((task,)) for task in ordered]
    if request.baseline and all(group.axis is None for group in groups):
        raise UsageError(f"nothing to compare with {axis}={value}: no case differs in {axis} alone")
    return groups


def selected(catalogue: Catalogue, request: Request) -> tuple[list[Selected], list[str]]:
    """The benchmarks, and the engines that are named."""
    chosen, named = _with_rivals_dtype(select(catalogue, request)), _engines(catalogue, request)
    check_count(sum(_most_cases(item, len(named) or 1) for item in chosen), "this request")
    return chosen, named


def _with_plug_ins_options(catalogue: Catalogue, named: Sequence[str]) -> Catalogue:
    """Hide the built-in engines' `_LATER_OPTIONS` that a named plug-in also has."""
    engines = dict(catalogue.engines)
    taken = {k for n in named if engines[n].source for k in engines[n].options} & _LATER_OPTIONS
    for name, engine in engines.items() if taken else ():
        if not engine.source:
            options = {key: values for key, values in engine.options.items() if key not in taken}
            engines[name] = replace(engine, options=options)
    return replace(catalogue, engines=engines)


def plan(catalogue: Catalogue, request: Request) -> list[Group]:
    chosen, named = selected(catalogue, request)
    catalogue = _with_plug_ins_options(catalogue, named)
    *rivals, others = [chosen] if request.baseline else _rivals(chosen)
    parts = [(items, ("benchmark", items[0].info.name)) for items in rivals]
    groups = [
        group
        for items, baseline in [*parts, (others, _baseline(request, named))]
        if items
        for group in _compared(catalogue, request, items, named, baseline)
    ]
    _require_races(groups, request)
    used = {task.engine.name: task.engine for group in groups for task in group.tasks}
    validate_options(request, list(used.values()), catalogue)
    firsts = {item.info.rivals: item.info for item in reversed(chosen)}
    if request.baseline and request.baseline[0] in request.best:
        groups = list(map(_trusting_baseline, groups))
    if not request.same_values:
        return groups
    if rivals and (other := _baseline(request, named)):
        groups = [_with_other_baseline(group, "=".join(other)) for group in groups]
    return [_with_rivals(catalogue, group, firsts) for group in groups]


def own_engine(catalogue: Catalogue, info: BenchmarkInfo, framework: str) -> str:
    if framework not in FRAMEWORKS:
        raise unknown("framework", framework, FRAMEWORKS)
    return engine_for_onnx(catalogue) if info.is_onnx_file else FRAMEWORKS[framework].default_engine


def _with_other_baseline(group: Group, baseline: str) -> Group:
    return replace(group, tasks=tuple(replace(t, other_baseline=baseline) for t in group.tasks))


def _trusting_baseline(group: Group) -> Group:
    baseline, *others = group.tasks
    return replace(group, tasks=(replace(baseline, is_trusted=True), *others))


def _without_ignored_values(tasks: Iterable[Task], raced: Sequence[str]) -> list[Task]:
    """A benchmark that ignores a raced parameter runs at its first value alone."""
    kept: dict[object, Task] = {}
    for task in tasks:
        idle = [name for name in task.benchmark.ignored if name in raced]
        kept.setdefault(task.case.apart_from(idle) if idle else task.case.key, task)
    return list(kept.values())


def _require_races(groups: Sequence[Group], request: Request) -> None:
    cases = [task.case.axes() for group in groups for task in group.tasks]
    for name in request.best:
        if len(values := {axes[name] for axes in cases if name in axes}) == 0:
            raise unknown("parameter", name, (key for axes in cases for key in axes))
        if len(values) == 1:
            raise UsageError(f"--best needs several values of {name}, as in --set {name}=16,32,64")


def _compared(
    catalogue: Catalogue,
    request: Request,
    chosen: Sequence[Selected],
    named: Sequence[str],
    baseline: tuple[str, str] | None,
) -> list[Group]:
    axis = baseline[0] if baseline else None

    # Code that names a framework runs on it by default, and takes its portable rivals along.
    frameworks = {item.info.framework for item in chosen} - {None}
    shared = next(iter(frameworks)) if axis == "benchmark" and len(frameworks) == 1 else None
    # Rivals that are written in different frameworks can only meet across engines.
    apart = axis == "benchmark" and len(frameworks) > 1

    def engines_of(info: BenchmarkInfo) -> list[EngineInfo]:
        usual = own_engine(catalogue, info, info.framework or shared or "torch")
        engines = [catalogue.engines[name] for name in named or [usual]]
        own = [engine for engine in engines if engine.framework == info.framework]
        return own if apart and own else engines

    used = list({e.name: e for item in chosen for e in engines_of(item.info)}.values())
    every = (task for item in chosen for task in tasks_of(catalogue, item, engines_of(item.info)))
    tasks = _without_ignored_values({task.case.key: task for task in every}.values(), request.best)
    if baseline is None and request.best:
        values = (task.case.axes().get(request.best[0]) for task in tasks)
        baseline = next(((request.best[0], value) for value in values if value), None)
    if baseline is None:
        return [Group((task,)) for task in tasks]
    if axis == "precision" and baseline[1] in request.values(axis):
        has_namesake = any(task.case.has_own_precision for task in tasks)
        baseline = (ENGINE_PRECISION, baseline[1]) if has_namesake else baseline
    loose = set(request.best)
    if axis == "engine":
        lacking = (key for key in request.options if any(key not in e.options for e in used))
        loose |= set(map(option_axis, lacking))
        loose |= set(request.fuser)
    if axis == "benchmark" and (apart or not named):
        loose |= {"engine", *(option_axis(key) for key in request.options if len(used) > 1)}
    is_one_set = chosen[0].info.rivals and len({item.info.rivals for item in chosen}) == 1
    if axis == "benchmark" and is_one_set and not request.values("dtype"):
        loose.add("dtype")  # Their weights may differ in it.
    return _grouped(tasks, *baseline, request, loose)
