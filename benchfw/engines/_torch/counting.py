"""Counts the work of PyTorch code by watching its ATen ops."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from benchfw._core.specs import Tensor
from benchfw.engines._framework import Call
from benchfw.engines._ledger import OUTSIDE, Ledger, Marks, Memory, Work
from benchfw.engines._torch import flops
from benchfw.engines._torch.checking import is_wrapper
from benchfw.engines._torch.flops import Arguments

#: The ops that touch only some of one argument: its name, and from it and the others, that part.
_PARTS: dict[str, tuple[str, Callable[[Tensor, Arguments], Tensor]]] = {
    "embedding": ("weight", lambda x, a: x[a["indices"]]),
    "take": ("self", lambda x, a: x.take(a["index"])),
}
for _name in ("_embedding_bag", "_embedding_bag_forward_only"):
    _PARTS[_name] = _PARTS["embedding"]
for _name in ("index", "index_put_", "_index_put_impl_"):
    _PARTS[_name] = ("self", lambda x, a: torch.ops.aten.index(x, a["indices"]))
for _name in ("index_select", "index_add_", "index_copy_", "index_fill_", "index_reduce_"):
    _PARTS[_name] = ("self", lambda x, a: x.index_select(a["dim"], a["index"]))
for _name in ("gather", "scatter_", "scatter_add_", "scatter_reduce_"):
    _PARTS[_name] = ("self", lambda x, a: x.gather(a["dim"], a["index"]))
#: These write without reading what was there, unless they are told to accumulate.
_OVERWRITING = {"copy_", "fill_", "zero_", "index_copy_", "index_fill_", "scatter_", "index_put_"}
_OVERWRITING |= {"_index_put_impl_", "uniform_", "normal_", "random_", "bernoulli_"}
#: A fused optimiser may write its gradients, by its schema, and does so only to unscale them.
_NOT_WRITTEN = {"grads"}
#: With these, other code gets at a tensor's memory.
_HANDING_OUT = {"numpy", "__array__", "__dlpack__", "data_ptr", "__cuda_array_interface__"}


def stored_parts(value: object) -> Iterator[Tensor]:
    """The dense tensors that hold an argument's data."""
    for x in flops.unpacked(value):
        if is_wrapper(x):
            yield from stored_parts([getattr(x, name) for name in x.__tensor_flatten__()[0]])
        elif x.layout is torch.sparse_coo:
            yield from (x._indices(), x._values())
        elif x.layout in (torch.sparse_csr, torch.sparse_bsr):
            yield from (x.crow_indices(), x.col_indices(), x.values())
        elif x.layout in (torch.sparse_csc, torch.sparse_bsc):
            yield from (x.ccol_indices(), x.row_indices(), x.values())
        else:
            yield x


def _key(tensor: Tensor) -> int:
    return int(tensor.untyped_storage().data_ptr())


class _Exits(TorchFunctionMode):
    """Notices when code takes a tensor's memory out of PyTorch.

    Under any `TorchFunctionMode`, PyTorch's transformer layers also run op by op.
    """

    def __init__(self, ledger: Ledger) -> None:
        super().__init__()
        self._ledger = ledger

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if getattr(func, "__name__", None) in _HANDING_OUT:
            self._ledger.opaque.add(OUTSIDE)
        return func(*args, **(kwargs or {}))


class EagerDispatchMode(TorchDispatchMode):
    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        """Nothing is compiled meanwhile, and importing Dynamo to say so takes seconds."""
        return False


class _Counter(EagerDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.ledger = Ledger()
        self._made: set[int] = set()
        #: The storages that were made without values, and that no op has written since.
        self._blank: set[int] = set()
        #: Packed weights are unpacked to be counted, once, and kept so that their addresses last.
        self._packed: dict[int, list[Tensor]] = {}

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, name = kwargs or {}, op.overloadpacket.__name__
        if any(map(is_wrapper, args)):
            return NotImplemented  # Its class then calls ops on the tensors that it holds.
        given = dict(zip((a.name for a in op._schema.arguments), args, strict=False)) | kwargs
        if not (op.is_view or name.endswith("_like") or name.startswith("new_")):
            for argument in op._schema.arguments:
                self._touch(name, argument, given)
        result = op(*args, **kwargs)
        made = set(map(_key, stored_parts(result))) - set(map(_key, stored_parts(given)))
        self._made |= made
        if "empty" in name:
            self._blank |= made
        else:
            self._blank -= made
        if (product := flops.of_op(op, given, result)) is None:
            self.ledger.opaque.add(name.strip("_"))
        else:
            self.ledger.multiply(*product)
        return result

    def read(self, x: Tensor) -> None:
        """Note a read. If no op has written the values, an extension did so through a pointer."""
        if _key(x) in self._blank and x.numel():
            self.ledger.opaque.add(OUTSIDE)

    def _touch(self, name: str, argument: Any, given: Arguments) -> None:
        writes = bool(argument.alias_info and argument.alias_info.is_write)
        writes &= argument.name not in _NOT_WRITTEN
        overwrites = name in _OVERWRITING and not (given.get("accumulate") or given.get("reduce"))
        reads = not (writes and (overwrites or argument.kwarg_only))
        target, part = _PARTS.get(name, (None, None))
        value = given.get(argument.name)
        if isinstance(value, torch.ScriptObject):
            value = self._packed.setdefault(hash(value), list(stored_parts(value)))
            self._made -= set(map(_key, value))
        for x in stored_parts(value):
            if writes:
                self._blank.discard(_key(x))
            elif "batch_norm" not in name:  # That is handed blank statistics.
                self.read(x)
            if not self.ledger.in_backward and (memory := self.memory(x)):
                select = part if argument.name == target else None
                if reads:
                    _mark(memory.read, memory, x, select, given)
                if writes:
                    _mark(memory.written, memory, x, select, given)

    def memory(self, x: Tensor) -> Memory | None:
        if _key(x) in self._made or not x.numel():
            return None
        size = x.element_size()
        blank = Memory(x.untyped_storage().nbytes() // size, size)
        return self.ledger.memories.setdefault(_key(x), blank)


def _mark(marks: Marks, memory: Memory, x: Tensor, select: Any, given: Arguments) -> None:
    if x.element_size() != memory.itemsize:
        marks.all()
    elif select:
        kind = torch.int32 if memory.count < 2**31 else torch.int64
        places = torch.arange(memory.count, dtype=kind, device=x.device)
        places = places.as_strided(x.shape, x.stride(), x.storage_offset())
        marks.places(select(places, given).numpy(force=True))
    else:
        marks.view(x.storage_offset(), x.shape, x.stride())


def count(
    forward: Call,
    backward: Callable[[Call], object] | None,
    inputs: Sequence[Tensor],
    weights: Sequence[Tensor],
) -> Work:
    """`backward` is given what returns the result of `forward`."""
    with _Counter() as counter:
        with _Exits(counter.ledger):
            result = forward()
        counter.ledger.in_backward = True
        if backward:
            backward(lambda: result)
    for weight in stored_parts(list(weights)):  # An extension may read it through a pointer.
        if (memory := counter.memory(weight)) and not memory.is_touched:
            memory.read.all()
    outputs = []
    for y in stored_parts(result):
        counter.read(y)
        outputs.append((_key(y), y.numel() * y.element_size()))
    return counter.ledger.work(list(map(_key, inputs)), outputs)
