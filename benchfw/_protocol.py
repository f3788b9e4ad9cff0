"""What the parent can ask a worker (`Requests`, at the end), and the data that they exchange."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, Protocol, Self, TypeAlias, TypeVar

from benchfw._core.arrays import Stored
from benchfw._core.case import Case
from benchfw._core.errors import is_users_file
from benchfw._core.shared_draws import Address
from benchfw._core.specs import TensorType
from benchfw._results.figures import Figures
from benchfw._results.kinds import DEVICE, TimeKind
from benchfw._results.records import Ceiling, Check, Phase, ProfiledOp, Status, Workload
from benchfw.engines._kernels import Kernel, Operands


class SourceKind(StrEnum):
    FILE = "file"  # `content` is Python source; for an ONNX file, a comment with its digest
    PLUGIN = "plugin"  # `content` is an entry point's value
    PICKLE = "pickle"  # `content` is a pickled function that registers things when called


@dataclass(frozen=True)
class Source:
    """Code that registers benchmarks or engines. It carries its content, so it can travel."""

    kind: SourceKind
    #: A file's absolute path, or what to call it in messages.
    name: str
    content: bytes = field(repr=False)
    #: For a file that has only a KernelBench `ModelNew`: the file with its `Model` and inputs.
    problem: "Source | None" = None
    #: Of a pickle for revisions: the caller's files whose code it holds.
    pickled_files: tuple[str, ...] = ()

    @property
    def paths(self) -> tuple[str, ...]:
        """The files that its content is from."""
        if self.kind is not SourceKind.FILE:
            return self.pickled_files
        return (self.name, self.problem.name) if self.problem else (self.name,)


@dataclass(frozen=True)
class Tree:
    """A revision's files, in a folder that stands in for the user's checkout."""

    checkout: str
    folder: str
    commit: str
    #: Whether loaded files come from here too, and not from the checkout.
    has_own_copies: bool = False

    def moved(self, path: str) -> str:
        """Its counterpart here. A virtualenv inside the checkout stays where it is."""
        real = Path(os.path.realpath(path))
        if not (real.is_relative_to(self.checkout) and is_users_file(str(real))):
            return path
        if real.is_relative_to(Path(self.folder).parents[1]):  # The temporary folder may be inside.
            return path
        return str(self.folder / real.relative_to(self.checkout))


@dataclass(frozen=True)
class BenchmarkInfo:
    """What the parent knows of a benchmark class, which it may be unable to import."""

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
    #: Its name in its file, if another file has that name too and so it goes by a longer one.
    registered_as: str | None = None
    #: Functions with the same value here take the same inputs, and are compared by default.
    rivals: str | None = None
    #: The parameters that a function or an expression has, and makes no use of.
    ignored: tuple[str, ...] = ()
    #: The sizes that a KernelBench file sets and never reads.
    unread: tuple[str, ...] = ()
    #: Of a function that needs nothing but its file and a framework: a digest of just its code.
    own_digest: str | None = None
    is_onnx_file: bool = False


@dataclass(frozen=True)
class EngineInfo:
    name: str
    framework: str
    options: Mapping[str, tuple[str, ...]]
    compiles: bool
    source: Source | None = None
    #: Whether it is an `OnnxEngine`, and then its runtime's modules.
    runs_onnx: bool = False
    packages: tuple[str, ...] = ()
    #: The lossy ones that it has means for.
    precisions: tuple[str, ...] = ()


@dataclass(frozen=True)
class Contents:
    """What one source registered."""

    benchmarks: tuple[BenchmarkInfo, ...] = ()
    engines: tuple[EngineInfo, ...] = ()
    #: The frameworks that it imports.
    imports: tuple[str, ...] = ()


@dataclass(frozen=True)
class FirstSizes:
    """A run's first `--config`, and the first value of each `--set`."""

    config: tuple[Any, ...] = ()
    sets: tuple[tuple[str, Any], ...] = ()


CHECK_IS_OFF = "the check is off"
#: As `Checked.against` names it.
HOOK = "the reference hook"


