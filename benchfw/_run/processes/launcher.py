"""Starts, asks, pauses and ends worker processes."""

import contextlib
import importlib.util
import itertools
import multiprocessing
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, replace
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any, Self

import psutil

from benchfw._core.shared_draws import SharedDraws
from benchfw._protocol import Failure, Method, P, Reply
from benchfw._results.records import Status
from benchfw._run.processes.gpu_workers import GpuWorkers
from benchfw._run.processes.suspension import expecting, running_time, while_stopped
from benchfw._run.processes.termination import OutputLog, Watchdog, exit_cause, kill_tree

_BOOTSTRAP = Path(__file__).resolve().parents[2] / "_worker" / "bootstrap.py"
_IMPORT_SECONDS = 300.0
#: The templates that are kept from one group to the next.
_MOST_TEMPLATES = 10
#: The workers that a group has at once, and the templates. Each takes three file descriptors, and
#: macOS allows a process 256.
MOST_AT_ONCE = 24
_STOPPING_SECONDS = 50e-6
#: A wait for workers looks this often at whether they have died, or are still wanted.
_LOOK_SECONDS = 0.25


def can_fork() -> bool:
    """Fork is absent on Windows and unsafe on macOS. BENCHFW_NO_FORK turns it off elsewhere."""
    return sys.platform == "linux" and os.environ.get("BENCHFW_NO_FORK", "") in ("", "0")


@dataclass(frozen=True)
class Interpreter:
    """How to start a worker: all that must be settled before a framework is imported."""

    python: str | None = None
    env: tuple[tuple[str, str], ...] = ()
    modules: tuple[str, ...] = ()

    def extends(self, other: "Interpreter") -> bool:
        """Whether it is the other one with further imports."""
        same_start = (self.python, self.env) == (other.python, other.env)
        return same_start and set(other.modules) < set(self.modules)


class Cancelled(BaseException):
    """Nobody wants the results any more."""


@dataclass(frozen=True)
class _LaunchContext:
    """What a cluster's client changes about the workers that are started for it."""

    cancelled: threading.Event
    environment: Mapping[str, str]


_LOCAL = _LaunchContext(threading.Event(), os.environ)
_context = ContextVar("launch_context", default=_LOCAL)


@contextlib.contextmanager
def launch_context(cancelled: threading.Event, environment: Mapping[str, str]) -> Iterator[None]:
    """This thread's workers get `environment`, and raise `Cancelled` once `cancelled` is set."""
    token = _context.set(_LaunchContext(cancelled, environment))
    try:
        yield
    finally:
        _context.reset(token)


@contextlib.contextmanager
def stop_signals_interrupt() -> Iterator[None]:
    """Let SIGTERM and SIGHUP end a run as Ctrl-C does, unless they are ignored (nohup)."""
    numbers = []
    if threading.current_thread() is threading.main_thread():
        stops = [number for number in signal.Signals if number.name in ("SIGTERM", "SIGHUP")]
        numbers = [number for number in stops if signal.getsignal(number) == signal.SIG_DFL]
    for number in numbers:
        signal.signal(number, signal.default_int_handler)
    try:
        yield
    finally:
        for number in numbers:
            signal.signal(number, signal.SIG_DFL)


