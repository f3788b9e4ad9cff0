"""A model's groups: the whole pass, and then each of its ops on every setting."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial

from benchfw._core.case import AXES, Case, spell
from benchfw._core.dtypes import roundoff
from benchfw._core.errors import Notify, UsageError, unknown
from benchfw._core.precisions import NATIVE
from benchfw._plan.candidates import races
from benchfw._plan.catalogue import Catalogue
from benchfw._plan.grouping import Group, Task, Way, engine_for_onnx, plan
from benchfw._plan.model_options import ModelOptions
from benchfw._plan.request import Request
from benchfw._plan.selection import Selected
from benchfw._protocol import (
    BenchmarkInfo,
    Capture,
    CapturedOp,
    EngineInfo,
    Role,
    Source,
    SourceKind,
)
from benchfw._results.kinds import without_page_faults
from benchfw._results.model import OWN_ENGINES, WHOLE
from benchfw._results.records import Phase
from benchfw._sources import describe
from benchfw.engines._engine import FRAMEWORKS
from benchfw.engines._framework import ONNX_ENGINES_ONLY

#: The smallest ops are not measured, as long as together they stay within this share.
MINOR_SHARE = 0.02
#: Where settings are compared, an op with this share of the pass gets the usual time, and a smaller
#: one less in proportion.
_MAJOR_SHARE = 1 / 3
_MINOR = f"it was among the ops that made the last {MINOR_SHARE:.0%} of the pass that was captured"


def plans_of(
    catalogue: Catalogue,
    request: Request,
    info: BenchmarkInfo,
    options: ModelOptions,
    notify: Notify,
) -> list["ModelPlan"]:
    """One for each size that is asked for."""
    if info.framework not in (None, *OWN_ENGINES):
        raise UsageError(
            f"a model is PyTorch or Keras code, and {info.name} calls {info.framework}; "
            "benchfw.run times it whole"
        )
    if options.optimizer and info.framework == "tensorflow":
        raise UsageError("--optimizer is for PyTorch models; --mode=both takes Keras's gradients")
    if info.is_onnx_file and (options.decode or options.optimizer):
        flag = "--decode" if options.decode else "--optimizer"
        raise UsageError(f"{flag} is for PyTorch models, and this is an ONNX file")
    if stray := [name for name in request.sets if name not in info.parameters]:
        raise unknown("parameter", stray[0], info.parameters)
    if request.baseline and request.baseline[0] in set(info.parameters) - set(AXES):
        raise UsageError(
            f"a model's sizes each get a table and are not compared, so --baseline cannot name "
            f"{request.baseline[0]}; to compare whole passes, give the file to benchfw --load"
        )
    configs = Selected(info, request).configs()
    if len(configs) > 1 and not request.configs:
        # Of its own default configs, only the first is taken.
        count = len(configs)
        configs = Selected(replace(info, configs=info.configs[:1]), request).configs()
        if len(configs) < count:
            first = ",".join(map(spell, configs[0]))
            notify(f"taking {info.name} at {first}; --config gives another")
    title = info.family if info.name == WHOLE else info.name
    varying = [index for index, own in enumerate(zip(*configs, strict=False)) if len(set(own)) > 1]
    plans = []
    for config in configs:
        size = (f"{n}={spell(config[i])}" for i, n in enumerate(info.parameters) if i in varying)
        own = replace(info, configs=(tuple(config),))
        plans.append(ModelPlan(catalogue, request, own, " ".join([title, *size]), options))
    return plans


def allocator_for_ops(request: Request) -> str | None:
    """An op alone takes page faults that it does not take in the pass, by the heap's layout."""
    cases = [Case(WHOLE, device=device) for device in request.values("device") or ["cpu"]]
    if not request.values("allocator") and all(without_page_faults(c) != c for c in cases):
        return "reuse"
    return None


