"""For `--why`: what a case is made of, which kernels it runs, and on how many threads."""

import inspect
import os
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import IO

from benchfw._binding.open_case import OpenCase
from benchfw._binding.prepared import PreparedCase
from benchfw._binding.program import Program
from benchfw._core import machine
from benchfw._core.specs import Layout
from benchfw._protocol import Evidence, Input
from benchfw._results.records import ProfiledOp
from benchfw._sources import frameworks
from benchfw._sources.definitions import definition_of
from benchfw._worker import diagnosis, heap
from benchfw.engines._framework import Staged, ready
from benchfw.engines._kernels import Kernel, Operands, logged_in
from benchfw.engines._profiles import OpTime, summed

#: Calls are watched for this long, and a profile has at most so many.
_SECONDS, _MOST_PROFILED = 0.05, 5


def gather(opened: OpenCase) -> Evidence:
    # oneDNN reads this once, before its first kernel, in whichever framework it is.
    os.environ["ONEDNN_VERBOSE"] = "1"
    if machine.can_reuse_memory():  # A profile would charge page faults to the kernels.
        heap.reuse()
    with _output_in_a_file() as output:
        prepared = opened.prepared
        calls, busy_threads = _busy_threads(prepared)
        profile = diagnosis.profile(prepared, min(calls, _MOST_PROFILED), tries=2)
        logged = _logged(prepared, output)
        operands = _operands(prepared)
    framework, program = prepared.framework, prepared.program
    kernels = framework.kernels(_by_name(profile[0] if profile else ()), logged, prepared.step)
    definition = definition_of(program.cls)
    is_expression = definition and not (definition.function or definition.build)
    return Evidence(
        tuple(_inputs(prepared)),
        tuple(prepared.feeds[0].types),
        bool(prepared.bound.layers),
        tuple(filter(None, map(framework.type_of, prepared.bound.held_weights))),
        definition.code if definition and is_expression else None,
        bool(frameworks.tensor_methods(program.cls.forward)),
        program.assembly is None,
        isinstance(prepared.calls[0], Staged),
        tuple(sorted(kernels, key=lambda kernel: -(kernel.us or 0))),
        operands,
        busy_threads,
    )


@contextmanager
def _output_in_a_file() -> Iterator[IO[bytes]]:
    """Capture standard output at its descriptor, since libraries print past `sys.stdout`."""
    original = os.dup(1)
    with tempfile.TemporaryFile(buffering=0) as file:
        os.dup2(file.fileno(), 1)
        try:
            yield file
        finally:
            os.dup2(original, 1)
            os.close(original)


def _busy_threads(prepared: PreparedCase) -> tuple[int, float]:
    """The calls that were watched, and the threads that they kept busy."""
    for _ in range(prepared.framework.warm_up_calls):
        prepared.finish(prepared.calls[0])
    calls, passed, used = 0, 0.0, 0.0
    while passed < _SECONDS:
        call = ready(prepared.calls[0])
        start, before = time.perf_counter(), time.process_time()
        prepared.finish(call)
        used += time.process_time() - before
        calls, passed = calls + 1, passed + time.perf_counter() - start
    return calls, used / passed


def _logged(prepared: PreparedCase, output: IO[bytes]) -> list[Kernel]:
    call, start = ready(prepared.calls[0]), output.tell()
    with prepared.framework.logging_kernels():
        prepared.finish(call)
    output.seek(start)
    return logged_in(output.read().decode(errors="replace"))


def _operands(prepared: PreparedCase) -> Operands:
    with suppress(Exception):  # Not all that an engine runs can be watched op by op.
        if not prepared.program.onnx_file:
            return prepared.framework.operands(prepared.bound, prepared.feeds[0].inputs)
    return Operands()


def _by_name(ops: Iterable[ProfiledOp]) -> list[OpTime]:
    totals = summed(OpTime(op.name, "", op.us, op.calls) for op in ops)
    return [total._replace(calls=round(total.calls)) for total in totals]


def _names(program: Program) -> dict[int, str]:
    """Each input's name by its index. `forward` may have a better name than `inputs[0]`."""
    own = inspect.signature(program.benchmark.forward).parameters.values()
    better = {f"inputs[{i}]": p.name for i, p in enumerate(own) if p.kind is not p.VAR_POSITIONAL}
    if definition := definition_of(program.cls):
        better |= {f"_{name}_": name for name in definition.inputs.names}
    return {program.specs.index(spec): better.get(n, n) for n, spec in program.named().items()}


def _inputs(prepared: PreparedCase) -> Iterator[Input]:
    framework, names = prepared.framework, _names(prepared.program)
    pairs = zip(prepared.program.specs, prepared.feeds[0].inputs, strict=True)
    for index, (spec, tensor) in enumerate(pairs):
        held = framework.type_of(tensor) or spec
        is_dense = spec.layout is Layout.CONTIGUOUS and not spec.strides
        is_dense |= spec.dense_elsewhere and not framework.strided
        yield Input(held.shape, held.dtype, names[index], is_dense)
