"""A job's framework and benchmark, loaded into this process."""

import importlib
import platform
from dataclasses import replace
from functools import cached_property

import numpy as np

from benchfw._binding import rewriting
from benchfw._binding.binding import Binding
from benchfw._binding.feed import Feed
from benchfw._binding.prepared import PreparedCase
from benchfw._binding.probe import Probe
from benchfw._binding.program import Program
from benchfw._core.errors import Unsupported, UsageError
from benchfw._core.specs import Tensor
from benchfw._protocol import Job
from benchfw._sources import describe, frameworks, kernelbench, loading, steps
from benchfw._sources.definitions import definition_of
from benchfw.benchmark import _REGISTRY, Benchmark
from benchfw.engines._engine import ENGINES, FRAMEWORKS, adapter_of, in_precision
from benchfw.engines._framework import FORWARD_ONLY, Framework, Setup


def open_framework(job: Job) -> Framework:
    case = job.case
    loading.load(job.engine_source)
    engine = in_precision(ENGINES.get(case.engine)(dict(case.options)), case.precision)
    info = FRAMEWORKS[engine.framework]
    module, _, name = adapter_of(engine).partition(":")
    try:
        adapter: type[Framework] = getattr(importlib.import_module(module), name)
    except ModuleNotFoundError as error:
        if error.name != engine.framework:
            raise
        how = f"run: {case.python} -m pip install {error.name}" if case.python else info.install
        raise Unsupported(f"{info.title} is not installed; {how}") from None
    setup = Setup(case.device, job.threads, case.dtype, job.seed, tuple(dict(case.env)))
    framework = adapter(setup, engine)
    framework.apply_switches()
    return framework


def versions(framework: Framework) -> dict[str, str]:
    found = {"python": platform.python_version(), "numpy": np.__version__, **framework.versions()}
    return found | ({"tf32": "on" if framework.uses_tf32 else "off"} if framework.on_gpu else {})


class OpenCase:
    """Holds one case in one process, for whatever checks, times or profiles it."""

    def __init__(self, job: Job, cls: type[Benchmark] | None = None) -> None:
        """`cls` stands in for the job's benchmark."""
        self.job = job
        self.framework = open_framework(job)
        if job.rewrite:
            rewriting.set_up_threads(job.rewrite, self.framework)
        if job.case.mode != "fwd" and not self.framework.takes_gradients:
            is_frozen = ("freeze", "on") in job.case.options
            how = "with freeze=on" if is_frozen else f"in {job.case.precision}"
            way = f"{job.case.engine} {how}" if is_frozen or job.case.is_lossy else job.case.engine
            raise Unsupported(FORWARD_ONLY.format(way))
        self.framework.folder, gpu = job.compile_cache, self.framework.gpu
        self.free_device_memory = gpu.free_memory() if gpu else None
        if job.benchmark_source is None:
            import benchfw.benchmarks  # noqa: F401
        loading.load(job.benchmark_source)
        cls = cls or _REGISTRY.get(job.registered_as or job.case.benchmark)
        parameters = job.case.parameters[:-1] if job.step else job.case.parameters
        if job.tree and job.tree.has_own_copies and not describe.takes(cls, parameters):
            raise UsageError(f"in this revision its parameters are not {', '.join(parameters)}")
        if job.rewrite and job.rewrite.expression and (definition := definition_of(cls)):
            cls = replace(definition, code=job.rewrite.expression).benchmark_class()
        if job.own_weights:
            cls = kernelbench.with_own_weights(cls)
        self._require_framework(frameworks.framework_needed(cls))
        if job.step and cls is not Probe:
            cls = steps.as_step(cls, job.step)
        self.program = Program(
            cls, job.case, job.seed, job.threads, hard=job.hard_inputs, is_users=job.is_users
        )
        self._require_framework(frameworks.framework_needed(self.program.benchmark))
        if self.program.onnx_file:
            self.framework.open_onnx_file(self.program.onnx_file)
        self.framework.takes_foreign = not self.program.backward
        self.framework.casts_layers = not self.program.keeps_layer_dtypes
        self.program.results_in, self.program.rewrite = job.results_in, job.rewrite
        assembly, framework = self.program.assembly, self.framework
        able = assembly.frameworks if assembly else [framework.engine.framework]
        effect = self.program.eager_only
        if effect and (framework.compiles or framework.engine.framework not in able):
            engines = " or ".join(FRAMEWORKS[name].default_engine for name in able)
            raise Unsupported(f"it {effect}, so it runs on the engine {engines} only")
        self.variants = self.variants_of(self.program)

    def _require_framework(self, needed: str | None) -> None:
        if needed not in (None, self.framework.engine.framework):
            title = FRAMEWORKS[needed].title if needed in FRAMEWORKS else needed
            raise Unsupported(f"it calls {title} directly, so it runs on {title} engines only")

    def variants_of(self, program: Program) -> list[Program]:
        """The instances whose inputs the calls cycle through."""
        return program.variants() if self.job.dynamic_shapes else [program]

    @cached_property
    def feeds(self) -> list[Feed]:
        return [Feed(program, self.framework) for program in self.variants]

    def uncompiled(self) -> tuple[Binding, list[Tensor]]:
        """The benchmark, and the inputs that its loss is measured on, before any engine has it."""
        program, framework = self.variants[0], self.framework
        bound = Binding(program, framework)
        inputs = list(map(framework.tensor, program.judged_inputs(), program.specs))
        bound.constants = framework.constants_among(bound, inputs)
        program.constants = {program.specs[index] for index in bound.constants}
        return bound, inputs

    @cached_property
    def prepared(self) -> PreparedCase:
        """The case at its full size. Making it makes the first call."""
        job = self.job
        if job.compile_cache is not None:
            self.framework.cache_compiled_code(job.compile_cache, job.output_types is not None)
        prepared = PreparedCase(self.feeds, job.output_types, job.kernels, job.constants)
        prepared.keep_restoring(job.changed_inputs)
        return prepared