class ModelPlan:
    """Plans one model at one size. Its own setting is eager, with each axis's first value.

    Revisions are compared by their whole pass, and each has its own ops.
    """

    def __init__(
        self,
        catalogue: Catalogue,
        request: Request,
        info: BenchmarkInfo,
        title: str,
        options: ModelOptions,
    ) -> None:
        """`title` is the family of all its cases, which ties each op to its size."""
        self.revisions: Sequence[str | None] = request.values("revision") or [None]
        self.modes = _modes(request, options)
        self._framework = info.framework or "torch"
        self._own_engine = OWN_ENGINES[self._framework]
        if info.is_onnx_file:
            asked = request.along(engine=()) if request.is_for_fastest else request
            self._own_engine = _runtime(catalogue, asked)
        #: The step whose ops are ranked, if it is no plain pass: decoding, or an optimiser's name.
        self._step = Phase.DECODE if options.decode else options.optimizer
        dtype = info.default_dtype if roundoff(info.default_dtype) else "float32"
        request = request.along(dtype=request.values("dtype") or [dtype])
        if not request.is_for_fastest:  # `--fastest` adds the model's own setting itself.
            request = request.along(
                engine=[self._own_engine, *request.engines],
                precision=[NATIVE, *request.values("precision")],
            )
        lists = {name: request.values(name) for name in AXES if name not in ("mode", "revision")}
        compared = [(name, spell(values[0])) for name, values in lists.items() if len(values) > 1]
        usual, given = next(iter(compared), None), request.baseline
        self._request = replace(
            request, names=(), sets={}, configs=(), baseline=given or usual, same_values=False
        )
        # What a precision loses shows only in the whole pass.
        wanted = filter(None, [given, *compared])
        of_ops = next((each for each in wanted if each[0] not in ("revision", "precision")), None)
        self._for_ops = replace(self._request, baseline=of_ops).along(revision=(), precision=())
        if (allocator := allocator_for_ops(request)) and not info.is_onnx_file:
            self._for_ops = self._for_ops.along(allocator=[allocator])
        self._catalogue, self._info, self._title = catalogue, info, title

    def _groups(self, request: Request, info: BenchmarkInfo, mode: str) -> list[Group]:
        imports = {info.source: ()} if info.source else {}
        catalogue = Catalogue(
            {info.name: info},
            self._catalogue.engines,
            imports | self._catalogue.imports,
            trees=self._catalogue.trees,
        )
        request = replace(request, exact=[info.name]).along(mode=[mode])
        return (races if request.is_for_fastest else plan)(catalogue, request)

    def whole(self, mode: str, captures: Mapping[str | None, Capture]) -> list[Group]:
        """The whole pass's groups, on its framework's engines. `captures` are by revision."""
        steps = [Phase.PREFILL, Phase.DECODE] if self._step == Phase.DECODE else [self._step]
        imports = dict.fromkeys(name for each in captures.values() for name in each.imports)

        def with_capture(own: Mapping[Case, Capture], task: Task) -> Task:
            return replace(task, imports=(*task.imports, *imports), capture=own.get(task.case))

        own = {self.own_task(mode, name).case: capture for name, capture in captures.items()}
        groups = (group for step in steps for group in self._passes(mode, step))
        return [_with_tasks(group, partial(with_capture, own)) for group in groups]

    def _passes(self, mode: str, step: str | None) -> list[Group]:
        groups = []
        for group in self._groups(self._request, self._info, mode):
            is_race = group.way is Way.FASTEST  # Every engine that is named for one gets a row.
            own = (task for task in group.tasks if is_race or self._runs_whole(task.engine))
            if tasks := tuple(_as_pass(task, self._title, step) for task in own):
                is_compared = len(tasks) > 1 or is_race
                groups.append(replace(group, tasks=tasks, axis=group.axis if is_compared else None))
        return groups

    def _runs_whole(self, engine: EngineInfo) -> bool:
        return engine.runs_onnx if self._info.is_onnx_file else engine.framework == self._framework

    def own_task(self, mode: str, revision: str | None) -> Task:
        tasks = (task for group in self._passes(mode, self._step) for task in group.tasks)
        wanted = self._own_engine, revision, NATIVE
        return next(
            t for t in tasks if (t.case.engine, t.case.revision, t.case.precision) == wanted
        )

    def ops(self, capture: Capture, revision: str | None) -> list[Group]:
        """The ops' groups, the largest first. An op that is not measured gets a skipped one."""
        ops = sorted(capture.ops, key=lambda op: op.share)
        minor, total = set(), 0.0
        for op in (op for op in ops if not op.obstacle):
            if (total := total + op.share) <= MINOR_SHARE:
                minor.add(op.name)
        groups = []
        for op in reversed(ops):
            phase = Phase.DECODE if self._step == Phase.DECODE else op.phase
            as_part = partial(_as_part, replace(op, phase=phase), op.name in minor, revision)
            for group in self.alone(op):
                # Its rank comes from the pass, so only a comparison needs many processes.
                time_factor = min(op.share / _MAJOR_SHARE, 1) if group.axis else 0
                groups.append(replace(_with_tasks(group, as_part), time_factor=time_factor))
        return groups

    def alone(self, op: CapturedOp) -> list[Group]:
        """An op as an ordinary benchmark."""
        source = Source(SourceKind.FILE, f"{op.name}.py", op.code.encode())
        info = BenchmarkInfo(
            name=op.name,
            family=self._title,
            summary="",
            parameters=tuple(op.parameters),
            defaults=(),
            variadic=False,
            configs=(tuple(op.parameters.values()),),
            default_dtype=self._request.values("dtype")[0],
            framework=self._framework,
            digest=describe.digest(source.content),
            source=source,
        )
        groups = self._groups(self._for_ops, info, op.mode)
        if self._info.is_onnx_file:  # Another runtime has other nodes.
            groups = [Group(groups[0].tasks[:1])]
        return [_with_tasks(group, partial(_as_op, op)) for group in groups]


