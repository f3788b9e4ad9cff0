"""A run of `benchfw model`: a worker captures the ops, and they are then measured like any case."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path

from benchfw._core.case import Variables
from benchfw._core.console import notice
from benchfw._core.errors import BrokenCode, UsageError, unknown
from benchfw._core.files import make_folder
from benchfw._plan.flags import Flags
from benchfw._plan.grouping import Group
from benchfw._plan.model import ModelPlan, allocator_for_ops, plans_of, with_distinct_keys
from benchfw._plan.model_options import model_options_of
from benchfw._plan.values import listed, several
from benchfw._protocol import BenchmarkInfo, Capture, Failure, Requests, Tree
from benchfw._reports.escape import plain
from benchfw._results.model import OTHER_CODE
from benchfw._results.records import Status
from benchfw._run import written_ops
from benchfw._run.discovery import Place
from benchfw._run.driver import Driver
from benchfw._run.saved_models import SavedModels
from benchfw._sources import hub, keras_files, onnx_files
from benchfw._sources.inputs import Pattern


class ModelDriver(Driver):
    """Before `drive`, `model` is set: by `named`, or by a caller that holds the model."""

    model: BenchmarkInfo

    def __init__(self, flags: Flags) -> None:
        if flags.get("best"):
            raise UsageError("`benchfw model` takes no --best; use that with --load FILE")
        self.model_options = model_options_of(flags)
        super().__init__(flags)
        place, sets = self._places({})[0], self.request.sets
        self.saved = SavedModels(self.catalogue, place, sets, self.model_options, self.host)
        if self.options.cluster:
            raise UsageError("a model's ops are held against its pass on one machine; no --cluster")

    def _places(self, trees: Mapping[tuple[str, Variables], Tree]) -> list[Place]:
        times_ops = self.model_options.with_ops and not self.options.dry_run
        allocator = allocator_for_ops(self.request) if times_ops else None
        return [replace(place, ops_allocator=allocator) for place in super()._places(trees)]

    @classmethod
    def named(cls, name: str, patterns: Sequence[Pattern], flags: Flags) -> "ModelDriver":
        """For `hf:NAME`, a file, or a benchmark's name."""
        is_on_hub = name.startswith(hub.PREFIX)
        # Revisions have their own copies only of the files that are loaded.
        has_revisions = bool(listed(flags.get("git")))
        is_onnx = onnx_files.is_one(name) and not has_revisions
        if is_on_hub or is_onnx or name.lower().endswith(keras_files.SUFFIX):
            driver = cls(flags)
            with driver._closed_on_error():
                if is_on_hub:
                    driver.model = driver.saved.from_hub(name.removeprefix(hub.PREFIX), patterns)
                else:
                    refuse_hub_flags(flags)
                    driver.model = driver.saved.from_file(name, patterns)
            return driver
        refuse_hub_flags(flags)
        if patterns and onnx_files.is_one(name):
            raise UsageError("with --git, an ONNX file takes no --input; --set gives its sizes")
        if patterns:
            raise UsageError(
                f"--input is for {hub.PREFIX}NAME and Keras or ONNX files; "
                f"{name} makes its own inputs"
            )
        if os.path.isdir(name):
            raise UsageError(
                f"{name} is a folder; for a Hugging Face model, say {hub.PREFIX}{name}"
            )
        is_file = name.lower().endswith(".py") or os.path.isfile(name)
        if is_file:  # The file holds the model itself, so each revision must run its own copy.
            per_revision = flags.get("load_per_revision") or has_revisions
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
                f"a model is FILE.py, FILE.keras, FILE.onnx, {hub.PREFIX}NAME or a benchmark: "
                f"{unknown('benchmark', name, known)}"
            )
        return self.catalogue.benchmarks[name]

    def _groups(self) -> list[Group]:
        request, chosen = self.request, self.model_options.chosen
        if self.model_options.decode or self.model_options.sample:
            request = replace(request, sets=self.saved.sets)
        plans = plans_of(self.catalogue, request, self.model, self.model_options, notice)
        self.request = replace(request, names=[self.model.name])
        folder = make_folder(self.options.write_ops, "the ops") if self.options.write_ops else None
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
            if not op.name.startswith(OTHER_CODE)
        }
        for name in chosen:
            if not any(_selects(name, own) for own, _ in ops):
                raise unknown("op", name, (own for own, _ in ops))
        if chosen:
            ops = {k: v for k, v in ops.items() if any(_selects(n, k[0]) for n in chosen)}
        if folder:
            files = {folder / f"{op.name}.py": op.code for op, _ in ops.values() if op.code}
            written_ops.write(files, self.options.overwrite, notice)
        if chosen:
            return [group for op, plan in ops.values() for group in plan.alone(op)]
        groups = []
        for (plan, mode), each in captures.items():
            groups += plan.whole(mode, each)
            for revision, capture in each.items():
                groups += plan.ops(capture, revision)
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
                capture = side.ask(Requests.capture, self.model_options.with_ops)
        except Failure as failure:
            if failure.status is Status.SKIPPED and len(self.model_options.decode) > 1:
                return Capture((), ())  # Its row says why, and the other lengths go on.
            advice = self.saved.advice_on_inputs() if is_loaded else ""
            raise BrokenCode(f"cannot run {name}: {failure.reason}{advice}") from None
        if self.model_options.with_ops and not capture.ops:
            if task.benchmark.is_onnx_file:
                raise BrokenCode(f"{task.case.engine} shows no nodes of {name}; add --ops=off")
            is_keras = task.engine.framework == "tensorflow"
            what = "Keras layer" if is_keras else "PyTorch op that does any work"
            raise BrokenCode(f"{name} calls no {what}")
        return capture


def refuse_hub_flags(flags: Flags) -> None:
    for name in ("decode", "sample"):
        if flags.get(name) is not None:
            raise UsageError(f"--{name} is for a Hugging Face model, given as {hub.PREFIX}NAME")


def _selects(given: str, name: str) -> bool:
    return fnmatchcase(name, given) or name.rpartition("_")[0] == given