class Worker:
    """The parent's handle on one worker or template process."""

    def __init__(
        self, channel: Connection, pid: int, log: OutputLog, reap: Callable[[], int | None]
    ) -> None:
        self.channel, self._log, self._reap = channel, log, reap
        self.process = psutil.Process(pid)
        self._watchdog = Watchdog(pid)
        self._code: int | None = None
        #: Whether it was ended only because another worker needed its GPU.
        self.is_evicted = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def is_closed(self) -> bool:
        return self.channel.closed

    def request(
        self, method: Method[P, Reply], *arguments: P.args, **keywords: P.kwargs
    ) -> Callable[[float], Reply]:
        """Set the worker going. Call the result, with a time-out in seconds, to wait for the reply.

        That raises `Failure`, also if the worker dies or takes too long.
        """
        cancelled = _context.get().cancelled
        if cancelled.is_set():
            raise Cancelled
        self.send((method.__name__, arguments, keywords))
        return lambda timeout: self.receive(timeout, cancelled)

    def await_imports(self) -> bool:
        """Starting and importing a framework are not a case's doing, and have their own limit.

        Returns whether the process is a template that can fork.
        """
        try:
            return bool(self.receive(_IMPORT_SECONDS))
        except BaseException as error:
            self.close()
            if isinstance(error, Failure) and error.status is Status.TIMEOUT:
                reason = f"importing the framework took more than {_IMPORT_SECONDS:g} s"
                raise Failure(Status.ERROR, reason) from None
            raise

    def send(self, message: object) -> None:
        with contextlib.suppress(OSError):  # `receive` says why.
            self.channel.send(message)

    def receive(self, timeout: float, cancelled: threading.Event | None = None) -> Any:
        deadline = running_time() + timeout
        try:
            while not self._answers_within(min(max(deadline - running_time(), 0), _LOOK_SECONDS)):
                if self.has_died() and not self.channel.poll():
                    raise EOFError
                if cancelled and cancelled.is_set():
                    raise Cancelled
                if running_time() >= deadline:
                    self.close()
                    raise Failure(Status.TIMEOUT, "no answer in time")
            answer = self.channel.recv()
        except (EOFError, OSError, psutil.Error):
            # A process closes its files before it has ended; killing it now would hide why.
            self._await_end()
            self.close()
            reason = exit_cause(self._code) + self._log.last_output()
            raise Failure(Status.CRASHED, reason) from None
        if isinstance(answer, Failure):
            raise answer
        return answer

    def _answers_within(self, seconds: float) -> bool:
        with while_stopped(self.paused), expecting(seconds):
            return self.channel.poll(seconds)

    def has_died(self) -> bool:
        """What the worker forked may keep the channel open after its death."""
        try:
            return bool(self.process.status() == psutil.STATUS_ZOMBIE)
        except psutil.Error:
            return True

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        """A worker has a session of its own, which Ctrl-Z does not reach."""
        self.pause()
        yield
        self.resume()

    def _await_end(self) -> None:
        deadline = time.monotonic() + 1
        while not self.has_died() and time.monotonic() < deadline:
            time.sleep(0.005)

    def pause(self) -> None:
        """Idle thread pools spin, which would take cores from the case that is being timed."""
        if sys.platform != "win32":
            self._signal(signal.SIGSTOP)
            # It needs a core to stop on. Until it has, the next worker's threads would queue up.
            time.sleep(_STOPPING_SECONDS)

    def resume(self) -> None:
        if sys.platform != "win32":
            self._signal(signal.SIGCONT)

    def _signal(self, number: int) -> None:
        if not self.is_closed:
            with contextlib.suppress(OSError):
                os.killpg(self.process.pid, number)

    def cpu_seconds(self) -> float:
        try:
            return float(sum(self.process.cpu_times()[:2]))
        except psutil.Error:
            return 0.0

    def close(self) -> None:
        """End the worker and all that it started."""
        if self.is_closed:
            return
        kill_tree(self.process)
        self._watchdog.dismiss()
        self.channel.close()
        self._code = self._reap()


def _spawn(interpreter: Interpreter, role: str, echo: bool) -> Worker:
    """Returns at once; call `await_imports` next."""
    ours, theirs = multiprocessing.Pipe()
    log = OutputLog(echo)
    pickler = importlib.util.find_spec("cloudpickle")
    command = [interpreter.python or sys.executable, "-u", str(_BOOTSTRAP)]
    command += [os.path.dirname(pickler.origin or "") if pickler else ""]
    command += [role, str(theirs.fileno()), str(os.getpid()), *interpreter.modules]
    detach: dict[str, Any]
    if sys.platform == "win32":
        os.set_handle_inheritable(theirs.fileno(), True)
        inherit = subprocess.STARTUPINFO(lpAttributeList={"handle_list": [theirs.fileno()]})
        detach = {"startupinfo": inherit, "creationflags": subprocess.CREATE_NEW_PROCESS_GROUP}
    else:
        detach = {"pass_fds": [theirs.fileno()], "start_new_session": True}
    try:
        process = subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=log.writer,
            stderr=log.writer,
            env={**_context.get().environment, **dict(interpreter.env)},
            **detach,
        )
    except OSError as error:
        raise Failure(Status.ERROR, f"cannot start {command[0]}: {error.strerror}") from None
    finally:
        theirs.close()
        os.close(log.writer)
    worker = Worker(ours, process.pid, log, process.wait)
    worker.send([] if interpreter.python else [os.path.abspath(folder) for folder in sys.path])
    return worker


class _Template:
    """A process that has imported a framework, and forks workers."""

    def __init__(self, worker: Worker, echo: bool) -> None:
        self.worker, self._echo = worker, echo
        #: The ids of the processes that it has forked, which would end with it.
        self.children: set[int] = set()

    def fork(self, modules: Sequence[str] = ()) -> Worker:
        """With `modules`, it is a template that imports those; call `await_imports` next."""
        ours, theirs = multiprocessing.Pipe()
        log = OutputLog(self._echo)
        try:
            self.worker.send(tuple(modules))
            with (
                contextlib.suppress(OSError),
                socket.socket(fileno=os.dup(self.worker.channel.fileno())) as carrier,
            ):
                socket.send_fds(carrier, [b"w"], [theirs.fileno(), log.writer])
            pid = self.worker.receive(_IMPORT_SECONDS)
        except BaseException:
            self.worker.close()  # Half an exchange would answer the next request.
            raise
        finally:
            theirs.close()
            os.close(log.writer)
        self.children.add(pid)
        return Worker(ours, pid, log, lambda: self._reap(pid))

    def is_fresh(self) -> bool:
        """Whether it is alive, and nothing that it has imported has changed."""
        try:
            self.worker.send(None)
            return bool(self.worker.receive(_IMPORT_SECONDS))
        except Failure:
            return False

    def _reap(self, pid: int) -> int | None:
        self.children.discard(pid)
        try:
            self.worker.send(pid)
            return self.worker.receive(_IMPORT_SECONDS)
        except Failure:
            return None
        except BaseException:
            self.worker.close()
            raise


