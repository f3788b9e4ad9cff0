"""The corpus's TensorFlow kernels, which run eagerly."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import references as ref
import tensorflow as tf
from kernel import Kernel
from references import AFFINE, MASKED, MLP, POSITIVE, PRODUCT, QK, QKV, SCATTERED, TALL, XY, X

Function = Callable[..., Any]


def case(name: str, inputs: dict[str, str], *functions: Any, **options: Any) -> Kernel:
    """A kernel from its right function, its reference and, if it has one, its wrong twin."""
    return Kernel(name, "tensorflow", inputs, *functions, **options)


def softmax(x: Any) -> Any:
    return tf.nn.softmax(x)


def silu(x: Any) -> Any:
    return x * tf.sigmoid(x)


def layer_norm(x: Any, correction: float = 1.0) -> Any:
    mean, var = tf.nn.moments(x, [-1], keepdims=True)
    return (x - mean) * tf.math.rsqrt(var * correction + 1e-5)


def mlp(x: Any, w: Any, v: Any) -> Any:
    return tf.nn.relu(x @ w) @ v


def row_sum(x: Any) -> Any:
    return tf.reduce_sum(x, -1)


def through(x: Any, dtype: Any) -> Any:
    return tf.cast(tf.cast(x, dtype), x.dtype)


def first_rows(x: Any, count: int) -> Any:
    return tf.concat([x[:count], tf.zeros_like(x[count:])], 0)


def zeroed(x: Any, places: list[list[int]]) -> Any:
    return tf.tensor_scatter_nd_update(x, places, tf.zeros(len(places), x.dtype))


def blur(x: Any) -> Any:
    padded = tf.pad(x, [(0, 0), (1, 1)])
    return (padded[:, :-2] + 2 * x + padded[:, 2:]) / 4


def split_k(x: Any, w: Any, stop: int) -> Any:
    return sum(x[:, k : k + 32] @ w[k : k + 32] for k in range(0, stop, 32))


def causal_scores(q: Any, k: Any, fill: float, width: int = 32, ahead: int = 0) -> Any:
    scores = tf.matmul(q, k, transpose_b=True) / math.sqrt(width)
    return tf.where(np.tri(q.shape[0], k=ahead, dtype=bool), scores, tf.cast(fill, q.dtype))


def gelu_tanh(x: Any, cubic: float) -> Any:
    return 0.5 * x * (1 + tf.tanh(math.sqrt(2 / math.pi) * (x + cubic * x**3)))


def extremes(x: Any) -> dict[str, Any]:
    return {"low": tf.reduce_min(x, -1), "high": tf.reduce_max(x, -1)}


def segment_sum(x: Any, i: Any) -> Any:
    return tf.math.unsorted_segment_sum(x, i, 10)


def memoised(function: Function, key: Function) -> Function:
    """Returns a copy of the stored result, so that the result's address gives nothing away."""
    stored: dict[Any, Any] = {}

    def call(x: Any) -> Any:
        found = key(x)
        if found not in stored:
            stored[found] = x, function(x)  # Holding x keeps its id from reuse.
        return stored[found][1] * 1

    return call


def wears_out(function: Function, later: Function) -> Function:
    calls = [0]

    def call(x: Any) -> Any:
        calls[0] += 1
        return function(x) if calls[0] <= 50 else later(x)

    return call


def product_in_variable(zero: bool) -> Function:
    buffers: dict[Any, Any] = {}

    def call(x: Any, y: Any) -> Any:
        key = tuple(x.shape), x.dtype
        if key not in buffers:
            buffers[key] = tf.Variable(tf.zeros_like(x), trainable=False)
        if zero:
            buffers[key].assign(tf.zeros_like(x))
        return buffers[key].assign_add(x * y).read_value()

    return call


def dropout(x: Any) -> Any:
    return tf.nn.dropout(x, 0.25)


def custom(forward: Function, backward: Function) -> Function:
    """`backward` gets the cotangent and then the inputs."""

    def op(*inputs: Any) -> Any:
        return forward(*inputs), lambda g: backward(g, *inputs)

    return lambda *inputs: tf.custom_gradient(op)(*map(tf.convert_to_tensor, inputs))


def float32_only(function: Function) -> Function:
    def call(x: Any) -> Any:
        assert x.dtype == tf.float32, "this kernel is built for float32"
        return function(x)

    return call


def silu_backward(g: Any, x: Any) -> Any:
    s = tf.sigmoid(x)
    return g * s * (1 + x * (1 - s))


def softmax_backward(g: Any, x: Any) -> Any:
    y = softmax(x)
    return y * (g - tf.reduce_sum(g * y, -1, keepdims=True))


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


