"""The same call, on a portable op and on PyTorch's own function of that name."""

import ast
from collections import ChainMap
from pathlib import Path

import numpy as np
import pytest
from in_process import benchmark
from isolated import isolated, outcome

from benchfw._core.ops import GROUPS
from benchfw.engines._numpy.ops import NumPyOps, ReferenceOps

#: Inputs are written `r(2, 3)` if normal and `i(5, 2, 3)` if integers below 5. `positive(3)` are
#: floats without a gradient, and `padded` makes some labels -100. A pair is our call and PyTorch's,
#: where a released op has other arguments.
CALLS = [
    "masked_fill(r(3, 4), i(2, 4) > 0, -2.5)",
    "masked_fill(i(9, 3, 4), i(2, 3, 1) > 0, 7)",
    "round(r(9) * 3), round(r(9), decimals=2), round(r(9) * 99, decimals=-1)",
    "round(floor(r(20) * 4) / 2), ceil(r(9) * 3), trunc(r(9) * 3)",
    "expm1(r(5) * 1e-12) * 1e12, log1p(r(5) * 1e-12) * 1e12",
    "leaky_relu(r(9)), leaky_relu(r(9), negative_slope=1.7), elu(r(9)), elu(r(9), alpha=0.3)",
    "gelu(r(9)), gelu(r(9) * 3, approximate='tanh')",
    "dropout(r(5), 0.0), dropout(r(5), p=1.0), dropout(r(5), training=False)",
    "amin(r(3, 4)), amin(r(2, 3, 4), dim=(0, -1), keepdim=True)",
    "argmin(r(3, 4)), argmin(r(3, 4), keepdim=True), argmin(r(3, 4), dim=-2, keepdim=True)",
    "prod(r(2, 3)), prod(r(2, 3), dim=-1), prod(i(3, 4, 2) > 0, 1)",
    "var(r(3, 4)), var(r(3, 4), dim=0, unbiased=False), var(r(3, 4), -1, keepdim=True)",
    "var(r(2, 3, 4), (0, 2), correction=2)",
    "logsumexp(r(3, 4) + 1000, dim=-1), logsumexp(r(2, 3, 4), (0, 2), keepdim=True)",
    "cumsum(r(3, 4), dim=-1), cumsum(i(2, 3, 4) > 0, 0), cumsum(i(9, 5), 0, dtype=float64)",
    "cumprod(r(3, 4), dim=1), cumprod(masked_fill(r(9), i(3, 9) > 1, 0), 0)",
    "sort(r(3, 4)), sort(r(2, 3, 4), dim=0, descending=True).values",
    "sort(i(3, 2, 30), stable=True), sort(i(3, 30, 2), dim=0, descending=True, stable=True)",
    "argsort(r(3, 4), dim=-2), argsort(floor(r(30)), descending=True, stable=True)",
    "topk(r(3, 9), 4), topk(r(5, 2, 3), k=5, dim=0, largest=False).indices",
    "sort(topk(r(3, 9), 4, sorted=False).values).values, topk(i(99, 9), 2, largest=False).values",
    "log_softmax(r(3, 4) * 500, dim=-1), log_softmax(r(2, 3, 4), 1, dtype=float64)",
    "nll_loss(r(6, 4), i(4, 6)), nll_loss(r(6, 4), i(4, 6) - 1, ignore_index=-1, reduction='sum')",
    "nll_loss(r(2, 4, 5), i(4, 2, 5), weight=cumsum(i(3, 4), 0, dtype=float64), ignore_index=1)",
    "nll_loss(r(2, 4, 3, 2), i(4, 2, 3, 2), reduction='none')",
    "mse_loss(r(3, 4), r(3, 4)), mse_loss(r(3), r(3), reduction='none')",
    "stack([r(2, 3), r(2, 3)]), stack((r(2, 3), r(2, 3)), dim=-1)",
    "transpose(r(2, 3, 4), -1, 1), transpose(r(2, 3), 1, 1), flip(r(2, 3, 4), dims=[-1, 0])",
    "roll(r(3, 4), 5), roll(r(3, 4), shifts=-1, dims=-1), roll(r(3, 4), (1, 6), (0, 1))",
    "pad(r(2, 3), (1, 2)), pad(r(2, 5, 4), (-1, 2, -2, -1, 1, 0), value=-3.0)",
    "pad(r(1, 2, 4, 5), (2, 0, 1, 3), mode='reflect'), pad(r(2, 3, 4), (0, 6), 'replicate')",
    "pad(r(1, 2, 4, 5), (2, 0, 1, 3), 'replicate'), pad(r(1, 2, 4, 5), (0, 2, 4, 3), 'circular')",
    "[tril(r(2, 3, 5), diagonal=d) for d in (-9, -1, 0, 2, 9)], tril(i(2, 3, 3) > 0)",
    "[triu(r(2, 5, 3), diagonal=d) for d in (-9, -1, 0, 2, 9)]",
    "gather(r(3, 5), 1, i(5, 3, 7)), gather(r(3, 5), dim=0, index=i(3, 4, 2))",
    "gather(r(2, 3, 4), -1, i(4, 1, 2, 6)), gather(r(5), 0, i(5, 3))",
    "index_select(r(4, 3), 0, i(4, 6)), index_select(r(2, 3, 4), dim=-2, index=i(3, 5))",
    "index_add(r(4, 3), 0, i(4, 6), r(6, 3)), index_add(r(2, 3), -1, i(3, 5), r(2, 5), alpha=2)",
    "scatter_add(r(3, 4), 0, i(3, 5, 2), r(5, 2)), scatter_add(i(9, 4), -1, i(4, 9), i(9, 12))",
    "slice_scatter(r(5, 2), r(2, 2), start=3), slice_scatter(r(2, 5), r(2, 2), 1, -3, -1)",
    "slice_scatter(r(2, 7), r(2, 2), dim=-1, end=5, step=3), slice_scatter(r(3), r(3))",
    "one_hot(i(4, 2, 3), num_classes=5)",
    "addmm(r(4), r(2, 3), r(3, 4)), addmm(r(2, 1), r(2, 3), r(3, 4), beta=0.3, alpha=-2)",
    "einsum('ij,jk', r(2, 3), r(3, 4)), einsum('ii->', r(3, 3))",
    "einsum('...i, oi, o -> ...', r(2, 2, 3), r(4, 3), r(4))",
    "attention(r(2, 2, 3, 4), r(2, 2, 9, 4), r(2, 2, 9, 5), attn_mask=i(3, 2, 1, 1, 9) > 0)",
    "attention(r(1, 2, 3, 4), r(1, 2, 5, 4), r(1, 2, 5, 4), attn_mask=r(2, 3, 5), scale=0.7)",
    (
        "attention(r(1, 6, 3, 4), r(1, 2, 5, 4), r(1, 2, 5, 3), True, enable_gqa=True)",
        "attention(r(1, 6, 3, 4), r(1, 2, 5, 4), r(1, 2, 5, 3), is_causal=True, enable_gqa=True)",
    ),
    (
        "attention(r(1, 1, 4, 2), r(1, 1, 4, 2), r(1, 1, 4, 2), True, triu(i(1, 4, 4) == 0, -1))",
        "attention(r(1, 1, 4, 2), r(1, 1, 4, 2), r(1, 1, 4, 2), tril(triu(i(1, 4, 4) == 0, -1)))",
    ),
    "fft(r(2, 5)), fft(r(6, 2), n=4, dim=0, norm='ortho'), fft(rfft(r(2, 7)), 9, norm='forward')",
    "abs(rfft(r(2, 7)) + 1j), abs(rfft(r(7, 2), n=4, dim=0) + 1j), abs(fft(rfft(r(6))) + 1j)",
    "conv1d(r(2, 4, 9), r(4, 1, 4), r(4), padding=3, groups=4)",
    "conv1d(r(1, 2, 12), r(2, 1, 3), stride=3, padding=1, dilation=2, groups=2)",
    "conv1d(r(1, 2, 9), r(4, 1, 3), stride=2, dilation=2, groups=2)",
    "conv1d(r(1, 2, 9), r(3, 2, 4), padding='same', dilation=(3,))",
    "conv2d(r(1, 4, 7, 8), r(6, 2, 2, 3), r(6), (2, 1), (0, 2), dilation=(1, 2), groups=2)",
    "conv2d(r(1, 2, 7, 9), r(4, 1, 2, 3), stride=(2, 4), padding=1, groups=2)",
    "conv2d(r(1, 2, 7, 9), r(2, 1, 2, 3), dilation=2, padding='same', groups=2)",
    "conv2d(r(1, 2, 5, 5), r(2, 2, 2, 3), padding='valid')",
    "conv3d(r(1, 2, 4, 5, 6), r(3, 2, 2, 3, 2), r(3), stride=(1, 2, 3), padding=1)",
    "conv3d(r(1, 2, 4, 5, 6), r(2, 1, 2, 2, 2), padding='same', dilation=2, groups=2)",
    "conv3d(r(1, 1, 6, 6, 6), r(2, 1, 2, 2, 2), dilation=(1, 2, 3))",
    "conv_transpose1d(r(2, 2, 5), r(2, 3, 4), r(3), stride=3, padding=1, output_padding=2)",
    "conv_transpose1d(r(1, 2, 5), r(2, 1, 2), padding=3, output_padding=1, dilation=4)",
    "conv_transpose2d(r(1, 4, 3, 4), r(4, 3, 3, 2), r(6), (2, 3), (1, 2), (1, 0), groups=2)",
    "conv_transpose2d(r(1, 2, 3, 4), r(2, 2, 2, 3), stride=(1, 2), dilation=(2, 1), groups=2)",
    "max_pool2d(r(1, 2, 7, 8) - 9, 3, 2, padding=1)",
    "max_pool2d(r(1, 2, 7, 8), (2, 4), (1, 3), padding=(0, 2))",
    "avg_pool2d(r(1, 2, 7, 8), 3, 2, padding=1), avg_pool2d(r(1, 2, 7, 8), (2, 4), (1, 3))",
    "[adaptive_avg_pool2d(r(2, 2, 6, 8), n) for n in (1, (3, 2), 5, (None, 3), (7, 9))]",
    "[interpolate(r(1, 2, 4, 6), size=n) for n in (12, (3, 4), (7, 13))]",
    "[interpolate(r(1, 2, 5, 6), scale_factor=n) for n in (2, 1.7, (0.5, 3.0))]",
    "[interpolate(r(1, 2, 4, 6), n, mode='bilinear') for n in (12, (3, 2), (7, 1))]",
    "[interpolate(r(1, 2, 5, 6), None, n, 'bilinear') for n in (2, 1.7, (0.5, 3.0))]",
    "[interpolate(r(1, 2, 4, 6), n, mode='bilinear', align_corners=True) for n in (9, (1, 4))]",
    # PyTorch's names and orders, where the declared ones differ.
    "add(r(3), r(3), alpha=2), sub(r(3), r(2, 1), alpha=0.5), cat(tensors=[r(2), r(3)], dim=0)",
    "softplus(r(9), 2, 1), softplus(r(9), beta=0.5), softplus(r(9), threshold=0.3)",
    "leaky_relu(r(4) + 0, 0.2, True), elu(r(4) + 0, inplace=True), silu(r(4) + 0, inplace=True)",
    "dropout(r(4) + 0, 0.5, False, True), embedding(i(3, 4), weight=r(3, 2))",
    "sum(r(2, 3), dim=0), mean(r(2, 3), dim=(1,), keepdim=True), amax(r(2, 3), dim=-1)",
    "sum(i(9, 2, 3), 1, dtype=float64), mean(i(9, 2, 3), dtype=float64)",
    "argmax(r(3, 4), 1, True), argmax(r(3, 4), keepdim=True)",
    "cross_entropy(r(6, 4), i(4, 6), reduction='none'), cross_entropy(r(2, 4, 3), i(4, 2, 3))",
    "cross_entropy(r(9, 4), padded(i(4, 9)), ignore_index=-100, reduction='sum')",
    "cross_entropy(r(9, 4), padded(i(4, 9)), positive(4))",
    "cross_entropy(r(2, 4, 3, 2), i(4, 2, 3, 2), weight=positive(4), ignore_index=1)",
    "layer_norm(r(2, 3), normalized_shape=(3,), weight=r(3)), group_norm(r(2, 4, 3), num_groups=2)",
    "rms_norm(r(4, 8), (8,), r(8), eps=1e-6), rms_norm(r(2, 3, 4), [3, 4], r(3, 4), 0.5)",
    "rms_norm(r(2, 3), r(2, 3).shape[-1:], weight=r(3)), rms_norm(r(3) / 1e8, (3,), None, None)",
    "rms_norm(r(2, 3) / 1e8, normalized_shape=(2, 3)), rms_norm(r(2, 3), (3,), None, 0.5)",
    "batch_norm(r(4, 3), positive(3), positive(3), r(3), r(3), False, 0.1, 0.5)",
    "batch_norm(r(4, 3), None, None, r(3), r(3), training=True, momentum=0.2, eps=0.5)",
    "batch_norm(r(4, 3), None, None, None, r(3), True)",
    "batch_norm(r(4, 3), running_mean=positive(3), running_var=positive(3), bias=r(3))",
    "instance_norm(r(2, 3, 4), None, None, r(3), r(3), True, 0.1, 0.5)",
    "instance_norm(r(2, 3, 4), None, None, weight=r(3), eps=0.5)",
    "instance_norm(r(2, 3, 4), positive(3), positive(3), None, r(3))",
    "instance_norm(r(2, 3, 4), positive(3), positive(3), weight=r(3))",
    "instance_norm(r(2, 3, 4), positive(3), positive(3), use_input_stats=True)",
    "conv2d(r(1, 4, 5, 5), r(2, 2, 2, 2), None, 1, 0, 3, 2)",
    "conv2d(r(1, 4, 5, 5), r(2, 2, 2, 2), None, 1, 0, 3, groups=2)",
    "[conv2d(r(1, 2, 5, 5), r(2, 2, 2, 2), None, 1, 0, d) for d in (1, 2, (1, 2))]",
    "max_pool2d(r(1, 2, 7, 8), 3, 2, 1), max_pool2d(r(1, 2, 7, 8), 3, None, (1, 0), 1, False)",
    "avg_pool2d(r(1, 2, 7, 8), 3, 2, 1, False, True), avg_pool2d(r(1, 2, 7, 8), 2, stride=None)",
    "attention(r(1, 2, 3, 4), r(1, 2, 3, 4), r(1, 2, 3, 4), r(3, 3), 0.0, False, scale=0.7)",
    "attention(r(1, 2, 3, 4), r(1, 2, 3, 4), r(1, 2, 3, 4), None, 0.0, True)",
    "attention(r(1, 2, 3, 4), r(1, 2, 3, 4), r(1, 2, 3, 4), None, dropout_p=0, is_causal=True)",
    # The declared ones keep their meaning.
    ("sum(r(2, 3), dims=0), cat(xs=[r(2)])", "sum(r(2, 3), 0), cat([r(2)])"),
    ("embedding(index=i(3, 4), table=r(3, 2))", "embedding(i(3, 4), r(3, 2))"),
    ("rms_norm(r(2, 3) / 99)", "rms_norm(r(2, 3) / 99, (3,), None, 1e-5)"),
    ("rms_norm(r(2, 3), r(3), 0.5)", "rms_norm(r(2, 3), (3,), r(3), 0.5)"),
    ("rms_norm(r(2, 3), None, 0.5)", "rms_norm(r(2, 3), (3,), None, 0.5)"),
    ("rms_norm(x=r(2, 3), weight=r(3), eps=0.5)", "rms_norm(r(2, 3), (3,), r(3), 0.5)"),
    (
        "batch_norm(r(4, 3), None, None, True, r(3), r(3), 0.5, 'NHWC')",
        "batch_norm(r(4, 3), None, None, r(3), r(3), True, eps=0.5)",
    ),
    (
        "batch_norm(r(4, 3), mean=positive(3), var=positive(3), weight=r(3))",
        "batch_norm(r(4, 3), positive(3), positive(3), r(3))",
    ),
    (
        "instance_norm(r(2, 3, 4), r(3), r(3), 0.5), instance_norm(r(2, 3, 4), r(3), bias=r(3))",
        "instance_norm(r(2, 3, 4), None, None, r(3), r(3), eps=0.5), "
        "instance_norm(r(2, 3, 4), None, None, r(3), r(3))",
    ),
    (
        "conv2d(r(1, 4, 5, 5), r(2, 2, 2, 2), None, 1, 0, 2, dilation=3)",
        "conv2d(r(1, 4, 5, 5), r(2, 2, 2, 2), None, 1, 0, 3, 2)",
    ),
    (
        "conv2d(r(1, 4, 5, 5), r(2, 2, 2, 2), None, 1, 0, 2, 'NCHW', 3)",
        "conv2d(r(1, 4, 5, 5), r(2, 2, 2, 2), None, 1, 0, 3, 2)",
    ),
    (
        "max_pool2d(r(1, 2, 4, 4), 2), avg_pool2d(r(1, 2, 4, 4), 2, 2, 'NCHW', 1)",
        "max_pool2d(r(1, 2, 4, 4), 2, 1), avg_pool2d(r(1, 2, 4, 4), 2, 2, 1)",
    ),
    (
        "attention(r(1, 1, 3, 2), r(1, 1, 3, 2), r(1, 1, 3, 2), False, r(3, 3), 0.7, True)",
        "attention(r(1, 1, 3, 2), r(1, 1, 3, 2), r(1, 1, 3, 2), r(3, 3), scale=0.7)",
    ),
    # Where another framework's own function has other rules.
    "sum(r(2, 3), ()), sum(r(2, 3), [], True), mean(r(2, 3), ())",
    ("var(r(2, 3), ())", "var(r(2, 3))"),  # PyTorch's own gradient over () is wrong.
    "amax(r(2, 3), ()), amin(r(2, 3), ()), flip(r(2, 3), ()), roll(r(2, 3), 1, ())",
    "clamp(r(9), 1, -1), clamp(r(2, 9), r(2, 9), r(2, 9))",
    "addmm(masked_fill(r(4), i(1, 4) == 0, nan), r(2, 3), r(3, 4), beta=0, alpha=2)",
    "einsum('ij,jk->ik', r(2, 1), r(3, 4)), einsum('bij,bjk->bik', r(1, 2, 3), r(4, 3, 2))",
    "einsum('...i->i', r(2, 3, 4)), einsum('...i,...i->i', r(1, 3), r(4, 2, 3))",
    "einsum('...Kj,ja', r(2, 4, 1), r(3, 5)), einsum('i,i,i->i', r(1), r(3), r(3))",
    "einsum('...j,...j->...', r(1, 3), r(4, 2, 3)), einsum('ii,i->i', r(1, 1), r(3))",
    "[interpolate(r(1, 2, 7, 9), scale_factor=n) for n in (2.1, (1.1, 2.1))]",
    "[interpolate(r(1, 2, 7, 9), None, n, 'bilinear') for n in (2.1, (1.1, 2.1))]",
    *[
        (
            f"permute({op}(permute(r(1, 2, 4, 6), (0, 2, 3, 1)), {rest}, layout='NHWC'), "
            "(0, 3, 1, 2))",
            f"{op}(r(1, 2, 4, 6), {rest})",
        )
        for op, rest in [
            ("conv2d", "r(3, 2, 2, 2), r(3), dilation=2"),
            ("conv_transpose2d", "r(2, 3, 2, 2), r(3), 2"),
            ("max_pool2d", "3, 2, padding=1"),
            ("adaptive_avg_pool2d", "2"),
            ("adaptive_avg_pool2d", "(3, 4)"),
            ("interpolate", "(8, 7)"),
            ("interpolate", "(8, 7), mode='bilinear'"),
        ]
    ],
]
PAIRS = [(call, call) if isinstance(call, str) else call for call in CALLS]
OPS = [name for group in GROUPS.values() for name in group]


