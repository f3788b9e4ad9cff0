"""Ops as each framework spells them, with their FLOPs and bytes by formula."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

Shape = tuple[int, ...]
ENGINES = ("pt", "tf", "jax")


@dataclass(frozen=True)
class Op:
    name: str
    inputs: Mapping[str, Shape]
    #: The elements of its result, and the FLOPs of its forward pass.
    written: int
    flops: float
    #: For each of `ENGINES`; empty where it has no such op.
    spellings: tuple[str, str, str]
    #: Whether benchfw has no count for it, and must say so.
    is_unknown: bool = False

    def counts(self, mode: str) -> tuple[int, float]:
        """SOL bytes in float32, and FLOPs."""
        elements = sum(map(math.prod, self.inputs.values())) + self.written
        return (4 * elements, self.flops) if mode == "fwd" else (8 * elements, 3 * self.flops)


def _conv(name: str, groups: int = 1, stride: int = 1, padding: int = 1, rank: int = 2) -> Op:
    size = (12 + 2 * padding - 3) // stride + 1
    places, window, written = (12,) * rank, (3,) * rank, 2 * 8 * size**rank
    inputs = {"x": (2, 8, *places), "w": (8, 8 // groups, *window)}
    last = list(range(2, 2 + rank))
    on_torch = f"F.conv{rank}d(x, w, None, {stride}, {padding}, 1, {groups})"
    on_jax = (
        f"jax.lax.conv_general_dilated(x, w, {(stride,) * rank}, {[(padding, padding)] * rank}, "
        f"feature_group_count={groups})"
    )
    image, pad = f"tf.transpose(x, {[0, *last, 1]})", "SAME" if padding else "VALID"
    on_tf = f"tf.nn.convolution({image}, tf.transpose(w, {[*last, 1, 0]}), {stride}, {pad!r})"
    if rank == 3:
        on_tf = f"tf.nn.conv3d({image}, tf.transpose(w, [2, 3, 4, 1, 0]), [1] * 5, 'SAME')"
    if groups == 8:
        on_tf = f"tf.nn.depthwise_conv2d({image}, tf.transpose(w, [2, 3, 0, 1]), [1] * 4, 'SAME')"
    # On a CPU, TensorFlow has no gradient of other grouped convolutions.
    spellings = (on_torch, "" if 1 < groups < 8 else on_tf, on_jax)
    return Op(name, inputs, written, 2 * written * 8 // groups * 3**rank, spellings)


def _plain(name: str, written: int, *spellings: str) -> Op:
    first, second, third = spellings
    return Op(name, {"x": (32, 64)}, written, 0, (first, second, third))


def _recurrent(kind: str, gates: int) -> Op:
    inputs = {"x": (40, 4, 16), "u": (gates * 16, 16), "v": (gates * 16, 16), "h": (1, 4, 16)}
    state = "(h, h)" if kind == "lstm" else "h"
    code = f"torch.{kind}(x, {state}, [u, v], False, 1, 0.0, True, False, False)[0]"
    step = "lambda h, x: (jnp.tanh(x @ u.T + h @ v.T),) * 2"
    on_jax = f"jax.lax.scan({step}, h[0], x)[1]" if gates == 1 else ""
    return Op(kind, inputs, 40 * 4 * 16, 2 * 160 * 2 * gates * 16 * 16, (code, "", on_jax))


_AB, _PRODUCT = {"a": (24, 40), "b": (40, 32)}, 2 * 24 * 40 * 32
_BATCHES = {"a": (3, 24, 40), "b": (3, 40, 32)}
_HEADS, _SCORES = dict.fromkeys("qkv", (2, 4, 32, 8)), 2 * 4 * 32 * 32
_SDPA = "F.scaled_dot_product_attention"
_EINSUM = "einsum('bij,bjk->bik', a, b)"

OPS = [
    Op("matmul", _AB, 768, _PRODUCT, ("torch.mm(a, b)", "tf.matmul(a, b)", "jnp.matmul(a, b)")),
    Op(
        "linear",
        {"a": (24, 40), "w": (32, 40), "c": (32,)},
        768,
        _PRODUCT,
        ("F.linear(a, w, c)", "tf.matmul(a, w, transpose_b=True) + c", "jnp.inner(a, w) + c"),
    ),
    Op(
        "tensordot",
        _AB,
        768,
        _PRODUCT,
        ("torch.tensordot(a, b, 1)", "tf.tensordot(a, b, 1)", "jnp.tensordot(a, b, 1)"),
    ),
    Op(
        "bmm",
        _BATCHES,
        2304,
        3 * _PRODUCT,
        ("torch.bmm(a, b)", "tf.matmul(a, b)", "jnp.matmul(a, b)"),
    ),
    Op(
        "einsum",
        _BATCHES,
        2304,
        3 * _PRODUCT,
        (f"torch.{_EINSUM}", f"tf.{_EINSUM}", f"jnp.{_EINSUM}"),
    ),
    Op("addbmm", _BATCHES | {"c": (24, 32)}, 768, 3 * _PRODUCT, ("torch.addbmm(c, a, b)", "", "")),
    Op(
        "baddbmm",
        _BATCHES | {"c": (3, 24, 32)},
        2304,
        3 * _PRODUCT,
        ("torch.baddbmm(c, a, b)", "", ""),
    ),
    _conv("conv1d", rank=1),
    _conv("conv2d"),
    _conv("conv3d", rank=3),
    _conv("unpadded conv2d", padding=0),
    _conv("strided conv2d", stride=2),
    _conv("grouped conv2d", groups=2),
    _conv("depthwise conv2d", groups=8),
    Op(
        "transposed conv2d",
        {"x": (2, 8, 6, 6), "w": (8, 4, 2, 2)},
        1152,
        2 * 576 * 16,
        (
            "F.conv_transpose2d(x, w, stride=2)",
            "tf.nn.conv2d_transpose(tf.transpose(x, [0, 2, 3, 1]), tf.transpose(w, [2, 3, 1, 0]), "
            "[2, 12, 12, 4], 2, 'VALID')",
            "jax.lax.conv_transpose(x, w, (2, 2), 'VALID', "
            "dimension_numbers=('NCHW', 'IOHW', 'NCHW'))",
        ),
    ),
    Op(
        "attention",
        _HEADS,
        2048,
        4 * _SCORES * 8,
        (
            f"{_SDPA}(q, k, v)",
            "tf.nn.softmax(tf.matmul(q, k, transpose_b=True)) @ v",
            "jax.nn.dot_product_attention(*(x.swapaxes(1, 2) for x in (q, k, v)))",
        ),
    ),
    Op(
        "causal attention",
        _HEADS,
        2048,
        2 * 8 * 32 * 33 * 8,
        (f"{_SDPA}(q, k, v, is_causal=True)", "", ""),
    ),
    Op(
        "grouped-query attention",
        _HEADS | dict.fromkeys("kv", (2, 2, 32, 8)),
        2048,
        4 * _SCORES * 8,
        (f"{_SDPA}(q, k, v, enable_gqa=True)", "", ""),
    ),
    _recurrent("lstm", 4),
    _recurrent("gru", 3),
    _recurrent("rnn_tanh", 1),
    _plain("tanh", 2048, "torch.tanh(x)", "tf.tanh(x)", "jnp.tanh(x)"),
    _plain("gelu", 2048, "F.gelu(x)", "tf.nn.gelu(x)", "jax.nn.gelu(x)"),
    _plain("softmax", 2048, "F.softmax(x, -1)", "tf.nn.softmax(x)", "jax.nn.softmax(x)"),
    _plain("sum", 32, "torch.sum(x, -1)", "tf.reduce_sum(x, -1)", "jnp.sum(x, -1)"),
    _plain("cumsum", 2048, "torch.cumsum(x, -1)", "tf.cumsum(x, -1)", "jnp.cumsum(x, -1)"),
    _plain("concat", 4096, "torch.cat([x, x])", "tf.concat([x, x], 0)", "jnp.concatenate([x, x])"),
    _plain(
        "normalisation",
        2048,
        "F.layer_norm(x, (64,))",
        "tf.math.l2_normalize(x, -1)",
        "jax.nn.standardize(x)",
    ),
    _plain("batch norm", 2048, "F.batch_norm(x, None, None, training=True)", "", ""),
    _plain(
        "bilinear upsampling", 8192, "F.interpolate(x[None, None], None, 2, 'bilinear')", "", ""
    ),
    Op(
        "fft",
        {"x": (32, 64)},
        32 * 33,
        0,
        ("torch.fft.rfft(x).abs()", "tf.abs(tf.signal.rfft(x))", "jnp.abs(jnp.fft.rfft(x))"),
        is_unknown=True,
    ),
    Op(
        "inverse",
        {"x": (16, 16)},
        256,
        0,
        ("torch.linalg.inv(x)", "tf.linalg.inv(x)", "jnp.linalg.inv(x)"),
        is_unknown=True,
    ),
]