def _runtime(catalogue: Catalogue, request: Request) -> str:
    """The engine whose nodes of an ONNX file are ranked: the baseline."""
    axis, value = request.baseline or ("", "")
    names = [value, *request.engines] if axis == "engine" else request.engines
    asked = [catalogue.engines[name] for name in names if name in catalogue.engines]
    if not all(engine.runs_onnx for engine in asked):
        raise UsageError(ONNX_ENGINES_ONLY)
    return asked[0].name if asked else engine_for_onnx(catalogue)


def _modes(request: Request, options: ModelOptions) -> Sequence[str]:
    modes = request.values("mode") or ["fwd"]
    if "bwd" in modes:
        raise UsageError("a model runs in mode fwd or both; bwd is for single ops")
    if options.decode and "both" in modes:
        raise UsageError("--decode takes no gradients, so it runs in mode fwd only")
    # A training step takes its gradients itself.
    return ["fwd"] if options.optimizer else modes


def _as_pass(task: Task, title: str, step: str | None) -> Task:
    case, facts = replace(task.case, benchmark=WHOLE, family=title), dict(task.facts)
    if step:
        name = "phase" if isinstance(step, Phase) else "optimizer"
        parameters = (*case.parameters[: len(case.config)], name)
        case = replace(case, config=(*case.config, str(step)), parameters=parameters)
    if isinstance(step, Phase):
        facts["phase"] = step
    return replace(task, case=case, role=Role.MODEL, step=step, facts=facts)


def _with_tasks(group: Group, change: Callable[[Task], Task]) -> Group:
    return replace(group, tasks=tuple(map(change, group.tasks)))


def _as_op(op: CapturedOp, task: Task) -> Task:
    skip = f"cannot be replayed: {op.obstacle}" if op.obstacle else None
    if not (skip or op.portable or task.engine.framework == task.benchmark.framework):
        title = FRAMEWORKS[task.benchmark.framework or ""].title
        skip = f"no portable op does this, so it runs as {title} code, on {title}'s engines only"
    return replace(task, role=Role.OP, skip=skip or task.skip)


def _as_part(op: CapturedOp, minor: bool, revision: str | None, task: Task) -> Task:
    facts: dict[str, object] = {"calls": op.calls, "model_share": op.share, "minor": minor}
    facts |= {"arguments": op.arguments, "modules": op.modules, "phase": op.phase}
    case = replace(task.case, revision=revision)
    return replace(task, case=case, skip=_MINOR if minor else task.skip, facts=facts)


def with_distinct_keys(groups: Sequence[Group]) -> list[Group]:
    """An op that a model has at several of its sizes gets a number after its name."""
    sizes: dict[str, dict[str, int]] = {}

    def numbered(task: Task) -> Task:
        # Whatever the revision, so that it has one name in all.
        numbers = sizes.setdefault(replace(task.case, revision=None).key, {})
        if (number := numbers.setdefault(task.case.family, len(numbers) + 1)) == 1:
            return task
        return replace(task, case=replace(task.case, benchmark=f"{task.case.benchmark}.{number}"))

    return [_with_tasks(group, numbered) for group in groups]