def leaves(result):
    if isinstance(result, list | tuple):
        return [leaf for item in result for leaf in leaves(item)]
    return [result]


def evaluated(text, functions, inputs):
    """`inputs(make)` gives the tensor for each `r` and `i`, in the order of their calls."""
    rng = np.random.default_rng(0)
    names = {
        "r": lambda *shape: inputs(lambda: rng.standard_normal(shape)),
        "i": lambda below, *shape: inputs(lambda: rng.integers(below, size=shape)),
        "attention": functions["scaled_dot_product_attention"],
        "positive": lambda count: functions["cumsum"](
            names["i"](3, count) + 1, 0, dtype=functions["float64"]
        ),
        "padded": lambda labels: functions["masked_fill"](labels, labels == 1, -100),
        "nan": float("nan"),
    }
    return leaves(eval(text, {**functions, **names}))


def run(text, functions, arrays):
    waiting = iter(arrays)
    return evaluated(text, functions, lambda make: next(waiting))


def methods(ops):
    return {name: getattr(ops, name) for name in OPS} | {"float64": "float64"}


def inputs_of(text):
    arrays = []
    evaluated(text, methods(ReferenceOps()), lambda make: arrays.append(make()) or arrays[-1])
    return arrays


def cotangent(y):
    return np.random.default_rng(1).standard_normal(tuple(y.shape))


