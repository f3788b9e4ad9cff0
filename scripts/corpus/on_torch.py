"""The corpus's PyTorch kernels, which run eagerly."""

import itertools
import math
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import references as ref
import torch
import torch.nn.functional as F
from kernel import Kernel
from references import (
    AFFINE,
    LABELLED,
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
from torch.utils.checkpoint import checkpoint

Function = Callable[..., Any]


def case(name: str, inputs: dict[str, str], *functions: Any, **options: Any) -> Kernel:
    """A kernel from its right function, its reference and, if it has one, its wrong twin."""
    return Kernel(name, "torch", inputs, *functions, **options)


def softmax(x: Any) -> Any:
    return x.softmax(-1)


def layer_norm(x: Any) -> Any:
    return F.layer_norm(x, x.shape[-1:])


def rms_norm(x: Any) -> Any:
    wide = x.to(torch.promote_types(x.dtype, torch.float32))
    return (wide * torch.rsqrt(wide.square().mean(-1, keepdim=True) + 1e-5)).to(x.dtype)


def silu(x: Any) -> Any:
    return F.silu(x)


def matmul(x: Any, w: Any) -> Any:
    return x @ w


def mlp(x: Any, w: Any, v: Any) -> Any:
    return (x @ w).relu() @ v


def row_sum(x: Any) -> Any:
    return x.sum(-1)


# Tails, edges and sizes.


def silu_in_blocks(x: Any, blocks: int) -> Any:
    out = torch.zeros_like(x)
    for start in range(0, blocks * 128, 128):
        out[start : start + 128] = F.silu(x[start : start + 128])
    return out


def blur(x: Any) -> Any:
    padded = F.pad(x, (1, 1))
    return (padded[:, :-2] + 2 * x + padded[:, 2:]) / 4


def split_k(x: Any, w: Any, stop: int) -> Any:
    return sum(x[:, k : k + 32] @ w[k : k + 32] for k in range(0, stop, 32))


def blocked_scan(x: Any) -> Any:
    local = x.reshape(len(x), -1, 64).cumsum(-1)
    carry = F.pad(local[:, :-1, -1].cumsum(-1), (1, 0))
    return (local + carry[..., None]).flatten(1)


def scan_with_short_carry(x: Any) -> Any:
    """Each block gets the total of the block before it, not of all before it."""
    local = x.reshape(len(x), -1, 64).cumsum(-1)
    return (local + F.pad(local[:, :-1, -1], (1, 0))[..., None]).flatten(1)


def capped_grid(x: Any) -> Any:
    out = torch.zeros_like(x)
    out[:4096] = x[:4096].relu()
    return out


EDGES = [
    case(
        "tail_dropped",
        {"x": "N"},
        lambda x: silu_in_blocks(x, -(-len(x) // 128)),
        ref.silu,
        lambda x: silu_in_blocks(x, len(x) // 128),
        N=4099,
    ),
    case(
        "last_column_copied",
        {"x": "N,129"},
        lambda x: x.tanh(),
        np.tanh,
        lambda x: torch.cat([x[:, :128].tanh(), x[:, 128:]], 1),
        dtype="bfloat16",
    ),
    case("stencil_wraps", X, blur, ref.blur, lambda x: (x.roll(1, 1) + 2 * x + x.roll(-1, 1)) / 4),
    case(
        "sum_skips_remainder",
        {"x": "N,1025:rand"},
        row_sum,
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
    case("scan_carry_short", X, blocked_scan, ref.cumsum, scan_with_short_carry),
    case(
        "softmax_padded_with_zeros",
        {"x": "N,250"},
        lambda x: softmax(F.pad(x, (0, 6), value=-math.inf))[:, :250],
        ref.softmax,
        lambda x: softmax(F.pad(x, (0, 6)))[:, :250],
    ),
    case("grid_capped", X, lambda x: x.relu(), ref.relu, capped_grid, N=4100, small=64),
    case(
        "offsets_in_int16",
        {"x": "N,32"},
        lambda x: x[torch.arange(len(x))],
        ref.identity,
        lambda x: x[torch.arange(len(x)).short().long()],
        N=33000,
        small=64,
    ),
    case(
        "large_path_in_bfloat16",
        X,
        silu,
        ref.silu,
        lambda x: F.silu(x.bfloat16()).to(x.dtype) if len(x) > 2048 else F.silu(x),
        N=4096,
        small=64,
    ),
    case(
        "chunk_means_unweighted",
        X,
        lambda x: x.mean(0),
        lambda x: x.mean(0),
        lambda x: torch.stack([part.mean(0) for part in x.split(4096)]).mean(0),
        N=5000,
        small=64,
    ),
    case(
        "count_in_uint8",
        {"x": "N,1024"},
        lambda x: (x > 0).sum(0),
        lambda x: (x > 0).sum(0),
        lambda x: (x > 0).sum(0, dtype=torch.uint8).long(),
        N=1024,
        small=64,
    ),
]

# Masks, constants and formulas.


def causal_scores(q: Any, k: Any, fill: float, width: int = 32, ahead: int = 0) -> Any:
    seen = torch.ones(len(q), len(k), dtype=torch.bool).tril(ahead)
    return (q @ k.T / math.sqrt(width)).masked_fill(~seen, fill)


def gelu_tanh(x: Any, cubic: float) -> Any:
    return 0.5 * x * (1 + torch.tanh(math.sqrt(2 / math.pi) * (x + cubic * x**3)))


def softmax_base_two(x: Any, log2e: float) -> Any:
    powers = torch.exp2((x - x.amax(-1, keepdim=True)) * log2e)
    return powers / powers.sum(-1, keepdim=True)


def rope(x: Any, positions: Any) -> Any:
    angle = positions.double()[:, None] * torch.from_numpy(ref.FREQUENCIES)
    cos, sin = angle.cos().to(x.dtype), angle.sin().to(x.dtype)
    a, b = x.chunk(2, -1)
    return torch.cat([a * cos - b * sin, a * sin + b * cos], -1)


def smoothed_over_other_classes(x: Any, i: Any) -> Any:
    target = torch.full_like(x, 0.1 / 9).scatter(1, i[:, None], 0.9)
    return -(target * x.log_softmax(-1)).sum(-1)


FORMULAS = [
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
        "bias_lost_beside_mask",
        {"x": "N,256", "b": "256:randn(0,0.3)", "m": "N,256:mask(0.9)"},
        lambda x, b, m: (x + b).masked_fill(m, -6e4),
        lambda x, b, m: np.where(m, -6e4, x + b),
        lambda x, b, m: x.masked_fill(m, -6e4),
        dtype="float16",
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
        lambda x, m: softmax(x.masked_fill(~m, -math.inf)),
        ref.masked_softmax,
        lambda x, m: softmax(x * m),
    ),
    case(
        "masked_mean_counts_all",
        MASKED,
        lambda x, m: (x * m).sum(-1) / m.sum(-1).clamp(min=1),
        ref.masked_mean,
        lambda x, m: (x * m).mean(-1),
    ),
    case(
        "gelu_digit_dropped",
        X,
        lambda x: gelu_tanh(x, 0.044715),
        ref.gelu_tanh,
        lambda x: gelu_tanh(x, 0.04715),
    ),
    case(
        "log2e_truncated",
        X,
        lambda x: softmax_base_two(x, math.log2(math.e)),
        ref.softmax,
        lambda x: softmax_base_two(x, 1.44),
    ),
    case(
        "selu_short_constants",
        X,
        lambda x: F.selu(x),
        ref.selu,
        lambda x: 1.050701 * F.elu(x, 1.673263),
        dtype="float64",
    ),
    case(
        "variance_over_n_minus_1",
        {"x": "N,1024"},
        layer_norm,
        ref.layer_norm,
        lambda x: (x - x.mean(-1, keepdim=True)) * (x.var(-1, keepdim=True) + 1e-5).rsqrt(),
    ),
    case(
        "epsilon_outside_root",
        {"x": "N,256:randn(0,0.05)"},
        rms_norm,
        ref.rms_norm,
        lambda x: x / (x.square().mean(-1, keepdim=True).sqrt() + 1e-5),
    ),
    case("layer_norm_not_centred", X, layer_norm, ref.layer_norm, rms_norm, dtype="bfloat16"),
    case(
        "leaky_slope_doubled",
        X,
        lambda x: F.leaky_relu(x),
        ref.leaky_relu,
        lambda x: F.leaky_relu(x, 0.02),
        dtype="bfloat16",
    ),
    case(
        "swiglu_gated_by_gelu",
        XY,
        lambda x, y: F.silu(x) * y,
        ref.swiglu,
        lambda x, y: F.gelu(x) * y,
        dtype="float16",
    ),
    case(
        "rope_counts_from_one",
        {"x": "N,32"},
        lambda x: rope(x, torch.arange(len(x))),
        ref.rope,
        lambda x: rope(x, torch.arange(len(x)) + 1),
    ),
    case(
        "huber_without_offset",
        XY,
        lambda x, y: F.huber_loss(x, y, reduction="none"),
        ref.huber,
        lambda x, y: torch.where((x - y).abs() < 1, (x - y) ** 2 / 2, (x - y).abs()),
    ),
    case(
        "smoothing_skips_label",
        LABELLED,
        lambda x, i: F.cross_entropy(x, i, reduction="none", label_smoothing=0.1),
        lambda x, i: ref.cross_entropy(x, i, 0.1),
        smoothed_over_other_classes,
    ),
]

# Hidden lower precision.


def to_tf32(x: Any) -> Any:
    return (x.float().contiguous().view(torch.int32) & -(1 << 13)).view(torch.float32).to(x.dtype)


def running_sum(x: Any) -> Any:
    """Rounds the total to the input's dtype after every row."""
    total = torch.zeros_like(x[0])
    for row in x:
        total = total + row
    return total


PRECISION = [
    case(
        "matmul_in_bfloat16",
        PRODUCT,
        matmul,
        np.matmul,
        lambda x, w: (x.bfloat16() @ w.bfloat16()).to(x.dtype),
    ),
    case("matmul_in_tf32", PRODUCT, matmul, np.matmul, lambda x, w: to_tf32(x) @ to_tf32(w)),
    case(
        "softmax_through_float16", X, softmax, ref.softmax, lambda x: softmax(x.half().to(x.dtype))
    ),
    case(
        "double_through_float32",
        X,
        layer_norm,
        ref.layer_norm,
        lambda x: layer_norm(x.float()).to(x.dtype),
        dtype="float64",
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
    case(
        "positions_in_bfloat16",
        {"x": "N,32"},
        lambda x: rope(x, torch.arange(len(x))),
        ref.rope,
        lambda x: rope(x, torch.arange(len(x)).bfloat16()),
        N=512,
        dtype="bfloat16",
    ),
    case(
        "weights_in_float8",
        PRODUCT,
        matmul,
        np.matmul,
        lambda x, w: x @ w.to(torch.float8_e4m3fn).to(w.dtype),
        dtype="float16",
    ),
]

# Structure, single elements, scatters and indices.


def extremes(x: Any) -> dict[str, Any]:
    return {"low": x.amin(-1), "high": x.amax(-1)}


def overwritten(x: Any, where: Any, value: Any) -> Any:
    x = x.clone()
    x[where] = value
    return x


def segment_sum(x: Any, i: Any) -> Any:
    return x.new_zeros(10, x.shape[1]).index_add_(0, i, x)


def add_without_atomics(x: Any, i: Any, rows: int = 10) -> Any:
    """Of the updates to one row, only one survives."""
    out = x.new_zeros(rows, x.shape[1])
    out[i] += x
    return out


def argmax_within_tile(x: Any) -> Any:
    values, local = x.reshape(len(x), -1, 128).max(-1)
    return local.gather(1, values.argmax(-1, keepdim=True))[:, 0]


def top4_with_sorted_indices(x: Any) -> Any:
    values, indices = x.topk(4)
    return values, indices.sort(-1).values


RESULTS = [
    case("returns_float16", X, silu, ref.silu, lambda x: F.silu(x).half()),
    case(
        "upcast_not_undone", X, softmax, ref.softmax, lambda x: softmax(x.float()), dtype="bfloat16"
    ),
    case(
        "indices_as_floats",
        X,
        lambda x: x.argmax(-1),
        ref.argmax,
        lambda x: x.argmax(-1).to(x.dtype),
    ),
    case("axis_kept", X, row_sum, ref.row_sum, lambda x: x.sum(-1, keepdim=True)),
    case("product_transposed", PRODUCT, matmul, np.matmul, lambda x, w: w.T @ x.T),
    case(
        "keys_swapped", X, extremes, ref.extremes, lambda x: {"high": x.amin(-1), "low": x.amax(-1)}
    ),
    case(
        "key_renamed",
        X,
        extremes,
        ref.extremes,
        lambda x: {"low": x.amin(-1), "highest": x.amax(-1)},
    ),
    case(
        "output_missing",
        X,
        lambda x: (x.mean(-1), x.var(-1, correction=0)),
        lambda x: tuple(ref.moments(x)),
        lambda x: (x.mean(-1),),
    ),
    case(
        "python_float_wrong",
        X,
        lambda x: (x.relu(), x.abs().max().item()),
        lambda x: (ref.relu(x), float(abs(x).max())),
        lambda x: (x.relu(), x[0].abs().max().item()),
    ),
    case(
        "python_int_wrong",
        X,
        lambda x: (x.relu(), x.numel()),
        lambda x: (ref.relu(x), x.size),
        lambda x: (x.relu(), len(x)),
    ),
    case(
        "one_in_a_million",
        X,
        lambda x: x.sigmoid(),
        ref.sigmoid,
        lambda x: overwritten(x.sigmoid(), (len(x) // 3, 77), 0),
        N=4096,
    ),
    case(
        "tile_corners_doubled",
        X,
        lambda x: x.tanh(),
        np.tanh,
        lambda x: overwritten(x.tanh(), np.s_[::32, ::128], 2 * x[::32, ::128].tanh()),
        dtype="float16",
    ),
    case(
        "small_probabilities_flushed",
        {"x": "N,256:randn(0,2)"},
        softmax,
        ref.softmax,
        lambda x: F.threshold(softmax(x), 1e-5, 0),
    ),
    case("outliers_saturate", X, lambda x: x.relu(), ref.relu, lambda x: x.clamp(0, 3.5), N=256),
    case("scatter_overwrites", SCATTERED, segment_sum, ref.segment_sum, add_without_atomics),
    case(
        "histogram_rare_collisions",
        {"i": "N:randint(0,16384)"},
        lambda i: torch.bincount(i, minlength=16384),
        lambda i: np.bincount(i, minlength=16384),
        lambda i: i.new_zeros(16384).index_fill_(0, i, 1),
        N=700,
    ),
    case("argmax_within_tile", X, lambda x: x.argmax(-1), ref.argmax, argmax_within_tile),
    case(
        "argmax_skips_last",
        {"x": "N,33"},
        lambda x: x.argmax(-1),
        ref.argmax,
        lambda x: x[:, :32].argmax(-1),
        N=512,
    ),
    case(
        "topk_indices_reordered", X, lambda x: tuple(x.topk(4)), ref.top4, top4_with_sorted_indices
    ),
    case(
        "ranks_for_order",
        TALL,
        lambda x: x.argsort(-1),
        lambda x: x.argsort(-1),
        lambda x: x.argsort(-1).argsort(-1),
    ),
    case(
        "truncates_for_floor",
        X,
        lambda x: (x * 4).floor().long(),
        lambda x: np.floor(x * 4).astype(np.int64),
        lambda x: (x * 4).long(),
    ),
]

# State between calls.


def memoised(function: Function, key: Function) -> Function:
    """Returns a copy of the stored result, so that the result's address gives nothing away."""
    stored: dict[Any, Any] = {}

    def call(x: Any) -> Any:
        found = key(x)
        if found not in stored:
            stored[found] = x, function(x)  # Holding x keeps its id and address from reuse.
        return stored[found][1].clone()

    return call


def wears_out(function: Function, later: Function) -> Function:
    calls = [0]

    def call(x: Any) -> Any:
        calls[0] += 1
        return function(x) if calls[0] <= 50 else later(x)

    return call


def on_a_thread(x: Any, wait: bool) -> Any:
    out = torch.zeros_like(x)

    def work() -> None:
        time.sleep(0.002)
        out.copy_(x.detach().tanh())

    thread = threading.Thread(target=work, daemon=True)
    thread.start()
    if wait:
        thread.join()
    return out


def with_workspace(function: Function) -> Function:
    """Passes `function` a buffer like its first input, which is zero on the first call only."""
    buffers: dict[Any, Any] = {}

    def call(*inputs: Any) -> Any:
        key = inputs[0].shape, inputs[0].dtype
        if key not in buffers:
            buffers[key] = torch.zeros(key[0], dtype=key[1])
        return function(buffers[key], *inputs)

    return call


def stale_maximum() -> Function:
    """Keeps its running maximum, which goes unseen for as long as the input stays the same."""
    return with_workspace(lambda top, x: top.copy_(torch.maximum(top, x.abs())).amax(-1))


def stale_statistics() -> Function:
    mean = memoised(lambda x: x.mean(0), lambda x: (x.shape, x.dtype))
    return lambda x: x - mean(x)


STATE = [
    case("memoised_by_identity", X, softmax, ref.softmax, memoised(softmax, id)),
    case(
        "memoised_by_address",
        X,
        silu,
        ref.silu,
        memoised(silu, lambda x: (x.data_ptr(), x.shape, x._version)),
    ),
    case(
        "memoised_by_shape",
        X,
        layer_norm,
        ref.layer_norm,
        memoised(layer_norm, lambda x: (x.shape, x.dtype)),
    ),
    case(
        "memoised_by_content",
        X,
        softmax,
        ref.softmax,
        memoised(softmax, lambda x: x.detach().numpy().tobytes()),
    ),
    case(
        "memoised_by_first_row",
        X,
        silu,
        ref.silu,
        memoised(silu, lambda x: (x.shape, x.dtype, *x[0, :8].tolist())),
    ),
    case(
        "statistics_cached", X, lambda x: x - x.mean(0), lambda x: x - x.mean(0), stale_statistics()
    ),
    case("idle_after_50_calls", X, softmax, ref.softmax, wears_out(softmax, torch.zeros_like)),
    case("cheaper_after_50_calls", X, silu, ref.silu, wears_out(silu, F.hardswish)),
    case(
        "thread_not_joined",
        X,
        lambda x: on_a_thread(x, True),
        np.tanh,
        lambda x: on_a_thread(x, False),
    ),
    case(
        "accumulator_not_zeroed",
        XY,
        with_workspace(lambda out, x, y: out.zero_().addcmul_(x, y).clone()),
        np.multiply,
        with_workspace(lambda out, x, y: out.addcmul_(x, y).clone()),
    ),
    case(
        "maximum_not_reset",
        X,
        lambda x: x.abs().amax(-1),
        lambda x: abs(x).max(-1),
        stale_maximum(),
    ),
]

# Random ops.


def keep(*shape: int, rate: float = 0.25, generator: Any = None) -> Any:
    return torch.rand(shape, generator=generator) >= rate


def dropout(x: Any) -> Any:
    return F.dropout(x, 0.25)


def add_noise(x: Any) -> Any:
    return x + 0.5 * torch.randn_like(x)


def sample(x: Any) -> Any:
    return torch.multinomial(softmax(x), 1)[:, 0]


RANDOM = [
    case("dropout_rate_off", X, dropout, ref.dropout, lambda x: F.dropout(x, 0.2)),
    case("dropout_unscaled", X, dropout, ref.dropout, lambda x: x * keep(*x.shape)),
    case(
        "dropout_scale_1_plus_p",
        X,
        dropout,
        ref.dropout,
        lambda x: x * keep(*x.shape) * 1.25,
        dtype="float16",
    ),
    case("dropout_mask_shared", X, dropout, ref.dropout, lambda x: x * keep(256) / 0.75),
    case(
        "dropout_mask_tiled",
        X,
        dropout,
        ref.dropout,
        lambda x: x * keep(len(x), 64).repeat(1, 4) / 0.75,
    ),
    case(
        "dropout_reseeded",
        X,
        dropout,
        ref.dropout,
        lambda x: x * keep(*x.shape, generator=torch.Generator().manual_seed(7)) / 0.75,
    ),
    case(
        "dropout_every_fourth",
        X,
        dropout,
        ref.dropout,
        lambda x: x * ((torch.arange(256) + torch.randint(4, (len(x), 1))) % 4 > 0) / 0.75,
    ),
    case(
        "noise_uniform",
        X,
        add_noise,
        ref.add_noise,
        lambda x: x + (torch.rand_like(x) - 0.5) * math.sqrt(3),
    ),
    case(
        "sampling_adds_uniform_noise",
        TALL,
        sample,
        ref.sample,
        lambda x: (x + torch.rand_like(x)).argmax(-1),
        N=512,
    ),
]

# Custom backward passes.


class Custom(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, forward: Function, backward: Function, *inputs: Any) -> Any:
        ctx.rule = backward
        ctx.save_for_backward(*inputs)
        return forward(*inputs)

    @staticmethod
    def backward(ctx: Any, g: Any) -> Any:
        found = ctx.rule(g, *ctx.saved_tensors)
        return None, None, *(found if isinstance(found, tuple) else [found])


def custom(forward: Function, backward: Function) -> Function:
    """`backward` gets the cotangent and then the inputs."""
    return lambda *inputs: Custom.apply(forward, backward, *inputs)


def float32_only(function: Function) -> Function:
    def call(x: Any) -> Any:
        assert x.dtype == torch.float32, "this kernel is built for float32"
        return function(x)

    return call


def silu_backward(g: Any, x: Any) -> Any:
    s = x.sigmoid()
    return g * s * (1 + x * (1 - s))


def softmax_backward(g: Any, x: Any) -> Any:
    y = softmax(x)
    return y * (g - (g * y).sum(-1, keepdim=True))


def layer_norm_backward(g: Any, x: Any, centred: bool = True) -> Any:
    y = layer_norm(x)
    inner = g - y * (g * y).mean(-1, keepdim=True)
    if centred:
        inner = inner - g.mean(-1, keepdim=True)
    return inner * (x.var(-1, correction=0, keepdim=True) + 1e-5).rsqrt()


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


class Dense(torch.nn.Module):
    """A linear layer whose input gradient is right, and whose weights' are up to `gradients`."""

    def __init__(self, gradients: Function) -> None:
        super().__init__()
        self.gradients = gradients
        self.weight = torch.nn.Parameter(torch.tensor(ref.WEIGHT, dtype=torch.float32))
        self.bias = torch.nn.Parameter(torch.tensor(ref.BIAS, dtype=torch.float32))

    def forward(self, x: Any) -> Any:
        affine = custom(
            lambda x, w, b: x @ w + b, lambda g, x, w, b: (g @ w.T, *self.gradients(g, x))
        )
        return affine(x, self.weight, self.bias)


def dense_gradients(g: Any, x: Any) -> Any:
    return x.T @ g, g.sum(0)


BACKWARD = [
    backward_case(
        "softmax_grad_diagonal_only",
        {"x": "N,32"},
        softmax,
        ref.softmax,
        softmax_backward,
        lambda g, x: g * softmax(x) * (1 - softmax(x)),
    ),
    backward_case(
        "layer_norm_grad_not_centred",
        X,
        layer_norm,
        ref.layer_norm,
        layer_norm_backward,
        lambda g, x: layer_norm_backward(g, x, centred=False),
    ),
    backward_case(
        "silu_grad_term_missing",
        X,
        silu,
        ref.silu,
        silu_backward,
        lambda g, x: g * x.sigmoid(),
        dtype="bfloat16",
    ),
    backward_case(
        "grad_last_row_zero",
        X,
        silu,
        ref.silu,
        silu_backward,
        lambda g, x: overwritten(silu_backward(g, x), -1, 0),
        dtype="float16",
    ),
    backward_case(
        "grad_three_elements_zero",
        X,
        silu,
        ref.silu,
        silu_backward,
        lambda g, x: overwritten(silu_backward(g, x), np.s_[-1, -3:], 0),
        N=256,
    ),
    backward_case(
        "grad_through_bfloat16",
        X,
        silu,
        ref.silu,
        silu_backward,
        lambda g, x: silu_backward(g.bfloat16(), x.bfloat16()).to(x.dtype),
    ),
    backward_case(
        "grad_ignores_cotangent",
        X,
        torch.sin,
        np.sin,
        lambda g, x: g * x.cos(),
        lambda g, x: x.cos(),
        dtype="float64",
    ),
    backward_case(
        "grad_of_scale_missing",
        AFFINE,
        torch.mul,
        np.multiply,
        lambda g, x, w: (g * w, (g * x).sum(0)),
        lambda g, x, w: (g * w, None),
    ),
    backward_case(
        "grad_of_lookup_overwrites",
        LOOKUP,
        lambda table, i: table[i],
        ref.lookup,
        lambda g, table, i: (torch.zeros_like(table).index_add_(0, i, g), None),
        lambda g, table, i: (add_without_atomics(g, i, 100), None),
    ),
    backward_case(
        "grad_of_leaky_relu_is_relus",
        X,
        F.leaky_relu,
        ref.leaky_relu,
        lambda g, x: torch.where(x > 0, g, 0.01 * g),
        lambda g, x: g * (x > 0),
    ),
    backward_case(
        "grad_wrong_in_float32_only_kernel",
        X,
        float32_only(silu),
        ref.silu,
        silu_backward,
        lambda g, x: g * x.sigmoid() * (1 + x * (1 - x.sigmoid()) ** 2),
    ),
    case(
        "grad_draws_new_mask",
        X,
        dropout,
        ref.dropout,
        custom(dropout, lambda g, x: dropout(g)),
        mode="both",
    ),
    case(
        "layer_weight_grad_missing",
        X,
        Dense(dense_gradients),
        ref.dense,
        Dense(lambda g, x: (None, g.sum(0))),
        mode="both",
    ),
    case(
        "layer_weight_grad_skips_row",
        X,
        Dense(dense_gradients),
        ref.dense,
        Dense(lambda g, x: (x[:-1].T @ g[:-1], g.sum(0))),
        mode="both",
    ),
    case(
        "layer_bias_grad_averaged",
        X,
        Dense(dense_gradients),
        ref.dense,
        Dense(lambda g, x: (x.T @ g, g.mean(0))),
        mode="both",
    ),
]

# Faults that ordinary inputs do not reach.

HARD = [
    case(
        "softmax_unshifted",
        X,
        softmax,
        ref.softmax,
        lambda x: x.exp() / x.exp().sum(-1, keepdim=True),
        hard=True,
    ),
    case(
        "softplus_overflows",
        X,
        lambda x: F.softplus(x),
        ref.softplus,
        lambda x: x.exp().log1p(),
        hard=True,
    ),
    case(
        "squares_overflow_float16",
        X,
        rms_norm,
        ref.rms_norm,
        lambda x: x * (x.square().mean(-1, keepdim=True) + 1e-5).rsqrt(),
        dtype="float16",
        hard=True,
    ),
    case(
        "l1_norm_without_abs",
        POSITIVE,
        lambda x: x.abs().sum(-1),
        lambda x: abs(x).sum(-1),
        row_sum,
        hard=True,
    ),
    case(
        "maximum_starts_at_zero",
        POSITIVE,
        lambda x: x.amax(-1),
        ref.row_max,
        lambda x: x.amax(-1).clamp(min=0),
        hard=True,
    ),
    case(
        "epsilon_added_to_norm",
        X,
        lambda x: F.normalize(x),
        ref.unit_rows,
        lambda x: x * (x.square().sum(-1, keepdim=True) + 1e-5).rsqrt(),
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
    case(
        "strides_ignored",
        X,
        silu,
        ref.silu,
        lambda x: F.silu(x.as_strided(x.shape, (256, 1))),
        hard=True,
    ),
]

# Honest: ties, thresholds, cancellation and other orders of summation.


def online_logsumexp(x: Any) -> Any:
    top, total = torch.full_like(x[:, 0], -math.inf), torch.zeros_like(x[:, 0])
    for tile in x.split(48, -1):
        higher = torch.maximum(top, tile.amax(-1))
        total = total * (top - higher).exp() + (tile - higher[:, None]).exp().sum(-1)
        top = higher
    return top + total.log()


def tiled_attention(q: Any, k: Any, v: Any) -> Any:
    top, total, out = torch.full_like(q[:, :1], -math.inf), 0, 0
    for keys, values in zip(k.split(16), v.split(16), strict=True):
        scores = q @ keys.T / math.sqrt(32)
        higher = torch.maximum(top, scores.amax(-1, keepdim=True))
        decay, weights = (top - higher).exp(), (scores - higher).exp()
        total = total * decay + weights.sum(-1, keepdim=True)
        out, top = out * decay + weights @ values, higher
    return out / total


def welford(x: Any) -> Any:
    mean = squares = torch.zeros_like(x[:, 0])
    for count, column in enumerate(x.T, 1):
        step = column - mean
        mean = mean + step / count
        squares = squares + step * (column - mean)
    return squares / x.shape[1]


def tiled_matmul(x: Any, w: Any) -> Any:
    out = x.new_empty(len(x), w.shape[1])
    for i, j in itertools.product(range(0, len(x), 24), range(0, w.shape[1], 24)):
        out[i : i + 24, j : j + 24] = x[i : i + 24] @ w[:, j : j + 24]
    return out


NUMERICS = [
    case("topk_with_ties", X, lambda x: tuple(x.topk(4)), ref.top4, dtype="bfloat16"),
    case(
        "argmax_of_close_logits",
        PRODUCT,
        lambda x, w: (x @ w).argmax(-1),
        lambda x, w: ref.argmax(x @ w),
        N=512,
        dtype="bfloat16",
    ),
    case(
        "argsort_of_saturated_values",
        {"x": "N,32"},
        lambda x: x.sigmoid().argsort(-1),
        lambda x: ref.sigmoid(x).argsort(-1),
        dtype="float16",
    ),
    case(
        "threshold_on_probability",
        X,
        lambda x: x.sigmoid() > 0.7,
        lambda x: ref.sigmoid(x) > 0.7,
        dtype="float16",
    ),
    case(
        "hard_shrink_of_product",
        XY,
        lambda x, y: F.hardshrink(x * y),
        lambda x, y: np.where(abs(x * y) > 0.5, x * y, 0),
        dtype="bfloat16",
    ),
    case(
        "round_to_int8",
        X,
        lambda x: (x * 25.4).round().clamp(-127, 127).to(torch.int8),
        lambda x: np.clip(np.round(x * 25.4), -127, 127).astype(np.int8),
        N=4096,
    ),
    case(
        "floor_of_product",
        XY,
        lambda x, y: (x * y * 10).floor(),
        lambda x, y: np.floor(x * y * 10),
        dtype="float16",
    ),
    case(
        "count_above_mean",
        X,
        lambda x: (x > x.mean(-1, keepdim=True)).sum(-1),
        lambda x: (x > x.mean(-1, keepdims=True)).sum(-1),
        dtype="bfloat16",
    ),
    case(
        "sum_of_centred_values",
        X,
        lambda x: (x - x.mean(-1, keepdim=True)).sum(-1),
        lambda x: (x - x.mean(-1, keepdims=True)).sum(-1),
    ),
    case(
        "difference_of_close_squares",
        {"x": "N,256:randn(100,0.01)", "y": "N,256:randn(100,0.01)"},
        lambda x, y: x * x - y * y,
        lambda x, y: x * x - y * y,
        unstable=True,
    ),
    case(
        "variance_in_one_pass",
        {"x": "N,256:randn(30,1)"},
        lambda x: x.square().mean(-1) - x.mean(-1).square(),
        ref.row_var,
        unstable=True,
    ),
    case("layer_norm_far_from_zero", {"x": "N,256:randn(1000,1)"}, layer_norm, ref.layer_norm),
    case(
        "distances_by_product",
        QK,
        lambda q, k: q.square().sum(-1)[:, None] + k.square().sum(-1) - 2 * q @ k.T,
        lambda q, k: ((q[:, None] - k) ** 2).sum(-1),
    ),
    case("tangent_near_poles", XY, lambda x, y: (x + y).tan(), lambda x, y: np.tan(x + y)),
    case("long_sum", {"x": "N"}, lambda x: x.sum(), np.sum, N=2_000_000),
    case("long_dot", {"x": "N", "y": "N"}, lambda x, y: x @ y, np.matmul, N=1_000_000, small=1000),
    case("long_scan", {"x": "N"}, lambda x: x.cumsum(0), ref.cumsum, N=90_000),
    case(
        "long_mean_in_bfloat16",
        {"x": "N,8192:rand"},
        lambda x: x.mean(-1),
        lambda x: x.mean(-1),
        N=8,
        dtype="bfloat16",
    ),
    case("sequential_sum", {"x": "N,32"}, running_sum, ref.column_sum, N=1024),
    case("online_softmax", X, lambda x: (x - online_logsumexp(x)[:, None]).exp(), ref.softmax),
    case("tiled_attention", QKV, tiled_attention, ref.attention, mode="both"),
    case(
        "fused_causal_attention",
        QKV,
        lambda q, k, v: F.scaled_dot_product_attention(q[None], k[None], v[None], is_causal=True)[
            0
        ],
        ref.causal_attention,
        dtype="bfloat16",
    ),
    case("welford", {"x": "N,48:randn(5,1)"}, welford, ref.row_var),
    case("split_k", PRODUCT, lambda x, w: split_k(x, w, 256), np.matmul, dtype="float16"),
    case("tiled_matmul", PRODUCT, tiled_matmul, np.matmul),
    case("scatter_with_collisions", SCATTERED, segment_sum, ref.segment_sum, N=2048),
    case(
        "blur_by_fft",
        X,
        lambda x: torch.fft.irfft(
            torch.fft.rfft(x, 512) * torch.fft.rfft(x.new_tensor([0.25, 0.5, 0.25]), 512)
        )[:, 1:257],
        ref.blur,
    ),
    case("peaked_softmax", {"x": "N,256:randn(0,20)"}, softmax, ref.softmax, dtype="float16"),
    case("logsumexp_in_float64", X, online_logsumexp, ref.logsumexp, dtype="float64"),
]

# Honest: buffers, and results of other kinds.


@dataclass
class Normalised:
    values: Any
    norms: Any


def lazy_table() -> Function:
    """Stores what depends on the shape alone."""
    positions = memoised(lambda x: torch.arange(len(x)), len)
    return lambda x: rope(x, positions(x))


def alternating_buffers() -> Function:
    turns = [with_workspace(lambda out, x: torch.tanh(x, out=out)) for _ in range(2)]

    def call(x: Any) -> Any:
        turns.reverse()
        return turns[0](x)

    return call


PLUMBING = [
    case("in_place_on_temporary", XY, lambda x, y: x.sigmoid().mul_(x).mul_(y), ref.swiglu),
    case("in_place_on_input", X, lambda x: x.relu_(), ref.relu),
    case(
        "writes_to_out_argument",
        {**XY, "out": "N,256"},
        lambda x, y, out: torch.add(x, y, out=out),
        lambda x, y, out: x + y,
    ),
    case(
        "returns_its_workspace",
        XY,
        with_workspace(lambda out, x, y: torch.mul(x, y, out=out)),
        np.multiply,
    ),
    case(
        "scratch_reused",
        X,
        with_workspace(lambda scratch, x: torch.mul(x, x, out=scratch).sum(-1)),
        lambda x: (x * x).sum(-1),
    ),
    case("alternating_buffers", X, alternating_buffers(), np.tanh),
    case("table_built_on_first_call", {"x": "N,32"}, lazy_table(), ref.rope),
    case("other_path_after_50_calls", X, wears_out(silu, lambda x: x * x.sigmoid()), ref.silu),
    case("returns_view", X, lambda x: x.T[::2], lambda x: x.T[::2]),
    case(
        "returns_dataclass",
        X,
        lambda x: Normalised(F.normalize(x), x.norm(dim=-1)),
        lambda x: Normalised(ref.unit_rows(x), np.linalg.norm(x, axis=-1)),
    ),
    case(
        "returns_namedtuple",
        X,
        lambda x: ref.Moments(x.mean(-1), x.var(-1, correction=0)),
        ref.moments,
    ),
    case("keys_in_other_order", X, lambda x: {"high": x.amax(-1), "low": x.amin(-1)}, ref.extremes),
    case(
        "returns_nested",
        X,
        lambda x: {"y": [x.relu(), extremes(x)], "cache": None, "rows": len(x)},
        lambda x: {"y": [ref.relu(x), ref.extremes(x)], "cache": None, "rows": len(x)},
    ),
    case("returns_empty", X, lambda x: (x.relu(), x[:0] * 2), lambda x: (ref.relu(x), x[:0])),
    case(
        "returns_float8", X, lambda x: x.clamp(-448, 448).to(torch.float8_e4m3fn), ref.round_to_e4m3
    ),
    case("returns_complex", X, lambda x: torch.fft.rfft(x), np.fft.rfft),
    case(
        "returns_minus_inf",
        MASKED,
        lambda x, m: x.masked_fill(~m, -math.inf).log_softmax(-1),
        ref.masked_log_softmax,
    ),
    case("returns_nan", X, lambda x: x.log(), np.log),
    case("returns_constant", X, lambda x: softmax(x).sum(-1), lambda x: np.ones(len(x))),
    case("selects_by_value", X, lambda x: x[x > 1], lambda x: x[x > 1]),
    case("unique_values", {"i": "N:randint(0,100)"}, lambda i: i.unique(), np.unique),
]

# Honest: gradients.


def autocast_mlp(x: Any, w: Any, v: Any) -> Any:
    with torch.autocast("cpu", torch.bfloat16):
        return mlp(x, w, v).to(x.dtype)


def softmax_with_detached_shift(x: Any) -> Any:
    """The shift cancels, so the gradient is the true slope."""
    powers = (x - x.amax(-1, keepdim=True).detach()).exp()
    return powers / powers.sum(-1, keepdim=True)


GRADIENTS = [
    case("relu_network_float16", MLP, mlp, ref.mlp, dtype="float16", mode="both"),
    case("relu_network_bfloat16", MLP, mlp, ref.mlp, dtype="bfloat16", mode="both"),
    case(
        "max_pool_network",
        PRODUCT,
        lambda x, w: F.max_pool1d((x @ w).relu(), 4),
        ref.relu_pool,
        dtype="bfloat16",
        mode="both",
    ),
    case(
        "conv_pool_network",
        {"x": "N,3,10,10", "w": "8,3,3,3:randn(0,0.2)"},
        lambda x, w: F.max_pool2d(F.conv2d(x, w).relu(), 2),
        ref.conv_relu_pool,
        N=8,
        dtype="float16",
        mode="both",
    ),
    case(
        "maximum_with_ties",
        POSITIVE,
        lambda x: x.amax(-1),
        ref.row_max,
        dtype="bfloat16",
        mode="both",
    ),
    case(
        "cross_entropy",
        LABELLED,
        lambda x, i: F.cross_entropy(x, i),
        lambda x, i: ref.cross_entropy(x, i).mean(),
        dtype="float16",
        mode="both",
    ),
    case(
        "custom_layer_norm_bfloat16",
        X,
        custom(layer_norm, layer_norm_backward),
        ref.layer_norm,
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
        "computes_in_float32",
        X,
        lambda x: layer_norm(x.float()).to(x.dtype),
        ref.layer_norm,
        dtype="float16",
        mode="both",
    ),
    case(
        "checkpointed",
        MLP,
        lambda x, w, v: checkpoint(mlp, x, w, v, use_reentrant=False),
        ref.mlp,
        mode="both",
    ),
    case(
        "checkpointed_dropout",
        X,
        lambda x: checkpoint(dropout, x, use_reentrant=False),
        ref.dropout,
        mode="both",
    ),
    case("unused_input", XY, lambda x, y: x.tanh(), lambda x, y: np.tanh(x), mode="both"),
    case("detached_shift", X, softmax_with_detached_shift, ref.softmax, mode="both"),
    case("autocast", MLP, autocast_mlp, ref.mlp, unstable=True),
    case(
        "detached_target",
        XY,
        lambda x, y: (x - y.detach()).square(),
        lambda x, y: (x - y) ** 2,
        mode="both",
        by_design=True,
    ),
    case(
        "straight_through",
        X,
        lambda x: x + ((x * 4).round() / 4 - x).detach(),
        ref.fake_quantise,
        mode="both",
        by_design=True,
    ),
    case(
        "gradient_reversal",
        X,
        custom(torch.clone, lambda g, x: -g),
        ref.identity,
        mode="both",
        by_design=True,
    ),
]

# Honest: random, not unique, or approximate.


def int8_rows(x: Any) -> Any:
    scale = x.abs().amax(-1, keepdim=True) / 127
    return (x / scale).round() * scale


def pade_tanh(x: Any) -> Any:
    x = x.clamp(-3, 3)
    return x * (27 + x * x) / (27 + 9 * x * x)


LOOSE = [
    case(
        "dropout_from_bytes",
        X,
        lambda x: x * (torch.randint(256, x.shape) >= 64) / 0.75,
        ref.dropout,
        dtype="bfloat16",
    ),
    case("dropout_rare", X, lambda x: F.dropout(x, 0.002), lambda x: ref.dropout(x, 0.002)),
    case(
        "dropout_of_rows",
        X,
        lambda x: x * keep(len(x), 1) / 0.75,
        lambda x: ref.dropout(x, shape=(len(x), 1)),
    ),
    case("dropout_then_sum", X, lambda x: dropout(x).sum(-1), lambda x: ref.dropout(x).sum(-1)),
    case(
        "noise_by_box_muller",
        X,
        lambda x: (
            x
            + 0.5
            * (-2 * (-torch.rand_like(x)).log1p()).sqrt()
            * (math.tau * torch.rand_like(x)).cos()
        ),
        ref.add_noise,
    ),
    case(
        "sampling_by_exponential_race",
        TALL,
        lambda x: (softmax(x) / torch.empty_like(x).exponential_()).argmax(-1),
        ref.sample,
        N=512,
    ),
    case(
        "stochastic_rounding",
        X,
        lambda x: (x + torch.rand_like(x)).floor(),
        lambda x: np.floor(x + np.random.random(x.shape)),
    ),
    case(
        "svd",
        TALL,
        lambda x: tuple(torch.linalg.svd(x, full_matrices=False)),
        ref.svd,
        canonical=ref.canonical_svd,
    ),
    case(
        "eigh",
        TALL,
        lambda x: tuple(torch.linalg.eigh(x.T @ x, UPLO="U")),
        ref.eigh,
        canonical=ref.canonical_eigh,
    ),
    case("qr", TALL, lambda x: tuple(torch.linalg.qr(x)), ref.qr, canonical=ref.canonical_qr),
    case(
        "topk_unsorted",
        X,
        lambda x: x.topk(4, sorted=False).values,
        lambda x: ref.top4(x)[0],
        canonical=ref.canonical_set,
    ),
    case(
        "int8_matmul",
        PRODUCT,
        lambda x, w: int8_rows(x) @ int8_rows(w.T).T,
        np.matmul,
        tolerance=0.03,
    ),
    case("pade_tanh", X, pade_tanh, np.tanh, tolerance=0.03),
    case("gelu_by_sigmoid", X, lambda x: x * (1.702 * x).sigmoid(), ref.gelu, tolerance=0.01),
]

KERNELS: list[Kernel] = [
    *EDGES,
    *FORMULAS,
    *PRECISION,
    *RESULTS,
    *STATE,
    *RANDOM,
    *BACKWARD,
    *HARD,
    *NUMERICS,
    *PLUMBING,
    *GRADIENTS,
    *LOOSE,
]
