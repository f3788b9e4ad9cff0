"""A run of `benchfw model`: a worker captures the ops, and they are then measured like any case."""

import os
from collections.abc import Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path

from benchfw._core.console import notice
from benchfw._core.errors import UsageError, unknown
from benchfw._core.files import make_folder
from benchfw._plan import callers_code
from benchfw._plan.flags import Flags
from benchfw._plan.grouping import Group
from benchfw._plan.model import ModelPlan
from benchfw._plan.values import listed, several
from benchfw._protocol import BenchmarkInfo, Capture, Failure, Requests
from benchfw._run import written_ops
from benchfw._run.driver import Driver
from benchfw._sources import hub
from benchfw._sources.inputs import Pattern


class ModelDriver(Driver):
    """Before `drive`, `model` is set: by `named`, or by a caller that holds the model."""

    model: BenchmarkInfo

    def __init__(self, flags: Flags) -> None:
        if refused := [name for name in ("git", "best") if flags.get(name)]:
            raise UsageError(f"`benchfw model` takes no --{refused[0]}; use that with --load FILE")
        super().__init__(flags)
        self._chosen = listed(flags.get("op"))
        if self.options.cluster:
            raise UsageError("a model's ops are held against its pass on one machine; no --cluster")

    @classmethod
    def named(cls, name: str, patterns: Sequence[Pattern], flags: Flags) -> "ModelDriver":
        """For `hf:NAME`, a file, or a benchmark's name."""
        if name.startswith(hub.PREFIX):
            driver = cls(flags)
            name, sets = name.removeprefix(hub.PREFIX), driver.request.sets
            driver.model = callers_code.add_pretrained(driver.catalogue, name, patterns, sets)
            return driver
        if patterns:
            raise UsageError(f"--input is for {hub.PREFIX}NAME; {name} makes its own inputs")
        if os.path.isdir(name):
            raise UsageError(
                f"{name} is a folder; for a Hugging Face model, say {hub.PREFIX}{name}"
            )
        is_file = name.lower().endswith(".py") or os.path.isfile(name)
        driver = cls({**flags, "load": [*several(flags.get("load")), *[name] * is_file]})
        driver.catalogue.require_loadable()
        driver.model = driver._in_file(name) if is_file else driver._registered(name)
        return driver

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
        plan = ModelPlan(self.catalogue, self.request, self.model, notice)
        self.request = replace(self.request, names=[self.model.name])
        folder = self.options.write_ops and make_folder(self.options.write_ops, "the ops")
        captures = {mode: self._capture(plan, mode) for mode in plan.modes}
        ops = [(op, mode) for mode, capture in captures.items() for op in capture.ops]
        for name in self._chosen:
            if not any(_selects(name, op.name) for op, _ in ops):
                raise unknown("op", name, (op.name for op, _ in ops))
        if self._chosen:
            ops = [pair for pair in ops if any(_selects(n, pair[0].name) for n in self._chosen)]
        if folder:
            files = {folder / f"{op.name}.py": op.code for op, _ in ops if op.code}
            written_ops.write(files, self.options.overwrite, notice)
        if self._chosen:
            return [group for pair in ops for group in plan.alone(*pair)]
        return [
            group
            for mode, capture in captures.items()
            for group in (*plan.whole(mode, capture.imports), *plan.ops(capture, mode))
        ]

    def _capture(self, plan: ModelPlan, mode: str) -> Capture:
        task = plan.own_task(mode)
        try:
            with self.host.worker_for(task) as side:
                side.ask(Requests.open, side.job)
                capture = side.ask(Requests.capture)
        except Failure as failure:
            raise UsageError(f"cannot run {task.case.family}: {failure.reason}") from None
        if not capture.ops:
            raise UsageError(f"{task.case.family} calls no PyTorch op that does any work")
        return capture


def _selects(given: str, name: str) -> bool:
    return fnmatchcase(name, given) or name.rpartition("_")[0] == given
