"""Errors that reach the user as a sentence, and the helpers that word them."""

import difflib
import os
import shutil
import sys
import sysconfig
import traceback
from collections.abc import Callable, Iterable
from pathlib import Path

from benchfw._core import credentials
from benchfw._core.space import lack_of_space

#: Tells the user something that is no result.
Notify = Callable[[str], None]

_PACKAGE = Path(__file__).resolve().parent.parent
_NOT_THE_USERS = (str(_PACKAGE) + os.sep, sysconfig.get_path("stdlib"), "<frozen")


class UsageError(ValueError):
    """Wrong arguments, a wrong definition or an unreadable file. The message names the cause."""

    def __str__(self) -> str:
        return credentials.hidden(super().__str__())


class BrokenCode(UsageError):
    """The user's code does not build, load or run, which an edit can mend."""


class Unsupported(Exception):
    """The case cannot run here (no such op, dtype, device or package), so it is skipped."""


def unknown(kind: str, name: str, known: Iterable[str]) -> UsageError:
    """The error for a name that does not exist, with the nearest one that does."""
    names = {str(candidate).lower(): str(candidate) for candidate in known}
    close = difflib.get_close_matches(name.lower(), names, n=1, cutoff=0.6)
    if close:
        return UsageError(f"unknown {kind} {name!r}; did you mean {names[close[0]]!r}?")
    if not names:
        return UsageError(f"unknown {kind} {name!r}; there are none here")
    choices = ", ".join(list(names.values())[:12]) + (", ..." if len(names) > 12 else "")
    return UsageError(f"unknown {kind} {name!r}; choose from {choices}")


def install_hint(extra: str) -> str:
    """The command that installs one of benchfw's extras into this interpreter."""
    # Only where pip finds benchfw installed does its name mean this project, which no index has.
    if (_PACKAGE.parent / "setup.cfg").is_file():
        return f'run: {_pip()} install -e "{_PACKAGE.parent}[{extra}]"'
    return f'run: {_pip()} install "benchfw[{extra}]"'


def _pip() -> str:
    if os.path.dirname(shutil.which("pip") or "") == os.path.dirname(sys.executable):
        return "pip"
    return f'"{sys.executable}" -m pip' if " " in sys.executable else f"{sys.executable} -m pip"


def is_our_file(filename: str) -> bool:
    return os.path.realpath(filename).startswith(str(_PACKAGE) + os.sep)


def is_users_file(filename: str) -> bool:
    """Whether code in this file belongs to the user, not to benchfw, Python or a library."""
    if filename.startswith("<") or "site-packages" in filename or "dist-packages" in filename:
        return False
    return not (
        filename.startswith(_NOT_THE_USERS) or os.path.realpath(filename).startswith(_NOT_THE_USERS)
    )


def explain(error: BaseException, limit: int = 400) -> str:
    """An exception in one line, with the file and line of the user's code that it came from."""
    if isinstance(error, SyntaxError) and error.filename:
        return f"{Path(error.filename).name}:{error.lineno}: SyntaxError: {error.msg}"
    text = " ".join(str(error).split())
    if len(text) > limit:
        text = text[:limit] + "..."
    if not isinstance(error, UsageError | Unsupported):
        text = f"{type(error).__name__}: {text}" if text else type(error).__name__
        text += lack_of_space(error)
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        if is_users_file(frame.filename):
            return f"{Path(frame.filename).name}:{frame.lineno}: {text}"
    return text