class CheckSize(StrEnum):
    """The values of `--check`."""

    FULL = "full"
    SMALL = "small"
    OFF = "off"


class Hard(StrEnum):
    """The kinds of hard input that `benchfw check` tries at a case's own extents."""

    MIXED_SIGNS = "mixed signs"
    NEGATIVE = "negative values"
    LARGE = "large values"
    TINY = "tiny values"
    STRIDED = "strided views"


class Role(StrEnum):
    """What a case is to `benchfw model`."""

    MODEL = "model"
    OP = "op"


#: An expression for each of some tensors, by its index. In it, `{}` stands for that tensor.
Conversions: TypeAlias = tuple[tuple[int, str], ...]


@dataclass(frozen=True)
class Rewrite:
    """What a remedy does to a case, as the source code that its user is shown."""

    inputs: Conversions = ()
    #: They give the results their own shapes and dtypes again.
    outputs: Conversions = ()
    cotangents: Conversions = ()
    #: Statements for every layer.
    layers: tuple[str, ...] = ()
    #: Whether the timed call converts inputs and results. If not, its inputs are converted once.
    on_clock: bool = False
    #: A statement that sets up each thread, and the one that undoes that.
    switch: tuple[str, str] | None = None
    #: In place of the case's own.
    expression: str | None = None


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
    changed_inputs: tuple[int, ...] = ()
    results_in: tuple[int, ...] = ()
    kernels: frozenset[int] = frozenset()
    constants: frozenset[int] = frozenset()
    #: A folder for the case's compiled code. It is empty when the case is examined, so the first
    #: call owes nothing to earlier runs, and replicates load what that call compiled.
    compile_cache: str | None = None
    #: Decides the random layout that the heap starts with; None leaves it as it is.
    heap_seed: int | None = None
    #: None chooses the size by whose code it is.
    check: CheckSize | None = None
    tolerance: float | None = None
    hard_inputs: Hard | None = None
    role: Role | None = None
    #: What a model's pass is made into: an optimiser's name, `prefill` or `decode`.
    step: str | None = None
    #: The benchmark's name in its source, if the case goes by another.
    registered_as: str | None = None
    tree: Tree | None = None
    #: A KernelBench rival keeps the weights that it makes, and gets none of its model's.
    own_weights: bool = False
    #: Where the run's workers share the inputs that they draw.
    draws: Address | None = None
    #: Whether `used_files` is going to be asked.
    lists_files: bool = False
    #: Whether a compiler is started ahead, so that the first call's time leaves that out.
    starts_compiler: bool = True
    #: Whether its bytes and FLOPs are counted.
    counts_work: bool = True
    rewrite: Rewrite | None = None

    @property
    def is_users(self) -> bool:
        """Whether the benchmark is the user's code. The file of a model's op is benchfw's."""
        return self.benchmark_source is not None and self.role is not Role.OP


@dataclass(frozen=True)
class Checked:
    """What a check says of results that are not wrong."""

    #: The reference that confirmed the outputs, and the config if that was a smaller one.
    against: str | None = None
    config: tuple[Any, ...] | None = None
    flags: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    #: Sentences on what could not be confirmed. With any, the case has not passed.
    doubts: tuple[str, ...] = ()
    #: The largest error in units of rounding noise and, if it is well beyond that, a sentence.
    error: float | None = None
    inexact: str | None = None
    #: The rival's results depend on the calls before, so only first calls can be compared.
    rival_has_state: bool = False
    #: The probes that would have taken too long.
    left_out: tuple[str, ...] = ()

    @property
    def check(self) -> Check:
        return Check.PASSED if self.against and not self.doubts else Check.UNCHECKED

    @property
    def sentences(self) -> tuple[str, ...]:
        inexact = [f"inexact: {self.inexact}"] if self.inexact else []
        notes = self.notes
        if self.left_out:
            probes = " and ".join(self.left_out)
            notes += (f"to save time, its check left out {probes}; --check=full does not",)
        return (*notes, *self.doubts, *inexact)

    def merged(self, other: "Checked") -> Self:
        """With what a further check has found."""
        both: list[Checked] = [self, other]
        worse, better = sorted(both, key=lambda each: -(each.error or 0))
        return replace(
            self,
            against=self.against or other.against,
            flags=tuple(dict.fromkeys((*self.flags, *other.flags))),
            notes=tuple(dict.fromkeys((*self.notes, *other.notes))),
            doubts=tuple(dict.fromkeys((*self.doubts, *other.doubts))),
            error=better.error if worse.error is None else worse.error,
            inexact=worse.inexact or better.inexact,
            left_out=tuple(dict.fromkeys((*self.left_out, *other.left_out))),
        )


