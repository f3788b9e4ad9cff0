"""Answers the parent's requests, and turns whatever goes wrong into a `Failure`."""

import importlib.util
import os
import re
import sys
import traceback
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from multiprocessing.connection import Connection
from typing import Any

from benchfw._binding import rewriting, values
from benchfw._binding.open_case import OpenCase, open_framework, versions
from benchfw._binding.probe import Probe
from benchfw._core import machine
from benchfw._core.dtypes import FLOATS
from benchfw._core.errors import Unsupported, explain, is_our_file, is_users_file
from benchfw._core.scratch import scratch_folder
from benchfw._protocol import (
    Block,
    Capture,
    Checked,
    Contents,
    Cost,
    Diagnosis,
    Evaluated,
    Evidence,
    Examined,
    Expected,
    Extents,
    Failure,
    FirstSizes,
    Given,
    Job,
    Mismatch,
    OnnxInputs,
    Outline,
    Outputs,
    PartTime,
    PeakKernel,
    Reproduction,
    Requests,
    Role,
    Sample,
    SampleInputs,
    Script,
    Source,
    SourceKind,
    Tree,
    Usage,
    UsedFiles,
)
from benchfw._results.figures import Figures
from benchfw._results.records import Ceiling, Status
from benchfw._sources import (
    describe,
    extensions,
    hub,
    hub_onnx,
    keras_files,
    loading,
    onnx_files,
    revision,
    samples,
)
from benchfw._verify import loss, rivals, sizing, state, workload
from benchfw._verify.examination import Examination
from benchfw._worker import device_ceiling, diagnosis, evaluation, evidence, heap
from benchfw._worker.ceiling import PeakKernels
from benchfw._worker.device_clock import DeviceClock
from benchfw._worker.memory import MemoryWatch
from benchfw._worker.timer import CacheFlush, Timer
from benchfw.engines._engine import FRAMEWORKS
from benchfw.engines._framework import Framework


def _pin(threads: int) -> None:
    """Keep every thread on that many cores. JAX sizes its pool by this alone."""
    cpus = machine.allowed_cpus()
    if hasattr(os, "sched_setaffinity") and threads < len(cpus):
        for task in os.listdir("/proc/self/task"):
            os.sched_setaffinity(int(task), cpus[:threads])


def _prepare_for(source: Source | None) -> None:
    if source and source.kind is SourceKind.FILE:
        # The file may import the user's project. Last, so that nothing there hides a library.
        with suppress(OSError):
            sys.path.append(os.getcwd())
    elif source and source.kind is SourceKind.PLUGIN:
        package = re.split(r"[.: ]", source.content.decode().strip())[0]
        if package not in sys.modules and importlib.util.find_spec(package) is None:
            raise Unsupported(f"the plug-in's package {package} is not installed here")


def _require_allocator(job: Job, framework: Framework) -> None:
    """Every allocator but the system's is a setting of glibc's malloc."""
    if job.case.allocator == "system" or not machine.has_glibc():
        return
    if not heap.is_used_by(bytearray):
        why = "another allocator, such as one in LD_PRELOAD, takes the place of glibc's malloc"
    elif not heap.is_used_by(framework.host_buffer):
        title = FRAMEWORKS[framework.engine.framework].title
        why = f"this build of {title} has its own allocator, in place of glibc's malloc"
    else:
        return
    reason = f"allocator={job.case.allocator} has no effect: {why}"
    if job.role is not Role.OP:
        raise Unsupported(reason)
    framework.notes.append(reason)  # A model's ops get `reuse` unasked, and must still be timed.


