"""A case: one value on every axis."""

import json
import os
import re
from collections.abc import Collection
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any, TypeVar

from benchfw._core.axes import Axis, find_python, number_dtype, one_of, thread_count
from benchfw._core.credentials import masked
from benchfw._core.dtypes import FLOATS
from benchfw._core.parsing import parse_values
from benchfw._core.precisions import NATIVE, PRECISIONS

_T = TypeVar("_T")
#: Environment variables, each with its value.
Variables = tuple[tuple[str, str], ...]
#: The axes that every `Case.key` lists. A later one is in it only where it is not the default.
_ALWAYS_IN_KEY = ("engine", "mode", "dtype", "device", "threads", "allocator", "cache")
#: Where a key lists the variables: after the benchmark, the config, those axes and the options.
_ENV_IN_KEY = len(_ALWAYS_IN_KEY) + 3
#: The revision that has the uncommitted changes.
WORKING_TREE = "."
#: The revisions that `--watch` compares. No name in git has a space.
LAST_RIGHT, AS_SAVED = "last right", "as saved"
#: What the axis `precision` is called in a case whose own parameter or option has that name.
ENGINE_PRECISION = "engine.precision"
#: The axis along which `--why` compares. No parameter can have this name.
CHANGE = "remedy.change"
#: The last of a case's `changes`, where its conversions are on the clock.
IN_EVERY_CALL = "converted in every call"


def _axis(default: _T, metavar: str, help: str, **traits: Any) -> _T:
    return field(default=default, metadata={"axis": Axis(metavar, help, **traits)})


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
    """A benchmark at one config, with one value on every axis.

    A field that is declared with `_axis` gets its flag, its place in the run's product, its saved
    key and its labels from that. A new one holds text or None.
    """

    benchmark: str
    config: tuple[Any, ...] = ()
    #: The constructor's names for the values in `config`.
    parameters: tuple[str, ...] = ()
    family: str = ""
    engine: str = _axis(
        "pt",
        "NAMES",
        "pt (default), pt-script, pt-compile, tf, tf-async, tf-graph, tf-xla, jax, numpy, "
        "onnxruntime, openvino, or all; the first is the baseline",
        always_shown=True,
        compared=True,
    )
    mode: str = _axis(
        "fwd",
        "MODES",
        "fwd, both (forward and gradients), bwd (gradients alone; only on request)",
        read=one_of("mode", ["fwd", "both", "bwd"]),
        defaults=("fwd", "both"),
        always_shown=True,
    )
    dtype: str = _axis(
        "float32",
        "DTYPES",
        f"{', '.join(FLOATS)}; also integers such as int32, complex64 and complex128",
        read=number_dtype,
        always_shown=True,
    )
    #: "cpu" or "cuda:N".
    device: str = _axis(
        "cpu", "DEVICES", "cpu (default), cpuN for N threads, cuda, cuda:N, gpu", always_shown=True
    )
    #: None is every physical core that the process may use; the record says how many that was.
    threads: int | None = _axis(
        None,
        "COUNTS",
        "default: the physical cores",
        read=thread_count,
        split=parse_values,
        always_shown=True,
    )
    allocator: str = _axis(
        "system",
        "KINDS",
        "system (default), hugepages, reuse (no page faults)",
        read=one_of("allocator", ["system", "hugepages", "reuse"]),
    )
    cache: str = _axis(
        "warm", "STATES", "warm (default), cold", read=one_of("cache state", ["warm", "cold"])
    )
    precision: str = _axis(
        NATIVE,
        "NAMES",
        f"what the engine computes in, at a loss that is shown: {', '.join(PRECISIONS)}",
        read=one_of("precision", PRECISIONS),
        compared=True,
    )
    options: tuple[tuple[str, str], ...] = ()
    #: A credential is held as its digest; see `credentials`.
    env: Variables = ()
    #: Another interpreter's path; None is the one that runs benchfw.
    python: str | None = _axis(
        None, "PATHS", "other interpreters; they need no benchfw", read=find_python, compared=True
    )
    #: As it was typed; the record has the commit.
    revision: str | None = _axis(
        None,
        "REVISIONS",
        f"git revisions of the code that is imported; {WORKING_TREE} is the working tree",
        compared=True,
        flag="git",
    )
    #: Of a case that `--why` has tried: how it differs from the case as given, in words, and a
    #: digest of that one's key.
    changes: tuple[str, ...] = ()
    origin: str | None = None

    def __post_init__(self) -> None:
        if self.env:
            object.__setattr__(self, "env", tuple((k, masked(k, v)) for k, v in self.env))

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

    @property
    def is_lossy(self) -> bool:
        return self.precision != NATIVE

    @property
    def has_own_precision(self) -> bool:
        """Whether one of its parameters, options or variables is called `precision`."""
        return "precision" in (*self.parameters, *dict(self.options), *dict(self.env))

    def axes(self) -> dict[str, str]:
        """Each axis's name and value, in the order that tables show them."""
        values = {name: getattr(self, name) for name in AXES} | {"threads": self.threads or "all"}
        fixed = {name: str(values.pop(name)) for name in SETTINGS}
        if self.has_own_precision:  # Its own `precision` keeps that name.
            del fixed["precision"]
            if self.is_lossy:
                fixed[ENGINE_PRECISION] = self.precision
        axes = {"benchmark": self.benchmark}
        for name, value in zip(self.parameters, self.config, strict=False):
            # A constructor is free to call a parameter "cache" or "threads".
            axes[f"config.{name}" if name in fixed or name in axes else name] = spell(value)
        optional = {name: str(value) for name, value in values.items() if value is not None}
        options = {option_axis(key): value for key, value in self.options}
        if self.changes:
            optional[CHANGE] = ", ".join(self.changes)
        return axes | fixed | options | dict(self.env) | optional

    def apart_from(self, names: Collection[str]) -> tuple[tuple[str, str], ...]:
        """The same for cases that differ only on these axes."""
        return tuple(item for item in self.axes().items() if item[0] not in names)

    def unusual(self) -> dict[str, Any]:
        """The axes on which it does not have the default."""
        return {name: own for name in AXES if (own := getattr(self, name)) != getattr(Case, name)}

    @cached_property
    def key(self) -> str:
        """Unique to the case, and the same in every run and every release."""
        parts = [self.benchmark, self.config, *(getattr(self, name) for name in _ALWAYS_IN_KEY)]
        parts += [sorted(self.options), sorted(self.env), self.python]
        parts += sorted(
            p for p in self.unusual().items() if p[0] not in (*_ALWAYS_IN_KEY, "python")
        )
        if self.changes:
            parts.append((CHANGE, self.changes, self.origin))
        return json.dumps(parts, separators=(",", ":"))


