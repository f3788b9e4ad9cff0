"""A C++ kernel with its own backward pass."""

import ctypes
from pathlib import Path
from typing import Any

import torch

_LIBRARY = ctypes.CDLL(str(Path(__file__).with_name("kernel.so")))


def _call(name: str, tensors: list[torch.Tensor], block: int) -> None:
    pointers = [ctypes.c_void_p(tensor.data_ptr()) for tensor in tensors]
    getattr(_LIBRARY, name)(*pointers, *map(ctypes.c_long, [*tensors[0].shape, block]))


class _SquareT(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: torch.Tensor, block: int) -> torch.Tensor:
        y = x.new_empty(x.shape[::-1])
        _call("forward", [x, y], block)
        context.save_for_backward(x)
        context.block = block
        return y

    @staticmethod
    def backward(context: Any, dy: torch.Tensor) -> tuple[torch.Tensor, None]:
        (x,) = context.saved_tensors
        dx = torch.empty_like(x)
        _call("backward", [x, dy.contiguous(), dx], context.block)
        return dx, None


def square_t(x: torch.Tensor, block: int = 16) -> torch.Tensor:
    if x.dtype != torch.float32:
        raise TypeError("square_t takes float32")
    return _SquareT.apply(x.contiguous(), block)
