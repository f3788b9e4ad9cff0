"""What runs inside a Dask worker: it measures one client's groups on that worker's machine."""

import hashlib
import io
import os
import pickle
import threading
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from benchfw._core import machine
from benchfw._plan.grouping import Group
from benchfw._plan.request import Settings
from benchfw._protocol import Source
from benchfw._run.diagnosis import Diagnosed, diagnose
from benchfw._run.host import Host
from benchfw._run.inherited import inherited
from benchfw._run.measuring import Measurer
from benchfw._run.processes import launcher
from benchfw._run.processes.lock import Busy, machine_lock

#: How long a group waits for a machine that another run has, before it is offered to others.
_PATIENCE_SECONDS = 2.0


def code_digest() -> str:
    """Installs from git share a version number, whichever commit they hold."""
    package = Path(__file__).resolve().parents[2]
    texts = sorted(file.read_bytes().replace(b"\r\n", b"\n") for file in package.rglob("*.py"))
    return hashlib.sha256(b"".join(texts)).hexdigest()[:12]


def pack(group: Group, settings: Settings) -> tuple[bytes, list[Source]]:
    """The work without its sources, which may hold large arrays and so travel once."""
    sources: dict[Source, int] = {}

    class Pickler(pickle.Pickler):
        def persistent_id(self, value: Any) -> int | None:
            return sources.setdefault(value, len(sources)) if isinstance(value, Source) else None

    Pickler(file := io.BytesIO()).dump((group, settings))
    return file.getvalue(), list(sources)


def _unpack(work: bytes, sources: tuple[Source, ...]) -> tuple[Group, Settings]:
    class Unpickler(pickle.Unpickler):
        def persistent_load(self, index: Any) -> Source:
            return sources[index]

    return Unpickler(io.BytesIO(work)).load()


def _own_environment() -> dict[str, str]:
    """Dask's nanny sets one thread and an eager malloc trim, which would change every time."""
    import dask

    ours = dask.config.get("distributed.nanny.pre-spawn-environ", {})
    return {k: v for k, v in os.environ.items() if k not in ours or v != str(ours[k])}


class _ClientRun:
    """One run on this worker. It keeps its templates and ceilings while its lease lasts."""

    def __init__(self, lease: str, settings: Settings) -> None:
        from distributed import get_worker

        self._notices: list[str] = []
        self._host = Host(settings, self._notices.append)
        self._measurer = Measurer(self._host)
        self._cancelled, self._in_use = threading.Event(), threading.Lock()
        threading.Thread(target=self._watch, args=[get_worker(), lease], daemon=True).start()

    def _watch(self, worker: Any, lease: str) -> None:
        # The scheduler drops a client's results when it leaves, by a kill or a lost network too.
        while lease in worker.state.tasks and worker.status.name not in ("closing", "closed"):
            time.sleep(0.5)
        self._cancelled.set()
        with self._in_use:
            self._host.close()
            del _client_runs[lease]

    def run(self, group: Group) -> tuple[Diagnosed | None, list[str]]:
        found, environment = None, _own_environment()
        with (
            self._in_use,
            suppress(Busy, launcher.Cancelled),
            launcher.launch_context(self._cancelled, environment),
            machine_lock(self._notices.append, _PATIENCE_SECONDS),
        ):
            if not self._cancelled.is_set():
                own = {"inherited": inherited(environment)}
                measured = self._measurer.measure(group)
                records = [replace(r, environment={**r.environment, **own}) for r in measured]
                found = diagnose(self._host, group.tasks, records)
        notices = self._notices.copy()
        self._notices.clear()
        return found, notices


_client_runs: dict[str, _ClientRun] = {}


def measure(lease_key: bytes, work: bytes, *sources: Source) -> bytes:
    """The group's records, or None if the machine was busy, and notices; pickled."""
    lease, (group, settings) = lease_key.decode(), _unpack(work, sources)
    run = _client_runs.get(lease) or _client_runs.setdefault(lease, _ClientRun(lease, settings))
    return pickle.dumps(run.run(group))


#: Equal on workers that share a machine, even from different containers. Those that were given
#: different locks are meant to run side by side.
MACHINE = f"{machine.boot_id() or machine.host_digest()} {os.environ.get('BENCHFW_LOCK', '')}"
CODE = code_digest()
