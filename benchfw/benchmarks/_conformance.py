"""Tiny cases that check an engine: outputs, gradients, randomness, shapes and every op."""

from collections.abc import Callable, Sequence
from typing import Any

from benchfw._core.specs import Tensor
from benchfw.benchmark import register_benchmark_class
from benchfw.benchmarks._base import BuiltIn, one_of

_M = (12, 20)
_IMAGE, _IMAGE_NHWC, _CHANNELS = (2, 4, 9, 11), (2, 9, 11, 4), (4,)
_HEADS = (2, 3, 10, 8)
#: Stands in for a shape: one class of a row of `_M` for each of its rows.
_CLASSES = "classes"

_Row = tuple[Callable[..., Any], Sequence[Any]]


def _row(call: Callable[..., Any], *shapes: Any) -> _Row:
    return call, shapes


#: Every op of the vocabulary except `rand_like`, with the shapes of its inputs. Each has inputs of
#: its own, so that one wrong gradient is not lost in a sum of right ones.
_OPS: dict[str, list[_Row]] = {
    "arithmetic": [
        _row(lambda o, x, y: o.add(x, y), _M, _M[1:]),
        _row(lambda o, x, y: o.sub(x, y), _M, _M),
        _row(lambda o, x, y: o.mul(x, y), _M, _M),
        _row(lambda o, x, y: o.div(x, y + 6), _M, _M),
        _row(lambda o, x, y: o.pow(x * x + 1, y * 0.25), _M, _M),
        _row(lambda o, x, y: o.maximum(x, y), _M, _M),
        _row(lambda o, x, y: o.minimum(x, y), _M, _M),
        _row(lambda o, x, y: o.where(x > 0, x * y, 0.0), _M, _M),
        _row(lambda o, x: o.clamp(x, -0.5, 1.0), _M),
        _row(lambda o, x: o.abs(x), _M),
    ],
    "pointwise": [
        _row(lambda o, x: o.exp(x), _M),
        _row(lambda o, x: o.log(x * x + 1), _M),
        _row(lambda o, x: o.sqrt(x * x + 1), _M),
        _row(lambda o, x: o.rsqrt(x * x + 1), _M),
        _row(lambda o, x: o.erf(x), _M),
        _row(lambda o, x: o.sin(x), _M),
        _row(lambda o, x: o.cos(x), _M),
        _row(lambda o, x: o.tanh(x), _M),
        _row(lambda o, x: o.sigmoid(x), _M),
        _row(lambda o, x: o.relu(x), _M),
        _row(lambda o, x: o.silu(x), _M),
        _row(lambda o, x: o.softplus(x), _M),
        _row(lambda o, x: o.gelu(x), _M),
    ],
    "reductions": [
        _row(lambda o, x: o.sum(x, (0, 2)), _IMAGE),
        _row(lambda o, x: o.mean(x * x), _M),
        _row(lambda o, x: o.amax(x, 1, keepdim=True), _M),
        _row(lambda o, x: o.softmax(x, 0), _M),
        _row(lambda o, x, target: o.cross_entropy(x, target), _M, _CLASSES),
    ],
    "shapes": [
        _row(lambda o, x: o.cast(x, "float32") * 2, _M),
        _row(lambda o, x: o.copy(x), _M),
        _row(lambda o, x, y: o.cat([x, y], 1), _M, (12, 3)),
        _row(lambda o, x: o.cat(o.split(x, 4, 1)[::-1], 0) * 2, _M),
        _row(lambda o, x: o.reshape(x, [-1, 6]) * 2, _M),
        _row(lambda o, x: o.contiguous(o.permute(x, (2, 0, 3, 1))), _IMAGE),
    ],
    "products": [
        _row(lambda o, x, y: o.matmul(x, y), _HEADS, (8, 5)),
        _row(lambda o, x, w, b: o.linear(x, w, b), _M, (7, 20), (7,)),
        _row(lambda o, *qkv: o.scaled_dot_product_attention(*qkv), *[_HEADS] * 3),
        _row(lambda o, *qkv: o.scaled_dot_product_attention(*qkv, True), *[_HEADS] * 3),
    ],
    "images": [
        _row(lambda o, x, w, b: o.conv2d(x, w, b, 2, 1), _IMAGE, (6, 4, 3, 2), (6,)),
        _row(lambda o, x, w: o.conv2d(x, w, groups=4, layout="NHWC"), _IMAGE_NHWC, (8, 1, 3, 3)),
        _row(lambda o, x: o.max_pool2d(x, 3, 2), _IMAGE),
        _row(lambda o, x: o.avg_pool2d(x, 2, 1, "NHWC"), _IMAGE_NHWC),
    ],
    "norms": [
        _row(lambda o, x, *wb: o.batch_norm(x, None, None, True, *wb), _IMAGE, *[_CHANNELS] * 2),
        _row(lambda o, x, *wb: o.instance_norm(x, *wb, 0.5), _IMAGE, *[_CHANNELS] * 2),
        _row(lambda o, x, *wb: o.layer_norm(x, [9, 11], *wb, 0.5), _IMAGE, *[(9, 11)] * 2),
        _row(lambda o, x, *wb: o.group_norm(x, 2, *wb, 0.5), _IMAGE, *[_CHANNELS] * 2),
        _row(lambda o, x, w: o.rms_norm(x, w, 0.5), _M, _M[1:]),
    ],
}


