"""`--write-ops`. A file ends with its own digest, which shows whether it has been edited since."""

import os
from collections.abc import Mapping
from pathlib import Path

from benchfw._core.errors import Notify
from benchfw._core.files import write_output
from benchfw._sources import describe, files

_MARK = "# benchfw writes this file anew unless you have edited it. Its digest: "


def write(codes: Mapping[Path, str], overwrite: bool, notify: Notify) -> None:
    for path, code in codes.items():
        if overwrite or not _is_edited(path, code):
            write_output(str(path), f"{code}\n\n{_MARK}{_digest(code)}\n".encode())
        else:
            notify(f"{path} has been edited, so it is kept; --overwrite replaces it")


def _digest(code: str) -> str:
    return describe.digest(code.encode())


def _is_edited(path: Path, code: str) -> bool:
    if not os.path.isfile(path):
        return False
    try:
        body, _, digest = files.decode(path.read_bytes()).partition(_MARK)
    except (OSError, UnicodeError):
        return True
    return _digest(body) != (digest.strip() or _digest(code))
