"""Spreads groups over a Dask cluster, one at a time on each machine.

Dask knows workers, not machines, and would queue groups behind a machine's lock while others stand
idle. So the queue is here, and each group is pinned to a worker on a machine that is free. The
scheduler is sent only the standard library's functions and needs no benchfw.
"""

import asyncio
import inspect
import logging
import math
import operator
import pickle
import time
import uuid
import warnings
from collections import deque
from collections.abc import Collection, Coroutine, Generator, Iterator, Sequence
from concurrent.futures import CancelledError, wait
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache, partial
from pkgutil import resolve_name
from typing import Any, Self

from benchfw._core.errors import Notify, UsageError, explain, install_hint
from benchfw._core.version import VERSION
from benchfw._plan.grouping import Group
from benchfw._plan.request import Settings
from benchfw._protocol import Source
from benchfw._results.records import Record, Status
from benchfw._run.cluster import remote
from benchfw._run.cluster.heartbeats import Heartbeats
from benchfw._run.diagnosis import Diagnosed

_CONNECT_SECONDS = 5
_ANSWER_SECONDS = 60
_SURVEY_SECONDS = 1.0
#: A group is not tried again once this many workers were lost while they ran it.
_MOST_LOSSES = 3


@dataclass
class _QueuedGroup:
    """A group that has no records yet, and how many workers were lost while they ran it."""

    group: Group
    losses: int = 0


@dataclass
class _Node:
    """The one worker that is used on a machine. The untyped values are Dask's futures."""

    address: str
    measure: Any
    #: The worker keeps this run's processes for as long as we hold this.
    lease: Any
    sources: dict[Source, Any] = field(default_factory=dict)
    queued: _QueuedGroup | None = None
    answer: Any = None
    #: Another run had the machine when it was last tried.
    busy: bool = False


