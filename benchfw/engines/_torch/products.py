"""The fastest product that PyTorch has for a dtype on this CPU, with its matrix units if any."""

import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from timeit import repeat

import torch

from benchfw._core.dtypes import ITEMSIZE
from benchfw._core.specs import Tensor
from benchfw.engines._framework import Call

#: Given n, a call that multiplies an n x n/2 matrix by an n/2 x n one.
Product = Callable[[int], Call]
#: Candidates are timed at the small size first, where a fallback kernel is a hundred times slower.
#: Those within `_MOST_SLOWDOWN` of the fastest are timed at the large size.
_SMALL, _LARGE, _MOST_SLOWDOWN = 128, 512, 10


def _operand(dtype: str, side: int) -> Tensor:
    return torch.ones(side, side // 2, dtype=getattr(torch, dtype))


def _plain(dtype: str, side: int) -> Call:
    a, b = _operand(dtype, side), _operand(dtype, side).T.contiguous()
    return partial(torch.mm, a, b, out=a.new_ones(side, side))


def _onednn(dtype: str, side: int) -> Call:
    """oneDNN's product, since MKL, which runs the plain one, is tuned for Intel's CPUs."""
    a, b = (_operand(dtype, side).to_mkldnn() for _ in range(2))
    return partial(torch._C._nn.mkldnn_linear, a, b)


def _int8(side: int) -> Call:
    return partial(torch._int_mm, _operand("int8", side), _operand("int8", side).T)


def _quantised(side: int) -> Call:
    x, weight = (
        torch.quantize_per_tensor(_operand("float32", side), 1.0, 0, dtype)
        for dtype in (torch.quint8, torch.qint8)
    )
    packed = torch.ops.quantized.linear_prepack(weight, None)
    return partial(torch.ops.quantized.linear, x, packed, 1.0, 0)


def _candidates(dtype: str) -> list[Product]:
    """Any dtype can be multiplied in a float that holds it, so its peak is at least that one's."""
    is_wide = dtype != "float32" and ITEMSIZE.get(dtype, 1) >= 4
    wider = "float64" if is_wide else "float32"
    own = [_int8, _quantised] if dtype in ("int8", "uint8") else []
    ways = (_plain, _onednn)
    return [*(partial(way, each) for each in dict.fromkeys([wider, dtype]) for way in ways), *own]


def _seconds(products: list[Product], side: int) -> dict[Product, float]:
    found = {}
    for product in products:
        with suppress(RuntimeError, AttributeError):  # This CPU or this version lacks it.
            found[product] = min(repeat(product(side), number=1, repeat=4))
    return found


def fastest(dtype: str) -> Product:
    """The fastest product on one thread. This process keeps to one thread from now on."""
    torch.set_num_threads(1)
    warnings.simplefilter("ignore")
    small = _seconds(_candidates(dtype), _SMALL)
    close = [each for each, own in small.items() if own < _MOST_SLOWDOWN * min(small.values())]
    large = _seconds(close, _LARGE)
    return min(large, key=large.__getitem__)
