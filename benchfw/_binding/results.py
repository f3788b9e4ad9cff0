"""What a call returned, on the host."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from benchfw._core.specs import TensorType
from benchfw.engines._framework import PLAIN, Array, Framework

#: The dictionary keys and dataclass fields that lead to a result.
Keys = tuple[str, ...]


@dataclass(frozen=True)
class Output:
    """A tensor or a Python scalar among the results."""

    keys: Keys
    values: Array
    #: The tensor's own dtype, which NumPy may lack. None for a Python scalar.
    dtype: str | None

    @property
    def is_differentiable(self) -> bool:
        """Whether it gets a cotangent."""
        return self.dtype is not None and TensorType((), self.dtype).is_differentiable


@dataclass(frozen=True)
class Values:
    """A call's results on the host."""

    results: Sequence[Output]
    #: For each input that requires one, then for each trainable weight; None where there is none.
    gradients: Sequence[Array | None] = ()

    @property
    def outputs(self) -> list[Array]:
        """The tensors among the results."""
        return [output.values for output in self.results if output.dtype]

    @property
    def arrays(self) -> list[Array]:
        """All results and gradients."""
        return [*(y.values for y in self.results), *(g for g in self.gradients if g is not None)]


def leaves(result: Any, keys: Keys = ()) -> Iterator[tuple[Keys, Any]]:
    """What `flatten` gives, each with its keys."""
    if hasattr(type(result), "__dataclass_fields__") and not isinstance(result, dict):
        result = {name: getattr(result, name) for name in result.__dataclass_fields__}
    if isinstance(result, dict):
        for key, item in result.items():
            yield from leaves(item, (*keys, str(key)))
    elif isinstance(result, (list, tuple)):
        for item in result:
            yield from leaves(item, keys)
    elif result is not None:
        yield keys, result


def tensor_keys(result: Any) -> list[Keys]:
    """The keys of the results that a compiled call keeps."""
    return [keys for keys, leaf in leaves(result) if type(leaf) not in PLAIN]


def on_host(
    framework: Framework, result: Any, gradients: Sequence[Any] = (), keys: Sequence[Keys] = ()
) -> Values:
    """Copy a call's results to the host. `keys` are for a result that compiling has flattened."""
    found = list(leaves(result))
    if len(keys) == len(found) and not any(own for own, _ in found):
        found = [(own, leaf) for own, (_, leaf) in zip(keys, found, strict=True)]
    outputs = []
    for own, leaf in found:
        if kind := framework.type_of(leaf):
            outputs.append(Output(own, np.array(framework.numpy(leaf)), kind.dtype))
        elif isinstance(leaf, (*PLAIN, complex, np.generic, np.ndarray)):
            outputs.append(Output(own, np.array(leaf), None))
    return Values(outputs, [None if g is None else np.array(framework.numpy(g)) for g in gradients])
