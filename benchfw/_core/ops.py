"""The portable ops: what `forward` may call on `self` and still run on every engine.

This class states each op's meaning. A framework overrides every op, and binding puts that subclass
behind the benchmark's own class, so a call goes straight to the framework's spelling. A framework's
ops never call one another through `self`, because a benchmark may use any of these names for an
attribute.
"""

from collections.abc import Sequence
from typing import ClassVar, NoReturn

from benchfw._core.errors import Unsupported, UsageError
from benchfw._core.specs import Tensor

Dims = int | Sequence[int] | None


class Ops:
    """Images are NCHW unless an op is given `layout="NHWC"`. Results keep their input's dtype."""

    #: The framework's name in messages; None until an engine binds the benchmark.
    _title: ClassVar[str | None] = None
    #: The ops that this framework has no single kernel for, and that it builds from others.
    _composed: ClassVar[frozenset[str]] = frozenset()

    def _lacks(self, op: str) -> NoReturn:
        if self._title is None:
            raise UsageError(f"{op} needs tensors, which exist only in forward and reference")
        raise Unsupported(f"{self._title} has no {op}")

    def _require_fused(self, op: str) -> None:
        """For `is_supported`: skip the case unless the framework has one kernel for `op`."""
        if op in self._composed:
            raise Unsupported(f"{self._title} has no fused {op} kernel")

    def add(self, x: Tensor, y: Tensor) -> Tensor:
        """`x + y`, with broadcasting."""
        self._lacks("add")

    def sub(self, x: Tensor, y: Tensor) -> Tensor:
        """`x - y`, with broadcasting."""
        self._lacks("sub")

    def mul(self, x: Tensor, y: Tensor) -> Tensor:
        """`x * y`, with broadcasting."""
        self._lacks("mul")

    def div(self, x: Tensor, y: Tensor) -> Tensor:
        """`x / y`, with broadcasting."""
        self._lacks("div")

    def pow(self, x: Tensor, y: Tensor) -> Tensor:
        """`x ** y`, with broadcasting."""
        self._lacks("pow")

    def maximum(self, x: Tensor, y: Tensor) -> Tensor:
        """The larger of two tensors, element by element."""
        self._lacks("maximum")

    def minimum(self, x: Tensor, y: Tensor) -> Tensor:
        """The smaller of two tensors, element by element."""
        self._lacks("minimum")

    def where(self, condition: Tensor, x: Tensor, y: Tensor) -> Tensor:
        """`x` where `condition` holds, else `y`. One of the two may be a number."""
        self._lacks("where")

    def clamp(self, x: Tensor, min: float | None = None, max: float | None = None) -> Tensor:
        """`x` limited to `[min, max]`."""
        self._lacks("clamp")

    def abs(self, x: Tensor) -> Tensor:
        """The absolute value."""
        self._lacks("abs")

    def exp(self, x: Tensor) -> Tensor:
        """The exponential."""
        self._lacks("exp")

    def log(self, x: Tensor) -> Tensor:
        """The natural logarithm."""
        self._lacks("log")

    def sqrt(self, x: Tensor) -> Tensor:
        """The square root."""
        self._lacks("sqrt")

    def rsqrt(self, x: Tensor) -> Tensor:
        """One over the square root."""
        self._lacks("rsqrt")

    def erf(self, x: Tensor) -> Tensor:
        """The error function."""
        self._lacks("erf")

    def sin(self, x: Tensor) -> Tensor:
        """The sine."""
        self._lacks("sin")

    def cos(self, x: Tensor) -> Tensor:
        """The cosine."""
        self._lacks("cos")

    def tanh(self, x: Tensor) -> Tensor:
        """The hyperbolic tangent."""
        self._lacks("tanh")

    def sigmoid(self, x: Tensor) -> Tensor:
        """`1 / (1 + exp(-x))`."""
        self._lacks("sigmoid")

    def relu(self, x: Tensor) -> Tensor:
        """`max(x, 0)`."""
        self._lacks("relu")

    def silu(self, x: Tensor) -> Tensor:
        """`x * sigmoid(x)`."""
        self._lacks("silu")

    def softplus(self, x: Tensor) -> Tensor:
        """`log(1 + exp(x))`."""
        self._lacks("softplus")

    def gelu(self, x: Tensor) -> Tensor:
        """The exact GELU, `x * (1 + erf(x / sqrt(2))) / 2`."""
        self._lacks("gelu")

    def rand_like(self, x: Tensor) -> Tensor:
        """Uniform values in [0, 1) of `x`'s shape and dtype, new on every call."""
        self._lacks("rand_like")

    def cast(self, x: Tensor, dtype: object) -> Tensor:
        """`x` in another dtype. The float64 reference ignores casts between floats."""
        self._lacks("cast")

    def copy(self, x: Tensor) -> Tensor:
        """`x` in new memory."""
        self._lacks("copy")

    def sum(self, x: Tensor, dims: Dims = None, keepdim: bool = False) -> Tensor:
        """The sum over `dims`, or over everything."""
        self._lacks("sum")

    def mean(self, x: Tensor, dims: Dims = None, keepdim: bool = False) -> Tensor:
        """The mean over `dims`, or over everything."""
        self._lacks("mean")

    def amax(self, x: Tensor, dims: Dims = None, keepdim: bool = False) -> Tensor:
        """The largest value over `dims`, or over everything."""
        self._lacks("amax")

    def argmax(self, x: Tensor, dim: int | None = None) -> Tensor:
        """The index of the first largest value along `dim`, or in the flattened tensor."""
        self._lacks("argmax")

    def softmax(self, x: Tensor, dim: int = -1, dtype: object = None) -> Tensor:
        """The softmax along `dim`, after a cast to `dtype` if one is given."""
        self._lacks("softmax")

    def cat(self, xs: Sequence[Tensor], dim: int = 0) -> Tensor:
        """The tensors joined along `dim`."""
        self._lacks("cat")

    def split(self, x: Tensor, parts: int, dim: int = 0) -> Sequence[Tensor]:
        """`x` cut into `parts` equal pieces along `dim`."""
        self._lacks("split")

    def reshape(self, x: Tensor, shape: Sequence[int]) -> Tensor:
        """The same elements in another shape; a view where the framework has views."""
        self._lacks("reshape")

    def permute(self, x: Tensor, dims: Sequence[int]) -> Tensor:
        """The dimensions reordered; a view where the framework has views."""
        self._lacks("permute")

    def contiguous(self, x: Tensor) -> Tensor:
        """`x` in row-major order: this is what makes a view move its bytes."""
        self._lacks("contiguous")

    def gather(self, x: Tensor, index: Tensor) -> Tensor:
        """For each row of `x` [N, C], the element that `index` [N] names."""
        self._lacks("gather")

    def embedding(self, index: Tensor, table: Tensor) -> Tensor:
        """The rows of `table` that `index` names."""
        self._lacks("embedding")

    def matmul(self, x: Tensor, y: Tensor) -> Tensor:
        """The matrix product, with NumPy's rules for batches and vectors."""
        self._lacks("matmul")

    def linear(self, x: Tensor, weight: Tensor, bias: Tensor = None) -> Tensor:
        """`x @ weight.T + bias`, with `weight` [out, in]."""
        self._lacks("linear")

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
        """A 2-D cross-correlation, with `weight` [out, in / groups, height, width]."""
        self._lacks("conv2d")

    def max_pool2d(
        self, x: Tensor, kernel_size: int, stride: int = 1, layout: str = "NCHW"
    ) -> Tensor:
        """The largest value in each square window, unpadded."""
        self._lacks("max_pool2d")

    def avg_pool2d(
        self, x: Tensor, kernel_size: int, stride: int = 1, layout: str = "NCHW"
    ) -> Tensor:
        """The mean of each square window, unpadded."""
        self._lacks("avg_pool2d")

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
        """Normalise each channel. Training uses the batch's statistics and updates nothing."""
        self._lacks("batch_norm")

    def instance_norm(
        self, x: Tensor, weight: Tensor = None, bias: Tensor = None, eps: float = 1e-5
    ) -> Tensor:
        """Normalise each channel of each sample of `x` [N, C, ...]."""
        self._lacks("instance_norm")

    def layer_norm(
        self,
        x: Tensor,
        shape: Sequence[int],
        weight: Tensor = None,
        bias: Tensor = None,
        eps: float = 1e-5,
    ) -> Tensor:
        """Normalise over the trailing dimensions, whose extents are `shape`."""
        self._lacks("layer_norm")

    def group_norm(
        self, x: Tensor, groups: int, weight: Tensor = None, bias: Tensor = None, eps: float = 1e-5
    ) -> Tensor:
        """Normalise each group of channels of each sample of `x` [N, C, ...]."""
        self._lacks("group_norm")

    def rms_norm(self, x: Tensor, weight: Tensor = None, eps: float = 1e-5) -> Tensor:
        """Divide by the root mean square over the last dimension."""
        self._lacks("rms_norm")

    def scaled_dot_product_attention(
        self, query: Tensor, key: Tensor, value: Tensor, causal: bool = False
    ) -> Tensor:
        """`softmax(query @ key.T / sqrt(width)) @ value` on [batch, heads, length, width]."""
        self._lacks("scaled_dot_product_attention")

    def cross_entropy(self, logits: Tensor, target: Tensor) -> Tensor:
        """The mean negative log-likelihood of classes `target` [N] under `logits` [N, C]."""
        self._lacks("cross_entropy")
