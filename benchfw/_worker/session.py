"""One case in one process. The parent calls these methods through the worker's pipe."""

import importlib
import os
import platform
import tempfile
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchfw._core import machine
from benchfw._core.errors import Unsupported
from benchfw._results.records import Check
from benchfw._worker import audit, heap, loading, natives, peers, sizing, timing, workload
from benchfw._worker.ceiling import Probe, gpu_cache_flush
from benchfw._worker.check import check
from benchfw._worker.messages import Block, Checked, Diagnosis, Examined, Job, Mismatch, Usage
from benchfw._worker.prepared import Feed, Prepared
from benchfw._worker.program import Binding, Program
from benchfw.benchmark import _REGISTRY, Benchmark
from benchfw.engines._engine import ENGINES, FRAMEWORKS
from benchfw.engines._framework import Framework, Setup

#: Guards that need one more call are left to the check where a call takes longer than this.
_SLOW_US = 50e3


def pin(threads: int) -> None:
    """Keep every thread on that many cores. JAX sizes its pool by this alone."""
    cpus = machine.allowed_cpus()
    if hasattr(os, "sched_setaffinity") and threads < len(cpus):
        for task in os.listdir("/proc/self/task"):
            os.sched_setaffinity(int(task), cpus[:threads])


def open_framework(job: Job) -> Framework:
    case = job.case
    loading.load(job.engine_source)
    engine = ENGINES.get(case.engine)(dict(case.options))
    info = FRAMEWORKS[engine.framework]
    module, _, name = info.adapter.partition(":")
    try:
        adapter: type[Framework] = getattr(importlib.import_module(module), name)
    except ModuleNotFoundError as error:
        if error.name != engine.framework:
            raise
        how = f"run: {case.python} -m pip install {error.name}" if case.python else info.install
        raise Unsupported(f"{info.title} is not installed; {how}") from None
    framework = adapter(Setup(case.device, job.threads, case.dtype, job.seed), engine)
    engine._configure()
    return framework


def versions(framework: Framework) -> dict[str, str]:
    return {"python": platform.python_version(), "numpy": np.__version__, **framework.versions()}


