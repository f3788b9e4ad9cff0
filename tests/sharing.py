"""What one test process keeps from run to run: imported frameworks and measured ceilings.

Both take seconds, and a tiny case takes a fraction of one. Workers are as fresh as ever, since no
op and no user's code runs in the template that they are forked from. Runs in this process also
look less far for a slow start, which is most of what a tiny case takes.
"""

import os
import sys
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace

import pytest

from benchfw._core.machine import allowed_cpus
from benchfw._results.records import is_traffic
from benchfw._run import blocks, ceilings, host, warm, warm_up
from benchfw._run.measuring import Measurer
from benchfw._run.processes.interpreters import threads_of
from benchfw._run.processes.launcher import Launcher
from benchfw.engines._engine import FRAMEWORKS

#: Enough for each framework under the usual settings. One takes up to 0.5 GiB, and NumPy's little.
_MOST_LARGE_TEMPLATES = 12
_ADAPTERS = {name: info.adapter.partition(":")[0] for name, info in FRAMEWORKS.items()}
#: PyTorch imports this on the first use of its meta device, so for every model's file.
WITH_TORCH = ("torch.fx.experimental.symbolic_shapes",)
#: How long the first process of a case looks for a slow start, unless a test wants the whole look.
LOOK_SECONDS = 0.03
_shared = Launcher()


def inherited():
    """What a template takes from this process when it starts, and cannot change afterwards."""
    return {k: v for k, v in os.environ.items() if k != "PYTEST_CURRENT_TEST"}, list(sys.path)


def _hooked(interpreter):
    modules = list(interpreter.modules)
    if modules[:1] == [_ADAPTERS["torch"]]:
        modules[1:1] = WITH_TORCH
    return replace(interpreter, modules=(*dict.fromkeys(modules), "template_hooks"))


def _is_small(interpreter):
    return set(interpreter.modules) <= {"numpy", _ADAPTERS["numpy"], "template_hooks"}


def shared_worker(interpreter):
    return _shared.start(_hooked(interpreter))


class SharingLauncher(Launcher):
    """Forks from the shared templates, unless a run needs something that they lack."""

    #: What the shared templates inherit.
    usual = None

    def _shares(self, interpreter):
        return not self._echo and interpreter.python is None and inherited() == self.usual

    def start(self, interpreter):
        if self._shares(interpreter):
            return shared_worker(interpreter)
        return super().start(interpreter)

    def prepare(self, interpreters):
        _shared.prepare(map(_hooked, filter(self._shares, interpreters)))
        super().prepare(each for each in interpreters if not self._shares(each))


def _share_ceilings(patch):
    curves, peaks, overheads = {}, {}, {}

    def measure_ceiling(host, task, usual=ceilings.measure_ceiling):
        key = (task.case.device, threads_of(task))
        if key not in curves:
            curves[key] = usual(host, task)
        return curves[key]

    def with_kinds(ceiling, host, threads, kinds, usual=ceilings.with_kinds):
        if any(map(is_traffic, kinds)):  # `benchfw machine` measures all anew.
            return usual(ceiling, host, threads, kinds)
        for dtype in kinds:
            if (threads, dtype) not in peaks:
                peaks[threads, dtype] = usual(ceiling, host, threads, [dtype]).gflops[dtype]
            ceiling = ceiling.raised(dtype, None, peaks[threads, dtype])
        return ceiling

    def overhead(self, task, usual=ceilings.Ceilings.overhead):
        if task.engine.source:  # Another test may have another engine of that name.
            return usual(self, task)
        key = replace(task.case, benchmark="", family="", config=(), parameters=(), dtype="float32")
        if overheads.get(key) is None:
            overheads[key] = usual(self, task)
        return overheads[key]

    patch.setattr(ceilings, "measure_ceiling", measure_ceiling)
    patch.setattr(ceilings, "with_kinds", with_kinds)
    patch.setattr(ceilings.Ceilings, "overhead", overhead)


def _shorten_warm_ups(patch):
    """Simulated workers need no `Measurer`, so they keep the whole rule."""
    is_measuring = ContextVar("is_measuring", default=False)

    def measured(*arguments, usual=Measurer.measured, **keywords):
        token = is_measuring.set(True)
        try:
            return usual(*arguments, **keywords)
        finally:
            is_measuring.reset(token)

    def is_enough(so_far, usual=warm_up._is_enough_for_first_process):
        return usual(so_far) or (is_measuring.get() and blocks.seconds(so_far) >= LOOK_SECONDS)

    patch.setattr(Measurer, "measured", measured)
    patch.setattr(warm_up, "_is_enough_for_first_process", is_enough)


@contextmanager
def session():
    """Every run in this process shares templates and ceilings."""
    with pytest.MonkeyPatch.context() as patch:
        _share_ceilings(patch)
        _shorten_warm_ups(patch)
        patch.setattr(host, "Launcher", SharingLauncher)
        patch.setattr(SharingLauncher, "usual", inherited())
        try:
            yield
        finally:
            _shared.close()


@contextmanager
def one_test():
    """Undoes what importing a framework does to this process, which would end the sharing."""
    environment, path, cpus = *inherited(), allowed_cpus()
    yield
    warm.end()
    assert allowed_cpus() == cpus, "the test has pinned this process, and so all later tests"
    for name in inherited()[0].keys() - environment.keys():
        del os.environ[name]
    os.environ.update(environment)
    sys.path[:] = path
    _shared.trim(_MOST_LARGE_TEMPLATES + sum(map(_is_small, _shared._templates)))
