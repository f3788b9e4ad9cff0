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
import traceback
from collections.abc import Sequence
from multiprocessing import connection
from multiprocessing.connection import Connection
from pathlib import Path
from typing import NoReturn

from benchfw._results.records import Status
from benchfw._worker.messages import Failure

_PR_SET_PDEATHSIG = 1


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


def _import(modules: Sequence[str]) -> None:
    for module in ["benchfw._worker.service", *modules]:
        # A worker meets the same error again, and reports it in its case's row.
        with contextlib.suppress(Exception):
            importlib.import_module(module)


def _work(channel: Connection) -> NoReturn:
    try:
        faulthandler.enable(all_threads=False)
        try:
            from benchfw._worker.service import serve
        except ImportError as error:
            channel.recv()
            missing = "NumPy" if error.name == "numpy" else error.name
            how = f"run: {sys.executable} -m pip install {error.name}"
            channel.send(Failure(Status.SKIPPED, f"{missing} is not installed; {how}"))
        else:
            serve(channel)
        os._exit(0)
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(1)


def _fork(channel: Connection) -> int:
    """Start a worker on the channel and the log that the parent sends."""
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
    _work(Connection(own))


def _be_template(channel: Connection, parent: int, modules: Sequence[str]) -> NoReturn:
    """Import once, then fork on request. No op and no user's code ever runs here."""
    _import(["benchfw.benchmarks", *modules])
    gc.freeze()
    children: set[int] = set()
    try:
        channel.send(None)
        # PR_SET_PDEATHSIG would end it with the parent's thread, which a template may outlast.
        while _exists(parent):
            if not channel.poll(5):
                continue
            pid = channel.recv()
            if pid is None:
                children.add(pid := _fork(channel))
                channel.send(pid)
            else:
                children.discard(pid)
                channel.send(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
    finally:
        # The parent has gone, perhaps by SIGKILL. Take along what the workers started, too.
        for pid in children:
            with contextlib.suppress(OSError):
                os.killpg(pid, signal.SIGKILL)
        os._exit(0)


def main(role: str, handle: str, parent: str, *modules: str) -> NoReturn:
    if sys.platform == "win32":
        channel = connection.PipeConnection(int(handle))
    else:
        os.set_inheritable(int(handle), False)
        channel = connection.Connection(int(handle))
    # Where the parent finds modules, so that functions that it pickled by name can be found.
    sys.path += [folder for folder in channel.recv() if folder not in sys.path]
    if role == "template":
        _be_template(channel, int(parent), modules)
    _die_with(int(parent))
    _import(modules)
    channel.send(None)
    _work(channel)
