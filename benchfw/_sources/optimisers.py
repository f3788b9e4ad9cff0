"""A function that steps a PyTorch optimiser: its inputs and outputs are the optimiser's tensors."""

import weakref
from collections.abc import Mapping, Sequence
from typing import Any

from benchfw._core.arrays import Stored, store
from benchfw._core.dtypes import dtype_name
from benchfw._core.specs import Assembly, Distribution, Tensor, TensorSpec
from benchfw._sources import frameworks

#: Of one parameter: itself, its gradient and its state, each by name.
Held = Mapping[str, Any]
_PARAMETER, _GRADIENT = "the parameter", "its gradient"

#: What each optimiser held when it was first seen. A worker may construct the benchmark again after
#: calls have changed that.
_AT_FIRST: weakref.WeakKeyDictionary[object, list[Held]] = weakref.WeakKeyDictionary()


def is_optimiser(value: object) -> bool:
    bases = type(value).__mro__
    return any(c.__name__ == "Optimizer" and frameworks.framework_of(c) == "torch" for c in bases)


def _parameters(optimiser: Any) -> list[Tensor]:
    return [parameter for group in optimiser.param_groups for parameter in group["params"]]


def _held(optimiser: Any, parameter: Tensor) -> Held:
    found = {_PARAMETER: parameter, _GRADIENT: parameter.grad, **optimiser.state.get(parameter, {})}
    return {
        name: (store(x, name), dtype_name(x.dtype)) if hasattr(x, "__array__") else (x, None)
        for name, x in found.items()
    }


class Optimisers(Assembly):
    """Parameters, gradients and state are inputs, so they are counted, checked and restored."""

    effect = "steps an optimiser"

    def __init__(self, optimisers: Sequence[Any]) -> None:
        self._owners = [(each, p) for each in optimisers for p in _parameters(each)]
        #: Shared by every `_Stepping` that `assemble` makes: the one whose tensors the optimisers
        #: hold now.
        self._current: list[object] = [None]
        for each in optimisers:
            if each not in _AT_FIRST:
                _AT_FIRST[each] = [_held(each, parameter) for parameter in _parameters(each)]
        self.parts = [
            {name: _spec(x, dtype) if dtype else x for name, (x, dtype) in held.items()}
            for each in optimisers
            for held in _AT_FIRST[each]
        ]

    def assemble(self, parts: Sequence[Held]) -> "_Stepping":
        return _Stepping(self._owners, parts, self._current)


def _spec(stored: Stored, dtype: str) -> TensorSpec:
    return TensorSpec(stored.shape, dtype, Distribution.GIVEN, data=stored.array)


class _Stepping:
    """One set of tensors for the optimisers, which take them up when a call comes."""

    def __init__(
        self, owners: Sequence[tuple[Any, Tensor]], parts: Sequence[Held], current: list[object]
    ) -> None:
        self._owners, self._parts, self._current = owners, parts, current
        self._left: dict[str, list[Tensor]] | None = None

    def before(self) -> None:
        if self._current[0] is self:
            return
        self._current[0], self._left = self, None
        for (optimiser, parameter), held in zip(self._owners, self._parts, strict=True):
            state = dict(held)
            parameter.grad = None
            parameter.data = state.pop(_PARAMETER)
            parameter.grad = state.pop(_GRADIENT)
            optimiser.state[parameter] = state

    def after(self, result: Any) -> Any:
        """The function's result, and the state that it has left."""
        if self._left is None:
            self._left = {"parameters": [held[_PARAMETER] for held in self._parts]}
            for optimiser, parameter in self._owners:
                for name, x in optimiser.state[parameter].items():
                    # One optimiser counts its steps in a tensor, and another in an int.
                    if name != "step" and hasattr(x, "__array__"):
                        self._left.setdefault(name, []).append(x)
        return result, self._left