def on_torch(text, arrays, functions=None):
    """The outputs, and then a gradient for each floating-point input."""
    import torch

    if functions is None:
        spaces = ChainMap(vars(torch.nn.functional), vars(torch.fft), vars(torch))
        functions = {name: spaces[name] for name in [*OPS, "float64"] if name in spaces}
    xs = [torch.tensor(x, requires_grad=x.dtype.kind == "f") for x in arrays]
    ys, sources = run(text, functions, xs), [x for x in xs if x.requires_grad]
    real = [y for y in ys if y.requires_grad and y.is_floating_point()]
    if real:
        torch.autograd.backward(real, [torch.tensor(cotangent(y)) for y in real])
    gradients = [torch.zeros_like(x) if x.grad is None else x.grad for x in sources]
    return [y.numpy(force=True) for y in [*ys, *gradients]]


def on_pt(text, arrays):
    from benchfw.engines._torch.ops import TorchOps

    return on_torch(text, arrays, methods(TorchOps()))


def on_tf(text, arrays, compiled=False):
    import tensorflow as tf

    from benchfw.engines._tensorflow.ops import TensorFlowOps

    def both(*xs):
        sources = [x for x in xs if x.dtype.is_floating]
        with tf.GradientTape() as tape:
            tape.watch(sources)
            ys = run(text, methods(TensorFlowOps()), xs)
            terms = [tf.reduce_sum(y * cotangent(y)) for y in ys if y.dtype.is_floating]
            loss = tf.add_n(terms or [tf.zeros([])])
        gradients = tape.gradient(loss, sources, unconnected_gradients="zero")
        return [*ys, *map(tf.convert_to_tensor, gradients)]

    call = tf.function(both, autograph=False, jit_compile=True) if compiled else both
    return [y.numpy() for y in call(*map(tf.constant, arrays))]


