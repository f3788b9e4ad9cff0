"""The kernels of a call, from a profile's names and from what oneDNN and MKL print."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from benchfw.engines._profiles import OpTime, summed

#: PyTorch's portable convolutions and attention, and oneDNN's and OpenVINO's reference code.
_FALLBACK = re.compile(r"slow_conv|attention_math|[ :]ref(?:[:_]|$)")
_COPY = re.compile(
    r"(?i)(?:^|aten::|oneDNN |wrapped_)(?:copy|cast|convert|reorder|transpose)(?![a-z])"
)
#: Its primitive, the implementation, which ends in an instruction set, and milliseconds.
_ONEDNN = re.compile(r"^onednn_verbose,(?:.*,)?exec,cpu,(\w+),([^,]+),.*,([\d.e+-]+)$", re.M)
_MKL = re.compile(r"^MKL_VERBOSE (\w+)\(.*\) ([\d.]+)([num]?s) ", re.M)
#: The instruction set that MKL uses. It names none on a processor that is not Intel's.
_MKL_INSTRUCTIONS = re.compile(r"^MKL_VERBOSE .*\(Intel\(R\) ([\w.-]+)\)", re.M)
_MICROSECONDS = {"ns": 1e-3, "us": 1.0, "ms": 1e3, "s": 1e6}


@dataclass(frozen=True)
class Kernel:
    """One kernel within one call of a benchmark."""

    name: str
    calls: float = 1
    #: The time of all its calls; None where no profiler times it.
    us: float | None = None
    is_fallback: bool = False
    #: Whether it only moves values, or changes their dtype or layout.
    is_copy: bool = False
    #: Whether a compiler has generated it without vector instructions.
    is_scalar: bool = False
    #: Whether it is a library's, and its time is also that of the op which called it.
    is_inner: bool = False


@dataclass(frozen=True)
class Operands:
    """What the ops of a forward pass were given."""

    #: The indices of the inputs that are used as weights alone.
    weights: frozenset[int] = frozenset()
    #: The first op that reads or writes denormal numbers.
    with_denormals: str | None = None
    #: The largest op that combines, element by element, tensors of different memory layouts.
    with_two_layouts: str | None = None


def kernel_of(op: OpTime, is_inner: bool = False) -> Kernel:
    is_fallback, is_copy = bool(_FALLBACK.search(op.name)), bool(_COPY.search(op.name))
    return Kernel(op.name, op.calls, op.us, is_fallback and not is_copy, is_copy, is_inner=is_inner)


def logged_in(output: str) -> list[Kernel]:
    """`output` is what the process has printed during one call."""
    ops = summed(OpTime(name, "", us, 1) for name, us in _entries(output))
    return [kernel_of(op, is_inner=True) for op in ops]


def _entries(output: str) -> Iterator[tuple[str, float]]:
    for primitive, implementation, milliseconds in _ONEDNN.findall(output):
        yield f"oneDNN {primitive} {implementation}", float(milliseconds) * 1e3
    instructions = _MKL_INSTRUCTIONS.search(output)
    suffix = f" ({instructions[1]})" if instructions else ""
    for function, time, unit in _MKL.findall(output):
        yield f"MKL {function}{suffix}", float(time) * _MICROSECONDS[unit]
