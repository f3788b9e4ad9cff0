"""The address behind a DLPack capsule: the only way to learn where a TensorFlow tensor lies."""

import ctypes


class _DLTensor(ctypes.Structure):
    """DLPack's C struct of that name."""

    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device", ctypes.c_int32 * 2),
        ("ndim", ctypes.c_int32),
        ("dtype", ctypes.c_uint32),
        ("shape", ctypes.c_void_p),
        ("strides", ctypes.c_void_p),
        ("byte_offset", ctypes.c_uint64),
    )


_contents = ctypes.PYFUNCTYPE(ctypes.POINTER(_DLTensor), ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def address(capsule: object) -> int:
    """Where the first element is. The capsule is not consumed, so it frees itself."""
    tensor = _contents(capsule, b"dltensor").contents
    return tensor.data + tensor.byte_offset
