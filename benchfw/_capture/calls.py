"""One call of a PyTorch function: what makes it distinct, and its arguments as source code."""

import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import torch

from benchfw._core.case import spell
from benchfw._core.dtypes import ITEMSIZE
from benchfw._core.specs import Layout, Tensor, overlaps
from benchfw.engines._torch.checking import dtype_of

#: The namespaces that functions are looked up in. A function in several is named by the first.
_OWNERS = ["torch", "torch.nn.functional", "torch.Tensor", "torch.fft", "torch.linalg"]
_OWNERS += ["torch.special", "torch._C._nn"]
#: The namespaces of `torch.ops` that a process has without the model's own files.
_BUILT_IN_OPS = ("aten.", "prims.")
_IN_PLACE = {f"__i{name}__" for name in ("add", "sub", "mul", "div", "and", "or", "xor", "pow")}


class Unwritable(Exception):
    """A call cannot be written down. The message completes "it cannot be replayed: ..."."""


@cache
def _paths() -> dict[int, str]:
    found: dict[int, str] = {}
    for path in _OWNERS:
        owner = eval(path, {"torch": torch})
        members = vars(owner) if path != "torch.Tensor" else vars(owner.__base__) | vars(owner)
        for name in sorted(members, key=lambda name: (name.startswith("_"), len(name))):
            own = getattr(members[name], "__name__", None) == name
            if own or id(members[name]) not in found:
                found.setdefault(id(members[name]), f"{path}.{name}")
    return found


def path_of(function: Any) -> str | None:
    """What names the function in a file that imports only `torch`."""
    if type(function).__module__ == "torch._ops":
        return f"torch.ops.{function}" if str(function).startswith(_BUILT_IN_OPS) else None
    return _paths().get(id(function))


def tensors_in(value: object) -> list[Tensor]:
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, slice):
        value = value.start, value.stop, value.step
    if isinstance(value, list | tuple):
        return [x for item in value for x in tensors_in(item)]
    return [value] if isinstance(value, torch.Tensor) else []


def is_plain(x: Tensor) -> bool:
    ordinary = type(x) in (torch.Tensor, torch.nn.Parameter) and not x.is_nested
    is_dense = x.layout is torch.strided and dtype_of(x) in ITEMSIZE
    return ordinary and is_dense and not is_transformed(x)


def is_transformed(x: Tensor) -> bool:
    """Inside `torch.vmap` or another transform of `torch.func`, a tensor has no storage."""
    return torch._C._functorch.is_functorch_wrapped_tensor(x)


@dataclass(frozen=True)
class Operand:
    """A tensor among the arguments, without its values."""

    shape: tuple[int, ...]
    #: None if it is the case's dtype.
    dtype: str | None
    requires_grad: bool
    layout: Layout = Layout.CONTIGUOUS
    #: Set only where no layout describes the tensor.
    strides: tuple[int, ...] | None = None

    def __str__(self) -> str:
        layout = "strided" if self.strides else self.layout.replace(Layout.CONTIGUOUS, "")
        return ":".join(filter(None, [spell(self.shape) or "()", self.dtype, layout]))


def _operand(x: Tensor, case_dtype: str) -> Operand:
    shape = () if x.is_nested else tuple(x.shape)
    dtype = None if dtype_of(x) == case_dtype else dtype_of(x)
    common = shape, dtype, x.requires_grad and torch.is_grad_enabled()
    if not is_plain(x) or x.is_contiguous():
        return Operand(*common)
    for layout in [Layout.TRANSPOSED, Layout.CHANNELS_LAST][: x.ndim - 1]:
        if x.permute(layout.order(x.ndim)).is_contiguous():
            return Operand(*common, layout)
    # Windows that overlap cannot hold independent values.
    return Operand(*common, strides=None if overlaps(shape, x.stride()) else tuple(x.stride()))


