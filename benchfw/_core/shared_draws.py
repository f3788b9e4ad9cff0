"""Large inputs are drawn once, into memory that the parent holds and all of its workers map.

That is a file without a name, which only Linux has; it goes with the last process that uses it.
It is a chain of entries, each a page with a key and a size, and then that many bytes.
"""

import hashlib
import mmap
import os
import secrets
import struct
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import BinaryIO
from weakref import WeakSet

Fill = Callable[[mmap.mmap], object]
_HEADER = struct.Struct("32sQ")
#: Each mapping holds a file descriptor.
_MOST_MAPPED = 32
#: The share of the free memory that the draws may take.
_SHARE = 1 / 6
_mapped: WeakSet[mmap.mmap] = WeakSet()


@dataclass(frozen=True)
class Address:
    """Where a worker finds the draws, and the bytes that they may grow to."""

    path: str
    name: str
    room: int

    def mapped(self, key: str, size: int, fill: Fill) -> mmap.mmap | None:
        """The bytes that `fill` has written for that key, now or earlier. Writes stay private.

        None if they cannot be shared.
        """
        with suppress(OSError):
            # In a container of its own, a worker would find another process under that number.
            if self.name in os.readlink(self.path) and len(_mapped) < _MOST_MAPPED:
                with open(self.path, "r+b", buffering=0) as file:
                    return self._mapped_from(file.fileno(), key, size, fill)
        return None

    def _mapped_from(self, file: int, key: str, size: int, fill: Fill) -> mmap.mmap | None:
        import fcntl

        digest = hashlib.sha256(key.encode()).digest()
        fcntl.flock(file, fcntl.LOCK_EX)
        try:
            entry, exists = _find(file, digest)
            start = entry + mmap.PAGESIZE
            if not exists:
                if start + size > self.room:
                    return None
                os.ftruncate(file, start + size)
                fill(mmap.mmap(file, size, offset=start))
                # Last, so that a worker which is killed leaves no entry.
                os.pwrite(file, _HEADER.pack(digest, size), entry)
            _mapped.add(memory := mmap.mmap(file, size, access=mmap.ACCESS_COPY, offset=start))
            return memory
        finally:
            fcntl.flock(file, fcntl.LOCK_UN)  # Closing would not, while the file is mapped.


def _find(file: int, digest: bytes) -> tuple[int, bool]:
    """Where the entry is or belongs, and whether it is there."""
    entry = 0
    while any(header := os.pread(file, _HEADER.size, entry)):
        own, size = _HEADER.unpack(header)
        if own == digest:
            return entry, True
        entry += mmap.PAGESIZE + size + -size % mmap.PAGESIZE
    return entry, False


class SharedDraws:
    """The parent's hold on that memory."""

    def __init__(self) -> None:
        self._file: BinaryIO | None = None
        self._name = ""

    def address(self, memory: int) -> Address | None:
        """`memory` is the bytes that are free."""
        if self._file is None and sys.platform == "linux":
            with suppress(AttributeError, OSError):
                self._name = f"benchfw-{secrets.token_hex(8)}"
                self._file = os.fdopen(os.memfd_create(self._name), "rb")
        if self._file is None:
            return None
        path = f"/proc/{os.getpid()}/fd/{self._file.fileno()}"
        return Address(path, self._name, round(memory * _SHARE))

    def make_room(self, memory: int) -> None:
        """Drop the draws if they fill half of their room, since the next cases may need others."""
        self.drop_above(memory * _SHARE / 2)

    def drop_above(self, size: float) -> None:
        """Start anew if the draws take more bytes than that."""
        if self._file and os.fstat(self._file.fileno()).st_size > size:
            self.close()

    def close(self) -> None:
        if self._file:
            self._file.close()
            self._file = None
