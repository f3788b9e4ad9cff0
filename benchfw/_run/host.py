"""This machine, as a place where workers run."""

import os
import platform
import weakref
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import cache, partial
from typing import Self

import psutil

from benchfw._core import machine
from benchfw._core.errors import Notify
from benchfw._core.memory import available_memory as available_memory
from benchfw._core.version import VERSION
from benchfw._plan.grouping import Task
from benchfw._plan.request import Settings
from benchfw._protocol import Requests
from benchfw._run import warm
from benchfw._run.inherited import inherited
from benchfw._run.processes.launcher import Launcher
from benchfw._run.processes.lock import machine_lock
from benchfw._run.progress import Progress
from benchfw._run.side import Side


def host_environment() -> dict[str, str]:
    """Not cached, since a caller may change its affinity and its variables between runs."""
    total = min(psutil.virtual_memory().total, machine.memory_limit() or 2**63)
    return {
        "cpu": machine.cpu_name(),
        "cores": str(machine.cores()),
        "memory": machine.gibibytes(total),
        "os": f"{platform.system()} {platform.release().partition('-')[0]} {platform.machine()}",
        "benchfw": VERSION,
        "host": machine.host_digest(),
        "inherited": inherited(os.environ),
    }


class Host:
    """Gives workers on this machine, and ends their templates when it is closed."""

    def __init__(self, settings: Settings, notify: Notify, stays_warm: bool = False) -> None:
        """With `stays_warm`, it reuses an earlier host's templates, and keeps them for the next."""
        self.settings, self.notify = settings, cache(notify)
        self.progress = Progress()
        now = warm.circumstances(settings.verbose)
        earlier = warm.take(now) if stays_warm else None
        own = earlier or warm.Kept(Launcher(settings.verbose), {}, now)
        self.launcher, self.ceilings = own.launcher, own.ceilings
        leave = partial(warm.keep, own) if stays_warm else own.launcher.close
        # Also for a caller that fails before it can close the host.
        self._leave = weakref.finalize(self, leave)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._leave()

    def make_room(self) -> None:
        """Before a group: give up templates and inputs that only earlier ones may have needed."""
        self.launcher.trim()
        self.launcher.draws.make_room(available_memory())

    def locked(self) -> AbstractContextManager[None]:
        return machine_lock(self.notify)

    @contextmanager
    def worker_for(self, task: Task) -> Iterator[Side]:
        """A fresh worker in the task's environment, while other runs are kept off the machine."""
        with self.locked():
            side = Side(task, self.settings, self.launcher, available_memory())
            try:
                side.start()
                yield side
            finally:
                side.stop()

    def environment(self, task: Task, libraries: Sequence[str] = ()) -> dict[str, str]:
        """What a record of this task would say. Raises `Failure` if its framework cannot start."""
        with self.worker_for(task) as side:
            return host_environment() | side.ask(Requests.versions, side.job, libraries)
