"""Weights in the order that Keras and Flax hold them in.

A benchmark describes a weight as PyTorch does, [out, in, ...]. Where nothing but `linear` and the
convolutions use it, TensorFlow and JAX hold it as a *kernel*, [..., in, out], and `forward` gets a
stand-in. That is a `SimpleNamespace`, so that a bug report's script can make one too.
"""

from types import SimpleNamespace

from benchfw._core.specs import Tensor


def kernel_order(rank: int) -> list[int]:
    """A weight's dimensions in the order of its kernel's."""
    return [*range(2, rank), 1, 0]


def stand_in(kernel: Tensor) -> SimpleNamespace:
    *window, inner, outer = kernel.shape
    shape = (outer, inner, *window)
    return SimpleNamespace(kernel=kernel, shape=shape, ndim=len(shape), dtype=kernel.dtype)


def tap_of(weight: Tensor, index: int) -> Tensor:
    """One step of a `conv1d` weight that has a filter for each channel, as [channels, 1]."""
    kernel = kernel_of(weight)
    return weight[:, :, index] if kernel is None else kernel[index, 0, :, None]


def kernel_of(weight: Tensor) -> Tensor:
    """The kernel behind a stand-in, or None for a weight in PyTorch's order."""
    return weight.kernel if type(weight) is SimpleNamespace else None
