"""What the corpus's kernels should compute, in NumPy and SciPy, and the inputs that they share."""

from typing import Any, NamedTuple

import numpy as np
from scipy import special

X = {"x": "N,256"}
XY = {"x": "N,256", "y": "N,256"}
POSITIVE = {"x": "N,256:rand"}
MASKED = {"x": "N,256", "m": "N,256:mask(0.8)"}
PRODUCT = {"x": "N,256", "w": "256,64:randn(0,0.1)"}
MLP = {"x": "N,64", "w": "64,96:randn(0,0.12)", "v": "96,16:randn(0,0.1)"}
QK = {"q": "N,32", "k": "N,32"}
QKV = {"q": "N,32", "k": "N,32", "v": "N,32"}
LABELLED = {"x": "N,10", "i": "N:randint(0,10)"}
SCATTERED = {"x": "N,32", "i": "N:randint(0,10)"}
LOOKUP = {"table": "100,32", "i": "N:randint(0,100)"}
AFFINE = {"x": "N,256", "w": "256:randn(1,0.1)"}
TALL = {"x": "N,8"}

# Multiples of 1/64, which every dtype holds exactly.
WEIGHT = np.random.default_rng(0).integers(-8, 9, (256, 16)) / 64
BIAS = np.random.default_rng(1).integers(-8, 9, 16) / 64
FREQUENCIES = 10000.0 ** (-np.arange(16) / 16)


class Moments(NamedTuple):
    mean: Any
    var: Any


def identity(x: Any) -> Any:
    return x.copy()


def relu(x: Any) -> Any:
    return np.maximum(x, 0)


def leaky_relu(x: Any) -> Any:
    return np.where(x > 0, x, 0.01 * x)


def sigmoid(x: Any) -> Any:
    return special.expit(x)


def silu(x: Any) -> Any:
    return x * sigmoid(x)


def swiglu(x: Any, y: Any) -> Any:
    return silu(x) * y


def softplus(x: Any) -> Any:
    return np.logaddexp(x, 0)


def gelu(x: Any) -> Any:
    return x * special.ndtr(x)


def gelu_tanh(x: Any) -> Any:
    return 0.5 * x * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3)))


def selu(x: Any) -> Any:
    return 1.0507009873554805 * (relu(x) + 1.6732632423543772 * np.expm1(np.minimum(x, 0)))


def softmax(x: Any) -> Any:
    return special.softmax(x, -1)


def log_softmax(x: Any) -> Any:
    return special.log_softmax(x, -1)


def logsumexp(x: Any) -> Any:
    return special.logsumexp(x, -1)


def masked_softmax(x: Any, m: Any) -> Any:
    return softmax(np.where(m, x, -np.inf))


def masked_log_softmax(x: Any, m: Any) -> Any:
    return log_softmax(np.where(m, x, -np.inf))


def masked_mean(x: Any, m: Any) -> Any:
    return (x * m).sum(-1) / np.maximum(m.sum(-1), 1)


def causal_scores(q: Any, k: Any, fill: float = -np.inf) -> Any:
    return np.where(np.tri(len(q), dtype=bool), q @ k.T / np.sqrt(32), fill)


def attention(q: Any, k: Any, v: Any) -> Any:
    return softmax(q @ k.T / np.sqrt(32)) @ v


def causal_attention(q: Any, k: Any, v: Any) -> Any:
    return softmax(causal_scores(q, k)) @ v


def layer_norm(x: Any) -> Any:
    return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)


def rms_norm(x: Any) -> Any:
    return x / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-5)


def unit_rows(x: Any) -> Any:
    return x / np.linalg.norm(x, axis=-1, keepdims=True)


def moments(x: Any) -> Moments:
    return Moments(x.mean(-1), x.var(-1))


def extremes(x: Any) -> dict[str, Any]:
    return {"low": x.min(-1), "high": x.max(-1)}


def row_sum(x: Any) -> Any:
    return x.sum(-1)


