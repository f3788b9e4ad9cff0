"""What a case's workers must start with: variables, an allocator and imports."""

import os
from dataclasses import replace

from benchfw._core import credentials, machine
from benchfw._core.case import Variables
from benchfw._plan.grouping import Task
from benchfw._protocol import Failure
from benchfw._results.records import Status
from benchfw._run.processes.launcher import Interpreter
from benchfw.engines._engine import ENGINES, FRAMEWORKS, in_precision, modules_to_preload
from benchfw.engines._onnx.base import OnnxEngine


def blas_environment(threads: int) -> dict[str, str]:
    return FRAMEWORKS["numpy"].environment(threads)


def threads_of(task: Task) -> int:
    return thread_count(task.case.threads, task.case.env)


def thread_count(threads: int | None, variables: Variables) -> int:
    # Setting every core over it would make `--env OMP_NUM_THREADS=1,2` compare nothing.
    asked = dict(variables).get("OMP_NUM_THREADS", "")
    return threads or (int(asked) if asked.isdecimal() else 0) or machine.physical_cores()


def _preload(task: Task) -> list[str]:
    """The parent cannot ask a user's engine, so that gets what its framework's built-in ones do."""
    case = task.case
    if task.benchmark.is_onnx_file:
        return ["onnx", *task.engine.packages]
    if task.engine.runs_onnx:
        return [*modules_to_preload(OnnxEngine({})), *task.engine.packages]
    if not task.engine.source:
        engine = in_precision(ENGINES.built_in[case.engine](dict(case.options)), case.precision)
        # Code that calls the framework itself may take gradients in any mode.
        is_portable = not (task.benchmark.source and task.benchmark.framework)
        return [*modules_to_preload(engine, gradients=case.mode != "fwd" or not is_portable)]
    alike = (cls for cls in ENGINES.built_in.values() if cls.framework == task.engine.framework)
    engines = [cls({}) for cls in alike if not issubclass(cls, OnnxEngine)]
    return list(dict.fromkeys(name for engine in engines for name in modules_to_preload(engine)))


def _malloc_settings(allocator: str, reuse: bool) -> list[str]:
    settings = []
    if allocator == "hugepages":
        if not machine.has_huge_pages():
            reason = "huge pages need glibc 2.35 and Linux with transparent huge pages turned on"
            raise Failure(Status.SKIPPED, reason)
        settings.append("hugetlb=1")
    if reuse or allocator == "reuse":
        if not machine.can_reuse_memory():
            raise Failure(Status.SKIPPED, "reusing memory needs Linux with glibc 2.26 or later")
        settings += machine.MALLOC_REUSE
    return [f"glibc.malloc.{setting}" for setting in settings]


def base_interpreter(
    framework: str, threads: int, python: str | None, variables: Variables
) -> Interpreter:
    """What the interpreters of a framework's engines all extend."""
    info = FRAMEWORKS[framework]
    env = info.environment(threads) | credentials.revealed(variables)
    return Interpreter(python, tuple(sorted(env.items())), (info.adapter.partition(":")[0],))


def with_allocator(interpreter: Interpreter, allocator: str, reuse: bool = False) -> Interpreter:
    """With `reuse`, freed memory is used again whatever the allocator."""
    env = dict(interpreter.env)
    if settings := _malloc_settings(allocator, reuse):
        others = env.get("GLIBC_TUNABLES", os.environ.get("GLIBC_TUNABLES"))
        env["GLIBC_TUNABLES"] = ":".join(filter(None, [others, *settings]))
    return replace(interpreter, env=tuple(sorted(env.items())))


def interpreter_of(task: Task, reuse: bool = False) -> Interpreter:
    """With `reuse`, freed memory is used again whatever the case's allocator."""
    case = task.case
    base = base_interpreter(task.engine.framework, threads_of(task), case.python, case.env)
    modules = [*base.modules, *_preload(task)]
    modules += [name for name in task.imports if name not in (task.engine.framework, "numpy")]
    return with_allocator(
        replace(base, modules=tuple(dict.fromkeys(modules))), case.allocator, reuse
    )


def eager_interpreter(base: Interpreter, engine: str, allocator: str) -> Interpreter:
    """That of a file's cases on this built-in engine, if the file calls the framework itself."""
    modules = (*base.modules, *modules_to_preload(ENGINES.built_in[engine]({})))
    return with_allocator(replace(base, modules=modules), allocator)
