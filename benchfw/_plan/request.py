"""What the user asks for: the axes to run along, and how to measure."""

import math
import os
import re
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from benchfw._core.errors import UsageError, unknown

DEFAULT_TIMEOUT = 600.0


@dataclass(frozen=True)
class Request:
    """An empty axis takes its default."""

    names: Sequence[str] = ()
    #: Benchmarks that are selected by their whole name, whatever else that would match.
    exact: Sequence[str] = ()
    engines: Sequence[str] = ()
    modes: Sequence[str] = ()
    dtypes: Sequence[str] = ()
    devices: Sequence[str] = ()
    threads: Sequence[int] = ()
    configs: Sequence[Sequence[Any]] = ()
    sets: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    allocators: Sequence[str] = ()
    caches: Sequence[str] = ()
    options: Mapping[str, Sequence[str]] = field(default_factory=dict)
    env: Mapping[str, Sequence[str]] = field(default_factory=dict)
    pythons: Sequence[str] = ()
    #: An axis and the value on it that the others are compared with.
    baseline: tuple[str, str] | None = None
    #: Along the benchmark axis, the sides are meant to compute the same values.
    same_values: bool = False
    #: tensorexpr's fuser flags, which go to `pt-script` as options.
    fuser: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Settings:
    seed: int = 0
    #: Seconds of replicates for each case. None adapts to the case; 0 is a single replicate.
    budget: float | None = None
    least_effect: float = 0.03
    timeout: float = DEFAULT_TIMEOUT
    dynamic_shapes: bool = True
    #: Show what workers print.
    verbose: bool = False
    #: How many comparisons the run makes.
    comparisons: int = 1

    def __post_init__(self) -> None:
        if not 0 <= self.seed < 2**31:
            raise UsageError(f"the seed must be from 0 to {2**31 - 1}, not {self.seed}")
        if self.budget is not None and not 0 <= self.budget < math.inf:
            raise UsageError(f"the budget must be 0 or more seconds, not {self.budget}")
        if not self.timeout > 0:
            raise UsageError(f"the timeout must be more than 0 seconds, not {self.timeout}")


def parse_device(text: str) -> tuple[str, int | None]:
    """The device, and the thread count that tensorexpr's `cpuN` carries."""
    if cpu := re.fullmatch(r"cpu([1-9][0-9]*)?", text.lower()):
        return "cpu", int(cpu[1]) if cpu[1] else None
    if gpu := re.fullmatch(r"(?:cuda|gpu)(?::([0-9]+))?", text.lower()):
        return f"cuda:{int(gpu[1] or 0)}", None
    raise unknown("device", text, ["cpu", "cpu1", "cuda", "cuda:0", "gpu"])


def find_python(text: str) -> str:
    """An interpreter's path, given that, its name or its virtualenv's folder."""
    path = os.path.expanduser(text)
    inside = [
        os.path.join(path, *parts) for parts in (("bin", "python"), ("Scripts", "python.exe"))
    ]
    for candidate in [path, *inside]:
        if found := shutil.which(candidate):
            # Not resolved: a virtualenv's python is a link, and must stay one.
            return os.path.abspath(found)
    raise UsageError(f"no Python interpreter at {text!r}")
