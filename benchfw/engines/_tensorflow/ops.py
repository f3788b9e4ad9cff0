"""The portable ops in TensorFlow."""

import contextlib
import math
from collections.abc import Sequence

import tensorflow as tf

from benchfw._core.dtypes import dtype_name
from benchfw._core.errors import Unsupported
from benchfw._core.ops import SELDOM_FUSED, Dims, SharedOps
from benchfw._core.specs import Tensor
from benchfw.engines._tensorflow import kernels as kernels
from benchfw.engines._tensorflow.kernels import accumulating, like, wide

with contextlib.suppress(KeyError):  # A later TensorFlow may bring its own.
    tf.RegisterGradient("DeepCopy")(lambda op, gradient: gradient)


def tf_dtype(dtype: object) -> tf.DType:
    return tf.as_dtype(dtype_name(dtype))


class TensorFlowOps(SharedOps):
    _title = "TensorFlow"
    _composed = SELDOM_FUSED | {"gelu", "silu"}

    def _require_fused(self, op: str) -> None:
        super()._require_fused(op)
        if op == "batch_norm" and dtype_name(getattr(self, "dtype", "float32")) == "float64":
            raise Unsupported("TensorFlow has no fused batch_norm kernel for float64")

    def maximum(self, x: Tensor, y: Tensor) -> Tensor:
        return tf.maximum(x, y)

    def minimum(self, x: Tensor, y: Tensor) -> Tensor:
        return tf.minimum(x, y)

    def where(self, condition: Tensor, x: Tensor, y: Tensor) -> Tensor:
        if not tf.is_tensor(x):
            x = tf.constant(x, y.dtype)
        elif not tf.is_tensor(y):
            y = tf.constant(y, x.dtype)
        return tf.where(condition, x, y)

    def clamp(self, x: Tensor, min: float | None = None, max: float | None = None) -> Tensor:
        if min is None:
            return tf.minimum(x, max)
        return tf.maximum(x, min) if max is None else tf.clip_by_value(x, min, max)

    def abs(self, x: Tensor) -> Tensor:
        return tf.abs(x)

    def exp(self, x: Tensor) -> Tensor:
        return tf.exp(x)

    def log(self, x: Tensor) -> Tensor:
        return tf.math.log(x)

    def sqrt(self, x: Tensor) -> Tensor:
        return tf.sqrt(x)

    def rsqrt(self, x: Tensor) -> Tensor:
        return tf.math.rsqrt(x)

    def erf(self, x: Tensor) -> Tensor:
        return tf.math.erf(x)

    def sin(self, x: Tensor) -> Tensor:
        return tf.sin(x)

    def cos(self, x: Tensor) -> Tensor:
        return tf.cos(x)

    def tanh(self, x: Tensor) -> Tensor:
        return tf.tanh(x)

    def sigmoid(self, x: Tensor) -> Tensor:
        return tf.sigmoid(x)

    def relu(self, x: Tensor) -> Tensor:
        return tf.nn.relu(x)

    def silu(self, x: Tensor) -> Tensor:
        return like(tf.nn.silu(wide(x)), x)

    def softplus(self, x: Tensor) -> Tensor:
        return like(tf.math.softplus(accumulating(x)), x)

    def gelu(self, x: Tensor) -> Tensor:
        if x.dtype is tf.float64:  # tf.nn.gelu rounds its constant to float32.
            return 0.5 * x * tf.math.erfc(x * -math.sqrt(0.5))
        return like(tf.nn.gelu(wide(x)), x)

    def rand_like(self, x: Tensor) -> Tensor:
        return tf.random.uniform(x.shape, dtype=x.dtype)

    def cast(self, x: Tensor, dtype: object) -> Tensor:
        return tf.cast(x, tf_dtype(dtype))

    def copy(self, x: Tensor) -> Tensor:
        # tf.identity shares the buffer, except under XLA, which has no DeepCopy.
        if not tf.executing_eagerly() and tf.__internal__.get_enclosing_xla_context():
            return tf.identity(x)
        return tf.raw_ops.DeepCopy(x=x)

    def sum(self, x: Tensor, dims: Dims = None, keepdim: bool = False) -> Tensor:
        if x.dtype == tf.bool:
            x = tf.cast(x, tf.int64)
        return like(tf.reduce_sum(accumulating(x), dims, keepdim), x)

    def mean(self, x: Tensor, dims: Dims = None, keepdim: bool = False) -> Tensor:
        return like(tf.reduce_mean(accumulating(x), dims, keepdim), x)

    def amax(self, x: Tensor, dims: Dims = None, keepdim: bool = False) -> Tensor:
        return tf.reduce_max(x, dims, keepdim)

    def argmax(self, x: Tensor, dim: int | None = None) -> Tensor:
        return tf.argmax(tf.reshape(x, [-1]), 0) if dim is None else tf.argmax(x, dim)

    def softmax(self, x: Tensor, dim: int = -1, dtype: object = None) -> Tensor:
        if dtype is not None:
            x = tf.cast(x, tf_dtype(dtype))
        return like(tf.nn.softmax(accumulating(x), dim), x)

    def cat(self, xs: Sequence[Tensor], dim: int = 0) -> Tensor:
        return tf.concat(xs, dim)

    def split(self, x: Tensor, parts: int, dim: int = 0) -> Sequence[Tensor]:
        return tf.split(x, parts, dim)

    def reshape(self, x: Tensor, shape: Sequence[int]) -> Tensor:
        return tf.reshape(x, shape)

    def permute(self, x: Tensor, dims: Sequence[int]) -> Tensor:
        return tf.transpose(x, [dim % len(dims) for dim in dims])

    def contiguous(self, x: Tensor) -> Tensor:
        return x

    def gather(self, x: Tensor, index: Tensor) -> Tensor:
        return tf.gather(x, index, axis=1, batch_dims=1)

    def embedding(self, index: Tensor, table: Tensor) -> Tensor:
        return tf.gather(table, index)

    def matmul(self, x: Tensor, y: Tensor) -> Tensor:
        if y.shape.rank == 1:
            return tf.tensordot(x, y, 1)
        if x.shape.rank == 1:
            return tf.linalg.matvec(y, x, transpose_a=True)
        return tf.matmul(x, y)

    def linear(self, x: Tensor, weight: Tensor, bias: Tensor = None) -> Tensor:
        # One matrix product, whose weight gradient needs no sum over a batch of them.
        flat = x.shape.rank == 2
        y = tf.matmul(x if flat else tf.reshape(x, [-1, x.shape[-1]]), weight, transpose_b=True)
        if bias is not None:
            y = tf.nn.bias_add(y, bias)
        return y if flat else tf.reshape(y, [*x.shape[:-1], -1])

    def conv2d(
        self,
        x: Tensor,
        weight: Tensor,
        bias: Tensor = None,
        stride: int = 1,
        padding: int = 0,
        groups: int = 1,
        layout: str = "NCHW",
    ) -> Tensor:
        return kernels.conv2d(x, weight, bias, stride, padding, groups, layout)

    def max_pool2d(
        self, x: Tensor, kernel_size: int, stride: int = 1, layout: str = "NCHW"
    ) -> Tensor:
        return kernels.pool(tf.nn.max_pool2d, x, kernel_size, stride, layout)

    def avg_pool2d(
        self, x: Tensor, kernel_size: int, stride: int = 1, layout: str = "NCHW"
    ) -> Tensor:
        return like(kernels.pool(tf.nn.avg_pool2d, accumulating(x), kernel_size, stride, layout), x)

    def batch_norm(
        self,
        x: Tensor,
        mean: Tensor,
        var: Tensor,
        training: bool = False,
        weight: Tensor = None,
        bias: Tensor = None,
        eps: float = 1e-5,
        layout: str = "NCHW",
    ) -> Tensor:
        return kernels.batch_norm(x, mean, var, training, weight, bias, eps, layout)

    def instance_norm(
        self, x: Tensor, weight: Tensor = None, bias: Tensor = None, eps: float = 1e-5
    ) -> Tensor:
        # Eigen broadcasts and reduces faster in fewer dimensions.
        rows = tf.reshape(x, [x.shape[0], x.shape[1], -1])
        weight, bias = (kernels.shaped(v, [-1, 1]) for v in (weight, bias))
        return tf.reshape(kernels.normalise(rows, [2], weight, bias, eps), x.shape)

    def layer_norm(
        self,
        x: Tensor,
        shape: Sequence[int],
        weight: Tensor = None,
        bias: Tensor = None,
        eps: float = 1e-5,
    ) -> Tensor:
        axes = list(range(x.shape.rank - len(shape), x.shape.rank))
        if weight is None and bias is None:
            return kernels.normalise(x, axes, None, None, eps)
        # Folding a weight per column into a scale per row would make a full-size scale and shift.
        y = kernels.normalise(wide(x), axes, None, None, eps)
        if weight is not None:
            y *= wide(weight)
        return like(y if bias is None else y + wide(bias), x)

    def group_norm(
        self, x: Tensor, groups: int, weight: Tensor = None, bias: Tensor = None, eps: float = 1e-5
    ) -> Tensor:
        grouped = tf.reshape(x, [x.shape[0], groups, x.shape[1] // groups, -1])
        weight, bias = (kernels.shaped(v, [groups, -1, 1]) for v in (weight, bias))
        return tf.reshape(kernels.normalise(grouped, [2, 3], weight, bias, eps), x.shape)

    def rms_norm(self, x: Tensor, weight: Tensor = None, eps: float = 1e-5) -> Tensor:
        y = wide(x)
        y *= tf.math.rsqrt(tf.reduce_mean(tf.square(y), -1, keepdims=True) + eps)
        return like(y if weight is None else y * wide(weight), x)

    def scaled_dot_product_attention(
        self, query: Tensor, key: Tensor, value: Tensor, causal: bool = False
    ) -> Tensor:
        scaled = accumulating(query) * (1 / math.sqrt(query.shape[-1]))
        scores = wide(tf.matmul(scaled, accumulating(key), transpose_b=True))
        if causal:
            visible = tf.range(scores.shape[-2])[:, None] >= tf.range(scores.shape[-1])
            scores += tf.where(visible, *(tf.constant(v, scores.dtype) for v in (0, -math.inf)))
        return like(tf.matmul(like(tf.nn.softmax(scores), scaled), accumulating(value)), query)

    def cross_entropy(self, logits: Tensor, target: Tensor) -> Tensor:
        losses = tf.nn.sparse_softmax_cross_entropy_with_logits(target, wide(logits))
        return like(tf.reduce_mean(losses), logits)