class Cluster:
    """Runs groups on a Dask cluster.

    Entering connects, and raises `UsageError` unless every worker has this benchfw.
    """

    def __init__(self, address: str, settings: Settings, notify: Notify) -> None:
        self._address, self._settings, self._notify = address, settings, cache(notify)
        #: Each worker's machine; None for one that is left out.
        self._machines: dict[str, str | None] = {}
        self._nodes: dict[str, _Node] = {}
        self._queue: deque[_QueuedGroup] = deque()
        self._heartbeats = Heartbeats(settings.timeout)
        self._frozen: set[str] = set()
        #: The machine of each worker that froze in a group, and so still holds that one's lock.
        self._blocked: dict[str, str] = {}

    def __enter__(self) -> Self:
        try:
            import distributed
        except ImportError:
            raise UsageError(f"--cluster needs Dask; {install_hint('cluster')}") from None
        if not self._address.strip():  # Dask would start a cluster of its own.
            raise UsageError("--cluster needs a scheduler's address, such as tcp://HOST:8786")
        with ExitStack() as stack:
            if not self._settings.verbose:
                stack.enter_context(_quiet_dask())
            # A client whose constructor fails must be closed too, or it hangs when Python exits.
            self._client = distributed.Client.__new__(distributed.Client)
            stack.callback(self._disconnect)
            try:
                with warnings.catch_warnings(action="ignore"):  # We check versions ourselves.
                    self._client.__init__(
                        self._address, timeout=_CONNECT_SECONDS, set_as_default=False
                    )
            except Exception as error:
                why = explain(error.__cause__ or error, 200)
                raise UsageError(
                    f"cannot reach a Dask scheduler at {self._address}: {why}"
                ) from None
            with self._connected():
                for complaint in self._admit(self._workers()):
                    raise UsageError(complaint)
            self._cleanup = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def _disconnect(self) -> None:
        with suppress(Exception):
            self._client.close(timeout=_CONNECT_SECONDS)

    @contextmanager
    def _connected(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if self._client.status == "running" and not isinstance(error, OSError):
                raise
            raise UsageError(f"lost the Dask scheduler at {self._address}") from None

    def _workers(self) -> list[str]:
        """The addresses of the workers that are alive and not frozen."""
        if self._client.status != "running":
            raise ConnectionError
        # Some versions of Dask list only a few workers by default, and earlier ones take no count.
        takes_count = "n_workers" in inspect.signature(self._client.scheduler_info).parameters
        ask = partial(self._client.scheduler.identity, **{"n_workers": -1} if takes_count else {})
        workers = self._client.sync(ask, callback_timeout=_ANSWER_SECONDS)["workers"]
        last_seen = {worker: facts["last_seen"] for worker, facts in workers.items()}
        self._frozen = self._heartbeats.silent(last_seen, time.monotonic())
        return [worker for worker in workers if worker not in self._frozen]

    def _await(self, call: Coroutine[Any, Any, Any], workers: Collection[str]) -> Any:
        """Raises `ConnectionError` if one of the workers that it waits for dies or freezes."""
        future = asyncio.run_coroutine_threadsafe(call, self._client.loop.asyncio_loop)
        try:
            while not wait([future], _SURVEY_SECONDS).done:
                if not set(workers) <= set(self._workers()):
                    raise ConnectionError
            return future.result()
        finally:
            future.cancel()

    def _look_up(self, name: str, workers: list[str]) -> dict[str, Any]:
        """A module's attribute on each worker, or the exception."""
        how = {"workers": workers, "on_error": "return", "asynchronous": True}
        return self._await(self._client.run(resolve_name, name, **how), workers)

    def _admit(self, workers: Sequence[str]) -> list[str]:
        """Find out about the workers that are new. Returns why any cannot be used."""
        if not (new := [worker for worker in workers if worker not in self._machines]):
            return []
        names = ["benchfw:__version__", f"{remote.__name__}:CODE", f"{remote.__name__}:MACHINE"]
        try:
            found = [self._look_up(name, new) for name in names]
        except ConnectionError:
            return []  # The next survey asks those that are left.
        complaints = []
        for worker in new:
            version, code, machine = answers = [each[worker] for each in found]
            errors = [answer for answer in answers if isinstance(answer, BaseException)]
            if any(isinstance(error, OSError) for error in errors):
                continue  # It has just died, or will be asked again.
            if isinstance(version, str) and version != VERSION:
                why = f"has benchfw {version}, and this is {VERSION}"
            elif errors:
                why = f"cannot import benchfw ({explain(errors[0])})"
            elif code != remote.CODE:
                why = f"has another build of benchfw {VERSION} (its source differs)"
            else:
                self._machines[worker] = machine
                continue
            self._machines[worker] = None
            complaints.append(
                f"the Dask worker {worker} {why}; install this benchfw there and restart the worker"
            )
        return complaints

    def run(self, groups: Sequence[Group]) -> Generator[Diagnosed, None, None]:
        """Yields each group's records once, in the order that they finish."""
        self._queue += map(_QueuedGroup, groups)
        surveyed, last_had_workers = -math.inf, time.monotonic()
        while self._queue or any(node.queued for node in self._nodes.values()):
            with self._connected():
                if time.monotonic() > surveyed + _SURVEY_SECONDS:
                    yield from self._survey()
                    surveyed = time.monotonic()
                if self._nodes:
                    last_had_workers = time.monotonic()
                else:
                    self._await_workers(time.monotonic() - last_had_workers)
                for node in sorted(self._nodes.values(), key=lambda node: node.busy):
                    if self._queue and not node.queued:
                        self._send(node)
                # Asking a future whether it is done sends nothing.
                time.sleep(0.05)
                for machine, node in list(self._nodes.items()):
                    if node.queued and node.answer.done():
                        yield from self._collect(machine)

    def _await_workers(self, waited: float) -> None:
        if waited > self._settings.timeout:
            raise UsageError(
                f"the Dask cluster at {self._address} has had no worker that answers for "
                f"{self._settings.timeout:g} s (the --timeout)"
            )
        self._notify("waiting for a worker to join the Dask cluster")

    def _survey(self) -> Iterator[Diagnosed]:
        """Take note of the workers that have come and gone."""
        workers = self._workers()
        self._machines = {w: self._machines[w] for w in workers if w in self._machines}
        self._blocked = {w: machine for w, machine in self._blocked.items() if w in self._frozen}
        for worker in self._frozen:
            self._notify(
                f"the Dask worker {worker} has not answered for {self._heartbeats.limit:g} s; "
                "it is left out until it does"
            )
        for machine, node in list(self._nodes.items()):
            if node.address not in self._machines or node.lease.status in ("error", "cancelled"):
                yield from self._lose(machine, "was lost")
        for complaint in self._admit(workers):
            self._notify(f"{complaint}; it is left out")
        for worker, its_machine in self._machines.items():
            if its_machine and its_machine not in (*self._nodes, *self._blocked.values()):
                measure = self._submit(worker, resolve_name, f"{remote.__name__}:measure")
                self._nodes[its_machine] = _Node(worker, measure, self._submit(worker, int))

    def _submit(self, worker: str, function: Any, *arguments: Any) -> Any:
        key = f"benchfw-{uuid.uuid4().hex}"
        return self._client.submit(function, *arguments, key=key, workers=[worker])

    def _send(self, node: _Node) -> None:
        if node.lease.status != "finished":
            return
        work, sources = remote.pack(self._queue[0].group, self._settings)
        for source in sources:
            if source not in node.sources:
                how = {"direct": False, "hash": False, "timeout": _CONNECT_SECONDS}
                try:
                    sent = self._client.scatter(source, [node.address], asynchronous=True, **how)
                    node.sources[source] = self._await(sent, [node.address])
                except (OSError, KeyError):
                    return  # The next survey finds out who has gone.
        # Dask would replace a string that names a task by that task's value.
        arguments = [node.lease.key.encode(), work, *(node.sources[s] for s in sources)]
        node.answer = self._submit(node.address, operator.call, node.measure, *arguments)
        node.queued = self._queue.popleft()

    def _collect(self, machine: str) -> Iterator[Diagnosed]:
        node = self._nodes[machine]
        assert node.queued is not None
        try:
            answer = self._client.gather([node.answer], asynchronous=True)
            found, notices = pickle.loads(self._await(answer, [node.address])[0])
        except (Exception, CancelledError) as error:
            gone = node.address not in self._workers()
            yield from self._lose(machine, "was lost" if gone else f"failed ({explain(error)})")
            return
        for notice in notices:
            self._notify(f"{node.address}: {notice}")
        queued, node.queued, node.answer = node.queued, None, None
        node.busy = found is None
        if node.busy:
            self._queue.appendleft(queued)
        else:
            yield found

    def _lose(self, machine: str, what: str) -> Iterator[Diagnosed]:
        """A late answer from this node is never read, so nothing is recorded twice."""
        node = self._nodes.pop(machine)
        self._machines.pop(node.address, None)
        if (queued := node.queued) is None:
            return
        if node.address in self._frozen:
            self._blocked[node.address], what = machine, "froze"
        queued.losses += 1
        if queued.losses < _MOST_LOSSES:
            self._notify(f"the Dask worker {node.address} {what}; its cases will run again")
            self._queue.appendleft(queued)
        else:
            reason = f"in {_MOST_LOSSES} tries, each time its Dask worker {what}"
            yield Diagnosed([Record(t.case, Status.CRASHED, reason) for t in queued.group.tasks])


@contextmanager
def _quiet_dask() -> Iterator[None]:
    """Dask logs tracebacks for what we say in a sentence."""
    levels = {
        logger: logger.level
        for logger in map(logging.getLogger, ["distributed", "distributed.client", "tornado"])
    }
    for logger in levels:
        logger.setLevel(logging.CRITICAL + 1)
    try:
        yield
    finally:
        for logger, level in levels.items():
            logger.setLevel(level)
