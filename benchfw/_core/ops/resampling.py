"""Which input pixels make each pixel of a resized image, by PyTorch's rules.

The functions import NumPy themselves, because importing benchfw must not.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

from benchfw._core.ops.arguments import Extents, choice, each

#: Up to this sum of an output's height and width, PyTorch has another CPU kernel for `nearest`.
_SMALL_IMAGE = 128


class Resize(NamedTuple):
    """One dimension of an interpolation."""

    before: int
    after: int
    #: How far apart two output pixels lie in the input.
    step: float


def resizes(
    extents: Sequence[int],
    size: Extents | None,
    scale_factor: float | Sequence[float] | None,
    mode: str,
    align_corners: bool | None,
) -> list[Resize]:
    if len(extents) != 2:
        raise ValueError(f"interpolate takes images of 4 dimensions, not {len(extents) + 2}")
    if (size is None) == (scale_factor is None):
        raise ValueError("interpolate takes either size or scale_factor")
    if choice("mode", mode, "nearest", "bilinear") == "nearest" and align_corners is not None:
        raise ValueError("align_corners is for mode 'bilinear'")
    factors = each(scale_factor, 2)
    if size is None:
        size = [int(before * factor) for before, factor in zip(extents, factors, strict=True)]
    sizes = each(size, 2)
    # Where the extents have one of these ratios, PyTorch's kernel goes by that and not the factor.
    exact_ratios: tuple[int, ...] = (1,)
    if mode == "nearest":
        exact_ratios = (1, 2) if sum(sizes) <= _SMALL_IMAGE else ()
    found = []
    for before, after, factor in zip(extents, sizes, factors, strict=True):
        if align_corners:
            step = (before - 1) / (after - 1) if after > 1 else 0
        elif factor is not None and after / before not in exact_ratios:
            step = 1 / factor
        else:
            step = before / after
        found.append(Resize(before, after, step))
    return found


def is_proportional(dims: Sequence[Resize]) -> bool:
    """Whether the output spans the input exactly, as other frameworks' resizing assumes."""
    return all(abs(step * after - before) < 1e-9 for before, after, step in dims)


def nearest_pixels(resize: Resize) -> Any:
    import numpy as np

    # PyTorch's and TensorFlow's kernels find the place in float32, which can move it by one.
    places = np.arange(resize.after, dtype=np.float32) * np.float32(resize.step)
    return np.minimum(places.astype(np.int32), resize.before - 1)


def linear_weights(resize: Resize, align_corners: bool | None) -> Any:
    """A matrix [after, before]."""
    import numpy as np

    shift = 0 if align_corners else 0.5
    places = ((np.arange(resize.after) + shift) * resize.step - shift).clip(0, resize.before - 1)
    return np.maximum(1 - np.abs(places[:, None] - np.arange(resize.before)), 0)


def averaging_weights(before: int, after: int) -> Any:
    """A matrix [after, before] for adaptive pooling, whose windows may overlap."""
    import numpy as np

    window, pixel = np.arange(after)[:, None], np.arange(before)
    inside = (window * before // after <= pixel) & (pixel * after < (window + 1) * before)
    return inside / inside.sum(1, keepdims=True)


def pooled_extents(extents: Sequence[int], output_size: int | Sequence[int | None]) -> list[int]:
    return [n if m is None else m for n, m in zip(extents, each(output_size, 2), strict=True)]


def tiled_shape(shape: Sequence[int], after: Sequence[int], layout: str) -> list[int] | None:
    """`shape` with its height and width each split into (windows, window), if those are whole."""
    first = layout.index("H")
    (height, width), (rows, columns) = shape[first : first + 2], after
    if height % rows or width % columns:
        return None
    return [*shape[:first], rows, height // rows, columns, width // columns, *shape[first + 2 :]]
