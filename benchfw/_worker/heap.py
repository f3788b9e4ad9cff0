"""What a worker does to malloc's heap, on which page faults depend."""

import ctypes
import random

from benchfw._core import machine

_M_MXFAST, _M_TRIM_THRESHOLD, _M_TOP_PAD, _M_MMAP_MAX = 1, -1, -2, -4


def shuffle(seed: int) -> list[bytearray]:
    """Leave random holes in malloc's heap, which last as long as the result is kept.

    Whether a loop keeps taking page faults depends on where small blocks happen to lie. Workers
    inherit one layout from their template, and would agree on what is only its luck.
    """
    draw = random.Random(seed)
    if machine.can_reuse_memory():  # Which is to say that malloc is glibc's.
        _shuffle_small_blocks(draw)
    blocks = [bytearray(draw.randrange(520, 3000)) for _ in range(draw.randrange(200))]
    return blocks[::2]


def _shuffle_small_blocks(draw: random.Random) -> None:
    """Those of up to 512 bytes, which Python would serve itself.

    A tensor's own small parts take them. Where none is free, those land behind the tensor, and
    keep its memory from being given back.
    """
    libc = ctypes.CDLL(None)
    libc.malloc.restype, libc.free.argtypes = ctypes.c_void_p, [ctypes.c_void_p]
    blocks = [libc.malloc(draw.randrange(8, 512)) for _ in range(draw.randrange(2000))]
    for address in draw.sample(blocks, draw.randint(0, len(blocks))):
        libc.free(address)


def reuse() -> None:
    """From now on, glibc keeps freed memory mapped. See mallopt(3)."""
    mallopt = ctypes.CDLL(None).mallopt
    mallopt(_M_MMAP_MAX, 0)
    mallopt(_M_TRIM_THRESHOLD, -1)
    mallopt(_M_MXFAST, 0)
    # Other threads' heaps are 64 MiB each. An empty one is unmapped, unless this pad needs it.
    mallopt(_M_TOP_PAD, 64 << 20)
