"""Element types, known by name so that no framework is needed to speak of them."""

from benchfw._core.errors import unknown

FLOATS = ("float32", "float64", "float16", "bfloat16")

ITEMSIZE = {
    "float32": 4,
    "float64": 8,
    "float16": 2,
    "bfloat16": 2,
    "int8": 1,
    "int16": 2,
    "int32": 4,
    "int64": 8,
    "uint8": 1,
    "uint16": 2,
    "uint32": 4,
    "uint64": 8,
    "bool": 1,
    "complex64": 8,
    "complex128": 16,
}

_ALIASES = {
    "float": "float32",
    "fp32": "float32",
    "double": "float64",
    "fp64": "float64",
    "half": "float16",
    "fp16": "float16",
    "bf16": "bfloat16",
    "long": "int64",
}


def dtype_name(dtype: object) -> str:
    """The name of a dtype given as a string or as any framework's dtype object."""
    text = getattr(dtype, "name", None) or getattr(dtype, "__name__", None) or str(dtype)
    name = text.removeprefix("torch.")
    name = _ALIASES.get(name, name)
    if name not in ITEMSIZE:
        raise unknown("dtype", name, ITEMSIZE)
    return name