class Server:
    """Implements `Requests`, which says what each method does."""

    _opened: OpenCase
    _timer: Timer
    _peak_kernels: PeakKernels | None = None

    def contents(self, source: Source, tree: Tree | None, sizes: FirstSizes) -> Contents:
        revision.enter(tree)
        _prepare_for(source)
        return describe.contents(source, sizes)

    def usual_inputs(self, name: str) -> dict[str, str]:
        return hub.usual_inputs(name)

    def sample_inputs(self, name: str, sample: Sample) -> SampleInputs:
        return samples.inputs(name, sample)

    def keras_inputs(self, path: str) -> dict[str, str]:
        return keras_files.usual_inputs(path)

    def onnx_weights(self, name: str) -> str | None:
        return hub_onnx.only_weights(name)

    def onnx_inputs(self, path: str) -> OnnxInputs:
        return onnx_files.inputs_of(path)

    def versions(self, job: Job, libraries: Sequence[str]) -> dict[str, str]:
        revision.enter(job.tree)
        _prepare_for(job.engine_source)
        found = versions(open_framework(job))
        if others := [name for name in libraries if name not in found]:
            _prepare_for(job.benchmark_source)
            loading.load(job.benchmark_source)  # They may lie beside its file.
            for name in others:
                with suppress(ImportError, AttributeError):
                    found[name] = str(importlib.import_module(name).__version__)
        # The benchmark's own code has a say in TF32.
        return {name: version for name, version in found.items() if name != "tf32"}

    def ceiling(self, job: Job) -> Ceiling:
        if job.case.device == "cpu":
            return self._kernels(job).ceiling()
        _pin(job.threads)
        return device_ceiling.measure(open_framework(job))

    def peak_rates(self, job: Job, kernel: PeakKernel, tries: int) -> list[float]:
        return self._kernels(job).rates(kernel, tries)

    def _kernels(self, job: Job) -> PeakKernels:
        if self._peak_kernels is None:
            _pin(job.threads)
            self._peak_kernels = PeakKernels(job.threads, job.memory or sys.maxsize)
        return self._peak_kernels

    def open(self, job: Job, probe: bool = False) -> bool:
        _pin(job.threads)
        self._imported = set(sys.modules) if job.lists_files else set()
        revision.enter(job.tree)
        if job.output_types is None and (job.tree or job.lists_files):
            revision.note_opened_files()
        _prepare_for(job.engine_source)
        _prepare_for(job.benchmark_source)
        values.share_at(job.draws)
        self._heap_holes = [] if job.heap_seed is None else heap.shuffle(job.heap_seed)
        self._opened = opened = OpenCase(job, Probe if probe else None)
        needed, on_gpu = sum(map(workload.least_memory, opened.variants)), opened.framework.on_gpu
        available = opened.free_device_memory if on_gpu else job.memory
        if available is not None and needed > available:
            memory = "GPU memory" if on_gpu else "memory"
            raise Unsupported(
                f"needs at least {machine.gibibytes(needed)} of {memory}, and "
                f"{machine.gibibytes(available)} is available"
            )
        return bool(opened.framework.gpu and opened.framework.gpu.is_exclusive)

    @cached_property
    def _examination(self) -> Examination:
        # Not in `open`: a profile asks for `reuse` on its own account, and can do without it.
        _require_allocator(self._opened.job, self._opened.framework)
        return Examination(self._opened)

    def check(self) -> Checked:
        return self._examination.check()

    def begin_examination(self) -> None:
        self._examination.begin()

    def first_call(self) -> Cost:
        return self._examination.first_call()

    def examine(self) -> Examined:
        return self._examination.examine()

    def extents(self) -> Extents:
        return sizing.extents(self._opened.program)

    def save_results(self, path: str) -> None:
        self._examination.save_for_rival(path)

    def save_first_call(self, path: str, config: tuple[Any, ...] | None) -> None:
        self._examination.save_first_call(path, config)

    def judge_results(self, path: str, name: str) -> Checked:
        return rivals.judge(self._opened, path, name)

    def revision_digest(self) -> str:
        job = self._opened.job
        sources = filter(None, [job.engine_source, job.benchmark_source])
        return revision.digest([path for source in sources for path in source.paths])

    def used_files(self) -> UsedFiles:
        return describe.used_files(self._opened.job.benchmark_source, self._imported)

    def expectation(self) -> Expected | None:
        return state.expectation(self._opened.prepared)

    def recheck(self, expected: Expected) -> str | None:
        return state.difference(self._opened.prepared, expected)

    def outputs(self, twice: bool) -> Outputs:
        return loss.outputs_of(self._opened.prepared, twice)

    def layer_outputs(self) -> dict[str, Any]:
        opened = self._opened
        with scratch_folder() as folder:
            opened.framework.folder = opened.framework.folder or folder
            return dict(opened.framework.layer_outputs(*opened.uncompiled()))

    def start_timer(self) -> Block:
        job, prepared = self._opened.job, self._opened.prepared
        # What a check has left behind is no part of the case's memory.
        vars(self).pop("_examination", None)
        prepared.free_tensors()
        framework, cold = prepared.framework, job.case.cache == "cold"
        if cold and framework.on_gpu and not framework.gpu:
            raise Unsupported("--cache=cold on a GPU needs NVIDIA's driver on Linux")
        self._memory = MemoryWatch(prepared)
        self._device = DeviceClock(framework.gpu, framework, cold) if framework.gpu else None
        self._flush = CacheFlush(job.threads) if cold and not self._device else None
        flush = self._device.flush if cold and self._device else self._flush
        calls = list(map(rewriting.as_timed, prepared.calls))
        self._timer = Timer(calls, framework.wait, flush, self._device)
        latest = self._timer.first_call(prepared.first_call_us)
        # The first call has been made, on the first shape.
        for _ in range(framework.warm_up_calls - (len(prepared.calls) == 1)):
            latest = self._timer.block()
        return latest

    @property
    def block(self) -> Callable[[int, int], Block]:
        """A property, so that no frame of this class stands under the timed loop."""
        return self._timer.block

    def reuse_memory(self) -> None:
        heap.reuse()

    def usage(self) -> Usage:
        peak = self._memory.peak(self._flush.nbytes if self._flush else 0)
        return Usage(
            Figures(peak_memory_bytes=peak or None, recompiles=self._opened.prepared.recompiles),
            self._memory.footprint(),
            self._device.card.processes() if self._device else 0,
            self._device.why_no_time if self._device else None,
        )

    def diagnose(self, graph: bool, kernel: bool, profiled_calls: int) -> Diagnosis:
        with scratch_folder() as self._opened.framework.folder:
            return diagnosis.diagnose(self._opened.prepared, graph, kernel, profiled_calls)

    def evidence(self) -> Evidence:
        return evidence.gather(self._opened)

    def evaluate(self, given: Given) -> Evaluated:
        return evaluation.evaluate(self._opened, given)

    def capture(self, with_ops: bool) -> Capture:
        from benchfw._capture.capture import capture

        return capture(self._opened, with_ops)

    def time_parts(self, outline: Outline, counts_faults: bool) -> dict[str, PartTime]:
        from benchfw._capture.passes import time_parts

        return time_parts(self._opened.prepared, outline, counts_faults)

    def reproduce(self, cells: Mapping[str, Sequence[str]]) -> Reproduction:
        from benchfw._bug_report.extraction import reproduce

        return reproduce(self._opened, cells)

    def key_lines(self) -> tuple[str, ...]:
        from benchfw._bug_report.statements import key_lines

        prepared = self._opened.prepared
        return key_lines(prepared.framework, prepared.bound, prepared.feeds[0].inputs)

    def script(self, cells: Mapping[str, Sequence[str]], about: str, data_file: str) -> Script:
        from benchfw._bug_report.winner import script

        with scratch_folder() as self._opened.framework.folder:
            return script(self._opened, cells, about, data_file)

    def failure(self, error: BaseException) -> Failure:
        with suppress(Exception):  # The case may have closed stderr.
            traceback.print_exception(error)
        if hasattr(self, "_opened") and isinstance(error, Exception):
            error = self._opened.framework.translate(error)
        if isinstance(error, Unsupported):
            return Failure(Status.SKIPPED, str(error))
        case = self._opened.program.case if hasattr(self, "_opened") else None
        # The catalogue is written for real floats. In other dtypes it runs where it is right.
        if case and case.dtype not in FLOATS and not self._opened.job.is_users:
            return Failure(Status.SKIPPED, f"it is not defined for {case.dtype} ({explain(error)})")
        if isinstance(error, Mismatch):
            return Failure(Status.MISMATCH, str(error))
        if isinstance(error, SystemExit):
            return Failure(Status.CRASHED, f"it called exit ({explain(error)})")
        files = [frame.filename for frame in traceback.extract_tb(error.__traceback__)]
        # An error inside a portable op is benchfw's or the framework's, whatever its type.
        last = next((f for f in reversed(files) if is_users_file(f) or is_our_file(f)), None)
        foreign = isinstance(error, AttributeError | TypeError) and bool(
            last and is_users_file(last)
        )
        return Failure(Status.ERROR, explain(error), foreign)


def serve(channel: Connection) -> None:
    server, worker = Server(), os.getpid()
    extensions.separate_builds()
    requests: Requests = server  # Has mypy hold the server to the protocol.
    while True:
        try:
            name, arguments, keywords = channel.recv()
        except (EOFError, OSError):
            return
        try:
            answer = getattr(requests, name)(*arguments, **keywords)
        except BaseException as error:  # Users' code may also call sys.exit.
            answer = server.failure(error)
        if os.getpid() != worker:  # A case has forked, and its child must not answer too.
            return
        channel.send(answer)