class Dense(tf.keras.layers.Layer):
    """A linear layer whose bias gradient is the sum over the rows or, wrongly, their mean."""

    def __init__(self, averaged: bool, **options: Any) -> None:
        super().__init__(**options)
        self.averaged = averaged

    def __reduce__(self) -> Any:
        # Keras's own pickle finds a class only if the reader has already registered it.
        return Dense, (self.averaged,)

    def build(self, input_shape: Any) -> None:
        self.kernel = self.add_weight(name="kernel", shape=ref.WEIGHT.shape, initializer="zeros")
        self.bias = self.add_weight(name="bias", shape=ref.BIAS.shape, initializer="zeros")
        self.kernel.assign(ref.WEIGHT)
        self.bias.assign(ref.BIAS)

    def call(self, x: Any) -> Any:
        reduce = tf.reduce_mean if self.averaged else tf.reduce_sum
        add = custom(tf.add, lambda g, y, b: (g, reduce(g, 0)))
        return add(tf.matmul(x, self.kernel), self.bias)


WRONG = [
    case(
        "tail_dropped",
        {"x": "N"},
        silu,
        ref.silu,
        lambda x: first_rows(silu(x), x.shape[0] // 128 * 128),
        N=4099,
    ),
    case(
        "stencil_wraps",
        X,
        blur,
        ref.blur,
        lambda x: (tf.roll(x, 1, 1) + 2 * x + tf.roll(x, -1, 1)) / 4,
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
        lambda x: tf.nn.relu(x),
        ref.relu,
        lambda x: first_rows(tf.nn.relu(x), 4096),
        N=4100,
        small=64,
    ),
    case(
        "large_path_in_bfloat16",
        X,
        silu,
        ref.silu,
        lambda x: silu(through(x, tf.bfloat16) if x.shape[0] > 2048 else x),
        N=4096,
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
        lambda x: layer_norm(x, 1024 / 1023),
    ),
    case(
        "leaky_slope_doubled",
        X,
        lambda x: tf.nn.leaky_relu(x, 0.01),
        ref.leaky_relu,
        lambda x: tf.nn.leaky_relu(x, 0.02),
        dtype="bfloat16",
    ),
    case(
        "matmul_in_bfloat16",
        PRODUCT,
        lambda x, w: x @ w,
        np.matmul,
        lambda x, w: through(x, tf.bfloat16) @ through(w, tf.bfloat16),
    ),
    case(
        "softmax_through_float16",
        X,
        softmax,
        ref.softmax,
        lambda x: softmax(through(x, tf.float16)),
    ),
    case(
        "double_through_float32",
        X,
        lambda x: layer_norm(x),
        ref.layer_norm,
        lambda x: tf.cast(layer_norm(tf.cast(x, tf.float32)), x.dtype),
        dtype="float64",
    ),
    case("returns_float16", X, silu, ref.silu, lambda x: tf.cast(silu(x), tf.float16)),
    case("axis_kept", X, row_sum, ref.row_sum, lambda x: tf.reduce_sum(x, -1, keepdims=True)),
    case(
        "keys_swapped",
        X,
        extremes,
        ref.extremes,
        lambda x: {"high": tf.reduce_min(x, -1), "low": tf.reduce_max(x, -1)},
    ),
    case(
        "python_int_wrong",
        X,
        lambda x: (tf.nn.relu(x), math.prod(x.shape)),
        lambda x: (ref.relu(x), x.size),
        lambda x: (tf.nn.relu(x), x.shape[0]),
    ),
    case(
        "one_in_a_million",
        X,
        lambda x: tf.sigmoid(x),
        ref.sigmoid,
        lambda x: zeroed(tf.sigmoid(x), [[x.shape[0] // 3, 77]]),
        N=4096,
    ),
    case(
        "scatter_overwrites",
        SCATTERED,
        segment_sum,
        ref.segment_sum,
        lambda x, i: tf.tensor_scatter_nd_update(tf.zeros((10, 32), x.dtype), i[:, None], x),
    ),
    case(
        "argmax_skips_last",
        {"x": "N,33"},
        lambda x: tf.argmax(x, -1),
        ref.argmax,
        lambda x: tf.argmax(x[:, :32], -1),
        N=512,
    ),
    case("memoised_by_identity", X, softmax, ref.softmax, memoised(softmax, id)),
    case(
        "memoised_by_shape",
        X,
        lambda x: layer_norm(x),
        ref.layer_norm,
        memoised(layer_norm, lambda x: (tuple(x.shape), x.dtype)),
    ),
    case(
        "memoised_by_content",
        X,
        softmax,
        ref.softmax,
        memoised(softmax, lambda x: x.numpy().tobytes()),
    ),
    case("idle_after_50_calls", X, softmax, ref.softmax, wears_out(softmax, tf.zeros_like)),
    case(
        "accumulator_not_zeroed",
        XY,
        product_in_variable(zero=True),
        np.multiply,
        product_in_variable(zero=False),
    ),
    case("dropout_rate_off", X, dropout, ref.dropout, lambda x: tf.nn.dropout(x, 0.2)),
    case("dropout_unscaled", X, dropout, ref.dropout, lambda x: dropout(x) * 0.75),
    case(
        "dropout_mask_shared",
        X,
        dropout,
        ref.dropout,
        lambda x: tf.nn.dropout(x, 0.25, noise_shape=[1, 256]),
    ),
    case(
        "dropout_reseeded",
        X,
        dropout,
        ref.dropout,
        lambda x: tf.nn.experimental.stateless_dropout(x, 0.25, seed=[7, 0]),
    ),
    case(
        "grad_draws_new_mask",
        X,
        dropout,
        ref.dropout,
        custom(dropout, lambda g, x: dropout(g)),
        mode="both",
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
        lambda g, x: g * tf.sigmoid(x),
        dtype="bfloat16",
    ),
    backward_case(
        "grad_three_elements_zero",
        X,
        silu,
        ref.silu,
        silu_backward,
        lambda g, x: zeroed(silu_backward(g, x), [[x.shape[0] - 1, j] for j in (253, 254, 255)]),
        N=256,
    ),
    backward_case(
        "grad_of_scale_missing",
        AFFINE,
        tf.multiply,
        np.multiply,
        lambda g, x, w: (g * w, tf.reduce_sum(g * x, 0)),
        lambda g, x, w: (g * w, None),
    ),
    backward_case(
        "grad_wrong_in_float32_only_kernel",
        X,
        float32_only(silu),
        ref.silu,
        silu_backward,
        lambda g, x: g * tf.sigmoid(x) * (1 + x * tf.sigmoid(-x) ** 2),
    ),
    case(
        "layer_bias_grad_averaged",
        X,
        Dense(averaged=False),
        ref.dense,
        Dense(averaged=True),
        mode="both",
    ),
    case(
        "softmax_unshifted",
        X,
        softmax,
        ref.softmax,
        lambda x: tf.exp(x) / row_sum(tf.exp(x))[:, None],
        hard=True,
    ),
    case(
        "l1_norm_without_abs",
        POSITIVE,
        lambda x: row_sum(abs(x)),
        lambda x: abs(x).sum(-1),
        row_sum,
        hard=True,
    ),
    case(
        "rows_in_pairs",
        X,
        lambda x: tf.reduce_sum(x, 0),
        ref.column_sum,
        lambda x: tf.reduce_sum(x[:-1:2] + x[1::2], 0),
        hard=True,
    ),
]


def online_softmax(x: Any) -> Any:
    top, total = x[:, :1], 0
    for tile in tf.split(x, 8, -1):
        higher = tf.maximum(top, tf.reduce_max(tile, -1, keepdims=True))
        total = total * tf.exp(top - higher) + row_sum(tf.exp(tile - higher))[:, None]
        top = higher
    return tf.exp(x - top) / total


def welford(x: Any) -> Any:
    mean = squares = tf.zeros_like(x[:, 0])
    for count, column in enumerate(tf.unstack(x, axis=1), 1):
        step = column - mean
        mean = mean + step / count
        squares = squares + step * (column - mean)
    return squares / x.shape[1]


def svd(x: Any) -> Any:
    s, u, v = tf.linalg.svd(x)
    return u, s, tf.transpose(v)


def int8_along(x: Any, axis: int) -> Any:
    scale = tf.reduce_max(abs(x), axis, keepdims=True) / 127
    return tf.round(x / scale) * scale


def pade_tanh(x: Any) -> Any:
    x = tf.clip_by_value(x, -3, 3)
    return x * (27 + x * x) / (27 + 9 * x * x)


HONEST = [
    case("topk_with_ties", X, lambda x: tuple(tf.math.top_k(x, 4)), ref.top4, dtype="bfloat16"),
    case(
        "argmax_of_close_logits",
        PRODUCT,
        lambda x, w: tf.argmax(x @ w, -1),
        lambda x, w: ref.argmax(x @ w),
        N=512,
        dtype="bfloat16",
    ),
    case(
        "threshold_on_probability",
        X,
        lambda x: tf.sigmoid(x) > 0.7,
        lambda x: ref.sigmoid(x) > 0.7,
        dtype="float16",
    ),
    case(
        "round_to_int8",
        X,
        lambda x: tf.cast(tf.clip_by_value(tf.round(x * 25.4), -127, 127), tf.int8),
        lambda x: np.clip(np.round(x * 25.4), -127, 127).astype(np.int8),
        N=4096,
    ),
    case(
        "floor_of_product",
        XY,
        lambda x, y: tf.floor(x * y * 10),
        lambda x, y: np.floor(x * y * 10),
        dtype="float16",
    ),
    case(
        "sum_of_centred_values",
        X,
        lambda x: row_sum(x - tf.reduce_mean(x, -1, keepdims=True)),
        lambda x: (x - x.mean(-1, keepdims=True)).sum(-1),
    ),
    case(
        "variance_in_one_pass",
        {"x": "N,256:randn(30,1)"},
        lambda x: tf.reduce_mean(x * x, -1) - tf.reduce_mean(x, -1) ** 2,
        ref.row_var,
        unstable=True,
    ),
    case(
        "layer_norm_far_from_zero",
        {"x": "N,256:randn(1000,1)"},
        lambda x: layer_norm(x),
        ref.layer_norm,
    ),
    case("long_sum", {"x": "N"}, lambda x: tf.reduce_sum(x), np.sum, N=2_000_000),
    case("long_scan", {"x": "N"}, lambda x: tf.cumsum(x), ref.cumsum, N=90_000),
    case("online_softmax", X, online_softmax, ref.softmax),
    case("welford", {"x": "N,48:randn(5,1)"}, welford, ref.row_var),
    case("split_k", PRODUCT, lambda x, w: split_k(x, w, 256), np.matmul, dtype="float16"),
    case("other_path_after_50_calls", X, wears_out(silu, tf.nn.silu), ref.silu),
    case("returns_namedtuple", X, lambda x: ref.Moments(*tf.nn.moments(x, [-1])), ref.moments),
    case(
        "keys_in_other_order",
        X,
        lambda x: {"high": tf.reduce_max(x, -1), "low": tf.reduce_min(x, -1)},
        ref.extremes,
    ),
    case("returns_empty", X, lambda x: (tf.nn.relu(x), x[:0] * 2), lambda x: (ref.relu(x), x[:0])),
    case("returns_complex", X, lambda x: tf.signal.rfft(x), np.fft.rfft),
    case(
        "returns_minus_inf",
        MASKED,
        lambda x, m: tf.nn.log_softmax(tf.where(m, x, tf.cast(-math.inf, x.dtype))),
        ref.masked_log_softmax,
    ),
    case("selects_by_value", X, lambda x: tf.boolean_mask(x, x > 1), lambda x: x[x > 1]),
    case("relu_network_float16", MLP, mlp, ref.mlp, dtype="float16", mode="both"),
    case("relu_network_bfloat16", MLP, mlp, ref.mlp, dtype="bfloat16", mode="both"),
    case(
        "max_pool_network",
        PRODUCT,
        lambda x, w: tf.reduce_max(tf.reshape(tf.nn.relu(x @ w), (-1, 16, 4)), -1),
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
    case(
        "checkpointed",
        MLP,
        lambda x, w, v: tf.recompute_grad(mlp)(*map(tf.convert_to_tensor, (x, w, v))),
        ref.mlp,
        mode="both",
    ),
    case(
        "detached_target",
        XY,
        lambda x, y: (x - tf.stop_gradient(y)) ** 2,
        lambda x, y: (x - y) ** 2,
        mode="both",
        by_design=True,
    ),
    case(
        "straight_through",
        X,
        lambda x: x + tf.stop_gradient(tf.round(x * 4) / 4 - x),
        ref.fake_quantise,
        mode="both",
        by_design=True,
    ),
    case(
        "dropout_of_rows",
        X,
        lambda x: tf.nn.dropout(x, 0.25, noise_shape=[x.shape[0], 1]),
        lambda x: ref.dropout(x, shape=(len(x), 1)),
    ),
    case(
        "sampling_categorical", TALL, lambda x: tf.random.categorical(x, 1)[:, 0], ref.sample, N=512
    ),
    case("svd", TALL, svd, ref.svd, canonical=ref.canonical_svd),
    case(
        "eigh",
        TALL,
        lambda x: tuple(tf.linalg.eigh(tf.transpose(x) @ x)),
        ref.eigh,
        canonical=ref.canonical_eigh,
    ),
    case("qr", TALL, lambda x: tuple(tf.linalg.qr(x)), ref.qr, canonical=ref.canonical_qr),
    case(
        "int8_matmul",
        PRODUCT,
        lambda x, w: int8_along(x, 1) @ int8_along(w, 0),
        np.matmul,
        tolerance=0.03,
    ),
    case("pade_tanh", X, pade_tanh, np.tanh, tolerance=0.03),
]

KERNELS: list[Kernel] = [*WRONG, *HONEST]
