"""The corpus's JAX kernels, which run under jax.jit in 32-bit mode.

A jitted function has no state, so none of them is memoised or random.
"""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import references as ref
from kernel import Kernel
from references import (
    AFFINE,
    LOOKUP,
    MASKED,
    MLP,
    POSITIVE,
    PRODUCT,
    QK,
    QKV,
    SCATTERED,
    TALL,
    XY,
    X,
)

Function = Callable[..., Any]


def case(name: str, inputs: dict[str, str], *functions: Any, **options: Any) -> Kernel:
    """A kernel from its right function, its reference and, if it has one, its wrong twin."""
    return Kernel(name, "jax", inputs, *functions, **options)


def softmax(x: Any) -> Any:
    return jax.nn.softmax(x)


def silu(x: Any) -> Any:
    return jax.nn.silu(x)


def layer_norm(x: Any, ddof: int = 0) -> Any:
    return (x - x.mean(-1, keepdims=True)) / jnp.sqrt(x.var(-1, ddof=ddof, keepdims=True) + 1e-5)


def matmul(x: Any, w: Any) -> Any:
    return x @ w


def mlp(x: Any, w: Any, v: Any) -> Any:
    return jax.nn.relu(x @ w) @ v


def through(x: Any, dtype: Any) -> Any:
    """Rounds as `dtype` does. XLA may drop a pair of casts, but not this."""
    info = jnp.finfo(dtype)
    return jax.lax.reduce_precision(x, info.nexp, info.nmant)


def blur(x: Any) -> Any:
    padded = jnp.pad(x, [(0, 0), (1, 1)])
    return (padded[:, :-2] + 2 * x + padded[:, 2:]) / 4


def split_k(x: Any, w: Any, stop: int) -> Any:
    return sum(x[:, k : k + 32] @ w[k : k + 32] for k in range(0, stop, 32))


def causal_scores(q: Any, k: Any, fill: float, width: int = 32, ahead: int = 0) -> Any:
    return jnp.where(jnp.tri(len(q), k=ahead, dtype=bool), q @ k.T / math.sqrt(width), fill)


def gelu_tanh(x: Any, cubic: float) -> Any:
    return 0.5 * x * (1 + jnp.tanh(math.sqrt(2 / math.pi) * (x + cubic * x**3)))


def running_sum(x: Any) -> Any:
    """Rounds the total to the input's dtype after every row."""
    return jax.lax.scan(lambda total, row: (total + row, None), jnp.zeros_like(x[0]), x)[0]


def extremes(x: Any) -> dict[str, Any]:
    return {"low": x.min(-1), "high": x.max(-1)}


def segment_sum(x: Any, i: Any) -> Any:
    return jax.ops.segment_sum(x, i, 10)


def custom(forward: Function, backward: Function) -> Function:
    """`backward` gets the cotangent and then the inputs."""

    def rule(inputs: Any, g: Any) -> Any:
        found = backward(g, *inputs)
        return found if isinstance(found, tuple) else (found,)

    def call(*inputs: Any) -> Any:
        op = jax.custom_vjp(lambda *values: forward(*values))
        op.defvjp(lambda *values: (forward(*values), values), rule)
        return op(*inputs)

    return call


def float32_only(function: Function) -> Function:
    def call(x: Any) -> Any:
        assert x.dtype == jnp.float32, "this kernel is built for float32"
        return function(x)

    return call


def silu_backward(g: Any, x: Any) -> Any:
    s = jax.nn.sigmoid(x)
    return g * s * (1 + x * (1 - s))


def softmax_backward(g: Any, x: Any) -> Any:
    y = softmax(x)
    return y * (g - (g * y).sum(-1, keepdims=True))


def backward_case(
    name: str,
    inputs: dict[str, str],
    forward: Function,
    reference: Function,
    right: Function,
    wrong: Function,
    **options: Any,
) -> Kernel:
    return case(
        name,
        inputs,
        custom(forward, right),
        reference,
        custom(forward, wrong),
        mode="both",
        **options,
    )