def on_jax(text, arrays):
    import jax

    from benchfw.engines._jax.ops import JaxOps
    from benchfw.engines._jax.tensors import KEYS

    def loss(*xs):
        KEYS.key = jax.random.key(0)
        ys = run(text, methods(JaxOps()), xs)
        return sum((y * cotangent(y)).sum() for y in ys if y.dtype == float) + 0.0, ys

    wanted = [index for index, x in enumerate(arrays) if x.dtype == float]
    with jax.enable_x64(True):
        if not wanted:
            return jax.jit(loss)(*arrays)[1]
        gradients, ys = jax.jit(jax.grad(loss, wanted, has_aux=True))(*arrays)
    return [*ys, *gradients]


def on_numpy(text, arrays):
    return run(text, methods(NumPyOps()), arrays)


RUNNERS = {
    "numpy": on_numpy,
    "pt": on_pt,
    "tf": on_tf,
    "tf-xla": lambda *call: on_tf(*call, compiled=True),
    "jax": on_jax,
}


def results(engine):
    def attempt(text):
        try:
            return [np.asarray(y) for y in RUNNERS[engine](text, inputs_of(text))]
        except Exception as error:
            return f"{type(error).__name__}: {error}"[:300]

    return [attempt(text) for text, _ in PAIRS]