@dataclass(frozen=True)
class Expected:
    """A sample of each result on the check's inputs, which later calls must give again."""

    samples: tuple[tuple[complex, ...], ...]


@dataclass(frozen=True)
class Extents:
    """A config that is cheap to check at, and the indices of its values that shape inputs."""

    config: tuple[Any, ...]
    dimensions: tuple[int, ...]


@dataclass(frozen=True)
class UsedFiles:
    """The user's own files that a case has used, by their real paths."""

    modules: tuple[str, ...]
    #: Shared libraries, and whatever else it has opened.
    others: tuple[str, ...]


@dataclass(frozen=True)
class Cost:
    """What the rest of a case's examination is going to take."""

    #: In bytes.
    memory: int
    first_call_us: float
    #: When that call began and ended, by `time.perf_counter`.
    span: tuple[float, float] = (0, 0)


@dataclass(frozen=True)
class Footprint:
    """Bytes of the host's memory, and of a GPU's."""

    host: int = 0
    device: int = 0


@dataclass(frozen=True)
class Examined:
    """What the check and the guards found, before any timing."""

    checked: Checked
    workload: Workload
    guard_flags: tuple[str, ...]
    guard_notes: tuple[str, ...]
    #: For each shape that the case cycles through.
    output_types: tuple[tuple[TensorType, ...], ...]
    #: They go into the record.
    figures: Figures
    #: A later call's time, good only for planning.
    rough_us: float
    least_calls: int
    footprint: Footprint
    versions: Mapping[str, str]
    #: The count in effect, which the benchmark's own code may have changed.
    threads: int
    #: None where later calls need not, or cannot, be held to an earlier one.
    expected: Expected | None = None
    #: The indices of the inputs that a call changes, and that must be restored before the next.
    changed_inputs: tuple[int, ...] = ()
    #: Those of the inputs that hold the results of code which returns none.
    results_in: tuple[int, ...] = ()
    #: Those of the weights that the framework holds in its own order.
    kernels: frozenset[int] = frozenset()
    #: Those of the weights that the engine compiles in.
    constants: frozenset[int] = frozenset()
    #: What was free on its GPU when the case was opened.
    free_device_memory: int = 0
    #: Whether its model's weights have replaced some that its constructor made.
    took_weights: bool = False
    #: For each of `workload.unknown`, a sentence on what to declare.
    gaps: Mapping[str, str] = field(default_factory=dict)
    #: Whether its counts rest on the user's word.
    declares_counts: bool = False
    #: Those that a call of a language model reads or generates.
    tokens: int | None = None
    #: If none of it has run in its lossy precision: a sentence on why.
    not_lowered: str | None = None
    #: What the reader of its loss should know.
    loss_notes: tuple[str, ...] = ()
    #: The statements that make it run on its engine, in its precision and with its options.
    key_lines: tuple[str, ...] = ()

    @property
    def flags(self) -> tuple[str, ...]:
        return ("inexact", *self.guard_flags) if self.checked.inexact else (*self.guard_flags,)

    @property
    def notes(self) -> tuple[str, ...]:
        own = (*self.guard_notes, *self.loss_notes, *self.gaps.values())
        return tuple(dict.fromkeys((*self.checked.sentences, *own)))


