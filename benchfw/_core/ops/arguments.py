"""What the ops' arguments mean in PyTorch, in forms that every other framework can take."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeVar

from benchfw._core.specs import Tensor

Dims = int | Sequence[int] | None
#: One number for every spatial dimension, or one for each.
Extents = int | Sequence[int]
#: For each dimension, the elements to add before and after it.
Margins = list[tuple[int, int]]
#: The label that PyTorch's losses ignore, unless they are given another.
IGNORED_LABEL = -100
_T = TypeVar("_T")


class Sorted(NamedTuple):
    """The result of `sort` and `topk`."""

    values: Tensor
    indices: Tensor


def choice(name: str, value: object, *choices: object) -> Any:
    if value not in choices:
        raise ValueError(f"{name} must be {' or '.join(map(repr, choices))}, not {value!r}")
    return value


def required(name: str, value: _T) -> _T:
    """For a parameter that has two names, and so a default under each."""
    if not value:
        raise ValueError(f"{name} is missing or empty")
    return value


def axes(dims: Any) -> int | tuple[int, ...] | None:
    """The axes to reduce, or None for all. To PyTorch, an empty list also means all."""
    if dims is None or isinstance(dims, int) or not hasattr(dims, "__iter__"):
        return dims
    return tuple(dims) or None


def each(value: Any, rank: int) -> tuple[Any, ...]:
    values = tuple(value) if isinstance(value, (list, tuple)) else (value,)
    if len(values) not in (1, rank):
        raise ValueError(f"expected one number or {rank}, not {value!r}")
    return values * (rank // len(values))


def along(dim: int, rank: int, part: Any) -> tuple[Any, ...]:
    """The index that takes `part` of one dimension, and all of the others."""
    return (*[slice(None)] * range(rank)[dim], part)


def corner(shape: Sequence[int], whole: int | None = None) -> tuple[slice, ...]:
    """The index that takes the first `shape` elements, and all of dimension `whole`."""
    parts = [slice(extent) for extent in shape]
    if whole is not None:
        parts[whole] = slice(None)
    return tuple(parts)


def slice_bounds(
    shape: Sequence[int], source: Sequence[int], dim: int, start: int | None, end: int | None
) -> tuple[int, int]:
    """Where `start:end` begins and ends along `dim`. A source must fill that slice exactly."""
    first, last, _ = slice(start, end).indices(shape[dim])
    wanted = list(shape)
    wanted[dim] = last - first
    if list(source) != wanted:
        raise ValueError(f"the slice has shape {wanted}, and its source {list(source)}")
    return first, last


def keep_rate(p: float, training: bool) -> float:
    """The share of the elements that dropout keeps."""
    if not 0 <= p <= 1:
        raise ValueError(f"dropout's p must be between 0 and 1, not {p!r}")
    return 1 - p if training else 1


def class_count(num_classes: int) -> int:
    """PyTorch's -1 would make the result's shape depend on values, which compilers cannot have."""
    if num_classes < 1:
        raise ValueError(f"one_hot needs the number of classes, not {num_classes!r}")
    return num_classes


def machine_epsilon(is_float64: bool) -> float:
    """The epsilon of the dtype that `rms_norm` computes in, which is at least float32."""
    return 2.0**-52 if is_float64 else 2.0**-23


def trailing_axes(shape: Sequence[int], normalized_shape: Sequence[int] | None) -> tuple[int, ...]:
    """The last dimensions, which must have these extents. None is the last one alone."""
    if normalized_shape is None:
        return (-1,)
    if list(shape[-len(normalized_shape) :]) != list(normalized_shape):
        raise ValueError(f"a shape of {list(shape)} does not end in {list(normalized_shape)}")
    return tuple(range(-len(normalized_shape), 0))


def correction_of(unbiased: bool, correction: float | None) -> float:
    return int(unbiased) if correction is None else correction


def pad_margins(pad: Sequence[int], rank: int, mode: str) -> Margins:
    """`pad` starts at the last dimension, and the result at the first."""
    choice("mode", mode, "constant", "reflect", "replicate", "circular")
    if len(pad) % 2 or len(pad) > 2 * rank:
        raise ValueError(f"pad takes two numbers for each of up to {rank} dimensions, not {pad!r}")
    if mode != "constant" and min(pad, default=0) < 0:
        raise ValueError(f"only mode 'constant' takes a negative pad, not {mode!r}")
    pairs = [(pad[i], pad[i + 1]) for i in range(0, len(pad), 2)]
    return [(0, 0)] * (rank - len(pairs)) + pairs[::-1]


def cropping(margins: Margins) -> tuple[tuple[slice, ...], Margins]:
    """The index that applies the negative margins, and the margins that are left."""
    index = tuple(slice(max(-before, 0), min(after, 0) or None) for before, after in margins)
    return index, [(max(before, 0), max(after, 0)) for before, after in margins]


def conv_margins(padding: Extents | str, kernel: Sequence[int], dilation: Sequence[int]) -> Margins:
    if not isinstance(padding, str):
        return [(n, n) for n in each(padding, len(kernel))]
    same = choice("padding", padding, "same", "valid") == "same"
    totals = [d * (k - 1) * same for k, d in zip(kernel, dilation, strict=True)]
    return [(total // 2, total - total // 2) for total in totals]


def is_short_filter(x: Sequence[int], weight: Sequence[int], groups: int) -> bool:
    """Whether a `conv1d` of these shapes has one filter of a few taps for each channel.

    XLA fuses a sum of shifted slices into one loop, and has no such kernel for the convolution.
    """
    return x[1] == weight[0] == groups and weight[1] == 1 and weight[2] <= 32


def shifted_slices(length: int, taps: int, stride: Extents, dilation: Extents) -> list[slice]:
    """For each tap of a filter, the part of a padded sequence that passes under it."""
    (step,), (gap,) = each(stride, 1), each(dilation, 1)
    if (room := length - gap * (taps - 1)) < 1:
        raise ValueError(f"a window of {taps} taps does not fit in a length of {length}")
    return [slice(tap * gap, tap * gap + room, step) for tap in range(taps)]


def transposed_margins(
    padding: Extents, output_padding: Extents, kernel: Sequence[int], dilation: Sequence[int]
) -> Margins:
    """The margins of the plain convolution that a transposed one is, on a spread-out input."""
    rank = len(kernel)
    sides = zip(each(padding, rank), each(output_padding, rank), kernel, dilation, strict=True)
    return [(d * (k - 1) - p, d * (k - 1) - p + extra) for p, extra, k, d in sides]


def folded_heads(query: Sequence[int], key: Sequence[int]) -> list[int]:
    """The query's shape with the heads that share a key as one long head, so no key is copied."""
    *batch, heads, length, width = query
    if heads % key[-3]:
        raise ValueError(f"{heads} query heads cannot share {key[-3]} key heads equally")
    return [*batch, key[-3], heads // key[-3] * length, width]


def fft_scale(norm: str | None, length: int) -> float:
    choice("norm", norm, None, "backward", "forward", "ortho")
    return 1 / length if norm == "forward" else 1 / math.sqrt(length) if norm == "ortho" else 1
