"""The file that `--to` names."""

import contextlib
import os
from collections.abc import Iterable
from pathlib import Path

from benchfw._core.errors import UsageError


def check_destination(path: str, inputs: Iterable[str]) -> None:
    """Refuse, before any work is done, a path that is one of the inputs or cannot be a file."""
    if not path:
        raise UsageError("--to needs a file name")
    path = os.path.expanduser(path)
    for source in inputs:
        with contextlib.suppress(OSError):
            if os.path.samefile(path, os.path.expanduser(source)):
                raise UsageError(f"--to {path} would overwrite the run {source}; name another file")
    if os.path.isdir(path):
        raise UsageError(f"cannot write {path}: it is a folder")
    if os.path.exists(path) and not os.access(path, os.W_OK):
        raise UsageError(f"cannot write {path}: it is read-only")
    if not os.path.isdir(folder := os.path.dirname(path) or "."):
        raise UsageError(f"cannot write {path}: there is no folder {folder}")


def write_destination(path: str, content: bytes) -> None:
    """Write all of `content`, or leave an earlier file as it was."""
    path = os.path.expanduser(path)
    try:
        if os.path.exists(path) and not os.path.isfile(path):
            Path(path).write_bytes(content)  # A pipe or a device cannot be replaced.
            return
        target = Path(os.path.realpath(path))
        draft = target.with_name(f".benchfw-{os.getpid()}.part")
        try:
            draft.write_bytes(content)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror or error}") from None