class Call:
    """A call as a `TorchFunctionMode` sees it, before it is made."""

    def __init__(
        self, function: Any, args: Sequence[Any], kwargs: Mapping[str, Any], dtype: str
    ) -> None:
        """`dtype` is the case's. Tensors that have it follow the case when they are replayed."""
        self.function, self.args, self.kwargs, self.dtype = function, args, kwargs, dtype
        self.tensors = list({id(x): x for x in tensors_in([args, kwargs])}.values())
        self.operands = tuple(_operand(x, dtype) for x in self.tensors)
        name = str(getattr(function, "__name__", "op")).partition(".")[0]
        self.in_place = name in (*_IN_PLACE, "__setitem__") or bool(kwargs.get("inplace"))
        self.in_place |= name.endswith("_") and not name.endswith("__")
        self.name = (name[3:] if name in _IN_PLACE else name).strip("_")
        device = self.tensors[0].device.type if self.tensors else "cpu"
        self.autocast = device in ("cpu", "cuda") and torch.is_autocast_enabled(device)
        self.autocast_dtype = torch.get_autocast_dtype(device) if self.autocast else None
        written = self.arguments(args, kwargs, lambda index: f"x{index}", lenient=True)
        #: The same for calls that are one case, in every process.
        self.key = repr([name, written, self.operands, self.autocast_dtype])

    def by_name(self) -> tuple[Sequence[Any], Mapping[str, Any]]:
        """Its arguments, all as keywords if PyTorch says what they are called."""
        try:
            names = self._parameters()
        except (RuntimeError, AttributeError, TypeError):
            names = []
        if len(names) < len(self.args):
            return self.args, self.kwargs
        return (), {**dict(zip(names, self.args, strict=False)), **self.kwargs}

    def _parameters(self) -> list[str]:
        if inspect.isfunction(self.function):
            own = inspect.signature(self.function).parameters.values()
            names = [p.name for p in own if p.kind is p.POSITIONAL_OR_KEYWORD]
        else:  # Its overloads name them differently, and the arguments decide which one runs.
            name = self.function.__name__
            found = torch._C._jit_resolve_packet(f"aten::{name}", *self.args, **self.kwargs)
            schema = getattr(getattr(torch.ops.aten, name), found)._schema
            names = [argument.name for argument in schema.arguments if not argument.kwarg_only]
        return ["input" if name == "self" else name for name in names]

    def arguments(
        self,
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
        tensor: Callable[[int], str],
        lenient: bool = False,
        portable: bool = False,
    ) -> str:
        """As source code. `tensor` names each of `tensors`, by its index."""
        places = {id(x): index for index, x in enumerate(self.tensors)}

        def write(value: Any) -> str:
            if isinstance(value, torch.Tensor):
                return tensor(places[id(value)])
            if isinstance(value, list):
                return f"[{', '.join(map(write, value))}]"
            if isinstance(value, tuple):
                comma = "," if len(value) == 1 else ""
                return f"({', '.join(map(write, value))}{comma})"
            if isinstance(value, slice):
                return f"slice{write((value.start, value.stop, value.step))}"
            return self._constant(value, lenient, portable)

        return ", ".join([*map(write, args), *(f"{k}={write(v)}" for k, v in kwargs.items())])

    def _constant(self, value: Any, lenient: bool, portable: bool) -> str:
        value = value.item() if isinstance(value, np.generic) else value
        if isinstance(value, torch.device):
            return "self.device"
        if isinstance(value, torch.dtype):
            name = str(value).removeprefix("torch.")
            return "self.dtype" if name == self.dtype else repr(name) if portable else str(value)
        if isinstance(value, float) and not math.isfinite(value):
            return f'float("{value}")'
        if value is None or value is ... or type(value) in (bool, int, float, complex, str):
            return repr(value)
        if isinstance(value, torch.memory_format | torch.layout):
            return str(value)
        if lenient:
            return type(value).__name__
        raise Unwritable(f"an argument is a {type(value).__name__}, which no file can hold")
