"""`--write-ops`. A file ends with its own digest, which shows whether it has been edited since."""

import base64
import os
import re
import zlib
from collections.abc import Mapping
from pathlib import Path

from benchfw._core.errors import Notify
from benchfw._core.files import write_output
from benchfw._sources import describe, files

_MARK = "# benchfw writes this file anew unless you have edited it. Its digest: "
#: An array that takes over a MiB of the file, as `_capture/op_files.py` packs it.
_LARGE_ARRAY = re.compile(r'unpack\("([^"]{1000000,})"\)')


def write(codes: Mapping[Path, str], overwrite: bool, notify: Notify) -> None:
    for path, whole in codes.items():
        code, arrays = _without_large_arrays(whole, path.stem)
        if overwrite or not _is_edited(path, code):
            for name, content in arrays.items():
                write_output(str(path.with_name(name)), content)
            write_output(str(path), f"{code}\n\n{_MARK}{_digest(code)}\n".encode())
        else:
            notify(f"{path} has been edited, so it is kept; --overwrite replaces it")


def _without_large_arrays(code: str, stem: str) -> tuple[str, dict[str, bytes]]:
    """Move large arrays into .npy files, since no editor and no `--load` takes a file with them."""
    arrays = {}

    def loaded(found: re.Match[str]) -> str:
        name = f"{stem}_{_digest(found[1])}.npy"
        arrays[name] = zlib.decompress(base64.b85decode(found[1]))
        return f'np.load(os.path.join(os.path.dirname(__file__), "{name}"))'

    code = _LARGE_ARRAY.sub(loaded, code)
    return code.replace("import io\n", "import io\nimport os\n") if arrays else code, arrays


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
