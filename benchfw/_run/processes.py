"""Starts, asks, pauses and ends worker processes."""

import contextlib
import importlib.util
import multiprocessing
import os
import re
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, Self

import psutil

from benchfw._core.errors import is_users_file
from benchfw._results.records import Status
from benchfw._worker.messages import Failure

_BOOTSTRAP = Path(__file__).resolve().parent.parent / "_worker" / "bootstrap.py"
_IMPORT_SECONDS = 300.0
_MOST_TEMPLATES = 6


def can_fork() -> bool:
    """Fork is absent on Windows and unsafe on macOS. BENCHFW_NO_FORK turns it off elsewhere."""
    return sys.platform == "linux" and os.environ.get("BENCHFW_NO_FORK", "") in ("", "0")


@dataclass(frozen=True)
class Interpreter:
    """All that must be settled before a framework is imported."""

    python: str | None = None
    env: tuple[tuple[str, str], ...] = ()
    modules: tuple[str, ...] = ()


class _Log:
    """Drains a process's output and keeps the end of it, however much there is."""

    def __init__(self, echo: bool) -> None:
        self._reader, self.writer = os.pipe()
        self._tail = b""
        self._thread = threading.Thread(target=self._drain, args=[echo], daemon=True)
        self._thread.start()

    def _drain(self, echo: bool) -> None:
        while chunk := os.read(self._reader, 1 << 16):
            self._tail = (self._tail + chunk)[-8192:]
            if echo:
                with contextlib.suppress(OSError, ValueError):
                    print(chunk.decode(errors="replace"), end="", file=sys.stderr, flush=True)
        os.close(self._reader)

    def last_words(self) -> str:
        """Where the user's code was when the process died, and the last thing that it said."""
        self._thread.join(0.5)
        said, _, stack = self._tail.decode(errors="replace").partition("Fatal Python error")
        frames = re.findall(r'File "(.+)", line (\d+)', stack)
        place = next((f" at {Path(f).name}:{n}" for f, n in frames if is_users_file(f)), "")
        last = said.strip().rpartition("\n")[2].strip()[-200:]
        return place + (f"; its last output: {last}" if last else "")


def _cause_of_death(code: int | None) -> str:
    if code is None:
        return "the worker was lost"
    if code >= 0:
        return f"the worker exited with status {code}"
    name = next((s.name for s in signal.Signals if s == -code), f"signal {-code}")
    hint = ", most likely for want of memory" if name == "SIGKILL" else ""
    return f"the worker was killed by {name}{hint}"


class Worker:
    def __init__(
        self, channel: Connection, pid: int, log: _Log, reap: Callable[[], int | None]
    ) -> None:
        self.channel, self._log, self._reap = channel, log, reap
        self.process = psutil.Process(pid)
        self._code: int | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def ask(self, method: str, *arguments: Any, timeout: float) -> Any:
        """Raises `Failure`, also if the worker dies or takes more than `timeout` seconds."""
        self.send((method, arguments))
        return self.receive(timeout)

    def send(self, message: object) -> None:
        with contextlib.suppress(OSError):  # `receive` says why.
            self.channel.send(message)

    def receive(self, timeout: float) -> Any:
        deadline = time.monotonic() + timeout
        try:
            while not self.channel.poll(min(max(deadline - time.monotonic(), 0), 1.0)):
                # What the worker forked may keep the channel open after its death.
                if self.process.status() == psutil.STATUS_ZOMBIE:
                    raise EOFError
                if time.monotonic() >= deadline:
                    self.close()
                    raise Failure(Status.TIMEOUT, "no answer in time")
            answer = self.channel.recv()
        except (EOFError, OSError, psutil.Error):
            self.close()
            reason = _cause_of_death(self._code) + self._log.last_words()
            raise Failure(Status.CRASHED, reason) from None
        if isinstance(answer, Failure):
            raise answer
        return answer

    def pause(self) -> None:
        """Idle thread pools spin, which would take cores from the case that is being timed."""
        # Elsewhere a stopped worker could not notice its parent's death.
        if sys.platform == "linux":
            self._signal(signal.SIGSTOP)

    def resume(self) -> None:
        if sys.platform == "linux":
            self._signal(signal.SIGCONT)

    def _signal(self, number: int) -> None:
        if not self.channel.closed:
            with contextlib.suppress(OSError):
                os.kill(self.process.pid, number)

    def cpu_seconds(self) -> float:
        try:
            return float(sum(self.process.cpu_times()[:2]))
        except psutil.Error:
            return 0.0

    def close(self) -> None:
        """End the worker and all that it started."""
        if self.channel.closed:
            return
        with contextlib.suppress(OSError, psutil.Error):
            if sys.platform == "win32":
                for child in self.process.children(recursive=True):
                    child.kill()
            else:
                os.killpg(self.process.pid, signal.SIGKILL)
        with contextlib.suppress(psutil.Error):
            self.process.kill()
        self.channel.close()
        self._code = self._reap()


def _spawn(interpreter: Interpreter, role: str, echo: bool) -> Worker:
    ours, theirs = multiprocessing.Pipe()
    log = _Log(echo)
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
            env=os.environ | dict(interpreter.env),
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

    def __init__(self, interpreter: Interpreter, echo: bool) -> None:
        self.worker, self._echo = _spawn(interpreter, "template", echo), echo
        try:
            self.worker.receive(_IMPORT_SECONDS)
        except BaseException:
            self.worker.close()
            raise

    def fork(self) -> Worker:
        ours, theirs = multiprocessing.Pipe()
        log = _Log(self._echo)
        try:
            self.worker.send(None)
            with (
                contextlib.suppress(OSError),
                socket.socket(fileno=os.dup(self.worker.channel.fileno())) as carrier,
            ):
                socket.send_fds(carrier, [b"w"], [theirs.fileno(), log.writer])
        finally:
            theirs.close()
            os.close(log.writer)
        pid = self.worker.receive(_IMPORT_SECONDS)
        return Worker(ours, pid, log, lambda: self._reap(pid))

    def _reap(self, pid: int) -> int | None:
        try:
            self.worker.send(pid)
            return self.worker.receive(_IMPORT_SECONDS)
        except Failure:
            return None


class Launcher:
    """Gives fresh workers: forked from a template where that is safe, else new interpreters."""

    def __init__(self, echo: bool = False) -> None:
        """With `echo`, what workers print goes to stderr."""
        self._echo = echo
        self._templates: dict[Interpreter, _Template] = {}

    def start(self, interpreter: Interpreter) -> Worker:
        if not (can_fork() and interpreter.modules):
            return _spawn(interpreter, "worker", self._echo)
        if template := self._templates.pop(interpreter, None):
            self._templates[interpreter] = template  # The most recently used is last.
            with contextlib.suppress(Failure):  # Something killed it; start another.
                return template.fork()
        self._templates[interpreter] = _Template(interpreter, self._echo)
        return self._templates[interpreter].fork()

    def trim(self, keep: int = _MOST_TEMPLATES) -> None:
        """End the templates that were used longest ago. Call it while no worker is alive."""
        while len(self._templates) > keep:
            self._templates.pop(next(iter(self._templates))).worker.close()
