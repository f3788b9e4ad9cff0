"""What one test process keeps from run to run: imported frameworks and measured ceilings.

Both take seconds, and a tiny case takes a fraction of one. Workers are as fresh as ever, since no
op and no user's code runs in the template that they are forked from.
"""

import os
import sys
from contextlib import contextmanager
from dataclasses import replace

import pytest

from benchfw._core.machine import allowed_cpus
from benchfw._run import ceilings, host, warm
from benchfw._run.processes.interpreters import threads_of
from benchfw._run.processes.launcher import Launcher

#: Enough for each framework under the usual settings. A template takes up to 0.5 GiB.
_MOST_TEMPLATES = 12
_shared = Launcher()


def inherited():
    """What a template takes from this process when it starts, and cannot change afterwards."""
    return {k: v for k, v in os.environ.items() if k != "PYTEST_CURRENT_TEST"}, list(sys.path)


def _hooked(interpreter):
    return replace(interpreter, modules=(*interpreter.modules, "template_hooks"))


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


@contextmanager
def session():
    """Every run in this process shares templates and ceilings."""
    measure, measured = ceilings.measure_ceiling, {}

    def once(host, task):
        key = (task.case.device, threads_of(task))
        if key not in measured:
            measured[key] = measure(host, task)
        return measured[key]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ceilings, "measure_ceiling", once)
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
    _shared.trim(_MOST_TEMPLATES)
