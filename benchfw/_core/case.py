"""A case: one value on every axis."""

import json
import os
from dataclasses import dataclass
from functools import cached_property
from typing import Any

MODES = ("fwd", "both")
ALLOCATORS = ("system", "hugepages", "reuse")
CACHES = ("warm", "cold")


def freeze(value: Any) -> Any:
    """A config value as plain, hashable data. An object is stood in for by its name."""
    if isinstance(value, list | tuple):
        return tuple(freeze(item) for item in value)
    if value is None or type(value) in (bool, int, float, str):
        return value
    if type(value).__module__ == "numpy" and hasattr(value, "tolist"):
        return freeze(value.tolist())
    return str(getattr(value, "__name__", value))


def spell(value: Any) -> str:
    """A value on an axis, as it is typed and printed."""
    return "x".join(map(spell, value)) if isinstance(value, tuple | list) else str(value)


@dataclass(frozen=True)
class Case:
    benchmark: str
    config: tuple[Any, ...] = ()
    #: The constructor's names for the values in `config`.
    parameters: tuple[str, ...] = ()
    family: str = ""
    engine: str = "pt"
    mode: str = "fwd"
    dtype: str = "float32"
    #: "cpu" or "cuda:N".
    device: str = "cpu"
    #: None is every physical core that the process may use; the record says how many that was.
    threads: int | None = None
    allocator: str = "system"
    cache: str = "warm"
    options: tuple[tuple[str, str], ...] = ()
    env: tuple[tuple[str, str], ...] = ()
    #: Another interpreter's path; None is the one that runs benchfw.
    python: str | None = None

    @property
    def name(self) -> str:
        """tensorexpr's name for the case, such as `layernorm_fwd_cpu_128_32_128_128`."""
        device = "cuda" if self.device == "cuda:0" else self.device
        if self.device == "cpu" and self.threads:
            device += str(self.threads)
        return "_".join([self.benchmark, self.mode, device, *map(spell, self.config)])

    @property
    def desc(self) -> str:
        return f"{self.engine}: {self.name}"

    def axes(self) -> dict[str, str]:
        """Each axis's name and value, in the order that tables show them."""
        fixed = {
            "engine": self.engine,
            "mode": self.mode,
            "dtype": self.dtype,
            "device": self.device,
            "threads": "all" if self.threads is None else str(self.threads),
            "allocator": self.allocator,
            "cache": self.cache,
        }
        axes = {"benchmark": self.benchmark}
        for name, value in zip(self.parameters, self.config, strict=False):
            # A constructor is free to call a parameter "cache" or "threads".
            axes[f"config.{name}" if name in fixed or name in axes else name] = spell(value)
        axes |= fixed | dict(self.options) | dict(self.env)
        if self.python is not None:
            axes["python"] = self.python
        return axes

    @cached_property
    def key(self) -> str:
        """Unique to the case and the same in every run."""
        place = [self.engine, self.mode, self.dtype, self.device, self.threads]
        extras = [self.allocator, self.cache, sorted(self.options), sorted(self.env), self.python]
        return json.dumps([self.benchmark, self.config, *place, *extras], separators=(",", ":"))


def without_home(text: str) -> str:
    """`text` with the user's home folder written as `~`."""
    home = os.path.expanduser("~")
    return text.replace(home + os.sep, "~" + os.sep) if len(home) > 1 else text
