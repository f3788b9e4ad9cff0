"""A replay as a benchmark file, written with the public API alone."""

import base64
import io
import re
import string
import textwrap
import zlib
from collections.abc import Iterator, Mapping
from itertools import permutations

import numpy as np

from benchfw._capture.replay import Input, Replay
from benchfw._capture.values import Span
from benchfw._core.specs import Layout
from benchfw.engines._framework import Array

#: Extents up to this are a window's or a batch's, and are no parameters.
_SMALL_EXTENT = 16
_MOST_LISTED = 16
_UNPACK = '''
def unpack(text):
    """The model's own values."""
    return np.load(io.BytesIO(zlib.decompress(base64.b85decode(text))))

'''


def parameters_of(replay: Replay) -> dict[int, str]:
    """A name for each extent that can change on its own, so that a check can take a small size."""
    fixed = set(map(int, re.findall(r"\b\d+\b", " ".join(replay.body))))
    for each in replay.inputs:
        if not isinstance(each.values, Span) and each.values.dtype.kind in "iu":
            return {}  # Indices need the extents that they index.
        if each.operand.strides or not (isinstance(each.values, Span) or _is_flat(each.values)):
            fixed |= {*each.operand.shape}
    extents = (n for each in replay.inputs for n in each.operand.shape)
    free = dict.fromkeys(n for n in extents if n > _SMALL_EXTENT and n not in fixed)
    return dict(zip(free, string.ascii_uppercase, strict=False))


def _is_flat(values: Array) -> bool:
    return bool((values == values.flat[0]).all() and np.isfinite(values.flat[0]))


def _array(values: Array, shape: str) -> str:
    if _is_flat(values):
        return f'np.full({shape}, {values.flat[0].item()}, "{values.dtype}")'
    if values.size <= _MOST_LISTED and np.isfinite(values).all():
        return f'np.array({values.tolist()}, "{values.dtype}")'
    packed = io.BytesIO()
    np.save(packed, values)
    return f'unpack("{base64.b85encode(zlib.compress(packed.getvalue())).decode()}")'


def _spec(given: Input, parameters: Mapping[int, str]) -> str:
    operand, values = given.operand, given.values
    shape = f"[{', '.join(parameters.get(n, str(n)) for n in operand.shape)}]"
    options = f', dtype="{operand.dtype}"' if operand.dtype else ""
    if operand.requires_grad:
        options += ", requires_grad=True"
    strides = operand.strides
    view = f".strided({', '.join(map(str, strides))})" if strides else ""
    if isinstance(values, Span):
        if operand.layout is not Layout.CONTIGUOUS:
            options, view = f'{options}, layout="{operand.layout}"', ".strided()"
        made, scaled = f"self.rand({shape}{options})", f" * {values.width:.3g} + {values.low:.3g}"
    else:
        made, scaled = f"self.from_numpy({_array(values, shape)}{options})", ""
    return made + view + scaled.replace("+ -", "- ")


def _lines(name: str, replay: Replay, dtype: str, backward: bool) -> Iterator[str]:
    parameters = parameters_of(replay)
    keywords = ", has_gradient=False" if backward and not replay.has_gradient else ""
    yield "@benchfw.register_benchmark_class"
    yield f"class Op(benchfw.Benchmark{keywords}):"
    yield f'    name = "{name}"'
    yield f"    configs = [{list(parameters)}]"
    yield f'    default_dtype = "{dtype}"'
    yield ""
    yield f"    def __init__({', '.join(['self, mode, device, dtype', *parameters.values()])}):"
    note = f', note="{replay.note}"' if replay.note else ""
    yield f"        super().__init__(mode, device, dtype{note})"
    yield "        self.inputs = ["
    yield from (f"            {_spec(each, parameters)}," for each in replay.inputs)
    yield "        ]"
    yield ""
    if not replay.portable and any(a % b == 0 for a, b in permutations(parameters, 2)):
        # One may have to be a multiple of the other, and `torch.lstm` crashes if it is not.
        yield "    def small_config(self):"
        yield "        return self.config()"
        yield ""
    yield f"    def forward({', '.join(['self', *(each.name for each in replay.inputs)])}):"
    yield from (f"        {line}" for line in replay.body)


def text(replay: Replay, dtype: str, name: str, mode: str) -> str:
    code = "\n".join(_lines(name, replay, dtype, mode != "fwd"))
    packs = "unpack(" in code
    standard, others = [], ["benchfw"]
    if packs:
        standard += ["base64", "io", "zlib"]
    if "operator." in code:
        standard.append("operator")
    if packs or "(np." in code:
        others.append("numpy as np")
    if not replay.portable:
        others.append("torch")
    groups = sorted(standard), others
    imports = ("".join(f"import {module}\n" for module in group) for group in groups)
    about = textwrap.fill(
        f"{replay.name}({replay.arguments})".replace("\\", "/").replace('"', "'"), 96
    )
    usage = f"benchfw --load {name}.py --mode={mode}"
    head = "\n".join([f'"""{about}\n\n{usage}\n"""\n', *filter(None, imports)])
    unpack = _UNPACK if packs else ""
    return f"{head}\n{unpack}\n{code}\n".replace("\n\n\n\n", "\n\n\n")