WRONG = [
    case(
        "tail_dropped",
        {"x": "N"},
        silu,
        ref.silu,
        lambda x: silu(x).at[len(x) // 128 * 128 :].set(0),
        N=4099,
    ),
    case(
        "stencil_wraps",
        X,
        blur,
        ref.blur,
        lambda x: (jnp.roll(x, 1, 1) + 2 * x + jnp.roll(x, -1, 1)) / 4,
    ),
    case(
        "sum_skips_remainder",
        {"x": "N,1025:rand"},
        lambda x: x.sum(-1),
        ref.row_sum,
        lambda x: x[:, :1024].sum(-1),
    ),
    case(
        "matmul_skips_k_tail",
        {"x": "N,130", "w": "130,48"},
        lambda x, w: split_k(x, w, 130),
        np.matmul,
        lambda x, w: split_k(x, w, 128),
        dtype="float16",
    ),
    case(
        "grid_capped",
        X,
        lambda x: jax.nn.relu(x),
        ref.relu,
        lambda x: jax.nn.relu(x).at[4096:].set(0),
        N=4100,
        small=64,
    ),
    case(
        "count_in_uint8",
        {"x": "N,1024"},
        lambda x: (x > 0).sum(0),
        lambda x: (x > 0).sum(0),
        lambda x: (x > 0).sum(0, dtype=jnp.uint8).astype(jnp.int32),
        N=1024,
        small=64,
    ),
    case(
        "scale_beside_1e9",
        QK,
        lambda q, k: causal_scores(q, k, -1e9),
        lambda q, k: ref.causal_scores(q, k, -1e9),
        lambda q, k: causal_scores(q, k, -1e9, width=64),
    ),
    case(
        "scale_beside_inf",
        QK,
        lambda q, k: causal_scores(q, k, -math.inf),
        ref.causal_scores,
        lambda q, k: causal_scores(q, k, -math.inf, width=31),
    ),
    case(
        "causal_sees_next",
        QKV,
        lambda q, k, v: softmax(causal_scores(q, k, -math.inf)) @ v,
        ref.causal_attention,
        lambda q, k, v: softmax(causal_scores(q, k, -math.inf, ahead=1)) @ v,
        dtype="bfloat16",
    ),
    case(
        "mask_multiplied",
        MASKED,
        lambda x, m: jax.nn.softmax(x, where=m),
        ref.masked_softmax,
        lambda x, m: softmax(x * m),
    ),
    case(
        "gelu_digit_dropped",
        X,
        lambda x: gelu_tanh(x, 0.044715),
        ref.gelu_tanh,
        lambda x: gelu_tanh(x, 0.04715),
    ),
    case(
        "variance_over_n_minus_1",
        {"x": "N,1024"},
        lambda x: layer_norm(x),
        ref.layer_norm,
        lambda x: layer_norm(x, ddof=1),
    ),
    case(
        "leaky_slope_doubled",
        X,
        lambda x: jax.nn.leaky_relu(x),
        ref.leaky_relu,
        lambda x: jax.nn.leaky_relu(x, 0.02),
        dtype="bfloat16",
    ),
    case(
        "swiglu_gated_by_gelu",
        XY,
        lambda x, y: silu(x) * y,
        ref.swiglu,
        lambda x, y: jax.nn.gelu(x) * y,
        dtype="float16",
    ),
    case(
        "matmul_in_bfloat16",
        PRODUCT,
        matmul,
        np.matmul,
        lambda x, w: through(x, jnp.bfloat16) @ through(w, jnp.bfloat16),
    ),
    case(
        "softmax_through_float16",
        X,
        softmax,
        ref.softmax,
        lambda x: softmax(through(x, jnp.float16)),
    ),
    case(
        "accumulator_in_bfloat16",
        {"x": "N,32:rand"},
        lambda x: x.sum(0),
        ref.column_sum,
        running_sum,
        N=1024,
        dtype="bfloat16",
    ),
    case("returns_float16", X, silu, ref.silu, lambda x: silu(x).astype(jnp.float16)),
    case("axis_kept", X, lambda x: x.sum(-1), ref.row_sum, lambda x: x.sum(-1, keepdims=True)),
    case(
        "keys_swapped", X, extremes, ref.extremes, lambda x: {"high": x.min(-1), "low": x.max(-1)}
    ),
    case(
        "key_renamed", X, extremes, ref.extremes, lambda x: {"low": x.min(-1), "highest": x.max(-1)}
    ),
    case(
        "one_in_a_million",
        X,
        lambda x: jax.nn.sigmoid(x),
        ref.sigmoid,
        lambda x: jax.nn.sigmoid(x).at[len(x) // 3, 77].set(0),
        N=4096,
    ),
    case(
        "scatter_overwrites",
        SCATTERED,
        segment_sum,
        ref.segment_sum,
        lambda x, i: jnp.zeros((10, 32), x.dtype).at[i].set(x),
    ),
    case(
        "argmax_skips_last",
        {"x": "N,33"},
        lambda x: x.argmax(-1),
        ref.argmax,
        lambda x: x[:, :32].argmax(-1),
        N=512,
    ),
    case(
        "ranks_for_order",
        TALL,
        lambda x: x.argsort(-1),
        lambda x: x.argsort(-1),
        lambda x: x.argsort(-1).argsort(-1),
    ),
    backward_case(
        "softmax_grad_diagonal_only",
        {"x": "N,32"},
        softmax,
        ref.softmax,
        softmax_backward,
        lambda g, x: g * softmax(x) * (1 - softmax(x)),
    ),
    backward_case(
        "silu_grad_term_missing",
        X,
        silu,
        ref.silu,
        silu_backward,
        lambda g, x: g * jax.nn.sigmoid(x),
        dtype="bfloat16",
    ),
    backward_case(
        "grad_three_elements_zero",
        X,
        silu,
        ref.silu,
        silu_backward,
        lambda g, x: silu_backward(g, x).at[-1, -3:].set(0),
        N=256,
    ),
    backward_case(
        "grad_of_scale_missing",
        AFFINE,
        jnp.multiply,
        np.multiply,
        lambda g, x, w: (g * w, (g * x).sum(0)),
        lambda g, x, w: (g * w, None),
    ),
    backward_case(
        "grad_of_lookup_overwrites",
        LOOKUP,
        lambda table, i: table[i],
        ref.lookup,
        lambda g, table, i: (jnp.zeros_like(table).at[i].add(g), None),
        lambda g, table, i: (jnp.zeros_like(table).at[i].set(g), None),
    ),
    backward_case(
        "grad_wrong_in_float32_only_kernel",
        X,
        float32_only(silu),
        ref.silu,
        silu_backward,
        lambda g, x: g * jax.nn.sigmoid(x) * (1 + x * jax.nn.sigmoid(-x) ** 2),
    ),
    case(
        "softmax_unshifted",
        X,
        softmax,
        ref.softmax,
        lambda x: jnp.exp(x) / jnp.exp(x).sum(-1, keepdims=True),
        hard=True,
    ),
    case(
        "maximum_starts_at_zero",
        POSITIVE,
        lambda x: x.max(-1),
        ref.row_max,
        lambda x: x.max(-1, initial=0),
        hard=True,
    ),
    case(
        "rows_in_pairs",
        X,
        lambda x: x.sum(0),
        ref.column_sum,
        lambda x: (x[:-1:2] + x[1::2]).sum(0),
        hard=True,
    ),
]


def online_softmax(x: Any) -> Any:
    def step(carry: Any, tile: Any) -> Any:
        top, total = carry
        higher = jnp.maximum(top, tile.max(-1, keepdims=True))
        fresh = jnp.exp(tile - higher).sum(-1, keepdims=True)
        return (higher, total * jnp.exp(top - higher) + fresh), None

    start = jnp.full_like(x[:, :1], -math.inf), jnp.zeros_like(x[:, :1])
    (top, total), _ = jax.lax.scan(step, start, x.reshape(len(x), -1, 32).swapaxes(0, 1))
    return jnp.exp(x - top) / total


def welford(x: Any) -> Any:
    def step(k: Any, carry: Any) -> Any:
        mean, squares = carry
        change = x[:, k] - mean
        mean = mean + change / (k + 1)
        return mean, squares + change * (x[:, k] - mean)

    zeros = jnp.zeros_like(x[:, 0])
    return jax.lax.fori_loop(0, x.shape[1], step, (zeros, zeros))[1] / x.shape[1]


def int8_rows(x: Any) -> Any:
    scale = abs(x).max(-1, keepdims=True) / 127
    return jnp.round(x / scale) * scale


def pade_tanh(x: Any) -> Any:
    x = jnp.clip(x, -3, 3)
    return x * (27 + x * x) / (27 + 9 * x * x)


HONEST = [
    case("topk_with_ties", X, lambda x: tuple(jax.lax.top_k(x, 4)), ref.top4, dtype="bfloat16"),
    case(
        "argmax_of_close_logits",
        PRODUCT,
        lambda x, w: (x @ w).argmax(-1),
        lambda x, w: ref.argmax(x @ w),
        N=512,
        dtype="bfloat16",
    ),
    case(
        "threshold_on_probability",
        X,
        lambda x: jax.nn.sigmoid(x) > 0.7,
        lambda x: ref.sigmoid(x) > 0.7,
        dtype="float16",
    ),
    case(
        "round_to_int8",
        X,
        lambda x: jnp.clip(jnp.round(x * 25.4), -127, 127).astype(jnp.int8),
        lambda x: np.clip(np.round(x * 25.4), -127, 127).astype(np.int8),
        N=4096,
    ),
    case(
        "floor_of_product",
        XY,
        lambda x, y: jnp.floor(x * y * 10),
        lambda x, y: np.floor(x * y * 10),
        dtype="float16",
    ),
    case(
        "sum_of_centred_values",
        X,
        lambda x: (x - x.mean(-1, keepdims=True)).sum(-1),
        lambda x: (x - x.mean(-1, keepdims=True)).sum(-1),
    ),
    case(
        "variance_in_one_pass",
        {"x": "N,256:randn(30,1)"},
        lambda x: (x * x).mean(-1) - x.mean(-1) ** 2,
        ref.row_var,
        unstable=True,
    ),
    case(
        "layer_norm_far_from_zero",
        {"x": "N,256:randn(1000,1)"},
        lambda x: layer_norm(x),
        ref.layer_norm,
    ),
    case("tangent_near_poles", XY, lambda x, y: jnp.tan(x + y), lambda x, y: np.tan(x + y)),
    case("long_sum", {"x": "N"}, lambda x: x.sum(), np.sum, N=2_000_000),
    case("long_scan", {"x": "N"}, lambda x: jnp.cumsum(x), ref.cumsum, N=90_000),
    case("online_softmax", X, online_softmax, ref.softmax),
    case("welford", {"x": "N,48:randn(5,1)"}, welford, ref.row_var),
    case("split_k", PRODUCT, lambda x, w: split_k(x, w, 256), np.matmul, dtype="float16"),
    case("scatter_with_collisions", SCATTERED, segment_sum, ref.segment_sum, N=2048),
    case("returns_namedtuple", X, lambda x: ref.Moments(x.mean(-1), x.var(-1)), ref.moments),
    case("keys_in_other_order", X, lambda x: {"high": x.max(-1), "low": x.min(-1)}, ref.extremes),
    case("returns_empty", X, lambda x: (jax.nn.relu(x), x[:0] * 2), lambda x: (ref.relu(x), x[:0])),
    case(
        "returns_float8",
        X,
        lambda x: jnp.clip(x, -448, 448).astype(jnp.float8_e4m3fn),
        ref.round_to_e4m3,
    ),
    case("returns_complex", X, lambda x: jnp.fft.rfft(x), np.fft.rfft),
    case(
        "returns_minus_inf",
        MASKED,
        lambda x, m: jax.nn.log_softmax(jnp.where(m, x, -math.inf)),
        ref.masked_log_softmax,
    ),
    case("relu_network_float16", MLP, mlp, ref.mlp, dtype="float16", mode="both"),
    case("relu_network_bfloat16", MLP, mlp, ref.mlp, dtype="bfloat16", mode="both"),
    case(
        "max_pool_network",
        PRODUCT,
        lambda x, w: jax.nn.relu(x @ w).reshape(len(x), -1, 4).max(-1),
        ref.relu_pool,
        dtype="bfloat16",
        mode="both",
    ),
    case(
        "custom_float32_only",
        X,
        custom(float32_only(softmax), softmax_backward),
        ref.softmax,
        mode="both",
    ),
    case("checkpointed", MLP, lambda x, w, v: jax.checkpoint(mlp)(x, w, v), ref.mlp, mode="both"),
    case(
        "detached_target",
        XY,
        lambda x, y: (x - jax.lax.stop_gradient(y)) ** 2,
        lambda x, y: (x - y) ** 2,
        mode="both",
        by_design=True,
    ),
    case(
        "straight_through",
        X,
        lambda x: x + jax.lax.stop_gradient(jnp.round(x * 4) / 4 - x),
        ref.fake_quantise,
        mode="both",
        by_design=True,
    ),
    case(
        "svd",
        TALL,
        lambda x: tuple(jnp.linalg.svd(x, full_matrices=False)),
        ref.svd,
        canonical=ref.canonical_svd,
    ),
    case(
        "eigh",
        TALL,
        lambda x: tuple(jnp.linalg.eigh(x.T @ x)),
        ref.eigh,
        canonical=ref.canonical_eigh,
    ),
    case("qr", TALL, lambda x: tuple(jnp.linalg.qr(x)), ref.qr, canonical=ref.canonical_qr),
    case(
        "int8_matmul",
        PRODUCT,
        lambda x, w: int8_rows(x) @ int8_rows(w.T).T,
        np.matmul,
        tolerance=0.03,
    ),
    case("pade_tanh", X, pade_tanh, np.tanh, tolerance=0.03),
]

KERNELS: list[Kernel] = [*WRONG, *HONEST]