class Launcher:
    """Gives fresh workers: forked from a template where that is safe, else new interpreters."""

    def __init__(self, echo: bool = False) -> None:
        """With `echo`, what workers print goes to stderr."""
        self._echo = echo
        self._templates: dict[Interpreter, _Template] = {}
        #: Those whose imports start CUDA, which does not survive a fork.
        self._unforkable: set[Interpreter] = set()
        self.draws = SharedDraws()
        self.gpu_workers = GpuWorkers()

    def _forks(self, interpreter: Interpreter) -> bool:
        return can_fork() and bool(interpreter.modules) and interpreter not in self._unforkable

    def start(self, interpreter: Interpreter) -> Worker:
        if not self._forks(interpreter):
            return self._unforked(interpreter)
        if template := self._templates.pop(interpreter, None):
            self._templates[interpreter] = template  # The most recently used is last.
            with contextlib.suppress(Failure):
                return template.fork()
            self._templates.pop(interpreter).worker.close()  # Something has killed it.
        self._adopt(interpreter, self._new_template(interpreter))
        adopted = self._templates.get(interpreter)
        return adopted.fork() if adopted else self._unforked(interpreter)

    def with_imports_of(self, interpreter: Interpreter) -> Interpreter:
        """One whose template is running and has those imports, among others; or else that one."""
        wider = (each for each in self._templates if each.extends(interpreter))
        return interpreter if interpreter in self._templates else next(wider, interpreter)

    def prepare(self, interpreters: Iterable[Interpreter]) -> None:
        """Start the templates that these lack, side by side. `start` reports what goes wrong."""
        lacking = [
            i for i in dict.fromkeys(interpreters) if self._forks(i) and i not in self._templates
        ]
        waiting, starting = (
            self._with_shared(lacking[:_MOST_TEMPLATES]),
            dict[Interpreter, Worker](),
        )
        try:
            while waiting or starting:
                # One that extends another starts from that, once it is ready.
                for interpreter in list(waiting):
                    if not any(map(interpreter.extends, [*waiting, *starting])):
                        waiting.remove(interpreter)
                        with contextlib.suppress(Failure):
                            starting[interpreter] = self._new_template(interpreter)
                awaited = [base for base in starting if any(w.extends(base) for w in waiting)]
                if first := next(iter(awaited or starting), None):
                    with contextlib.suppress(Failure):
                        self._adopt(first, starting.pop(first))
        finally:
            for worker in starting.values():
                worker.close()

    def _with_shared(self, lacking: Sequence[Interpreter]) -> list[Interpreter]:
        """With a further one wherever two would each do the same imports."""
        found = list(lacking)
        for first, second in itertools.combinations(lacking, 2):
            shared = replace(first, modules=tuple(m for m in first.modules if m in second.modules))
            is_new = not any(
                replace(each, modules=shared.modules) == shared
                and set(each.modules) == set(shared.modules)
                for each in (*found, *self._templates)
            )
            if shared.modules and first.extends(shared) and second.extends(shared) and is_new:
                found.append(shared)
        return found

    def _new_template(self, interpreter: Interpreter) -> Worker:
        """Forked from the one that has most of its imports, if there is any."""
        bases = filter(interpreter.extends, self._templates)
        for base in sorted(bases, key=lambda each: -len(each.modules)):
            with contextlib.suppress(Failure):
                return self._templates[base].fork(interpreter.modules)
        return _spawn(interpreter, "template", self._echo)

    def _adopt(self, interpreter: Interpreter, template: Worker) -> None:
        if template.await_imports():
            self.trim(MOST_AT_ONCE - 1)
            self._templates[interpreter] = _Template(template, self._echo)
        else:
            template.close()
            self._unforkable.add(interpreter)

    def _unforked(self, interpreter: Interpreter) -> Worker:
        worker = _spawn(interpreter, "worker", self._echo)
        worker.await_imports()
        return worker

    @staticmethod
    def with_answers(workers: Sequence[Worker]) -> list[Worker]:
        """Wait a moment for any of them. One that has died counts too."""
        with contextlib.ExitStack() as stack:
            for worker in workers:
                stack.enter_context(while_stopped(worker.paused))
            with expecting(_LOOK_SECONDS):
                ready = wait([worker.channel for worker in workers], _LOOK_SECONDS)
        if _context.get().cancelled.is_set():
            raise Cancelled
        return [worker for worker in workers if worker.channel in ready or worker.has_died()]

    def trim(self, keep: int = _MOST_TEMPLATES) -> None:
        """End the templates that were used longest ago, as far as they have no children."""
        while len(self._templates) > keep:
            idle = (key for key, template in self._templates.items() if not template.children)
            if (oldest := next(idle, None)) is None:
                return
            self._templates.pop(oldest).worker.close()

    def is_fresh(self) -> bool:
        return all(template.is_fresh() for template in self._templates.values())

    def close(self) -> None:
        self.draws.close()
        self.trim(0)
        while self._templates:
            self._templates.popitem()[1].worker.close()
