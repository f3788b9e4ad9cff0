"""What passes between the parent and a worker. All of it is plain data."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from benchfw._core.case import Case
from benchfw._core.specs import TensorType
from benchfw._results.records import Check, Status, Workload


class SourceKind(StrEnum):
    FILE = "file"  # `content` is Python source
    PLUGIN = "plugin"  # `content` is an entry point's value
    PICKLE = "pickle"  # `content` is a pickled function that registers things when called


@dataclass(frozen=True)
class Source:
    """Code that registers benchmarks or engines. It carries its content, so it can travel."""

    kind: SourceKind
    #: A file's absolute path, or what to call it in messages.
    name: str
    content: bytes = field(repr=False)


@dataclass(frozen=True)
class BenchmarkInfo:
    name: str
    family: str
    #: A line on what its family measures.
    summary: str
    parameters: tuple[str, ...]
    #: The values of the trailing parameters that a config may leave out.
    defaults: tuple[Any, ...]
    #: Whether the constructor takes any number of further values.
    variadic: bool
    configs: tuple[tuple[Any, ...], ...]
    default_dtype: str
    #: The framework that its `forward` names; None if it is portable.
    framework: str | None
    #: A digest of its source code.
    digest: str
    source: Source | None = None
    #: Functions with the same value here take the same inputs, and are compared by default.
    rivals: str | None = None


@dataclass(frozen=True)
class EngineInfo:
    name: str
    framework: str
    options: Mapping[str, tuple[str, ...]]
    compiles: bool
    source: Source | None = None


@dataclass(frozen=True)
class Contents:
    """What one source registered."""

    benchmarks: tuple[BenchmarkInfo, ...] = ()
    engines: tuple[EngineInfo, ...] = ()
    #: The frameworks that it imports.
    imports: tuple[str, ...] = ()


@dataclass(frozen=True)
class Job:
    """One case, with all that a fresh process needs to run it."""

    case: Case
    threads: int = 1
    seed: int = 0
    #: Loaded before the framework is set up.
    engine_source: Source | None = None
    #: Loaded after that, so that what it runs on import obeys the settings.
    benchmark_source: Source | None = None
    #: The bytes that the case may take; None is no limit.
    memory: int | None = None
    dynamic_shapes: bool = True
    #: Known once the case has been examined, which saves each replicate a call.
    output_types: tuple[tuple[TensorType, ...], ...] | None = None
    #: A folder for the case's compiled code. It is empty when the case is examined, so the first
    #: call owes nothing to earlier runs, and replicates load what that call compiled.
    compile_cache: str | None = None
    shuffle_heap: bool = False


@dataclass(frozen=True)
class Checked:
    check: Check
    against: str | None = None
    config: tuple[Any, ...] | None = None
    flags: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Examined:
    """What the check and the guards found, before any timing."""

    checked: Checked
    workload: Workload
    flags: tuple[str, ...]
    notes: tuple[str, ...]
    #: For each shape that the case cycles through.
    output_types: tuple[tuple[TensorType, ...], ...]
    first_call_us: float
    #: A later call's time, good only for planning.
    rough_us: float
    least_calls: int
    peak_memory: int
    versions: Mapping[str, str]
    #: The count in effect, which the benchmark's own code may have changed.
    threads: int


@dataclass(frozen=True)
class Block:
    """One timed run of calls."""

    us_per_call: float
    faults_per_call: float
    user_seconds: float
    system_seconds: float
    calls: int = 1
    #: The most bytes that the process has had resident so far.
    peak_memory: int = 0


@dataclass(frozen=True)
class Usage:
    """What a replicate took, read after its last block."""

    peak_memory: int
    recompiles: int | None


@dataclass(frozen=True)
class Diagnosis:
    graph: str | None = None
    kernel: str | None = None
    #: Each op's name and µs per call, and the trace. None without a profiler.
    ops: tuple[tuple[str, float], ...] | None = None
    trace: bytes | None = field(default=None, repr=False)


class Failure(Exception):
    """A case ends without a time."""

    def __init__(self, status: Status, reason: str, foreign: bool = False) -> None:
        super().__init__(status, reason, foreign)
        self.status, self.reason = status, reason
        #: The error looks like one framework's tensor methods meeting another's tensors.
        self.foreign = foreign


class Mismatch(Exception):
    """The result is wrong."""
