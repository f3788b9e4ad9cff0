"""The corpus of `why.py`: slow ops, each with a known cause and remedy, and healthy ones.

A number is that of an issue or a pull request in PyTorch's tracker which has that cause.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Op:
    expression: str
    #: As `--input` takes them.
    inputs: Mapping[str, str]
    dtype: str = "float32"
    threads: int | None = None


@dataclass(frozen=True)
class Slow:
    cause: str
    op: Op
    #: Its name in `--why`, and lines that were written without it.
    remedy: str
    lines: Sequence[str]


_CHANNELS_LAST = ["x = x.contiguous(memory_format=torch.channels_last)"]
_COMPILE = ["f = torch.compile(f)"]
_PICTURES = {"x": "8,64,56,56"}
_GELU = "0.5 * x * (1 + TANH(0.79788 * (x + 0.044715 * x * x * x)))"
_NO_VECTORS = "a kernel that is vectorised for channels-last only (51393, 48916, 48918)"
_TWO_LAYOUTS = "operands of two layouts (4174)"
_SHORT_AXIS = "a sum over a short axis (57610)"
_FALLBACK = "a dtype without a tuned kernel (146508, 183815)"
_CHAIN = "an unfused chain"

SLOW = [
    Slow(_NO_VECTORS, Op("F.max_pool2d(x, 3, 2, 1)", _PICTURES), "layout", _CHANNELS_LAST),
    Slow(_NO_VECTORS, Op("F.avg_pool2d(x, 3, 2, 1)", _PICTURES), "layout", _CHANNELS_LAST),
    Slow(_NO_VECTORS, Op("F.adaptive_avg_pool2d(x, 7)", _PICTURES), "layout", _CHANNELS_LAST),
    Slow(
        _TWO_LAYOUTS,
        Op("torch.add(a, b)", {"a": "512,512", "b": "512,512:transposed"}),
        "layout",
        ["b = b.contiguous()"],
    ),
    Slow(
        _TWO_LAYOUTS,
        Op("a + a.t()", {"a": "1024,1024"}),
        "layout",
        ["b = a.t().contiguous()", "f = lambda a: a + b"],
    ),
    Slow(_SHORT_AXIS, Op("x.sum(-1)", {"x": "262144,3"}), "compile", _COMPILE),
    Slow(
        _SHORT_AXIS, Op("np.sum(x, -1)", {"x": "262144,3"}), "layout", ["x = np.asfortranarray(x)"]
    ),
    Slow(
        _FALLBACK,
        Op("torch.mm(a, b)", {"a": "256,256", "b": "256,256"}, "bfloat16"),
        "dtype",
        ["a, b = a.float(), b.float()"],
    ),
    Slow(
        _FALLBACK,
        Op("F.conv2d(x, w)", {"x": "1,32,28,28", "w": "32,32,3,3"}, "float16"),
        "dtype",
        ["x, w = x.float(), w.float()"],
    ),
    Slow(
        _FALLBACK,
        Op("F.conv2d(x, w, groups=64)", {"x": "1,64,28,28", "w": "64,1,3,3"}, "float64"),
        "dtype",
        ["x, w = x.float(), w.float()"],
    ),
    Slow(
        _FALLBACK,
        Op("np.matmul(a, b)", {"a": "128,128", "b": "128,128"}, "float16"),
        "dtype",
        ["a, b = a.astype(np.float32), b.astype(np.float32)"],
    ),
    Slow(_CHAIN, Op(_GELU.replace("TANH", "torch.tanh"), {"x": "512,1024"}), "compile", _COMPILE),
    Slow(
        _CHAIN,
        Op(_GELU.replace("TANH", "tf.tanh"), {"x": "256,512"}),
        "compile",
        ["f = tf.function(f, jit_compile=True)"],
    ),
    Slow(
        "page faults of a large result (107697)",
        Op("torch.add(x, 1)", {"x": "16777216"}),
        "allocator",
        ["export GLIBC_TUNABLES=glibc.malloc.mmap_max=0:glibc.malloc.trim_threshold=8000000000"],
    ),
    Slow(
        "more threads than cores (18183, 80777)",
        Op("F.layer_norm(x, (128,))", {"x": "32,128"}, threads=16),
        "threads",
        ["torch.set_num_threads(1)"],
    ),
    Slow(
        "denormal numbers (19651, 23862)",
        Op("torch.div(x, 3)", {"x": "131072:randn(0,1e-39)"}, threads=1),
        "denormals",
        ["torch.set_flush_denormal(True)  # before the first op"],
    ),
    Slow(
        "an extent that fills no vector (106469)",
        Op("F.linear(x, w)", {"x": "4096,31", "w": "31,31"}),
        "padding",
        ["x, w = F.pad(x, (0, 1)), F.pad(w, (0, 1, 0, 1))"],
    ),
    Slow(
        "rows a power of two apart (700)",
        Op("torch.argmax(x, 0)", {"x": "1024,1024"}),
        "padding",
        ["x = F.pad(x, (0, 16))[:, :1024]"],
    ),
]

_SQUARES = {"a": "512,512", "b": "512,512"}
HEALTHY = [
    Op("torch.mm(a, b)", _SQUARES),
    Op("torch.mm(a, b)", _SQUARES, "float64"),
    Op("F.linear(x, w)", {"x": "128,768", "w": "768,768"}),
    Op("torch.bmm(a, b)", {"a": "16,128,64", "b": "16,64,128"}),
    Op("F.conv2d(x, w)", {"x": "4,64,28,28:channels_last", "w": "64,64,3,3:channels_last"}),
    Op("torch.sum(x)", {"x": "33554432"}),
    Op("torch.add(a, b)", {"a": "256,512", "b": "256,512"}),
    Op("F.layer_norm(x, (1024,))", {"x": "128,1024"}),
    Op("jnp.matmul(a, b)", _SQUARES),
    Op("tf.matmul(a, b)", _SQUARES),
]