def column_sum(x: Any) -> Any:
    return x.sum(0)


def row_max(x: Any) -> Any:
    return x.max(-1)


def row_var(x: Any) -> Any:
    return x.var(-1)


def cumsum(x: Any) -> Any:
    return x.cumsum(-1)


def argmax(x: Any) -> Any:
    return x.argmax(-1)


def top4(x: Any) -> Any:
    order = np.argsort(-x, -1, kind="stable")[:, :4]
    return np.take_along_axis(x, order, -1), order


def blur(x: Any) -> Any:
    padded = np.pad(x, [(0, 0), (1, 1)])
    return (padded[:, :-2] + 2 * x + padded[:, 2:]) / 4


def rope(x: Any) -> Any:
    angle = np.arange(len(x))[:, None] * FREQUENCIES
    turned = (x[:, :16] + 1j * x[:, 16:]) * np.exp(1j * angle)
    return np.concatenate([turned.real, turned.imag], -1)


def huber(x: Any, y: Any) -> Any:
    return special.huber(1.0, x - y)


def cross_entropy(x: Any, i: Any, smoothing: float = 0.0) -> Any:
    logs = log_softmax(x)
    return -(1 - smoothing) * logs[np.arange(len(x)), i] - smoothing * logs.mean(-1)


def segment_sum(x: Any, i: Any) -> Any:
    out = np.zeros((10, x.shape[1]))
    np.add.at(out, i, x)
    return out


def lookup(table: Any, i: Any) -> Any:
    return table[i]


def mlp(x: Any, w: Any, v: Any) -> Any:
    return relu(x @ w) @ v


def dense(x: Any) -> Any:
    return x @ WEIGHT + BIAS


def relu_pool(x: Any, w: Any) -> Any:
    return relu(x @ w).reshape(len(x), -1, 4).max(-1)


def conv_relu_pool(x: Any, w: Any) -> Any:
    windows = np.lib.stride_tricks.sliding_window_view(x, (3, 3), axis=(2, 3))
    y = relu(np.einsum("nchwij,ocij->nohw", windows, w))
    n, c, height, width = y.shape
    return y.reshape(n, c, height // 2, 2, width // 2, 2).max((3, 5))


def fake_quantise(x: Any) -> Any:
    return np.round(x * 4) / 4


def round_to_e4m3(x: Any) -> Any:
    x = np.clip(x, -448, 448)
    step = 2.0 ** (np.maximum(np.frexp(x)[1], -5) - 4)
    return np.round(x / step) * step


def dropout(x: Any, rate: float = 0.25, shape: Any = None) -> Any:
    return x * (np.random.random(shape or x.shape) >= rate) / (1 - rate)


def add_noise(x: Any) -> Any:
    return x + 0.5 * np.random.standard_normal(x.shape)


def sample(x: Any) -> Any:
    """One class for each row of logits."""
    return (x + np.random.gumbel(size=x.shape)).argmax(-1)


def svd(x: Any) -> Any:
    return tuple(np.linalg.svd(x, full_matrices=False))


def eigh(x: Any) -> Any:
    return tuple(np.linalg.eigh(x.T @ x))


def qr(x: Any) -> Any:
    """The factors whose R has a positive diagonal, which LAPACK's need not have."""
    return tuple(canonical_qr(*np.linalg.qr(x)))


def canonical_svd(u: Any, s: Any, vh: Any) -> list[Any]:
    """Products, which neither signs nor close singular values change."""
    return [s, (u * s) @ vh, u.T @ u, vh @ vh.T]


def canonical_eigh(values: Any, vectors: Any) -> list[Any]:
    return [values, (vectors * values) @ vectors.T, vectors.T @ vectors]


def canonical_qr(q: Any, r: Any) -> list[Any]:
    signs = np.sign(np.diag(r))
    return [q * signs, r * signs[:, None]]


def canonical_set(values: Any) -> list[Any]:
    return [np.sort(values, -1)]
