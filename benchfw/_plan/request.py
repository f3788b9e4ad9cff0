"""What the user asks for: which cases, how to measure them, and what to do with the results."""

import itertools
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from numbers import Integral, Real
from typing import Any, Self

from benchfw._core.case import AXES, Variables
from benchfw._core.errors import UsageError
from benchfw._protocol import CheckSize

DEFAULT_TIMEOUT = 600.0


def _is_number(value: object, kind: type = Real) -> bool:
    """A caller in Python may pass a value of any type."""
    return isinstance(value, kind)


def assignments(axes: Mapping[str, Sequence[str]]) -> list[tuple[tuple[str, str], ...]]:
    """Every way to give each name one of its values."""
    choices = [[(key, value) for value in dict.fromkeys(values)] for key, values in axes.items()]
    return list(itertools.product(*choices))


@dataclass(frozen=True)
class Request:
    """Which cases to run, and which to compare."""

    names: Sequence[str] = ()
    #: The values on each of `AXES`, as they were given. One that is absent takes its default.
    axes: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    #: Benchmarks that are selected by their whole name, whatever else that would match.
    exact: Sequence[str] = ()
    configs: Sequence[Sequence[Any]] = ()
    sets: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    options: Mapping[str, Sequence[str]] = field(default_factory=dict)
    env: Mapping[str, Sequence[str]] = field(default_factory=dict)
    #: An axis and the value on it that the others are compared with.
    baseline: tuple[str, str] | None = None
    #: Rivals, and the sides along the benchmark axis, are meant to compute the same values.
    same_values: bool = False
    #: tensorexpr's fuser flags, which go to `pt-script` as options.
    fuser: Mapping[str, str] = field(default_factory=dict)
    #: The parameters or other axes whose values race.
    best: tuple[str, ...] = ()
    #: Under `--fastest`, the least signal over error that may be chosen; None without that flag.
    min_snr: float | None = None

    def __post_init__(self) -> None:
        for key, values in self.env.items():
            if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", key) or any("\0" in v for v in values):
                raise UsageError(f"{key!r} is not the name of an environment variable")

    def values(self, axis: str) -> list[Any]:
        """The distinct values that were asked for, as a case holds them."""
        return list(dict.fromkeys(map(AXES[axis].read, self.axes.get(axis, ()))))

    @property
    def is_for_fastest(self) -> bool:
        return self.min_snr is not None

    @property
    def engines(self) -> list[str]:
        return self.values("engine")

    @property
    def environments(self) -> list[Variables]:
        return assignments(self.env)

    def along(self, **axes: Sequence[Any]) -> Self:
        return replace(self, axes={**self.axes, **axes})


@dataclass(frozen=True)
class Settings:
    """How each case is measured."""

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
    check: CheckSize | None = None
    tolerance: float | None = None
    #: The slowdown that `--fail-above` allows, as a fraction.
    gate: float | None = None
    #: What to find out about each case once it has been timed.
    graph: bool = False
    kernel: bool = False
    profile: bool = False

    def __post_init__(self) -> None:
        if not (_is_number(self.seed, Integral) and 0 <= self.seed < 2**31):
            raise UsageError(f"the seed must be from 0 to {2**31 - 1}, not {self.seed!r}")
        if self.budget is not None and not (
            _is_number(self.budget) and 0 <= self.budget < math.inf
        ):
            raise UsageError(f"the budget must be 0 or more seconds, not {self.budget!r}")
        if self.tolerance is not None and not (
            isinstance(self.tolerance, int | float) and 0 < self.tolerance < 1
        ):
            raise UsageError(
                "the tolerance is a share of the largest right value, between 0 and 1, such as "
                f"1e-2; not {self.tolerance!r}"
            )
        if self.tolerance and self.check is CheckSize.OFF:
            raise UsageError("--check=off checks nothing, so --tolerance has no effect; give one")
        if not (_is_number(self.timeout) and self.timeout > 0):
            raise UsageError(f"the timeout must be more than 0 seconds, not {self.timeout!r}")


@dataclass(frozen=True)
class Options:
    """The flags that bear on the run as a whole, under their own names. Paths are text."""

    load: Sequence[str] = ()
    build: str | None = None
    load_per_revision: bool = False
    different_values: bool = False
    cluster: str | None = None
    dry_run: bool = False
    #: The form to print the results in; None prints none.
    output: str | None = None
    save: str | None = None
    resume: bool = False
    overwrite: bool = False
    label: str | None = None
    #: As a fraction.
    fail_above: float | None = None
    bug_report: str | None = None
    print_ir: bool = False
    print_kernel: bool = False
    profile: str | None = None
    write_ops: str | None = None
    script: str | None = None
    why: bool = False
    #: Set by calls from Python, and by no flag: keep templates and ceilings for the next call.
    stays_warm: bool = False

    def __post_init__(self) -> None:
        writes_more = self.write_ops or self.script
        if (self.resume or (self.overwrite and not writes_more)) and not self.save:
            raise UsageError("--resume and --overwrite need --save FILE")
        if self.resume and self.overwrite:
            raise UsageError("give --resume or --overwrite, not both")
        if self.why and self.cluster:
            raise UsageError("--why tries remedies where the case was timed, so no --cluster")
