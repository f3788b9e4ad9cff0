"""The files that a command writes."""

import os
from collections.abc import Iterable
from pathlib import Path

from benchfw._core.errors import UsageError


def check_output(path: str, others: Iterable[str] = (), verb: str = "write") -> None:
    """Fail before the work, not after it. `others` are files that it reads, or writes as well."""
    file = Path(path).expanduser()
    for other in (Path(each).expanduser() for each in others):
        both_exist = os.path.exists(file) and os.path.exists(other)
        if (
            file.samefile(other)
            if both_exist
            else os.path.realpath(file) == os.path.realpath(other)
        ):
            raise UsageError(f"cannot {verb} {path}: it would overwrite {other}; name another file")
    if not os.path.basename(path):
        cause = "it needs a file name"
    elif os.path.isdir(file):
        cause = "it is a folder"
    elif not os.path.isdir(file.parent):
        cause = f"there is no folder {file.parent}"
    elif not os.access(file if os.path.exists(file) else file.parent, os.W_OK):
        cause = "it is read-only"
    else:
        return
    raise UsageError(f"cannot {verb} {path or repr(path)}: {cause}")


def write_output(path: str, content: bytes) -> None:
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


def make_folder(path: str | os.PathLike[str], contents: str) -> Path:
    folder = Path(path).expanduser()
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UsageError(f"cannot write {contents} to {folder}: {error.strerror}") from None
    return folder
