"""Finds the tensors that PyTorch code uses as its layers' weights."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch.overrides import TorchFunctionMode

from benchfw._core.specs import Tensor
from benchfw.engines._framework import Bound, flatten
from benchfw.engines._torch.checking import op_by_op

#: Each tensor that one of these takes after its first is a weight.
_LAYERS = {
    *(F.linear, F.embedding, F.prelu, F.conv1d, F.conv2d, F.conv3d),
    *(F.conv_transpose1d, F.conv_transpose2d, F.conv_transpose3d),
    *(F.batch_norm, F.group_norm, F.instance_norm, F.layer_norm, F.rms_norm),
}


class Uses(TorchFunctionMode):
    """By their ids: the tensors that are weights, with the layers' functions, and all others."""

    def __init__(self) -> None:
        super().__init__()
        self.as_weights: dict[int, set[Any]] = defaultdict(set)
        self.otherwise: set[int] = set()

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result, others = func(*args, **(kwargs or {})), [args, kwargs]
        if func in _LAYERS and args:
            for weight in flatten([args[1:], kwargs]):
                self.as_weights[id(weight)].add(func)
            others = [args[0]]
        # Asking for a shape is no use of the values.
        if result is None or any(isinstance(y, torch.Tensor) for y in flatten(result)):
            self.otherwise |= set(map(id, flatten(others)))
        return result

    def is_multiplied(self, weight: Tensor) -> bool:
        """Whether it is the matrix or the filter of a product, and no table."""
        return weight.ndim > 1 and self.as_weights.get(id(weight)) != {F.embedding}

    def is_linear(self, weight: Tensor) -> bool:
        return weight.ndim == 2 and self.as_weights.get(id(weight)) == {F.linear}


def uses_in(bound: Bound, inputs: Sequence[Tensor]) -> Uses:
    with op_by_op(), Uses() as uses:
        bound.eager(inputs)()
    return uses


def weights_among(bound: Bound, inputs: Sequence[Tensor]) -> frozenset[int]:
    """The indices of the inputs that are used as weights alone."""
    if len(inputs) < 2:
        return frozenset()
    uses = uses_in(bound, inputs)
    weights = uses.as_weights.keys() - uses.otherwise
    found = frozenset(index for index, x in enumerate(inputs) if id(x) in weights)
    return found if len(found) < len(inputs) else frozenset()
