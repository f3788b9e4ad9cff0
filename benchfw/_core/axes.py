"""What an axis is, and how values on one are read. `Case` declares the axes themselves."""

import os
import re
import shutil
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from benchfw._core import parsing
from benchfw._core.dtypes import dtype_name
from benchfw._core.errors import UsageError, unknown

_MOST_THREADS = 4096


@dataclass(frozen=True)
class Axis:
    """A setting of which a run may take several values. It is a flag, an argument and a key."""

    metavar: str
    help: str
    #: From a value as it was given to the one in a case. Raises `UsageError`.
    read: Callable[[Any], Any] = str
    #: From the flag's text to its values.
    split: Callable[[str], Sequence[Any]] = parsing.split
    #: The values to run when none is given, if that is not just the field's default.
    defaults: Sequence[Any] = ()
    #: Whether tables name it even where every case has the default.
    always_shown: bool = False
    #: Whether several values are compared with the first, even without `--baseline`.
    compared: bool = False
    #: Its flag and argument, if that is not its name.
    flag: str | None = None


def one_of(kind: str, known: Iterable[str]) -> Callable[[Any], str]:
    choices = list(known)

    def read(value: Any) -> str:
        if str(value) not in choices:
            raise unknown(kind, str(value), choices)
        return str(value)

    return read


def number_dtype(value: Any) -> str:
    if (name := dtype_name(value)) == "bool":
        raise UsageError("a case's dtype is one of numbers, not bool; an input can be a mask")
    return name


def thread_count(value: Any) -> int:
    if type(value) is not int or not 1 <= value <= _MOST_THREADS:
        raise UsageError(f"a thread count is from 1 to {_MOST_THREADS}, not {value!r}")
    return value


def parse_device(text: str) -> tuple[str, int | None]:
    """The device, and the thread count that tensorexpr's `cpuN` carries."""
    if cpu := re.fullmatch(r"cpu([1-9][0-9]*)?", text.lower()):
        return "cpu", int(cpu[1]) if cpu[1] else None
    if gpu := re.fullmatch(r"(?:cuda|gpu)(?::([0-9]+))?", text.lower()):
        return f"cuda:{int(gpu[1] or 0)}", None
    raise unknown("device", text, ["cpu", "cpu1", "cuda", "cuda:0", "gpu"])


def find_python(given: object) -> str:
    """An interpreter's path, given that, its name or its virtualenv's folder."""
    path = os.path.expanduser(text := str(given))
    inside = [
        os.path.join(path, *parts) for parts in (("bin", "python"), ("Scripts", "python.exe"))
    ]
    for candidate in [path, *inside]:
        if found := shutil.which(candidate):
            # Not resolved: a virtualenv's python is a link, and must stay one.
            return os.path.abspath(found)
    raise UsageError(f"no Python interpreter at {text!r}")
