"""Element types, known by name so that no framework is needed to speak of them."""

from collections.abc import Iterable

from benchfw._core.errors import unknown

FLOATS = ("float32", "float64", "float16", "bfloat16")
COMPLEX = ("complex64", "complex128")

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

#: The largest relative error of rounding to each.
_ROUNDOFF = {"float64": 2.0**-53, "float32": 2.0**-24, "float16": 2.0**-11, "bfloat16": 2.0**-8}
_ROUNDOFF |= {"complex128": 2.0**-53, "complex64": 2.0**-24}
#: What a GPU may multiply float32 in. It has float16's digits, and some kernels truncate to them.
TF32 = "TF32"
_ROUNDOFF[TF32] = 2.0**-10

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


def is_float8(dtype: str) -> bool:
    """An output can be of these types, and an input cannot."""
    return dtype.startswith("float8_e")


def roundoff(dtype: str) -> float:
    """The unit roundoff, or 0 for a dtype that does not round."""
    if is_float8(dtype):  # As in float8_e4m3fn, which has 3 bits of mantissa.
        return 2.0 ** -(int(dtype.partition("m")[2][0]) + 1)
    return _ROUNDOFF.get(dtype, 0.0)


def coarsest(dtypes: Iterable[str]) -> str:
    """The real floating-point dtype that rounds as much as the least precise of these."""
    found = max(["float64", *dtypes], key=roundoff)
    return "float32" if found == "complex64" else found


def real_dtype(dtype: str) -> str:
    """The dtype of a complex number's parts. Any other dtype stays as it is."""
    return {"complex64": "float32", "complex128": "float64"}.get(dtype, dtype)


def with_tf32(dtype: str, on: bool) -> str:
    """The precision of products in `dtype`."""
    return TF32 if on and dtype == "float32" else dtype


def widened(dtype: str, real: str) -> str:
    """The dtype of the same kind with the precision of `real`. Whole numbers stay as they are."""
    if dtype in COMPLEX:
        return "complex128" if real == "float64" else "complex64"
    return real if roundoff(dtype) else dtype
