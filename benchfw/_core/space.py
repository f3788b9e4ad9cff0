"""Says where the room has run out, which an error from writing a file does not."""

import errno
import os
import shutil
import tempfile
from contextlib import suppress

from benchfw._core import machine

_NO_ROOM = (os.strerror(errno.ENOSPC), os.strerror(errno.EDQUOT))
#: With less than this, a folder is full.
_LEAST_BYTES = 1 << 20
_ADVICE = "make room, or set TMPDIR to another"


def _fullest() -> tuple[int, str] | None:
    """The free bytes and the path of the fullest temporary folder.

    There may be two, since `gettempdir` passes over a folder that is full.
    """
    folders, found = [os.environ.get("TMPDIR") or tempfile.tempdir or "/tmp"], []
    with suppress(OSError):
        folders.append(tempfile.gettempdir())
    for folder in folders:
        with suppress(OSError):
            found.append((shutil.disk_usage(folder).free, folder))
    return min(found, key=lambda pair: pair[0], default=None)


def temporary_space() -> str:
    if not (fullest := _fullest()):
        return "set TMPDIR to one"
    return f"the temporary folder {fullest[1]} has {machine.gibibytes(fullest[0])} free; {_ADVICE}"


def was_for_lack_of_space(reason: str | None) -> bool:
    return _ADVICE in (reason or "")


def lack_of_space(error: BaseException) -> str:
    """What to add to an error's text if a full temporary folder may be its cause."""
    # Compilers pass the system's words on; git and NumPy say only that they could not write.
    says_so = any(words in str(error) for words in _NO_ROOM)
    if says_so or ("writ" in str(error) and (fullest := _fullest()) and fullest[0] < _LEAST_BYTES):
        return f"; {temporary_space()}"
    return ""
