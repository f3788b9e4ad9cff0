"""Counts the work of portable code by running it on arrays that keep a ledger.

So a portable benchmark has the same bytes and FLOPs on every engine.
"""

import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np

from benchfw._core.dtypes import widened
from benchfw._core.ops import numpy_bodies
from benchfw._core.ops.torch_calls import taking_torch_calls
from benchfw._core.specs import Tensor, TensorSpec
from benchfw.engines._framework import Array, Call, flatten
from benchfw.engines._ledger import (
    OUTSIDE,
    Ledger,
    Marks,
    Memory,
    Work,
    attention_flops,
    einsum_flops,
)
from benchfw.engines._numpy.framework import WideNumPy
from benchfw.engines._numpy.ops import ReferenceOps

#: One product's FLOPs, and its two operands.
Product = tuple[float, Tensor, Tensor]
_NO_READS = {"shape", "dtype", "ndim", "size", "itemsize", "nbytes", "memory", "needs_gradient"}
#: Functions that multiply much and have no formula here, beside those of `linalg` and `fft`.
_OPAQUE = {"convolve", "correlate", "cov", "corrcoef", "tensordot", "polyfit"}
_LIGHT = {"norm", "vector_norm", "cross", "trace", "diagonal"}


class Counted(np.ndarray[Any, Any]):
    """An array in a counted call. Whatever is done with an input, but indexing, reads all of it."""

    ledger: ClassVar[Ledger]
    #: Tracks what is read and written, if this is an input or an array that the code holds.
    memory: Memory | None = None
    needs_gradient = False

    def __array_finalize__(self, source: object) -> None:
        self.needs_gradient = getattr(source, "needs_gradient", False)

    def __getattribute__(self, name: str) -> Any:
        if name not in _NO_READS and not name.startswith("_"):
            _read(self)
        return super().__getattribute__(name)

    def __getitem__(self, key: Any) -> Any:
        key = _plain(key)
        if self.memory:
            _mark(self.memory.read, self, lambda places: places[key])
        return _counted(np.asarray(self)[key], self.needs_gradient)

    def __setitem__(self, key: Any, value: Any) -> None:
        key = _plain(key)
        if self.memory:
            _mark(self.memory.written, self, lambda places: places[key])
        np.asarray(self)[key] = _plain(value)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Any:
        if method == "at" and (memory := getattr(args[0], "memory", None)):
            for marks in (memory.read, memory.written):
                _mark(marks, args[0], lambda places: places[_plain(args[1])])
            return ufunc.at(np.asarray(args[0]), *_plain(args[1:]))
        if targets := kwargs.get("out"):
            for memory in filter(None, (getattr(y, "memory", None) for y in targets)):
                memory.written.all()
            kwargs["out"] = tuple(map(np.asarray, targets))
        result = _call(getattr(ufunc, method), args, kwargs)
        if ufunc is np.matmul:
            _multiply(_matmul(result, *args))
        return targets[0] if targets and len(targets) == 1 else result

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        result = _call(function, args, kwargs)
        name, module = function.__name__, function.__module__
        if function in (np.dot, np.inner, np.einsum):
            _multiply(_PRODUCTS["einsum" if function is np.einsum else "matmul"](result, *args))
        elif name in _OPAQUE or (module.endswith(("linalg", "fft")) and name not in _LIGHT):
            Counted.ledger.opaque.add(name)
        return result

    def dot(self, other: Any, out: Any = None) -> Any:
        return np.dot(self, other, out)


def _read(x: object) -> None:
    if isinstance(x, Counted) and x.memory:
        x.memory.read.all()


def _plain(value: Any) -> Any:
    """`value` with plain arrays in it, which are taken to be read."""
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(map(_plain, value))
    _read(value)
    return np.asarray(value) if isinstance(value, Counted) else value


def _counted(value: Any, needs_gradient: bool) -> Any:
    if type(value) in (list, tuple):
        return type(value)(_counted(item, needs_gradient) for item in value)
    if not isinstance(value, np.ndarray):
        return value
    array = np.asarray(value).view(Counted)
    array.needs_gradient = needs_gradient and value.dtype.kind in "fc"
    return array


def _needs_gradient(value: Any) -> bool:
    return any(getattr(x, "needs_gradient", False) for x in flatten(value))