AXES: dict[str, Axis] = {f.name: f.metadata["axis"] for f in fields(Case) if f.metadata}
FLAG_OF = {name: axis.flag or name for name, axis in AXES.items()}
#: The axes on which every case has a value. The others are absent unless they are asked for.
SETTINGS = [n for n, axis in AXES.items() if axis.always_shown or getattr(Case, n) is not None]


def masked_key(key: str) -> str:
    """A saved `Case.key`, which may hold credentials in full, as its case has it."""
    try:
        parts = json.loads(key)
        parts[_ENV_IN_KEY] = [[name, masked(name, value)] for name, value in parts[_ENV_IN_KEY]]
    except (ValueError, TypeError, LookupError):  # It is no case's key, and so matches none.
        return key
    return json.dumps(parts, separators=(",", ":"))


def option_axis(key: str) -> str:
    """The axis of an engine's option. `torch.compile` has a `mode`, and so has every case."""
    return f"opt.{key}" if key in AXES and key != "precision" else key


def is_implied(name: str, value: str) -> bool:
    """Whether a table can leave this value out where all of its cases have it."""
    return name in AXES and not AXES[name].always_shown and value == getattr(Case, name)


def without_home(text: str) -> str:
    """`text` with the user's home folder written as `~`."""
    home = os.path.expanduser("~")
    if len(home) <= 1 or home not in text:
        return text
    # Not as a part of another path, but after a flag such as -I.
    return re.sub(rf"(?:(?<![\w.~])|(?<=\B-[A-Za-z])){re.escape(home)}(?![\w-]|\.\w)", "~", text)
