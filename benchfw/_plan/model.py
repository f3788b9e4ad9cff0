"""A model's groups: the whole pass, and then each of its ops on every setting."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from benchfw._core.case import AXES, Case, spell
from benchfw._core.dtypes import roundoff
from benchfw._core.errors import Notify, UsageError, unknown
from benchfw._plan.catalogue import Catalogue
from benchfw._plan.grouping import Group, Task, plan
from benchfw._plan.request import Request
from benchfw._plan.selection import Selected
from benchfw._protocol import BenchmarkInfo, Capture, CapturedOp, Role, Source, SourceKind
from benchfw._results.kinds import without_page_faults
from benchfw._results.model import OWN_ENGINE, WHOLE
from benchfw._sources import describe

#: The smallest ops are not measured, as long as together they stay within this share.
MINOR_SHARE = 0.02
#: An op with this share of the pass gets the usual time, and a smaller one less in proportion.
_MAJOR_SHARE = 1 / 3
_MINOR = f"it is among the ops that together make the last {MINOR_SHARE:.0%} of the pass"


def plans_of(
    catalogue: Catalogue, request: Request, info: BenchmarkInfo, notify: Notify
) -> list["ModelPlan"]:
    """One for each size that is asked for."""
    if info.framework not in (None, "torch"):
        raise UsageError(f"a model is PyTorch code, and {info.name} calls {info.framework}")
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
        configs = Selected(replace(info, configs=info.configs[:1]), request).configs()
        if len(info.configs) > 1:
            first = ",".join(map(spell, configs[0]))
            notify(f"taking {info.name} at {first}; --config gives another")
    title = info.family if info.name == WHOLE else info.name
    varying = [index for index, own in enumerate(zip(*configs, strict=False)) if len(set(own)) > 1]
    plans = []
    for config in configs:
        size = (f"{n}={spell(config[i])}" for i, n in enumerate(info.parameters) if i in varying)
        own = replace(info, configs=(tuple(config),))
        plans.append(ModelPlan(catalogue, request, own, " ".join([title, *size])))
    return plans


class ModelPlan:
    """Plans one model at one size. Its own setting is `pt` and each other axis's first value.

    Revisions are compared by their whole pass, and each has its own ops.
    """

    def __init__(
        self, catalogue: Catalogue, request: Request, info: BenchmarkInfo, title: str
    ) -> None:
        """`title` is the family of all its cases, which ties each op to its size."""
        self.revisions: Sequence[str | None] = request.values("revision") or [None]
        self.modes: Sequence[str] = request.values("mode") or ["fwd"]
        if "bwd" in self.modes:
            raise UsageError("a model runs in mode fwd or both; bwd is for single ops")
        dtype = info.default_dtype if roundoff(info.default_dtype) else "float32"
        request = request.along(
            engine=[OWN_ENGINE, *request.engines], dtype=request.values("dtype") or [dtype]
        )
        lists = {name: request.values(name) for name in AXES if name not in ("mode", "revision")}
        compared = ((name, spell(values[0])) for name, values in lists.items() if len(values) > 1)
        usual, given = next(compared, None), request.baseline
        self._request = replace(
            request, names=(), sets={}, configs=(), baseline=given or usual, same_values=False
        )
        of_ops = usual if given is None or given[0] == "revision" else given
        self._for_ops = replace(self._request, baseline=of_ops).along(revision=())
        # An op alone takes page faults that it does not take in the pass, by the heap's layout.
        cases = [Case(WHOLE, device=device) for device in request.values("device") or ["cpu"]]
        if not request.values("allocator") and all(without_page_faults(c) != c for c in cases):
            self._for_ops = self._for_ops.along(allocator=["reuse"])
        self._catalogue, self._info, self._title = catalogue, info, title

    def _groups(self, request: Request, info: BenchmarkInfo, mode: str) -> list[Group]:
        imports = {info.source: ()} if info.source else {}
        catalogue = Catalogue(
            {info.name: info},
            self._catalogue.engines,
            imports | self._catalogue.imports,
            trees=self._catalogue.trees,
        )
        return plan(catalogue, replace(request, exact=[info.name]).along(mode=[mode]))

    def whole(self, mode: str, imports: Sequence[str] = ()) -> list[Group]:
        """On PyTorch's engines. `imports` are modules that its workers should start with."""

        def renamed(task: Task) -> Task:
            case = replace(task.case, benchmark=WHOLE, family=self._title)
            return replace(task, case=case, imports=(*task.imports, *imports), role=Role.MODEL)

        groups = []
        for group in self._groups(self._request, self._info, mode):
            tasks = tuple(renamed(task) for task in group.tasks if task.engine.framework == "torch")
            groups += [Group(tasks, group.axis if len(tasks) > 1 else None)] * bool(tasks)
        return groups

    def own_task(self, mode: str, revision: str | None) -> Task:
        tasks = (task for group in self.whole(mode) for task in group.tasks)
        return next(t for t in tasks if (t.case.engine, t.case.revision) == (OWN_ENGINE, revision))

    def ops(self, capture: Capture, mode: str, revision: str | None) -> list[Group]:
        """The largest first. Those that are not measured have their groups too, as skipped ones."""
        ops = sorted(capture.ops, key=lambda op: op.share)
        minor, total = set(), 0.0
        for op in (op for op in ops if not op.obstacle):
            if (total := total + op.share) <= MINOR_SHARE:
                minor.add(op.name)
        return [
            replace(
                _with_tasks(group, partial(_as_part, op, op.name in minor, revision)),
                patience=min(op.share / _MAJOR_SHARE, 1),
            )
            for op in reversed(ops)
            for group in self.alone(op, mode)
        ]

    def alone(self, op: CapturedOp, mode: str) -> list[Group]:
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
            framework="torch",
            digest=describe.digest(source.content),
            source=source,
        )
        groups = self._groups(self._for_ops, info, mode)
        return [_with_tasks(group, partial(_as_op, op)) for group in groups]


def _with_tasks(group: Group, change: Callable[[Task], Task]) -> Group:
    return replace(group, tasks=tuple(map(change, group.tasks)))


def _as_op(op: CapturedOp, task: Task) -> Task:
    skip = op.obstacle and f"cannot be replayed: {op.obstacle}"
    if not (skip or op.portable or task.engine.framework == "torch"):
        skip = "no portable op does this, so it runs as PyTorch code, on PyTorch's engines only"
    return replace(task, role=Role.OP, skip=skip)


def _as_part(op: CapturedOp, minor: bool, revision: str | None, task: Task) -> Task:
    facts: dict[str, object] = {"calls": op.calls, "model_share": op.share, "minor": minor}
    facts |= {"arguments": op.arguments, "modules": op.modules}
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