class Session:
    def __init__(self, job: Job, cls: type[Benchmark] | None = None) -> None:
        """`cls` stands in for the job's benchmark."""
        self.job = job
        self._ballast = heap.shuffle() if job.shuffle_heap else []
        self.framework = open_framework(job)
        if job.benchmark_source is None:
            import benchfw.benchmarks  # noqa: F401
        loading.load(job.benchmark_source)
        cls = cls or _REGISTRY.get(job.case.benchmark)
        self._require_framework(natives.framework_needed(cls))
        self.program = Program(cls, job.case, job.seed, job.threads)
        self._require_framework(natives.framework_needed(self.program.benchmark))
        self._variants = self.program.variants() if job.dynamic_shapes else [self.program]
        needed = sum(map(workload.least_memory, self._variants))
        if job.memory is not None and needed > job.memory and not self.framework.on_gpu:
            raise Unsupported(
                f"needs at least {machine.gibibytes(needed)} of memory, and "
                f"{machine.gibibytes(job.memory)} is available"
            )
        self._prepared: Prepared | None = None
        self._checksums: list[int] = []
        self._has_compiled = False

    def _require_framework(self, needed: str | None) -> None:
        if needed not in (None, self.framework.engine.framework):
            title = FRAMEWORKS[needed].title if needed in FRAMEWORKS else needed
            raise Unsupported(f"it calls {title} directly, so it runs on {title} engines only")

    @property
    def prepared(self) -> Prepared:
        """The case at its full size, made on first use."""
        if self._prepared is None:
            if self.job.compile_cache is not None:
                self._use_own_cache(self.job.compile_cache)
            feeds = [Feed(program, self.framework) for program in self._variants]
            if self.job.output_types is None:
                self._checksums = audit.checksums(feeds[0])
            self._prepared = Prepared(feeds, self.job.output_types)
        return self._prepared

    def _use_own_cache(self, folder: str) -> None:
        examining = self.job.output_types is None
        if examining and self.framework.engine._compiles() and not self._has_compiled:
            # Starting a compiler can take longer than compiling, and is no part of a first call.
            with suppress(Exception):
                case = replace(self.job.case, config=(64,))
                Prepared([Feed(Program(Probe, case), self.framework)])
        self.framework.cache_compiled_code(folder, filled=not examining)

    def _check_at(self, program: Program) -> Checked:
        self._has_compiled = True
        variants = program.variants() if self.job.dynamic_shapes else [program]
        prepared = Prepared([Feed(variant, self.framework) for variant in variants])
        return replace(check(prepared), config=program.case.config)

    def _is_small(self) -> bool:
        program = self.program
        flops = program.benchmark.compute_workload() or 0
        if program.elements > sizing.SMALL or flops > sizing.SMALL_FLOPS:
            return False
        # Broadcasting makes large outputs from small inputs.
        inputs = Feed(program, self.framework).inputs
        outputs = self.framework.output_types(Binding(program, self.framework), inputs)
        return program.elements + sum(y.numel() for y in outputs) <= sizing.SMALL

    def check(self) -> Checked:
        """Raises `Mismatch` for a wrong result and `Unsupported` for a case that cannot run."""
        Binding(self.program, self.framework).require_support()
        with np.errstate(all="ignore"):
            config = self.program.benchmark.small_config()
            small = None if config is None else self.program.at(config)
            if small and small.elements < self.program.elements and not self._is_small():
                return self._check_at(small)
            return self._check_own_size()

    def _check_own_size(self) -> Checked:
        program, memory = self.program, self.job.memory or 2**63
        smaller = None
        costly = program.backward and program.elements > sizing.MOST_FOR_GRADIENTS
        costly |= 2 * program.elements * sizing.BYTES_FOR_VALUES > memory
        if costly and (shrunk := sizing.shrunk(program)):
            try:
                smaller = self._check_at(shrunk)
            except (Mismatch, Unsupported):
                raise
            except Exception:  # The benchmark does not work at that config.
                smaller = None
        gradients = program.backward and smaller is None
        elements = program.elements + sum(y.numel() for y in self.prepared.feeds[0].types)
        cost = sizing.BYTES_FOR_GRADIENTS if gradients else sizing.BYTES_FOR_VALUES
        if elements * cost > memory:
            note = "too large to check in this memory; give the benchmark a small_config"
            return smaller or Checked(Check.UNCHECKED, notes=(note,))
        own = check(self.prepared, gradients)
        return replace(smaller, flags=own.flags) if smaller else own

    def examine(self) -> Examined:
        """The check, and every guard that needs no timing."""
        checked = self.check()
        prepared = self.prepared
        slow = checked.config is not None and prepared.first_call_us > _SLOW_US
        found = audit.audit(prepared, self._checksums, slow and self.job.benchmark_source is None)
        if checked.config is not None and not found.finite_outputs:
            raise Mismatch("the output holds NaN or infinity at full size")
        prepared.used -= found.buffers
        if self.job.benchmark_source is not None:
            prepared.drop_ignored_inputs()
        counts, correction = workload.workload(prepared)
        flags = [*checked.flags, *found.flags, *(["declared-bytes"] if correction else [])]
        if counts.sol is None:  # No bandwidth is claimed.
            flags = [flag for flag in flags if flag not in ("view", "constant-output")]
        own_notes = prepared.bound.bind(prepared.bound.specs)._notes()
        notes = [*checked.notes, *found.notes, correction, *own_notes, *self.framework.notes]
        if self.job.benchmark_source is not None:
            notes.append(workload.lookup_note(prepared))
        if self.job.case.mode == "both" and not self.program.backward:
            notes.append("no output depends on an input, so `both` is the forward pass alone")
        return Examined(
            checked=checked,
            workload=counts,
            flags=tuple(flags),
            notes=tuple(dict.fromkeys(filter(None, [*notes, *self.framework.engine._notes]))),
            output_types=tuple(tuple(feed.types) for feed in prepared.feeds),
            first_call_us=prepared.first_call_us,
            rough_us=found.call_us,
            least_calls=self.program.cls._least_calls,
            peak_memory=machine.peak_memory(),
            versions=versions(self.framework),
            threads=self.framework.threads(),
        )

    def save_values(self, path: str) -> None:
        peers.save(self.prepared, path)

    def match_values(self, path: str) -> None:
        peers.match(self.prepared, path)

    def apply(self, function: Callable[..., object], *arguments: object) -> object:
        """For requests that are no part of measuring, such as `benchfw.evaluate`."""
        return function(self, *arguments)

    def start_timer(self) -> Block:
        """Make the calls that the engine is known to need. Returns the latest call's time."""
        prepared, flush = self.prepared, None
        if self.job.case.cache == "cold":
            on_gpu, threads = self.framework.on_gpu, self.job.threads
            flush = gpu_cache_flush(self.framework) if on_gpu else timing.cpu_cache_flush(threads)
        self._timer = timing.Timer(prepared.calls, self.framework.wait, flush)
        latest = self._timer.untimed(prepared.first_call_us)
        # The first call has been made, on the first shape.
        for _ in range(self.framework.engine._warm_up_calls - (len(prepared.calls) == 1)):
            latest = self._timer.block()
        return latest

    def reuse_memory(self) -> None:
        heap.reuse()

    @property
    def block(self) -> Callable[[int, int], Block]:
        return self._timer.block

    def usage(self) -> Usage:
        peak = self.framework.device_memory_peak() or machine.peak_memory()
        return Usage(peak, self.prepared.recompiles)

    def diagnose(self, graph: bool, kernel: bool, profiled_calls: int) -> Diagnosis:
        prepared, engine = self.prepared, self.framework.engine
        for _ in range(engine._warm_up_calls):
            prepared.finish(prepared.calls[0])
        found = Diagnosis()
        if profiled_calls:
            with tempfile.TemporaryDirectory() as folder:
                trace = Path(folder, "trace.json")

                def run() -> None:
                    for _ in range(profiled_calls):
                        prepared.finish(prepared.calls[0])

                if (ops := self.framework.profile(run, trace)) is not None:
                    each = tuple((str(op), float(us) / profiled_calls) for op, us in ops)
                    found = Diagnosis(ops=each, trace=trace.read_bytes())
        step = prepared.step
        return replace(
            found,
            graph=engine._graph(step.compiled, step.arguments) if graph else None,
            kernel=engine._kernel(step.compiled, step.arguments) if kernel else None,
        )