def _call(function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    result = function(*_plain(args), **{name: _plain(x) for name, x in kwargs.items()})
    return _counted(result, _needs_gradient([args, kwargs]))


def _mark(marks: Marks, x: Array, select: Callable[[Array], Array]) -> None:
    kind = np.int32 if x.size < 2**31 else np.int64
    marks.places(select(np.arange(x.size, dtype=kind).reshape(x.shape)))


def _multiply(products: Sequence[Product]) -> None:
    for flops, *operands in products:
        dtype = np.result_type(*(np.asarray(x).dtype for x in operands)).name
        Counted.ledger.multiply(flops, dtype)
        # Each operand's gradient is a product of the same size.
        gradients = sum(map(_needs_gradient, operands))
        Counted.ledger.multiply(flops * gradients, dtype, in_backward=True)


def _matmul(y: Tensor, a: Tensor, b: Tensor, *_: object) -> list[Product]:
    return [(2 * np.asarray(y).size * np.asarray(a).shape[-1], a, b)] if np.asarray(a).ndim else []


def _convolution(y: Tensor, x: Tensor, weight: Tensor, *_: object) -> list[Product]:
    return [(2 * y.size * math.prod(weight.shape[1:]), x, weight)]


def _einsum(y: Tensor, equation: object, *operands: Tensor) -> list[Product]:
    """More than two operands leave the order of the products open, and are not counted."""
    if len(operands) > 2:
        Counted.ledger.opaque.add("einsum")
    if len(operands) != 2 or not isinstance(equation, str):
        return []
    first, second = map(np.shape, map(np.asarray, operands))
    return [(einsum_flops(equation, first, second, np.asarray(y).size), *operands)]


def _attention(y: Tensor, q: Tensor, k: Tensor, v: Tensor, causal: bool, *_: Any) -> list[Product]:
    flops = attention_flops(q.shape, k.shape, v.shape, causal)
    of_scores = flops * q.shape[-1] / (q.shape[-1] + v.shape[-1])
    scores = _counted(np.zeros(0, q.dtype), _needs_gradient([q, k]))
    return [(of_scores, q, k), (flops - of_scores, scores, v)]


#: From an op's result and its arguments in their order, its products.
_PRODUCTS: dict[str, Callable[..., list[Product]]] = {
    "matmul": _matmul,
    "linear": _matmul,
    "addmm": lambda y, bias, a, b, *_: _matmul(y, a, b),
    "einsum": _einsum,
    "scaled_dot_product_attention": _attention,
    **dict.fromkeys(["conv1d", "conv2d", "conv3d"], _convolution),
    # It is the gradient of a convolution whose output is its input.
    **dict.fromkeys(
        ["conv_transpose1d", "conv_transpose2d"], lambda y, x, w, *_: _convolution(x, x, w)
    ),
}
#: The ops that pick elements of one argument, and its position.
_PICKING = {"embedding": 1, "gather": 0, "index_select": 0}


class CountingOps(ReferenceOps):
    """Each op runs on plain arrays, and is entered in the ledger as a whole."""


def _counting(name: str) -> Callable[..., Any]:
    body = getattr(ReferenceOps(), name)
    signature = inspect.signature(body)

    def op(self: CountingOps, *args: Any, **kwargs: Any) -> Any:
        given = signature.bind(*args, **kwargs)
        given.apply_defaults()
        arguments, at = list(given.args), _PICKING.get(name)
        if at is not None and (memory := getattr(table := arguments[at], "memory", None)):
            before, after = _plain(arguments[:at]), _plain(arguments[at + 1 :])
            _mark(memory.read, table, lambda places: body(*before, places, *after, **given.kwargs))
            arguments[at] = _counted(table, table.needs_gradient)
        result = _call(body, arguments, given.kwargs)
        if name in _PRODUCTS:
            _multiply(_PRODUCTS[name](result, *arguments))
        return result

    return op


for _name in numpy_bodies():
    setattr(CountingOps, _name, _counting(_name))
taking_torch_calls(CountingOps)


class CountingNumPy(WideNumPy):
    ops = CountingOps

    def tensor(self, values: Array, spec: TensorSpec) -> Tensor:
        # Drawn values are ours alone, so they need no copy.
        is_ours = spec.data is None and values.dtype == widened(spec.dtype, self.setup.dtype)
        array = _counted(values if is_ours else super().tensor(values, spec), spec.requires_grad)
        array.memory = Memory(spec.numel(), spec.element_size())
        return array


def held(array: Array) -> Counted:
    """A counting view, to replace an array that the code holds."""
    counted = _counted(array, False)
    counted.memory = Memory(array.size, array.itemsize)
    return counted


def count(
    forward: Call, inputs: Sequence[Counted], others: Sequence[Counted], outputs: Sequence[int]
) -> Work:
    """Count one call. `others` are the arrays that the code holds.

    `outputs` are their bytes on the case's own engine, which has their true dtypes.
    """
    Counted.ledger = ledger = Ledger({id(x): x.memory for x in [*inputs, *others] if x.memory})
    ReferenceOps.casts.clear()
    results = [y for y in flatten(forward()) if isinstance(y, np.ndarray | np.generic)]
    if any(type(y) is np.ndarray for y in results):  # No op that was seen has made it.
        ledger.opaque.add(OUTSIDE)
    return ledger.work(list(map(id, inputs)), list(zip(map(id, results), outputs, strict=True)))