class _Conformance(BuiltIn):
    family = "conformance"
    configs = ([12, 20],)

    def __init__(self, mode: str, device: str, dtype: str, M: int, N: int) -> None:
        super().__init__(mode, device, dtype)
        self.M, self.N = M, N
        self.inputs = self._inputs(M, N)

    def _inputs(self, M: int, N: int) -> list[Tensor]:
        return [self._normal(M, N), self._normal(M, N)]

    def small_config(self) -> list[int]:
        return [12, 20]


@register_benchmark_class
class SeveralOutputs(_Conformance):
    name = "conformance_outputs"

    def forward(self, x: Tensor, y: Tensor) -> tuple[Tensor, ...]:
        return x * y, self.argmax(x, 1), self.tanh(x - y), self.sum(y * y)


@register_benchmark_class
class UnusedInput(_Conformance):
    """An input that is not used, and one that gets no gradient, lie between the others."""

    name = "conformance_unused"

    def _inputs(self, M: int, N: int) -> list[Tensor]:
        unused, constant = self._normal(M, N).reading(0), self.randn([M, N])
        return [self._normal(M, N), unused, constant, self._normal(M, N)]

    def forward(self, x: Tensor, unused: Tensor, constant: Tensor, y: Tensor) -> Tensor:
        return x * constant + self.sin(y)


@register_benchmark_class
class IntegerInputs(_Conformance):
    name = "conformance_integers"

    def _inputs(self, M: int, N: int) -> list[Tensor]:
        table = self._normal(M, N).reading(1 - (1 - 1 / M) ** M)
        return [self.randint(0, M, [M], "int32"), table, self.randint(0, N, [M])]

    def forward(self, rows: Tensor, table: Tensor, columns: Tensor) -> tuple[Tensor, ...]:
        found = self.embedding(rows, table)
        return found, self.gather(found, columns), rows * 2 + 1


@register_benchmark_class
class Mask(_Conformance):
    name = "conformance_mask"

    def _inputs(self, M: int, N: int) -> list[Tensor]:
        return [self.rand_mask([M, N]), self._normal(M, N), self._normal(N)]

    def forward(self, mask: Tensor, x: Tensor, y: Tensor) -> Tensor:
        return self.where(mask, x, y)


@register_benchmark_class
class Strides(_Conformance):
    name = "conformance_strides"

    def _inputs(self, M: int, N: int) -> list[Tensor]:
        x = self.randn([M, N], requires_grad=True, layout="transposed")
        return [x, self.randn([2, 3, M, N], requires_grad=True, layout="channels_last")]

    def forward(self, x: Tensor, y: Tensor) -> Tensor:
        return x * y


@register_benchmark_class
class FreshRandomness(_Conformance):
    name = "conformance_random"
    configs = ([64, 96],)

    def forward(self, x: Tensor, y: Tensor) -> Tensor:
        # Two draws that were the same would cancel.
        return x * y + (self.rand_like(x) - self.rand_like(x))

    def small_config(self) -> list[int]:
        return [64, 96]


@register_benchmark_class
class ChangingShapes(_Conformance):
    name = "conformance_shapes"

    def forward(self, x: Tensor, y: Tensor) -> Tensor:
        return self.mean(x * y, 1)

    def dynamic_configs(self) -> list[list[int]]:
        return [[self.M, self.N], [self.M + 1, self.N], [self.M, self.N + 3]]


@register_benchmark_class
class EveryOp(BuiltIn):
    name = "conformance_ops"
    family = "conformance"
    configs = tuple([group] for group in _OPS)

    def __init__(self, mode: str, device: str, dtype: str, group: str) -> None:
        super().__init__(mode, device, dtype)
        self.group = one_of("group", group, _OPS)
        self.inputs = [
            self.randint(0, _M[1], _M[:1]) if shape == _CLASSES else self._normal(*shape)
            for _, shapes in _OPS[group]
            for shape in shapes
        ]

    def forward(self, *inputs: Tensor) -> list[Tensor]:
        outputs, start = [], 0
        for call, shapes in _OPS[self.group]:
            outputs.append(call(self, *inputs[start : start + len(shapes)]))
            start += len(shapes)
        return outputs

    def small_config(self) -> list[str]:
        return [self.group]
