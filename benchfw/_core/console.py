"""Results go to stdout; everything else goes to stderr."""

import contextlib
import os
import sys

from benchfw._core import credentials
from benchfw._core.errors import UsageError


class OutputLost(UsageError):
    """stdout takes no more."""


def emit(text: str) -> None:
    """Print results. What the terminal's encoding lacks is escaped."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    try:
        print(text.encode(encoding, "backslashreplace").decode(encoding), flush=True)
    except OSError as error:
        # Python flushes stdout once more on exit, and would report the same error again.
        with contextlib.suppress(OSError, ValueError):
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        cause = (
            "its reader closed the pipe" if isinstance(error, BrokenPipeError) else error.strerror
        )
        raise OutputLost(f"cannot write to standard output: {cause}") from None


def notice(text: str) -> None:
    with contextlib.suppress(OSError):
        print(f"benchfw: {credentials.hidden(text)}", file=sys.stderr, flush=True)
