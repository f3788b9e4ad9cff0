"""Makes sure that worker processes end, and says why one did."""

import contextlib
import os
import re
import signal
import subprocess
import sys
import threading
from pathlib import Path

import psutil

from benchfw._core import credentials
from benchfw._core.errors import is_users_file

#: Enough for a crash's stack and the list of extension modules that Python prints after it.
_TAIL_BYTES = 1 << 15


class Watchdog:
    """Kills a process group when this process dies, by SIGKILL too, however stuck the group is."""

    def __init__(self, group: int) -> None:
        self._shell: subprocess.Popen[bytes] | None = None
        if sys.platform != "win32":
            # Nothing is ever written, so `read` returns when the kernel closes our end of the pipe.
            with contextlib.suppress(OSError):
                self._shell = subprocess.Popen(
                    ["/bin/sh", "-c", f"read _; kill -s KILL -- -{group}"],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                    start_new_session=True,
                )

    def fire(self) -> None:
        """Kill the group now."""
        if shell := self._shell:
            self._shell = None
            shell.communicate()

    def dismiss(self) -> None:
        if shell := self._shell:
            self._shell = None
            with shell:
                shell.kill()


def kill_tree(leader: psutil.Process) -> None:
    """Kill a process, its group, and those of its descendants that have left the group."""
    family = [leader]
    with contextlib.suppress(OSError, psutil.Error):
        family += leader.children(recursive=True)
    if sys.platform != "win32":
        with contextlib.suppress(OSError):
            os.killpg(leader.pid, signal.SIGKILL)
    for process in family:
        with contextlib.suppress(psutil.Error):
            process.kill()


class OutputLog:
    """Drains a process's output and keeps the end of it, however much there is."""

    def __init__(self, echo: bool) -> None:
        self._reader, self.writer = os.pipe()
        self._tail = b""
        #: The bytes so far.
        self.size = 0
        self._thread = threading.Thread(target=self._drain, args=[echo], daemon=True)
        self._thread.start()

    def _drain(self, echo: bool) -> None:
        while chunk := os.read(self._reader, 1 << 16):
            self.size += len(chunk)
            self._tail = (self._tail + chunk)[-_TAIL_BYTES:]
            if echo:
                with contextlib.suppress(OSError, ValueError):
                    text = credentials.hidden(chunk.decode(errors="replace"))
                    print(text, end="", file=sys.stderr, flush=True)
        os.close(self._reader)

    def text(self) -> str:
        """The end of the output of a process that has ended."""
        self._thread.join(2)
        return credentials.hidden(self._tail.decode(errors="replace"))

    def last_output(self) -> str:
        """Where the user's code was when the process died, and the last thing that it said."""
        said, _, stack = self.text().partition("Fatal Python error")
        frames = re.findall(r'File "(.+)", line (\d+)', stack)
        places = (f" at {_name(file)}:{line}" for file, line in frames if is_users_file(file))
        last = said.strip().rpartition("\n")[2].strip()[-200:]
        return next(places, "") + (f"; its last output: {last}" if last else "")


def _name(file: str) -> str:
    """faulthandler writes what is not ASCII as an escape."""
    escape = r"\\(?:x([0-9a-f]{2})|u([0-9a-f]{4}))"
    if sys.platform != "win32":
        file = re.sub(escape, lambda found: chr(int(found[1] or found[2], 16)), file)
    return Path(file).name


def exit_cause(code: int | None) -> str:
    if code is None:
        return "the worker was lost"
    if code >= 0:
        return f"the worker exited with status {code}"
    name = next((s.name for s in signal.Signals if s == -code), f"signal {-code}")
    hint = ", most likely for want of memory" if name == "SIGKILL" else ""
    return f"the worker was killed by {name}{hint}"
