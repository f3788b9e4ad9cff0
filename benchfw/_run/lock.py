"""Only one case is being timed on a machine at any moment."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager

import filelock

from benchfw._run.catalogue import Notify


def _path() -> str:
    # Not TMPDIR, which differs between users and between jobs on one machine.
    shared = "/tmp" if os.name == "posix" and os.access("/tmp", os.W_OK) else tempfile.gettempdir()
    return os.environ.get("BENCHFW_LOCK") or os.path.join(shared, "benchfw.lock")


@contextmanager
def machine_lock(notify: Notify) -> Iterator[None]:
    """The operating system releases the lock when its holder dies, however that happens."""
    lock = filelock.FileLock(_path(), mode=0o666)
    try:
        try:
            lock.acquire(blocking=False)
        except filelock.Timeout:
            notify("waiting for another benchfw run on this machine")
            lock.acquire(poll_interval=0.2)
    except OSError as error:
        notify(f"cannot lock {_path()} ({error.strerror}), so other runs may disturb this one")
    try:
        yield
    finally:
        lock.release()
