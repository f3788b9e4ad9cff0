"""Counts the work of PyTorch code by watching its ATen ops."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.flop_counter import flop_registry

from benchfw._core.specs import Tensor
from benchfw.engines._framework import Call, flatten
from benchfw.engines._ledger import Ledger, Marks, Memory, Work, attention_flops
from benchfw.engines._torch.checking import dtype_of

Arguments = Mapping[str, Any]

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
#: Products that PyTorch's counter lacks, by the argument whose elements are each used once.
_VECTOR_PRODUCTS = {"mv": "self", "dot": "self", "vdot": "self", "addmv": "mat"}


def _parts(value: object) -> Iterator[Tensor]:
    """The dense tensors that hold an argument's data."""
    if isinstance(value, torch.ScriptObject):  # A quantised layer's packed weights.
        with suppress(Exception):
            yield from _parts(value.__getstate__())
    for x in flatten(value):
        if not isinstance(x, torch.Tensor):
            continue
        if x.layout is torch.sparse_coo:
            yield from (x._indices(), x._values())
        elif x.layout in (torch.sparse_csr, torch.sparse_bsr):
            yield from (x.crow_indices(), x.col_indices(), x.values())
        elif x.layout in (torch.sparse_csc, torch.sparse_bsc):
            yield from (x.ccol_indices(), x.row_indices(), x.values())
        else:
            yield x


def _key(tensor: Tensor) -> int:
    return int(tensor.untyped_storage().data_ptr())


def _flops(op: Any, name: str, given: Arguments, args: Any, kwargs: Any, result: Any) -> float:
    if "scaled_dot_product" in name:
        query, key, value = (given[part].shape for part in ("query", "key", "value"))
        flops = attention_flops(query, key, value, causal=bool(given.get("is_causal")))
        return flops * (2 if "backward" in name else 1)
    if name in _VECTOR_PRODUCTS:
        return 2 * math.prod(given[_VECTOR_PRODUCTS[name]].shape)
    if formula := flop_registry.get(op.overloadpacket):
        return float(formula(*args, **kwargs, out_val=result))
    return 0


class _Counter(TorchDispatchMode):
    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        """Nothing is compiled meanwhile, and importing Dynamo to say so takes seconds."""
        return False

    def __init__(self) -> None:
        super().__init__()
        self.ledger, self.in_backward = Ledger(), False
        self._made: set[int] = set()
        #: Packed weights are unpacked to be counted, once, and kept so that their addresses last.
        self._packed: dict[int, list[Tensor]] = {}

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, name = kwargs or {}, op.overloadpacket.__name__
        given = dict(zip((a.name for a in op._schema.arguments), args, strict=False)) | kwargs
        if not (self.in_backward or op.is_view or name.endswith("_like") or name[:4] == "new_"):
            for argument in op._schema.arguments:
                self._touch(name, argument, given)
        result = op(*args, **kwargs)
        old = {_key(x) for x in _parts(list(given.values()))}
        self._made |= {_key(y) for y in _parts(result)} - old
        if op.namespace not in ("aten", "prim", "prims", "profiler") or "rnn" in name:
            self.ledger.opaque.add(name)
        elif flops := _flops(op, name, given, args, kwargs, result):
            self._multiply(flops, [x for x in given.values() if isinstance(x, torch.Tensor)])
        return result

    def _multiply(self, flops: float, operands: Sequence[Tensor]) -> None:
        for x in operands:
            flops *= 1 if x.layout is torch.strided else x._nnz() / max(x.numel(), 1)
        flops *= 4 if operands[0].is_complex() else 1
        self.ledger.dtypes.add(dtype_of(operands[0]))
        if self.in_backward:
            self.ledger.backward_flops += flops
        else:
            self.ledger.forward_flops += flops

    def _touch(self, name: str, argument: Any, given: Arguments) -> None:
        writes = bool(argument.alias_info and argument.alias_info.is_write)
        writes &= argument.name not in _NOT_WRITTEN
        overwrites = name in _OVERWRITING and not (given.get("accumulate") or given.get("reduce"))
        reads = not (writes and (overwrites or argument.kwarg_only))
        target, part = _PARTS.get(name, (None, None))
        value = given.get(argument.name)
        if isinstance(value, torch.ScriptObject):
            value = self._packed.setdefault(hash(value), list(_parts(value)))
            self._made -= set(map(_key, value))
        for x in _parts(value):
            if memory := self.memory(x):
                select = part if argument.name == target else None
                for marks in [memory.read] * reads + [memory.written] * writes:
                    _mark(marks, memory, x, select, given)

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
        result = forward()
        counter.in_backward = True
        if backward:
            backward(lambda: result)
    for weight in _parts(list(weights)):  # An extension may read it through a pointer.
        if (memory := counter.memory(weight)) and not memory.is_touched:
            memory.read.all()
    outputs = [(_key(y), y.numel() * y.element_size()) for y in _parts(result)]
    return counter.ledger.work(list(map(_key, inputs)), outputs)
