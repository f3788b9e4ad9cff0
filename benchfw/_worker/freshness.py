"""Whether what a template has imported is still what lies on the disk."""

import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from types import ModuleType


def has_changed_since(time: float) -> bool:
    """Whether an imported file is newer, by its ctime, which an installer cannot set back."""
    try:
        return any(os.stat(path).st_ctime >= time for path in _paths())
    except OSError:  # One has been removed.
        return True


def _paths() -> Iterator[str]:
    # A package that has been installed since may change what the others import.
    yield from (path for path in sys.path if path.endswith("-packages") and os.path.isdir(path))
    for module in list(sys.modules.values()):
        spec = vars(module).get("__spec__") if isinstance(module, ModuleType) else None
        if spec and spec.has_location:
            yield spec.origin
    with suppress(FileNotFoundError):
        # A framework that is built from source changes in its shared libraries alone.
        lines = Path("/proc/self/maps").read_text(errors="surrogateescape").splitlines()
        yield from {line.split(maxsplit=5)[5] for line in lines if ".so" in line}