@dataclass(frozen=True)
class OutputSample:
    """One output, or some of its rows if it is large."""

    #: The dictionary keys and dataclass fields that lead to it.
    keys: tuple[str, ...]
    shape: tuple[int, ...]
    #: A NumPy matrix.
    rows: Any = field(repr=False)


@dataclass(frozen=True)
class Outputs:
    """What a case gives on inputs that are the same in every dtype, to measure a loss by."""

    samples: tuple[OutputSample, ...]
    #: A few values of each input and of a weight, which show whether two cases had the same.
    given: tuple[Any, ...] = field(repr=False)
    #: Whether any input was drawn at random, and whether a second call gave other outputs.
    has_random_inputs: bool
    varies: bool
    call_us: float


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
    #: What it took to prepare each call, off the clock.
    untimed_us: float = 0.0
    #: On a GPU: the time per call between device events, in that many further calls.
    device_us: float | None = None
    device_calls: int = 0
    throttled: bool = False
    #: The calls that the process had made before the first timed one, since `start_timer`.
    calls_before: int = 0

    @property
    def calls_made(self) -> int:
        """By the block's end."""
        return self.calls_before + self.calls + self.device_calls

    @property
    def elapsed_us(self) -> float:
        return self.us_per_call + self.untimed_us

    def time(self, kind: TimeKind) -> float:
        """Per call; 0 if the block has no time of that kind."""
        return (self.device_us or 0.0) if kind is DEVICE else self.us_per_call


@dataclass(frozen=True)
class Usage:
    """What a process's calls so far have taken."""

    #: They go into the record.
    figures: Figures
    footprint: Footprint
    #: How many compute on its GPU, itself included.
    gpu_processes: int = 0
    #: If some block has had no time on the device.
    why_no_device_time: str | None = None


@dataclass(frozen=True)
class PeakKernel:
    """One of benchfw's own kernels, which show what a CPU can do."""

    #: A kind of `Traffic`, or the dtype of a product.
    kind: str
    #: The working set of traffic, in bytes. None is main memory.
    size: int | None = None


@dataclass(frozen=True)
class Diagnosis:
    graph: str | None = None
    kernel: str | None = None
    #: The slowest first, and the trace. None without a profiler.
    ops: tuple[ProfiledOp, ...] | None = None
    trace: bytes | None = field(default=None, repr=False)


@dataclass(frozen=True)
class Input(TensorType):
    """As its framework holds it."""

    #: What the user's code calls it.
    name: str
    is_contiguous: bool


@dataclass(frozen=True)
class Evidence:
    """What a case is made of, and what happens in a call of it."""

    inputs: tuple[Input, ...]
    outputs: tuple[TensorType, ...]
    has_layers: bool
    layer_weights: tuple[TensorType, ...]
    #: Its text, if the case is one.
    expression: str | None
    #: Whether its code calls any on a tensor. TensorFlow's tensors have none.
    calls_methods: bool
    #: Whether its inputs are plain tensors, and whether a call has work before it, off the clock.
    has_plain_inputs: bool
    is_staged: bool
    #: The slowest first.
    kernels: tuple[Kernel, ...]
    operands: Operands
    #: Processor time over the time that has passed.
    busy_threads: float


@dataclass(frozen=True)
class Reproduction:
    """A case as source code that needs no benchfw."""

    #: The body of a function that returns the benchmark as a function of its inputs.
    body: str
    #: That function's parameters, each with its value as source code.
    constants: Mapping[str, str]
    #: For each shape that the calls cycle through, the inputs and then the cotangents, as code for
    #: a list of `(values, dtype, requires_grad)`.
    feeds: tuple[str, ...]
    #: The arrays that `feeds` loads, by key.
    arrays: Mapping[str, Stored]
    #: `Framework.script_parts` as code, and the statements that this code needs.
    engine: Mapping[str, str]
    imports: Sequence[str]
    definitions: Sequence[str]


@dataclass(frozen=True)
class Script:
    """A case as a program that needs no benchfw."""

    text: str
    #: The pickle that it reads from beside itself, if it needs one.
    data: bytes | None = field(repr=False)


