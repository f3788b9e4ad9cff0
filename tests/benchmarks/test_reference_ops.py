"""The NumPy ops are every engine's reference, so they are held to sources of their own."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import signal, special, stats

from benchfw.engines._numpy.ops import NumPyOps, ReferenceOps

OPS = NumPyOps()


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape)


@pytest.mark.parametrize(
    ("op", "expected"),
    [
        ("erf", math.erf),
        ("sigmoid", special.expit),
        ("silu", lambda x: x * special.expit(x)),
        ("softplus", lambda x: math.log1p(math.exp(x))),
        ("gelu", lambda x: x * stats.norm.cdf(x)),
    ],
)
def test_activations(op, expected):
    x = np.array([-4.0, -0.5, 0.0, 1.0, 30.0])
    assert_allclose(getattr(OPS, op)(x), [expected(value) for value in x], atol=1e-12)


@pytest.mark.parametrize(("stride", "padding", "groups"), [(1, 0, 1), (2, 1, 2), (3, 0, 4)])
def test_conv2d_is_a_cross_correlation(stride, padding, groups):
    x, weight, bias = normal(1, 4, 7, 9), normal(8, 4 // groups, 3, 2), normal(8)
    padded = np.pad(x[0], [(0, 0), (padding, padding), (padding, padding)])
    sources = np.split(padded, groups)
    expected = [
        signal.correlate(sources[o * groups // 8], weight[o], "valid")[0, ::stride, ::stride] + b
        for o, b in enumerate(bias)
    ]
    assert_allclose(OPS.conv2d(x, weight, bias, stride, padding, groups)[0], expected)
    nhwc = OPS.conv2d(x.transpose(0, 2, 3, 1), weight, bias, stride, padding, groups, "NHWC")
    assert_allclose(nhwc[0].transpose(2, 0, 1), expected)


def test_pooling():
    x = np.array([[[[1.0, 9, 2, 0], [4, 2, 3, 7], [8, 0, 1, 1]]]])
    assert_array_equal(OPS.max_pool2d(x, 2)[0, 0], [[9, 9, 7], [8, 3, 7]])
    assert_array_equal(OPS.avg_pool2d(x, 2, 2)[0, 0], [[4, 3]])


def test_norms_standardise_the_right_axes_with_the_biased_variance():
    x, weight, bias = normal(3, 4, 5, 6) * 3 + 2, normal(4), normal(4) + 1

    def affine(y):
        return y * weight[:, None, None] + bias[:, None, None]

    batch = OPS.batch_norm(x, None, None, True, weight, bias, 0)
    assert_allclose(batch, affine(stats.zscore(x, (0, 2, 3))))
    assert_allclose(OPS.instance_norm(x, weight, bias, 0), affine(stats.zscore(x, (2, 3))))
    assert_allclose(OPS.layer_norm(x, [4, 5, 6], eps=0), stats.zscore(x, (1, 2, 3)))
    halves = np.concatenate([stats.zscore(half, (1, 2, 3)) for half in np.split(x, 2, 1)], 1)
    assert_allclose(OPS.group_norm(x, 2, weight, bias, 0), affine(halves))


def test_epsilon_is_under_the_root():
    x = np.array([[-3.0, 3.0]])
    assert_allclose(OPS.layer_norm(x, [2], eps=16), [[-0.6, 0.6]])
    assert_allclose(OPS.rms_norm(x, np.array([1.0, 2.0]), eps=16), [[-0.6, 1.2]])
    assert_allclose(OPS.batch_norm(x, np.ones(2), np.array([3.0, 15.0]), eps=1), [[-2, 0.5]])


def test_causal_attention_sees_only_earlier_keys():
    query, key, value = normal(3, 1, 1, 5, 4)
    y = OPS.scaled_dot_product_attention(query, key, value, causal=True)
    for t in range(5):
        weights = special.softmax(key[0, 0, : t + 1] @ query[0, 0, t] / 2)
        assert_allclose(y[0, 0, t], weights @ value[0, 0, : t + 1])


def test_cross_entropy_is_a_mean_and_does_not_overflow():
    logits = np.log([[0.5, 0.25, 0.25], [0.125, 0.125, 0.75]]) + 1000
    assert_allclose(OPS.cross_entropy(logits, np.array([0, 1])), 2 * math.log(2))


def test_float16_sums_do_not_stall():
    assert_array_equal(OPS.sum(np.ones((4096, 2), np.float16), 0), [4096, 4096])


def test_the_reference_stays_in_float64():
    assert ReferenceOps().cast(np.array([1 + 1e-12]), "bfloat16")[0] == 1 + 1e-12