def agree(got, want):
    if (got.shape, got.dtype) != (want.shape, want.dtype):
        return False
    return np.allclose(got, want, rtol=1e-10, atol=1e-10)


@pytest.mark.filterwarnings("ignore:Using padding='same'")
@pytest.mark.parametrize(
    "engine",
    ["numpy", "pt", "tf", *(pytest.param(e, marks=pytest.mark.full) for e in ("tf-xla", "jax"))],
)
def test_an_op_means_what_pytorch_s_function_does(engine):
    found = results(engine) if engine in ("numpy", "pt") else isolated(results, engine)
    wrong = []
    for (ours, theirs), got in zip(PAIRS, found, strict=True):
        arrays = inputs_of(ours)
        want = on_torch(theirs, arrays)
        if engine == "numpy":
            want = want[: len(want) - sum(x.dtype == float for x in arrays)]
        if isinstance(got, str):
            wrong.append(f"{ours}: {got}")
        elif off := [n for n, pair in enumerate(zip(got, want, strict=True)) if not agree(*pair)]:
            wrong.append(f"{ours}: results {off} differ")
    assert not wrong, "\n".join(wrong)


def resized_in_float32(engine):
    texts = [text for text, theirs in PAIRS if text == theirs and "interpolate" in text]
    return {t: RUNNERS[engine](t, [x.astype("float32") for x in inputs_of(t)]) for t in texts}


