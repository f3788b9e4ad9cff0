"""What a worker does to malloc's heap, on which page faults depend."""

import ctypes
import random
from collections.abc import Callable
from statistics import median

from benchfw._core import machine

_M_MXFAST, _M_TRIM_THRESHOLD, _M_TOP_PAD, _M_MMAP_MAX = 1, -1, -2, -4
#: Too small for glibc to map by itself, after which it would move its threshold for that.
_PROBE_BYTES = 64 << 10


class _Mallinfo(ctypes.Structure):
    """See mallinfo(3). Its counts wrap around at 4 GiB."""

    _fields_ = tuple(
        (name, ctypes.c_uint)
        for name in (
            *("arena", "ordblks", "smblks", "hblks", "hblkhd"),
            *("usmblks", "fsmblks", "uordblks", "fordblks", "keepcost"),
        )
    )


def _bytes_in_use() -> int:
    # By the library's name, since a preloaded allocator may have a `mallinfo` too.
    mallinfo = ctypes.CDLL("libc.so.6").mallinfo
    mallinfo.restype = _Mallinfo
    found = mallinfo()
    return int(found.uordblks + found.hblkhd)


def is_used_by(allocate: Callable[[int], object]) -> bool:
    """Whether the object that `allocate` makes, of that many bytes, lies in glibc's heap."""
    kept, grown = [], []
    for _ in range(3):  # Another thread may allocate or free meanwhile.
        before = _bytes_in_use()
        kept.append(allocate(_PROBE_BYTES))
        grown.append(ctypes.c_int(_bytes_in_use() - before).value)
    return median(grown) > _PROBE_BYTES / 2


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
