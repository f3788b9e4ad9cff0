"""Keeps one call's templates and ceilings for the next call from the same Python process."""

import atexit
import os
import sys
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from benchfw._core import machine
from benchfw._results.records import Ceiling
from benchfw._run.processes.launcher import Launcher


@dataclass(frozen=True)
class Kept:
    launcher: Launcher
    ceilings: dict[tuple[Any, ...], Ceiling]
    #: What `circumstances()` gave in the call that started these templates.
    circumstances: object


#: More than this of inputs is not worth holding while the caller does other things.
_MOST_DRAWN_BYTES = 256 << 20
#: By the id of the process, so that a fork of the caller takes none of its parent's.
_kept: dict[int, Kept] = {}


def circumstances(echo: bool) -> object:
    """All that a template takes from this process when it starts, and that a ceiling rests on."""
    folder = None
    with suppress(OSError):  # It may have been deleted, or deleted and made again.
        folder = os.getcwd(), os.stat(".").st_ino
    return dict(os.environ), list(sys.path), folder, machine.allowed_cpus(), echo


def take(now: object) -> Kept | None:
    """Take what was kept, if it is still valid. No other thread gets it until `keep` is called."""
    if (kept := _kept.pop(os.getpid(), None)) is None:
        return None
    if kept.circumstances == now and kept.launcher.is_fresh():
        return kept
    kept.launcher.close()
    return None


def keep(kept: Kept) -> None:
    kept.launcher.trim()
    kept.launcher.draws.drop_above(_MOST_DRAWN_BYTES)
    if _kept.setdefault(os.getpid(), kept) is not kept:  # Another thread has been quicker.
        kept.launcher.close()


@atexit.register
def end() -> None:
    if kept := _kept.pop(os.getpid(), None):
        kept.launcher.close()
