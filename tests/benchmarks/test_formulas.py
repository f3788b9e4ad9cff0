"""Every engine and the reference run the same `forward`, so only this shows a wrong formula."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from scipy import ndimage, signal, special, stats

import benchfw.benchmarks  # noqa: F401
from benchfw._core.ops import Ops
from benchfw._core.specs import Distribution
from benchfw.benchmark import _REGISTRY
from benchfw.engines._numpy.ops import ReferenceOps

BENCHMARKS = _REGISTRY.built_in
FUSABLE = [n for n, cls in BENCHMARKS.items() if any("fused" in c for c in cls.default_configs())]
PAIRS = {
    "mul": np.multiply,
    "add": np.add,
    "sub": np.subtract,
    "div": lambda a, b: a / (b + 0.0001),
    "pow": np.power,
    "max": np.maximum,
    "min": np.minimum,
    "erf": lambda a, b: special.erf(a) + special.erf(b),
    "exp": lambda a, b: np.exp(a) + np.exp(b),
    "sin": lambda a, b: np.sin(a) + np.sin(b),
    "cos": lambda a, b: np.cos(a) + np.cos(b),
}


def values(spec, rng):
    base = {
        Distribution.UNIFORM: lambda: rng.random(spec.shape),
        Distribution.NORMAL: lambda: rng.standard_normal(spec.shape),
        Distribution.INTEGERS: lambda: rng.integers(spec.parameter, size=spec.shape),
        Distribution.MASK: lambda: rng.random(spec.shape) < spec.parameter,
        Distribution.GIVEN: spec.data,
    }[spec.distribution]()
    return base * spec.scale + spec.shift if spec.is_float else base


def run(name, config=None, ops=ReferenceOps):
    """The benchmark's inputs and its result, at `config` or at its small config."""
    cls = type(name, (BENCHMARKS[name], ops), {})
    config = config or cls("fwd", "cpu", "float64", *cls.default_configs()[0]).small_config()
    benchmark, rng = cls("fwd", "cpu", "float64", *config), np.random.default_rng(0)
    inputs = [values(spec, rng) for spec in benchmark.inputs]
    return inputs, benchmark.forward(*inputs)


def lstm(x, hx, cx, b_ih, b_hh):
    i, f, g, o = (x + hx + b_ih + b_hh).reshape(len(x), 4, -1).swapaxes(0, 1)
    cy = special.expit(f) * cx + special.expit(i) * np.tanh(g)
    return special.expit(o) * np.tanh(cy), cy


def rope(x, *_):
    length, half = x.shape[2], x.shape[3] // 2
    angles = np.arange(length)[:, None] / 500_000 ** (np.arange(half) / half)
    turned = (x[..., :half] + 1j * x[..., half:]) * np.exp(1j * angles)
    return np.concatenate([turned.real, turned.imag], -1)


def bahdanau(q, k, bias, v):
    return [[[np.tanh(s + t + bias) @ v for t in k[b]] for s in q[b]] for b in range(len(q))]


def batch_norm(x, scale, bias):
    return (x - x.mean((0, 1, 2))) / np.sqrt(x.var((0, 1, 2)) + 0.001) * scale + bias


def windows(x):
    return np.lib.stride_tricks.sliding_window_view(x, (3, 3), (2, 3))


def depthwise(x, weight, bias):
    twice = windows(x).repeat(2, 1)
    return np.einsum("nchwij,cij->nchw", twice, weight[:, 0]) + bias[:, None, None]


def causal_conv(x, weight, bias):
    filters = zip(x.swapaxes(0, 1), weight[:, 0], bias, strict=True)
    y = np.stack([signal.lfilter(w[::-1], 1, rows) + b for rows, w, b in filters], 1)
    return y * special.expit(y)


def bilinear(x):
    return ndimage.zoom(x, (1, 1, 4, 4), order=1, mode="nearest", grid_mode=True)


FORMULAS = {
    "simple_element": lambda x: x + 0.003,
    "simple_dynamic_element": lambda x: x + 0.003,
    "reduce_row": lambda x: np.einsum("mnk->m", x + 0.001),
    "reduce_mid": lambda x: np.einsum("mnk->n", x + 0.001),
    "reduce_col": lambda x: np.einsum("mnk->k", x + 0.001),
    "reduce_full": np.sum,
    "reduce2d_inner": lambda x: np.einsum("mn->m", x + 0.001),
    "reduce2d_outer": lambda x: np.einsum("mn->n", x + 0.001),
    "reduce2d_dynamic_inner": lambda x: np.einsum("mn->m", x + 0.001),
    "reduce2d_dynamic_outer": lambda x: np.einsum("mn->n", x + 0.001),
    "softmax": lambda x: special.softmax(x, 1),
    "concat2d2input": lambda a, b: np.hstack([a, b]) + 0.00001,
    "concatGraphOpt": lambda a, b: (np.hstack([a, b]) + 0.00001).clip(0),
    "concat_many": lambda *xs: np.vstack(xs),
    "conv": lambda x, w, b: np.einsum("nchwij,ocij->nohw", windows(x), w) + b[:, None, None],
    "depthwise_conv": depthwise,
    "maxpool": lambda x: windows(x).max((4, 5)),
    "avgpool": lambda x: windows(x).mean((4, 5)),
    "batch_matmul": lambda x, y: np.einsum("bmn,bnk->bmk", x, y),
    "attention": bahdanau,
    "rnn_eltwise": lstm,
    "dynamic_lstm": lstm,
    "swish": lambda x: np.select([x < -3, x > 3], [0, x], x * (x + 3) / 6),
    "batchnorm_train": batch_norm,
    "gelu": lambda x: x * stats.norm.cdf(x),
    "swiglu": lambda gate, up: gate * special.expit(gate) * up,
    "rope": rope,
    "embedding": lambda index, table: [table[i] for i in index],
    "linear": lambda x, w, b: np.einsum("ti,oi->to", x, w) + b,
    "transpose": np.transpose,
    "copy": lambda x: x,
    "log_softmax": lambda x: special.log_softmax(x, 1),
    "causal_conv1d": causal_conv,
    "decay_scan": lambda x: np.cumprod(np.exp(x), 2),
    "upsample_bilinear": bilinear,
}


