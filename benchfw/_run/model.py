"""A run of `benchfw model`: a worker captures the ops, and they are then measured like any case."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path

from benchfw._core.case import without_home
from benchfw._core.console import notice
from benchfw._core.errors import BrokenCode, UsageError, unknown
from benchfw._core.files import make_folder
from benchfw._plan import callers_code
from benchfw._plan.flags import Flags
from benchfw._plan.grouping import Group
from benchfw._plan.model import ModelPlan, plans_of, with_distinct_keys
from benchfw._plan.values import listed, patterns_of, several
from benchfw._protocol import BenchmarkInfo, Capture, Failure, Requests
from benchfw._reports.escape import plain
from benchfw._run import discovery, written_ops
from benchfw._run.driver import Driver
from benchfw._sources import hub
from benchfw._sources.inputs import Pattern, dimensions_of


class ModelDriver(Driver):
    """Before `drive`, `model` is set: by `named`, or by a caller that holds the model."""

    model: BenchmarkInfo
    _hub_name = ""

    def __init__(self, flags: Flags) -> None:
        if flags.get("best"):
            raise UsageError("`benchfw model` takes no --best; use that with --load FILE")
        super().__init__(flags)
        self._chosen = listed(flags.get("op"))
        if self.options.cluster:
            raise UsageError("a model's ops are held against its pass on one machine; no --cluster")

    @classmethod
    def named(cls, name: str, patterns: Sequence[Pattern], flags: Flags) -> "ModelDriver":
        """For `hf:NAME`, a file, or a benchmark's name."""
        if name.startswith(hub.PREFIX):
            driver = cls(flags)
            with driver._closed_on_error():
                driver.model = driver._pretrained(name.removeprefix(hub.PREFIX), patterns)
            return driver
        if patterns:
            raise UsageError(f"--input is for {hub.PREFIX}NAME; {name} makes its own inputs")
        if os.path.isdir(name):
            raise UsageError(
                f"{name} is a folder; for a Hugging Face model, say {hub.PREFIX}{name}"
            )
        is_file = name.lower().endswith(".py") or os.path.isfile(name)
        if is_file:  # It is the code that differs between revisions, and not just its benchmark.
            per_revision = flags.get("load_per_revision") or bool(listed(flags.get("git")))
            load = [*several(flags.get("load")), name]
            flags = {**flags, "load": load, "load_per_revision": per_revision}
        driver = cls(flags)
        with driver._closed_on_error():
            driver.catalogue.require_loadable()
            driver.model = driver._in_file(name) if is_file else driver._registered(name)
        return driver

    @contextmanager
    def _closed_on_error(self) -> Iterator[None]:
        try:
            yield
        except UsageError:
            self.close()  # Under --watch, the next run goes on with its templates.
            raise

    def _pretrained(self, name: str, patterns: Sequence[Pattern]) -> BenchmarkInfo:
        if not name:
            raise UsageError(f"{hub.PREFIX} needs a model's name or folder after it")
        self._hub_name, sets = os.path.expanduser(name), self.request.sets
        if not patterns:
            try:
                patterns = self._usual_inputs()
            except Failure as failure:
                raise BrokenCode(f"cannot run {without_home(name)}: {failure.reason}") from None
            sets = {each: [hub.USUAL_SIZES[each]] for each in dimensions_of(patterns)} | dict(sets)
            if stray := [each for each in sets if each not in dimensions_of(patterns)]:
                raise unknown("parameter", stray[0], dimensions_of(patterns))
        return callers_code.add_pretrained(self.catalogue, name, patterns, sets)

    def _usual_inputs(self) -> list[Pattern]:
        place = discovery.places_for(self.request, {})[0]
        return patterns_of(discovery.usual_inputs(self._hub_name, self.host, place))

    def _advice_on_inputs(self) -> str:
        """Such a model's own complaint about a missing input may name another one."""
        with suppress(Failure):
            usual = self._usual_inputs() if self._hub_name else []
            if missing := [each.name for each in usual if each.name not in self.model.parameters]:
                return (
                    f"; it may lack {' and '.join(missing)}, which it gets if no --input is given"
                )
        return ""

    def _in_file(self, path: str) -> BenchmarkInfo:
        file = str(Path(path).expanduser().resolve())
        found = [
            b for b in self.catalogue.benchmarks.values() if b.source and b.source.name == file
        ]
        if not found:
            raise UsageError(f"{path} holds no model")
        if len(found) > 1:
            other = f"benchfw model {found[1].name} --load {path}"
            notice(f"taking {found[0].name}, the first in the file; for another: {other}")
        return found[0]

    def _registered(self, name: str) -> BenchmarkInfo:
        if name not in self.catalogue.benchmarks:
            known = self.catalogue.loaded or self.catalogue.benchmarks
            raise UsageError(
                f"a model is FILE.py, {hub.PREFIX}NAME or a benchmark: "
                f"{unknown('benchmark', name, known)}"
            )
        return self.catalogue.benchmarks[name]

    def _groups(self) -> list[Group]:
        plans = plans_of(self.catalogue, self.request, self.model, notice)
        self.request = replace(self.request, names=[self.model.name])
        folder = self.options.write_ops and make_folder(self.options.write_ops, "the ops")
        with self.host.progress.shown():
            captures = {
                (plan, mode): {name: self._capture(plan, mode, name) for name in plan.revisions}
                for plan in plans
                for mode in plan.modes
            }
        ops = {
            (op.name, mode): (op, plan)
            for (plan, mode), each in captures.items()
            for capture in each.values()
            for op in capture.ops
        }
        for name in self._chosen:
            if not any(_selects(name, own) for own, _ in ops):
                raise unknown("op", name, (own for own, _ in ops))
        if self._chosen:
            ops = {k: v for k, v in ops.items() if any(_selects(n, k[0]) for n in self._chosen)}
        if folder:
            files = {folder / f"{op.name}.py": op.code for op, _ in ops.values() if op.code}
            written_ops.write(files, self.options.overwrite, notice)
        if self._chosen:
            return [g for (_, mode), (op, plan) in ops.items() for g in plan.alone(op, mode)]
        groups = []
        for (plan, mode), each in captures.items():
            imports = dict.fromkeys(name for capture in each.values() for name in capture.imports)
            groups += plan.whole(mode, list(imports))
            for revision, capture in each.items():
                groups += plan.ops(capture, mode, revision)
        return with_distinct_keys(groups)

    def _capture(self, plan: ModelPlan, mode: str, revision: str | None) -> Capture:
        task = plan.own_task(mode, revision)
        name = f"{task.case.family} in {revision}" if revision else task.case.family
        self.host.progress.stage(f"capturing the ops of {plain(name)}")
        is_loaded = False
        try:
            with self.host.worker_for(task) as side:
                side.ask(Requests.open, side.job)
                is_loaded = True
                capture = side.ask(Requests.capture)
        except Failure as failure:
            advice = self._advice_on_inputs() if is_loaded else ""
            raise BrokenCode(f"cannot run {name}: {failure.reason}{advice}") from None
        if not capture.ops:
            raise BrokenCode(f"{name} calls no PyTorch op that does any work")
        return capture


def _selects(given: str, name: str) -> bool:
    return fnmatchcase(name, given) or name.rpartition("_")[0] == given
