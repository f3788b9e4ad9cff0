"""Only one case is being timed on a machine at any moment."""

import math
import os
import re
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from functools import partial
from pathlib import Path

import psutil

from benchfw._core.errors import Notify
from benchfw._run.processes.suspension import while_stopped

_POLL_SECONDS = 0.05
_held = ContextVar("held", default=False)


class Busy(Exception):
    """Another run kept the machine for longer than the caller would wait."""


def lock_path() -> str:
    # Not TMPDIR, which differs between users and between jobs on one machine.
    shared = "/tmp" if os.name == "posix" and os.path.isdir("/tmp") else tempfile.gettempdir()
    return os.environ.get("BENCHFW_LOCK") or os.path.join(shared, "benchfw.lock")


def _open(path: str) -> int:
    """Any user may have made the file. Reading it is enough for a lock, and nothing is written."""
    # Linux refuses O_CREAT on another user's file in /tmp, even where it could be written.
    with suppress(FileExistsError):
        made = os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL)
        with suppress(OSError):
            os.chmod(path, 0o666)
        return made
    flags = 0 if sys.platform == "win32" else os.O_NOFOLLOW | os.O_NONBLOCK
    try:
        return os.open(path, os.O_RDWR | flags)  # NFS locks only what is open for writing.
    except PermissionError:
        return os.open(path, os.O_RDONLY | flags)


def _try_lock(descriptor: int) -> bool:
    try:
        if sys.platform == "win32":
            import msvcrt

            msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
        else:
            import fcntl

            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except (BlockingIOError, PermissionError):
        return False
    return True


def _poll(descriptor: int, wait: Callable[[], None]) -> None:
    while not _try_lock(descriptor):
        wait()


@contextmanager
def _locked(path: str, take: Callable[[int], None]) -> Iterator[None]:
    """`take` locks the open file. A run that is stopped does without the lock meanwhile."""

    @contextmanager
    def let_go() -> Iterator[None]:
        import fcntl

        fcntl.flock(descriptor, fcntl.LOCK_UN)
        yield
        take(descriptor)

    descriptor = _open(path)
    try:
        take(descriptor)
        with while_stopped(let_go):
            yield
    finally:
        os.close(descriptor)


def _holder(path: str) -> str:
    """Who has the lock, where Linux says. Not its command, which may hold a credential."""
    with suppress(OSError, psutil.Error):
        pattern = rf"FLOCK +\w+ +WRITE +([1-9]\d*) \w+:\w+:{os.stat(path).st_ino} "
        if found := re.search(pattern, Path("/proc/locks").read_text()):
            process = psutil.Process(int(found[1]))
            stopped = ", which is stopped" if process.status() == psutil.STATUS_STOPPED else ""
            return f": process {process.pid} of {process.username()}{stopped}"
    return ""


@contextmanager
def machine_lock(notify: Notify, patience: float = math.inf) -> Iterator[None]:
    """The operating system releases the lock when its holder dies, however that happens.

    Raises `Busy` after `patience` seconds. The thread that holds the lock may take it again.
    """
    if _held.get():
        yield
        return
    path, deadline, said = lock_path(), time.monotonic() + patience, False

    def wait() -> None:
        nonlocal said
        if not said:
            notify(f"waiting for another benchfw run on this machine{_holder(path)}")
            said = True
        if time.monotonic() > deadline:
            raise Busy
        time.sleep(_POLL_SECONDS)

    def take_in_turn(descriptor: int) -> None:
        nonlocal said
        # Whoever waits holds the queue, so a long sweep cannot take the lock straight back.
        with _locked(path + ".queue", partial(_poll, wait=wait)):
            _poll(descriptor, wait)
        said = False

    with ExitStack() as stack:
        try:
            stack.enter_context(_locked(path, take_in_turn))
        except OSError as error:
            notify(f"cannot lock {path} ({error.strerror}), so other runs may disturb this one")
        stack.callback(_held.reset, _held.set(True))
        yield
