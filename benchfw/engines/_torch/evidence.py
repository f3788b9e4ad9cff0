"""For `--why`: PyTorch's kernels on a CPU, and what its ops are given."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import torch

from benchfw._core.dtypes import COMPLEX
from benchfw._core.specs import Tensor
from benchfw.engines._framework import Bound, flatten, some_values
from benchfw.engines._kernels import Kernel, Operands, kernel_of
from benchfw.engines._profiles import OpTime
from benchfw.engines._torch.checking import is_wrapper, op_by_op
from benchfw.engines._torch.counting import EagerDispatchMode
from benchfw.engines._torch.weights import weights_among

_GENERATED = re.compile(r"^(cpp_\w+) = async_compile\.cpp_pybinding\(.*?'''(.*?)'''", re.M | re.S)
_PRODUCTS = {f"aten::{name}" for name in ("mm", "addmm", "bmm", "baddbmm", "addbmm")}
_NO_WORK = "empty|resize|as_strided|_to_copy|zero_|clone"
#: Fewer denormals than this share of a tensor's values cost next to nothing.
_MANY_DENORMALS = 1e-3


def generated(code: str) -> Iterator[Kernel]:
    """Inductor's own kernels. Its profile does not time them."""
    for name, body in dict(_GENERATED.findall(code)).items():
        from torch._inductor.cpu_vec_isa import pick_vec_isa

        is_scalar = "at::vec::" not in body
        instructions = "scalar" if is_scalar else str(pick_vec_isa()).upper()
        yield Kernel(f"{name} ({instructions})", is_scalar=is_scalar)


def _is_kernel(name: str) -> bool:
    """Other events in a profile allocate, make views, or only call further ops."""
    if not re.fullmatch(r"\w+::\w+", name) or re.search(_NO_WORK, name):
        return False
    has_kernel = torch._C._dispatch_has_kernel_for_dispatch_key
    for schema in torch._C._jit_get_schemas_for_operator(name):
        full = f"{name}.{schema.overload_name}".rstrip(".")
        alias = schema.returns[0].alias_info if schema.returns else None
        is_own = torch._C._dispatch_has_kernel(full) and not any(a.is_out for a in schema.arguments)
        is_view = alias is not None and not alias.is_write
        if is_own and not (is_view or has_kernel(full, "CompositeImplicitAutograd")):
            return True
    return False


def own(ops: Sequence[OpTime], logged: Sequence[Kernel], dtype: str) -> Iterator[Kernel]:
    """ATen's kernels. The time of anything else, such as compiled code, gets an empty name."""
    # Every BLAS has the usual dtypes. MKL and oneDNN print each product that they run in another.
    has_library = dtype in ("float32", "float64", *COMPLEX) or any(not k.is_copy for k in logged)
    has_library |= not torch.backends.mkl.is_available()
    instructions = torch.backends.cpu.get_cpu_capability()
    for op in ops:
        kernel = kernel_of(op)
        if not (kernel.is_fallback or _is_kernel(op.name)):
            yield replace(kernel, name="", calls=0)
        elif op.name in _PRODUCTS:
            yield replace(kernel, is_fallback=not has_library)
        elif (
            kernel.is_fallback or re.search("mkl|conv", op.name) or not op.name.startswith("aten::")
        ):
            yield kernel
        else:
            yield replace(kernel, name=f"{op.name} ({instructions})")


def _has_denormals(x: Tensor) -> bool:
    """CPUs widen float16 before they compute, so its denormals cost nothing."""
    if x.dtype not in (torch.float32, torch.float64, torch.bfloat16):
        return False
    sizes = some_values(x.detach()).abs()
    are_denormal = (sizes > 0) & (sizes < torch.finfo(x.dtype).smallest_normal)
    return bool(are_denormal.float().mean() > _MANY_DENORMALS)


def _innermost(x: Tensor) -> int:
    """The dimension whose neighbours are nearest in memory."""
    return min((dim for dim in range(x.ndim) if x.shape[dim] > 1), key=x.stride)


def _dense(values: object) -> list[Tensor]:
    tensors = (x for x in flatten(values) if isinstance(x, torch.Tensor) and not is_wrapper(x))
    return [x for x in tensors if x.layout is torch.strided and not x.is_nested and x.numel() > 1]


class _Watcher(EagerDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.with_denormals: str | None = None
        #: For each op that combines two layouts, the elements of its result.
        self.with_two_layouts: dict[str, int] = {}

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result, name = func(*args, **(kwargs or {})), func._schema.name
        # Fresh memory may hold anything.
        if func.is_view or "empty" in name or not (outputs := _dense(result)):
            return result
        operands = _dense([args, kwargs])
        if self.with_denormals is None and any(map(_has_denormals, [*operands, *outputs])):
            self.with_denormals = name
        whole = [x for x in operands if x.shape == outputs[0].shape and 0 not in x.stride()]
        if torch.Tag.pointwise in func.tags and len(set(map(_innermost, whole))) > 1:
            self.with_two_layouts[name] = outputs[0].numel()
        return result


def operands(bound: Bound, inputs: Sequence[Tensor]) -> Operands:
    with op_by_op(), _Watcher() as watcher:
        bound.eager(inputs)()
    mixed = watcher.with_two_layouts
    largest = max(mixed, key=mixed.__getitem__, default=None)
    return Operands(weights_among(bound, inputs), watcher.with_denormals, largest)