@dataclass(frozen=True)
class Given:
    """The caller's arrays, for `benchfw.evaluate`."""

    #: By name or by position.
    inputs: Mapping[str | int, Stored]
    cotangents: Sequence[Stored] | None
    #: The configs to choose from by the inputs' shapes; none keeps the job's.
    configs: Sequence[tuple[Any, ...]]


@dataclass(frozen=True)
class Evaluated:
    config: tuple[Any, ...]
    inputs: dict[str, Stored]
    outputs: list[Stored]
    gradients: dict[str, Stored]


@dataclass(frozen=True)
class CapturedOp:
    """The calls in a model's pass that have the same function, shapes, strides and arguments."""

    name: str
    #: The mode that it runs alone in.
    mode: str
    phase: Phase | None
    arguments: str
    calls: int
    modules: tuple[str, ...]
    #: Of the pass that was watched.
    share: float
    #: Why it cannot be replayed, if so.
    obstacle: str | None
    #: The benchmark file that replays it, and its config.
    code: str = field(repr=False)
    parameters: Mapping[str, int]
    portable: bool
    weight_bytes: int


#: Of a stretch of a pass: a call's index, or another value that `_capture/timeline.py` names.
Owner: TypeAlias = int | str


@dataclass(frozen=True)
class Outline:
    """A captured pass, as another process needs it to time the same rows."""

    #: Of the functions or layers that it calls, in their order.
    names: tuple[str, ...]
    #: The name of each owner's row.
    rows: Mapping[Owner, str]


@dataclass(frozen=True)
class PartTime:
    """One row inside one process's passes."""

    #: In a pass.
    seconds: float
    faults: float


@dataclass(frozen=True)
class Capture:
    ops: tuple[CapturedOp, ...]
    #: The library modules that the model is made of.
    imports: tuple[str, ...]
    outline: Outline | None = None


@dataclass(frozen=True)
class Sample:
    """The file of `--sample`, and how many of its lines, or copies of it, make a batch."""

    name: str
    content: bytes = field(repr=False)
    batch: int | None = None


@dataclass(frozen=True)
class SampleInputs:
    """What a model's processor makes of a `Sample`, by the names of the model's arguments."""

    judged: Mapping[str, Stored]
    #: Batches of the same shapes from the rest of the file, to calibrate a quantiser on.
    spare: tuple[Mapping[str, Stored], ...] = ()


@dataclass(frozen=True)
class OnnxInputs:
    """What an ONNX file takes."""

    #: As `--input` takes them, in the file's order.
    patterns: Mapping[str, str]
    #: A usual extent for each dimension that they name.
    sizes: Mapping[str, int]
    #: That of its weights.
    dtype: str


class Failure(Exception):
    """A case ends without a time."""

    def __init__(self, status: Status, reason: str, foreign: bool = False) -> None:
        super().__init__(status, reason, foreign)
        self.status, self.reason = status, reason
        #: The error looks like one framework's tensor methods meeting another's tensors.
        self.foreign = foreign


class Disagreement(Failure):
    """A case's results are not its rival's."""


class Mismatch(Exception):
    """The result is wrong."""