@pytest.mark.parametrize("engine", ["tf", pytest.param("tf-xla", marks=pytest.mark.full)])
def test_tensorflow_s_resizing_kernels_which_float64_does_not_reach(engine):
    for text, found in isolated(resized_in_float32, engine).items():
        for got, want in zip(found, on_torch(text, inputs_of(text)), strict=True):
            np.testing.assert_allclose(got, want, atol=1e-5, err_msg=text)


def forward_only(text, engine):
    """Without the gradients."""
    arrays = inputs_of(text)
    found = RUNNERS[engine](text, arrays)
    return [np.asarray(y) for y in found[: len(found) - sum(x.dtype == float for x in arrays)]]


def assert_like_pytorch(text, found):
    want = on_torch(text, inputs_of(text))
    for got, right in zip(found, want, strict=False):
        np.testing.assert_allclose(got, right, err_msg=text)
    assert found


WITH_NAN = "masked_fill(floor(r(3, 9)), i(4, 3, 9) == 0, nan)"


@pytest.mark.parametrize(
    "text",
    [
        *(f"sort({WITH_NAN}, dim={d}, descending=True, stable=True)" for d in (0, -1)),
        f"argsort({WITH_NAN}, stable=True), sort({WITH_NAN}, descending=True).values",
        *(f"topk({WITH_NAN}, {k}, largest={up}).values" for k in (0, 4, 9) for up in (True, False)),
        # PyTorch has another kernel from a height and width of 128 in all.
        *(f"interpolate(r(1, 1, 7, {n}), scale_factor=(2.1, 1))" for n in (114, 115)),
        *(f"interpolate(r(1, 1, 7, {n}), scale_factor=(1.1, 1))" for n in (121, 122)),
    ],
)
def test_numpy_gives_pytorch_s_values_where_other_engines_may_not(text):
    assert_like_pytorch(text, on_numpy(text, inputs_of(text)))