@pytest.mark.parametrize("name", FORMULAS)
def test_forward_is_the_formula(name):
    inputs, result = run(name)
    assert_allclose(result, FORMULAS[name](*inputs), rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize(("op", "pair"), PAIRS.items())
def test_the_four_operand_formulas(op, pair):
    for family in ("element", "broadcast"):
        (d1, d2, d3, d4), result = run(f"{family}_split_{op}")
        assert_allclose(result, pair(d1, d2) + pair(d3, d4))
    (d1,), result = run(f"element_shared_{op}")
    assert_allclose(result, pair(d1, d1 + 0.001) + pair(d1 + 0.002, d1 + 0.003))
    (d1, d2, d4), result = run(f"broadcast_shared_{op}")
    assert_allclose(result, pair(d1, d2) + pair(d1 + 0.001, d4))


@pytest.mark.parametrize("name", ["element_split", "element_shared", "broadcast_shared"])
def test_rand_like_sums_four_independent_draws(name):
    _, result = run(f"{name}_rand_like")
    assert (result.mean(), result.var()) == pytest.approx((2, 4 / 12), rel=0.25)


@pytest.mark.parametrize(
    ("name", "config", "shapes"),
    [
        ("broadcast_row", [2, 3, 4], [(2, 3, 1), (2, 1, 4)]),
        ("broadcast_mid", [2, 3, 4], [(2, 3, 1), (1, 3, 4)]),
        ("broadcast_col", [2, 3, 4], [(2, 1, 4), (1, 3, 4)]),
        ("broadcast_3args", [2, 3, 4, 5], [(2, 3), (4, 2, 1), (5, 4, 1, 1)]),
        ("broadcast_split_add", [2, 3, 4], [(2, 3), (4, 1, 3), (2, 3), (4, 2, 1)]),
    ],
)
def test_broadcast_operands(name, config, shapes):
    inputs, result = run(name, config)
    assert [x.shape for x in inputs] == shapes
    assert_allclose(result, sum(inputs))


@pytest.mark.parametrize("name", FUSABLE)
def test_a_composition_computes_what_the_fused_op_does(name):
    cls = BENCHMARKS[name]
    for config in cls.default_configs():
        if "fused" in config:
            fused = cls("fwd", "cpu", "float64", *config).small_config()
            composed = ["composed" if value == "fused" else value for value in fused]
            assert_allclose(run(name, composed)[1], run(name, fused)[1], atol=1e-12)


@pytest.mark.parametrize("name", ["conv", "depthwise_conv", "maxpool", "avgpool"])
def test_nhwc_puts_the_channels_last(name):
    config = [3, 2, 4, 7, 9] + [4] * ("conv" in name)
    (x, *_), result = run(name, [*config, "NHWC"])
    assert (x.shape, result.shape) == ((2, 7, 9, 4), (2, 5, 7, 4))


def test_a_token_goes_to_the_experts_with_the_highest_scores():
    (x, gate), (weights, chosen, load) = run("moe_routing")
    scores = x @ gate.T
    assert_allclose(chosen, np.argsort(-scores)[:, :2])
    assert_allclose(weights, special.softmax(-np.sort(-scores)[:, :2], 1))
    assert_allclose(load, np.bincount(chosen.ravel(), minlength=len(gate)))


def test_decoding_writes_the_cache_and_attends_up_to_the_new_token():
    (query, key, value, keys, values, _), result = run("gqa_decode", [1, 4, 2, 8, 9])
    keys[:, :, 6:7], values[:, :, 6:7] = key, value
    assert_allclose(result[1:], [keys, values])
    for head in range(4):
        weights = special.softmax(keys[0, head // 2, :7] @ query[0, head, 0] / 3)
        assert_allclose(result[0][0, head, 0], weights @ values[0, head // 2, :7])


def test_the_adam_step_is_pytorch_s_tenth():
    inputs, result = run("adam_step")
    weight, gradient, mean, square = map(torch.tensor, inputs)
    weight.grad, optimizer = gradient, torch.optim.Adam([weight])
    optimizer.state[weight] = {"step": torch.tensor(9.0), "exp_avg": mean, "exp_avg_sq": square}
    optimizer.step()
    assert_allclose(result, [y.numpy() for y in (weight, mean, square)], atol=1e-12)


def test_swish_inputs_reach_every_piece():
    (x,), _ = run("swish")
    assert min(np.histogram(x, [-np.inf, -3, 3, np.inf])[0]) > x.size / 10


def test_conformance_calls_every_op():
    called = set()

    class Recording(ReferenceOps):
        def __getattribute__(self, name):
            called.add(name)
            return super().__getattribute__(name)

    for name, cls in BENCHMARKS.items():
        for config in cls.default_configs() if cls.family == "conformance" else ():
            run(name, config, Recording)
    assert {name for name in vars(Ops) if name[0] != "_"} <= called