class Requests(Protocol):
    """The parent writes `worker.ask(Requests.open, job)`, and the worker's `Server` answers.

    Those before `open` stand alone, and the others follow it. Any may raise `Failure`.
    """

    def contents(self, source: Source, tree: Tree | None, sizes: FirstSizes) -> Contents:
        """Load a source, and say what it registers."""

    def usual_inputs(self, name: str) -> dict[str, str]:
        """Those of a Hugging Face model, as `--input` takes them."""

    def sample_inputs(self, name: str, sample: Sample) -> SampleInputs:
        """What a Hugging Face model's own processor makes of a file."""

    def keras_inputs(self, path: str) -> dict[str, str]:
        """Those that a Keras file's model declares, as `--input` takes them."""

    def onnx_weights(self, name: str) -> str | None:
        """The path of a Hugging Face model's ONNX file, if it has no other weights."""

    def onnx_inputs(self, path: str) -> OnnxInputs:
        """Those that an ONNX file declares."""

    def versions(self, job: Job, libraries: Sequence[str]) -> dict[str, str]:
        """The versions of the job's interpreter and framework, and of those libraries."""

    def ceiling(self, job: Job) -> Ceiling:
        """Measure what the job's device delivers."""

    def peak_rates(self, job: Job, kernel: PeakKernel, tries: int) -> list[float]:
        """GB/s or GFLOP/s in that many short tries, on the job's threads."""

    def open(self, job: Job, probe: bool = False) -> bool:
        """Set the framework up and construct the benchmark or, with `probe`, a trivial one.

        Returns whether it is on a GPU that admits only one process at a time.
        """

    def check(self) -> Checked:
        """Hold the results against a reference."""

    def begin_examination(self) -> None:
        """Do what comes before the first call at full size, such as starting a compiler."""

    def first_call(self) -> Cost:
        """Make that call, whose time goes into the record."""

    def examine(self) -> Examined:
        """The check, and every guard that needs no timing. It includes the two above."""

    def extents(self) -> Extents:
        """Where the case could be checked more cheaply, or at other sizes."""

    def save_results(self, path: str) -> None:
        """After a check, store its results for the `judge_results` of a rival's worker."""

    def judge_results(self, path: str, name: str) -> Checked:
        """Fail with a mismatch unless the stored results are those of this case, called `name`."""

    def save_first_call(self, path: str, config: tuple[Any, ...] | None) -> None:
        """As `save_results`, of the case's first call, at that config or else at its own."""

    def revision_digest(self) -> str:
        """Of the files in the job's tree that the case has used. Fails unless it ran those."""

    def used_files(self) -> UsedFiles:
        """So far, and the modules that their import statements name."""

    def expectation(self) -> Expected | None:
        """What `recheck` should find later, if calls agree with one another."""

    def recheck(self, expected: Expected) -> str | None:
        """Call the timed code on new values in its buffers, and say how the results are off."""

    def outputs(self, twice: bool) -> Outputs:
        """Of one more call of the timed code or, to see whether they vary, of two."""

    def layer_outputs(self) -> dict[str, Any]:
        """Some values of each layer's output, by its name and in their order. No call follows."""

    def start_timer(self) -> Block:
        """Make the calls that the engine is known to need. Returns the latest call's time."""

    def block(self, calls: int, lead_in: int, /) -> Block:
        """Time that many calls, after `lead_in` untimed ones."""

    def reuse_memory(self) -> None:
        """Have malloc keep freed memory mapped from now on."""

    def usage(self) -> Usage:
        """What the calls so far have taken. A record gets its last replicate's."""

    def diagnose(self, graph: bool, kernel: bool, profiled_calls: int) -> Diagnosis:
        """The engine's graph, its generated code, and a profile."""

    def evidence(self) -> Evidence:
        """Watch and profile some calls. It must be the first request after `open`."""

    def evaluate(self, given: Given) -> Evaluated:
        """One call on the caller's arrays."""

    def capture(self, with_ops: bool) -> Capture:
        """The distinct ops of the case, which is on the engine `pt` or `tf`, or an ONNX file."""

    def time_parts(self, outline: Outline, counts_faults: bool) -> dict[str, PartTime]:
        """Watch some passes. Nothing if none makes the outline's calls."""

    def reproduce(self, cells: Mapping[str, Sequence[str]]) -> Reproduction:
        """The case as source code. `cells` has the text of a notebook's cells."""

    def key_lines(self) -> tuple[str, ...]:
        """Those of its `script`. None if its engine's code cannot be written out."""

    def script(self, cells: Mapping[str, Sequence[str]], about: str, data_file: str) -> Script:
        """The case as it stands and on its engine. `about` is the script's docstring."""


P = ParamSpec("P")
Reply = TypeVar("Reply")
#: A method of `Requests`.
Method: TypeAlias = Callable[Concatenate[Requests, P], Reply]
