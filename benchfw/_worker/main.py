"""The life of worker processes, and of the template process that they are forked from."""

import contextlib
import ctypes
import faulthandler
import gc
import importlib
import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable, Sequence
from functools import partial
from multiprocessing import connection
from multiprocessing.connection import Connection
from pathlib import Path

from benchfw._core import cuda, usage_reports
from benchfw._protocol import Failure
from benchfw._results.records import Status
from benchfw._worker import freshness
from benchfw.engines._engine import FRAMEWORKS

_PR_SET_PDEATHSIG = 1
#: Before any framework is imported.
_STARTED = time.time()


def _exists(process: int) -> bool:
    # Not getppid: --python may name a wrapper script, which then stands between us.
    try:
        os.kill(process, 0)
    except OSError:
        return False
    return True


def _die_with(parent: int) -> None:
    if sys.platform == "linux":
        # The kernel does it, so it also works on a process that is stopped or stuck in a kernel.
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        if not _exists(parent):
            os._exit(1)
        # If memory runs out, a worker is what the kernel should kill.
        with contextlib.suppress(OSError):
            Path("/proc/self/oom_score_adj").write_text("1000")
        return

    def watch() -> None:
        if sys.platform == "win32":
            import _winapi

            handle = _winapi.OpenProcess(_winapi.SYNCHRONIZE, False, parent)
            _winapi.WaitForSingleObject(handle, _winapi.INFINITE)
        else:
            while _exists(parent):
                time.sleep(0.5)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def _import(modules: Sequence[str], to_fork: bool = False) -> None:
    gc.disable()  # Imports leave little garbage, and looking for it takes a fifth of their time.
    for module in ["benchfw._worker.server", *modules]:
        # A worker meets the same error again, and reports it in its case's row.
        with contextlib.suppress(Exception), contextlib.ExitStack() as stack:
            for framework in FRAMEWORKS.values() if to_fork else ():
                stack.enter_context(framework.without_cuda())
            importlib.import_module(module)
    gc.enable()


def _server(channel: Connection) -> Callable[[], None]:
    faulthandler.enable(all_threads=False)
    try:
        from benchfw._worker.server import serve
    except ImportError as error:
        channel.recv()
        missing = "NumPy" if error.name == "numpy" else error.name
        how = f"run: {sys.executable} -m pip install {error.name}"
        return partial(channel.send, Failure(Status.SKIPPED, f"{missing} is not installed; {how}"))
    return partial(serve, channel)


def _fork(channel: Connection) -> int | Connection:
    """Fork a worker on a channel and log from the parent: its pid or, in it, that channel."""
    with socket.socket(fileno=os.dup(channel.fileno())) as carrier:
        _, (own, log), _, _ = socket.recv_fds(carrier, 1, 2)
    template = os.getpid()
    if pid := os.fork():
        os.close(own)
        os.close(log)
        return pid
    channel.close()
    os.setsid()
    os.set_inheritable(own, False)
    os.dup2(log, 1)
    os.dup2(log, 2)
    os.close(log)
    _die_with(template)
    return Connection(own)


def _be_template(channel: Connection, parent: int, modules: Sequence[str]) -> Connection:
    """Import once, then fork on request. No op and no user's code ever runs here.

    Only a worker returns from this, with its own channel. There are three requests: a list of
    modules forks a worker if it is empty, and else a template that has those too; a child's id
    asks for its exit status; None asks whether the imports are still fresh.
    """
    # np.median imports numpy.ma, in every worker that checks.
    _import(["benchfw.benchmarks", "numpy.ma", *modules], to_fork=True)
    gc.freeze()
    children: set[int] = set()
    with contextlib.suppress(EOFError, OSError):
        channel.send(not cuda.is_started())  # Whether it can fork.
        # PR_SET_PDEATHSIG would end it with the parent's thread, which a template may outlast.
        while _exists(parent):
            if not channel.poll(5):
                continue
            request: int | Sequence[str] | None = channel.recv()
            if request is None:
                channel.send(not freshness.has_changed_since(_STARTED))
                continue
            if isinstance(request, int):
                children.discard(request)
                channel.send(os.waitstatus_to_exitcode(os.waitpid(request, 0)[1]))
                continue
            forked = _fork(channel)
            if isinstance(forked, Connection):
                return _be_template(forked, parent, request) if request else forked
            children.add(forked)
            channel.send(forked)
    # The parent has gone, perhaps by SIGKILL. Take along what the workers started, too.
    for pid in children:
        with contextlib.suppress(OSError):
            os.killpg(pid, signal.SIGKILL)
    os._exit(0)


def main(role: str, handle: str, parent: str, *modules: str) -> Callable[[], None]:
    """Returns the worker's work, for the script to call with a shallow stack; see `timer`."""
    usage_reports.switch_off()
    if sys.platform == "win32":
        channel = connection.PipeConnection(int(handle))
    else:
        os.set_inheritable(int(handle), False)
        channel = connection.Connection(int(handle))
    # Where the parent finds modules, so that functions that it pickled by name can be found.
    sys.path += [folder for folder in channel.recv() if folder not in sys.path]
    if role == "template":
        return _server(_be_template(channel, int(parent), modules))
    _die_with(int(parent))
    _import(modules)
    channel.send(None)
    return _server(channel)