@pytest.mark.full
def test_compiled_pytorch_picks_the_same_pixels():
    cls = benchmark(lambda self: self.interpolate(self.x, scale_factor=(2.1, 1.7)))
    assert outcome("pt-compile", cls, [1, 2, 7, 9], mode="fwd") == "passed"


@pytest.mark.parametrize("engine", ["tf", pytest.param("jax", marks=pytest.mark.full)])
def test_a_sort_keeps_every_element_but_puts_nan_in_another_place(engine):
    text = f"sort({WITH_NAN}, descending=True).values"
    (got,), (want,) = isolated(forward_only, text, engine), forward_only(text, "pt")
    np.testing.assert_array_equal(np.sort(got), np.sort(want))
    assert not np.array_equal(got, want, equal_nan=True), "update docs/writing-benchmarks.md"


def test_the_reference_ignores_labels_of_minus_100_unasked():
    text = "cross_entropy(r(9, 4), padded(i(4, 9)))"
    assert_like_pytorch(text, run(text, methods(ReferenceOps()), inputs_of(text)))


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_rms_norm_s_epsilon_follows_the_case_although_the_reference_widens(dtype):
    ops, x = ReferenceOps(), np.full(4, 1e-4, dtype)
    ops.dtype = dtype
    epsilon = np.finfo(np.promote_types(dtype, "float32")).eps
    want = x.astype(float) / np.sqrt(x.astype(float) ** 2 + epsilon)
    np.testing.assert_allclose(ops.rms_norm(x.astype(float), (4,)), want)
    np.testing.assert_allclose(NumPyOps().rms_norm(x, (4,)), want, rtol=1e-3)


