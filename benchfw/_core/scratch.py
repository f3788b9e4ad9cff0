"""Temporary folders. One that a killed process leaves behind is removed when the next is made."""

import errno
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from benchfw._core import machine
from benchfw._core.errors import UsageError
from benchfw._core.space import temporary_space

_PREFIX = "benchfw-"


@contextmanager
def scratch_folder() -> Iterator[str]:
    """An empty folder but for a hidden mark. Raises `UsageError` if none can be made."""
    with ExitStack() as stack:
        try:
            _remove_abandoned(Path(tempfile.gettempdir()))
            made = tempfile.TemporaryDirectory(prefix=_PREFIX, ignore_cleanup_errors=True)
        except OSError as error:
            cause = "none is writable" if error.filename is None else error.strerror
            raise UsageError(
                f"cannot make a temporary folder: {cause}; {temporary_space()}"
            ) from None
        stack.callback(made.cleanup)
        # Without a lock there is no mark, and nobody takes the folder for abandoned.
        with suppress(OSError):
            stack.enter_context(_locked(Path(made.name)))
            Path(made.name, _mark()).touch()
            stack.callback(made.cleanup)  # While it is still locked.
        yield made.name


def _mark() -> str:
    """The name of the mark. It is this host's, since a lock on a network folder is local."""
    return f".benchfw-{machine.host_digest()}"


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """The operating system releases it however the process ends. Raises `OSError` if it is held."""
    if sys.platform == "win32":
        raise OSError(errno.ENOTSUP, "folders have no locks")
    import fcntl

    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
    finally:
        os.close(descriptor)


def _remove_abandoned(root: Path) -> None:
    mark = _mark()
    for folder in root.glob(f"{_PREFIX}*"):
        with suppress(OSError):
            if (folder / mark).exists():
                with _locked(folder):
                    if folder.stat().st_uid == os.getuid():
                        shutil.rmtree(folder, ignore_errors=True)
