"""A Keras model from its `.keras` file."""

import zipfile
from functools import cache
from typing import Any

from benchfw._core.errors import UsageError, explain, install_hint
from benchfw._sources.pretrained import Pretrained

SUFFIX = ".keras"


@cache
def load(path: str, digest: str = "") -> Pretrained:
    """`digest` is the file's, so that a case of other content has another source."""
    try:
        import keras
    except ImportError:
        raise UsageError(f"a {SUFFIX} file needs Keras; {install_hint('tensorflow')}") from None
    if not zipfile.is_zipfile(path):
        raise UsageError("it is not a whole Keras archive; write it with model.save")
    try:
        return Pretrained(keras.saving.load_model(path, compile=False, safe_mode=True))
    except Exception as error:
        raise UsageError(
            "Keras cannot load it; if it has code of its own, load it in Python and give the "
            f"model to benchfw.model ({explain(error, 120)})"
        ) from None


def usual_inputs(path: str) -> dict[str, str]:
    """The model's default inputs, as `--input` takes them and in the model's order."""
    declared = getattr(load(path).model, "inputs", None)
    if not declared:
        raise UsageError("it declares no inputs; give them in their order, as in --input x=8,32")
    found = {}
    for index, x in enumerate(declared):
        name = f"x{index}" if len(declared) > 1 else "x"
        if None in x.shape[1:]:
            raise UsageError(
                f"its input {x.name} has the shape {x.shape}; give the sizes, as in --input "
                f"{name}={','.join(str(n or 8) for n in x.shape)}"
            )
        found[name] = ",".join(map(str, [x.shape[0] or "batch", *x.shape[1:]])) + _values(path, x)
    return found


def _values(path: str, x: Any) -> str:
    """An input's qualifiers. Integers must be valid rows of every embedding table."""
    if x.dtype == "bool":
        return ":mask"
    if "int" not in x.dtype:
        return ""
    layers = load(path).model._flatten_layers()
    rows = [layer.input_dim for layer in layers if type(layer).__name__ == "Embedding"]
    return f":{x.dtype}:randint(0,{min(rows)})" if rows else f":{x.dtype}"