def test_every_op_since_the_first_release_is_among_the_calls():
    released = (Path(__file__).parents[1] / "samples" / "api-0.1.0.txt").read_text("utf-8")
    trees = (ast.parse(text) for text, _ in PAIRS)
    called = {node.id for tree in trees for node in ast.walk(tree) if isinstance(node, ast.Name)}
    assert {op for op in OPS if f"Benchmark.{op} " not in released} - called == set()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("gelu(r(2), 'tahn')", "approximate must be 'none' or 'tanh', not 'tahn'"),
        ("dropout(r(2), 1.5)", "between 0 and 1"),
        ("mse_loss(r(2), r(2), reduction='avg')", "reduction must be 'mean' or"),
        ("pad(r(2), (1, 1, 1, 1))", "two numbers for each of up to 1 dimensions"),
        ("pad(r(1, 4), (-1, 1), 'reflect')", "only mode 'constant' takes a negative pad"),
        ("one_hot(i(2, 3), -1)", "needs the number of classes"),
        ("conv2d(r(1, 1, 4, 4), r(1, 1, 2, 2), stride=(1, 1, 1))", "one number or 2"),
        ("conv1d(r(1, 1, 4), r(1, 1, 3), dilation=2)", "does not fit"),
        ("interpolate(r(1, 1, 4, 4))", "either size or scale_factor"),
        ("interpolate(r(1, 1, 4), 8)", "images of 4 dimensions, not 3"),
        ("interpolate(r(1, 1, 4, 4), 8, mode='bicubic')", "'nearest' or 'bilinear'"),
        ("attention(r(1, 3, 2, 2), r(1, 2, 2, 2), r(1, 2, 2, 2), enable_gqa=True)", "cannot share"),
        ("attention(r(2, 2), r(2, 2), r(2, 2), None, 0.1)", "dropout_p must be 0"),
        ("max_pool2d(r(1, 1, 4, 4), 2, 2, 0, 2)", "takes no dilation"),
        ("max_pool2d(r(1, 1, 4, 4), 2, ceil_mode=True)", "ceil_mode"),
        ("avg_pool2d(r(1, 1, 4, 4), 2, 2, 0, True)", "takes no ceil_mode"),
        ("avg_pool2d(r(1, 1, 4, 4), 2, 2, 1, False, False)", "count_include_pad"),
        ("instance_norm(r(1, 2, 4), r(2), r(2), use_input_stats=False)", "that is batch_norm"),
        ("rms_norm(r(2, 3), (2,))", "does not end in"),
        ("layer_norm(r(2, 3))", "normalized_shape is missing"),
        ("group_norm(r(2, 4))", "num_groups is missing"),
        ("topk(r(3), 4)", "between 0 and 3"),
    ],
)
def test_a_wrong_argument_names_its_cause(text, cause):
    with pytest.raises(ValueError, match=cause):
        inputs_of(text)
