"""The user's own arrays, as bytes that any version of NumPy can read."""

import os
import re
import sys
import tokenize
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import IO, Any

from benchfw._core.dtypes import ITEMSIZE
from benchfw._core.errors import UsageError, unknown
from benchfw._core.machine import gibibytes
from benchfw._core.memory import available_memory
from benchfw._core.specs import TensorType

_FILE = re.compile(r"(?P<path>.+\.npz):(?P<key>.+)|.+\.np[yz]", re.IGNORECASE | re.DOTALL)
SPARSE_LAYOUTS = ("csr", "csc", "coo")
_DAMAGED = (ValueError, EOFError, SyntaxError, tokenize.TokenError, zipfile.BadZipFile, zlib.error)
#: An array's bytes are held as they were read, as they are sent, and as a worker has them.
_COPIES = 3


@dataclass(frozen=True)
class Stored(TensorType):
    """An array's values, row-major and little-endian. Its dtype is one that NumPy has."""

    content: bytes = field(repr=False)
    #: Set for a sparse array. `content` is then only the values that it stores.
    sparse_layout: str | None = field(default=None, repr=False)
    indices: tuple["Stored", ...] = field(default=(), repr=False)
    #: For a SciPy array: "array", or "matrix" for the classes whose `*` is a product.
    scipy_kind: str | None = field(default=None, repr=False)

    def stored_values(self) -> "Stored":
        """The values that a sparse array stores, as a flat dense one."""
        return Stored((len(self.content) // self.element_size(),), self.dtype, self.content)

    def array(self) -> Any:
        import numpy as np

        if self.sparse_layout:
            raise UsageError("a sparse tensor is an input of benchfw.run alone")
        flat = np.frombuffer(self.content, np.dtype(self.dtype).newbyteorder("<"))
        return flat.astype(self.dtype).reshape(self.shape)


def store(value: Any, name: str) -> Stored:
    """An array, or any framework's tensor. `name` is what messages call it."""
    import numpy as np

    if is_scipy_sparse(value):
        return _store_scipy(value, name)
    if hasattr(value, "detach"):
        value = value.detach().cpu()
        if str(value.layout) != "torch.strided":
            return _store_sparse(value, name)
        value = (value.float() if "bfloat16" in str(value.dtype) else value).numpy(force=True)
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise UsageError(f"{name} is not an array: {error}") from None
    except (MemoryError, OverflowError):
        raise UsageError(f"{name} does not fit in memory") from None
    with _room_for(array.nbytes, _COPIES - 1, name):
        return _store_dense(array, name)


@contextmanager
def _room_for(size: int, copies: int, name: str) -> Iterator[None]:
    """Linux grants more memory than it has, and kills the process that then uses it."""
    too_large = f"{name} does not fit in memory: it has {gibibytes(size)}"
    if copies * size > (available := available_memory()):
        raise UsageError(
            f"{too_large}, a run needs {copies} times that, and {gibibytes(available)} is available"
        )
    try:
        yield
    except MemoryError:
        raise UsageError(f"{too_large}, and this process may not take so much") from None


def _store_dense(array: Any, name: str) -> Stored:
    import numpy as np

    if array.dtype.name == "bfloat16":
        array = array.astype(np.float32)
    if array.dtype.name not in ITEMSIZE:
        raise UsageError(f"{name} holds {array.dtype}, and an input must hold plain numbers")
    little = array.astype(array.dtype.newbyteorder("<"), copy=False)
    return Stored(array.shape, array.dtype.name, little.tobytes())


def _store_sparse(tensor: Any, name: str) -> Stored:
    layout = str(tensor.layout).removeprefix("torch.sparse_")
    if layout not in SPARSE_LAYOUTS or tensor.dense_dim() or tensor.sparse_dim() != tensor.ndim:
        raise UsageError(f"{name} must be dense, or sparse CSR, CSC or COO in all its dimensions")
    if layout == "coo":
        tensor = tensor.coalesce()
        parts = [tensor.indices()]
    elif layout == "csr":
        parts = [tensor.crow_indices(), tensor.col_indices()]
    else:
        parts = [tensor.ccol_indices(), tensor.row_indices()]
    values, indices = store(tensor.values(), name), tuple(store(part, name) for part in parts)
    return Stored(tuple(tensor.shape), values.dtype, values.content, layout, indices)


def is_scipy_sparse(value: object) -> bool:
    sparse = sys.modules.get("scipy.sparse")
    return sparse is not None and sparse.issparse(value)


def scipy_parts(matrix: Any) -> list[Any]:
    """The arrays that it is stored in, the values first."""
    if hasattr(matrix, "indptr"):
        return [matrix.data, matrix.indptr, matrix.indices]
    matrix = matrix.tocoo()
    return [matrix.data, matrix.row, matrix.col]


def _store_scipy(matrix: Any, name: str) -> Stored:
    import numpy as np
    from scipy import sparse

    if matrix.format not in SPARSE_LAYOUTS or matrix.ndim != 2:
        raise UsageError(
            f"{name} must be a matrix in CSR, CSC or COO; convert it, as with .tocsr()"
        )
    matrix = matrix.copy()
    matrix.sum_duplicates()
    data, *parts = scipy_parts(matrix)
    indices = [store(x, name) for x in ([np.stack(parts)] if matrix.format == "coo" else parts)]
    values, kind = store(data, name), "matrix" if sparse.isspmatrix(matrix) else "array"
    return Stored(matrix.shape, values.dtype, values.content, matrix.format, (*indices,), kind)


def is_file(text: str) -> bool:
    """Whether this is `FILE.npy`, `FILE.npz` or `FILE.npz:KEY`."""
    return _FILE.fullmatch(text) is not None


def path_of(text: str) -> str:
    """The file's path, without the key of `FILE.npz:KEY`."""
    parts = _FILE.fullmatch(text)
    return os.path.expanduser(parts["path"] if parts and parts["key"] else text)


@contextmanager
def _opened(path: str) -> Iterator[IO[bytes] | zipfile.ZipFile]:
    """A single array's file or an archive, by what it holds and not by its name."""
    try:
        with open(os.path.expanduser(path), "rb") as file:
            start = file.read(6)
            file.seek(0)
            if start == b"\x93NUMPY":
                yield file
            elif start.startswith(b"PK"):
                with zipfile.ZipFile(file) as archive:
                    yield archive
            else:
                cause = "it is not an array that numpy.save wrote" if start else "it is empty"
                raise UsageError(f"cannot read {path}: {cause}")
    except UsageError:
        raise
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror or error}") from None
    except (*_DAMAGED, NotImplementedError, RuntimeError) as error:
        raise UsageError(f"cannot read {path}: it is truncated or damaged ({error})") from None


def _keys(archive: zipfile.ZipFile) -> list[str]:
    return [name.removesuffix(".npy") for name in archive.namelist() if name.endswith(".npy")]


def keys(path: str) -> list[str]:
    """The names of the arrays in an .npz file; none for a single array."""
    with _opened(path) as opened:
        return _keys(opened) if isinstance(opened, zipfile.ZipFile) else []


def read(text: str, wanted: str) -> Stored:
    """The array that `text` names. Without a key, an archive gives its only one, or `wanted`."""
    parts = _FILE.fullmatch(text)
    path, key = (parts["path"], parts["key"]) if parts and parts["key"] else (text, None)
    with _opened(path) as opened:
        if not isinstance(opened, zipfile.ZipFile):
            return _read_array(opened, os.fstat(opened.fileno()).st_size, path)
        names = _keys(opened)
        if key is None and {"format", "shape", "data"} <= set(names):
            from scipy import sparse

            return store(sparse.load_npz(os.path.expanduser(path)), path)
        if key is None and len(names) > 1 and wanted not in names:
            raise UsageError(
                f"{path} holds {', '.join(names[:12])}; pick one, as in {wanted}={path}:{names[0]}"
            )
        key = key or (names[0] if len(names) == 1 else wanted)
        if key not in names:
            raise UsageError(f"{path}: {unknown('array', key, names)}")
        member = opened.getinfo(f"{key}.npy")
        with opened.open(member) as file:
            return _read_array(file, member.file_size, f"{path}:{key}")


def _read_array(file: IO[bytes], size: int, name: str) -> Stored:
    import math

    from numpy.lib import format

    # The header first: a damaged one may promise more than any memory holds.
    old = format.read_magic(file) == (1, 0)
    shape, _, dtype = (format.read_array_header_1_0 if old else format.read_array_header_2_0)(file)
    if dtype.hasobject:
        raise UsageError(
            f"cannot read {name}: it holds pickled Python objects, and loading those runs code; "
            "save an array of numbers"
        )
    promised, present = math.prod(shape) * dtype.itemsize, size - file.tell()
    if present < promised:
        raise UsageError(
            f"cannot read {name}: it is truncated, with {present:,} of {promised:,} bytes of data"
        )
    file.seek(0)
    with _room_for(promised, _COPIES, name):
        return _store_dense(format.read_array(file, allow_pickle=False), name)
