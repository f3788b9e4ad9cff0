"""Seeded input values: the same on every engine, at any thread count."""

import contextlib
import mmap
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np

from benchfw._core.dtypes import COMPLEX, is_float8, roundoff, widened
from benchfw._core.shared_draws import Address
from benchfw._core.specs import Distribution, Layout, TensorSpec
from benchfw.engines._framework import Array

#: Each run of this many values has a generator of its own.
CHUNK = 1 << 18
#: In a dtype of whole numbers, `rand` gives 0 to 9, and `randn` has this deviation.
_WHOLE_SCALE = 10
#: A large input is drawn with this many further values; see `draw`.
_MOST_SKIPPED = 64
_shared: Address | None = None


def share_at(address: Address | None) -> None:
    """From now on, large inputs come from there, and are drawn only if they are not there yet."""
    global _shared
    _shared = address


def is_large(spec: TensorSpec) -> bool:
    """Whether it is drawn at random, and that takes long enough to be worth saving."""
    return spec.data is None and spec.numel() >= CHUNK


def host_dtype(dtype: str) -> str:
    """NumPy has no bfloat16 and no float8, so float32 carries those values."""
    return "float32" if dtype == "bfloat16" or is_float8(dtype) else dtype


def rounded(values: Array, dtype: str) -> Array:
    """`values` as `dtype` holds them."""
    with np.errstate(over="ignore"):
        array = np.asarray(values).astype(host_dtype(dtype), copy=False)
    if dtype != "bfloat16":
        return array
    bits = np.atleast_1d(array).view(np.uint32)
    nearest_even = (bits + 0x7FFF + ((bits >> 16) & 1)) & 0xFFFF0000
    return np.where(np.isnan(array), array, nearest_even.view(np.float32).reshape(array.shape))


def has_fractions(x: Array) -> bool:
    """Whether it holds floats that are not all whole, as masks, counts and indices would be."""
    some = x.flat[:: x.size // 100_000 | 1]
    return x.dtype.kind in "fc" and not np.array_equal(some, np.round(some))


def untracked(count: int, dtype: str) -> Array:
    """Memory that bypasses malloc.

    glibc adapts its thresholds to the blocks that are freed, so staging inputs through it would
    change how many page faults the benchmark takes.
    """
    size = max(count * np.dtype(dtype).itemsize, 1)
    if hasattr(mmap, "MAP_PRIVATE"):
        memory = mmap.mmap(-1, size, mmap.MAP_PRIVATE)
    else:
        memory = mmap.mmap(-1, size)
    with contextlib.suppress(AttributeError, OSError):
        memory.madvise(mmap.MADV_HUGEPAGE)
    return np.frombuffer(memory, dtype, count)


def _fill(chunk: Array, spec: TensorSpec, key: tuple[int, ...]) -> None:
    random = np.random.Generator(np.random.SFC64(key))
    if spec.distribution is Distribution.MASK:
        chunk[:] = random.random(chunk.size) < spec.parameter
        return
    if spec.distribution is Distribution.INTEGERS:
        whole = random.integers(0, int(spec.parameter), chunk.size)
        chunk[:] = rounded(whole * spec.scale + spec.shift, spec.dtype)
        return
    draw = random.random if spec.distribution is Distribution.UNIFORM else random.standard_normal
    if chunk.dtype.kind in "iu":
        whole = np.floor(draw(chunk.size) * _WHOLE_SCALE)
        chunk[:] = np.abs(whole) if chunk.dtype.kind == "u" else whole
        return
    if chunk.dtype.kind == "c":  # Each part is drawn as a real number is.
        chunk = chunk.view(chunk.real.dtype)
    direct = spec.dtype in ("float32", "float64", *COMPLEX)
    values = chunk if direct else np.empty(chunk.size, np.float32)
    draw(dtype=values.dtype, out=values)
    if spec.scale != 1:
        values *= spec.scale
    if spec.shift != 0:
        values += spec.shift
    if not direct:
        chunk[:] = rounded(values, spec.dtype)


def _flat(spec: TensorSpec, count: int, key: tuple[int, ...], threads: int) -> Array:
    dtype = np.dtype(host_dtype(spec.dtype))

    def fill(flat: Array) -> Array:
        def fill_chunk(start: int) -> None:
            _fill(flat[start : start + CHUNK], spec, (*key, start // CHUNK))

        starts = range(0, count, CHUNK)
        if threads > 1 and len(starts) > 4:
            with ThreadPoolExecutor(min(threads, 16)) as pool:
                list(pool.map(fill_chunk, starts))
        else:
            for start in starts:
                fill_chunk(start)
        return flat

    if _shared and is_large(spec):
        kind = spec.dtype, spec.distribution, spec.parameter, spec.scale, spec.shift
        name, size = repr((count, kind, key)), count * dtype.itemsize
        if memory := _shared.mapped(name, size, lambda new: fill(np.frombuffer(new, dtype))):
            return np.frombuffer(memory, dtype)
    return fill(untracked(count, dtype.name))


def draw(spec: TensorSpec, key: tuple[int, ...], threads: int = 1, skip: int = 0) -> Array:
    """The values of an input, in its layout. `key` seeds them.

    A large input may `skip` a few of that key's values, which gives others at no cost.
    """
    if spec.data is not None:
        # Inputs that are made together, such as a matrix and its mask, get the same seed.
        seed = hash(key[:2]) % 2**32
        given = np.asarray(spec.redraw(seed) if spec.redraw else spec.data())
        if (spec.scale, spec.shift) != (1, 0):
            given = given * spec.scale + spec.shift
        return in_layout(rounded(given, spec.dtype), spec.layout)
    flat = _flat(spec, spec.numel() + (_MOST_SKIPPED if is_large(spec) else 0), key, threads)
    drawn = flat[skip : skip + spec.numel()].reshape(spec.shape)
    if 0 in (strides := spec.strides or ()):  # A broadcast view repeats its values.
        drawn[...] = drawn[tuple(slice(None if step else 1) for step in strides)]
    return in_layout(drawn, spec.layout)


def draw_alike(spec: TensorSpec, key: tuple[int, ...], threads: int = 1) -> Array:
    """As `draw`, but the same values in every dtype, up to rounding."""
    if spec.data is not None or roundoff(spec.dtype) != roundoff("float64"):
        return draw(spec, key, threads)
    narrow = replace(spec, dtype=widened(spec.dtype, "float32"))
    return draw(narrow, key, threads).astype(spec.dtype)


def in_layout(values: Array, layout: Layout) -> Array:
    order = layout.order(values.ndim)
    stored = np.require(values.transpose(order), requirements=["C", "W"])
    return stored.transpose([order.index(dim) for dim in range(values.ndim)])
