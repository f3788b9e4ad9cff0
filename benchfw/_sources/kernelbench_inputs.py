"""What a KernelBench file's `get_inputs` returns, with specs in place of its tensors."""

import dataclasses
import functools
import random
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from enum import Enum
from types import ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from benchfw._core.dtypes import FLOATS, dtype_name
from benchfw._core.errors import UsageError, is_users_file
from benchfw._core.specs import Assembly, Distribution, Tensor, TensorSpec
from benchfw._sources import snapshot
from benchfw.engines._engine import FRAMEWORKS

#: Arguments that are the same whatever device the tensors beside them are on.
_PLAIN = (type(None), int, float, complex, str, bytes, range, slice, Enum, np.ndarray, np.generic)
_CACHED = type(functools.cache(int))


class _Namespace:
    """Stands in for a `SimpleNamespace`, which torch.compile cannot make."""


@dataclass
class _Holder(Assembly):
    """A dataclass or another object with tensors among its attributes."""

    cls: type
    parts: dict[str, Any]

    def assemble(self, parts: dict[str, Any]) -> Any:
        made: Any = object.__new__(self.cls)
        for name, value in parts.items():
            object.__setattr__(made, name, value)  # It may be frozen.
        return made


def _is_tensor(value: object) -> bool:
    import torch

    return isinstance(value, torch.Tensor)


def _parts(value: Any) -> dict[Any, Any] | None:
    """What a container or a plain object holds. None for all else."""
    if isinstance(value, dict):
        return value
    if isinstance(value, list | tuple):
        return dict(enumerate(value))
    if callable(value):
        return None
    if snapshot.has_fields(value):
        parts = vars(value)
    elif dataclasses.is_dataclass(value):  # A library's, or one with slots.
        parts = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    else:
        return None
    # One that leads back to itself, or holds a sparse tensor, cannot be built around specs.
    held = snapshot.held_by(parts.values())
    is_whole = any(x is value or (_is_tensor(x) and "sparse" in str(x.layout)) for x in held)
    return None if is_whole else parts


def _leaves(value: object) -> list[Any]:
    parts = _parts(value)
    return [value] if parts is None else [x for part in parts.values() for x in _leaves(part)]


def _tensors(value: object) -> list[Tensor]:
    return list(filter(_is_tensor, _leaves(value)))


def _with_specs(value: Any, specs: Mapping[int, TensorSpec]) -> Any:
    """`specs` go by the identity of their tensors."""
    if (parts := _parts(value)) is None or not _tensors(value):
        return specs.get(id(value), value)
    swapped = {key: _with_specs(part, specs) for key, part in parts.items()}
    if isinstance(value, dict):
        return swapped
    if hasattr(value, "_fields"):
        return type(value)(*swapped.values())
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(swapped.values())
    return _Holder(_Namespace if isinstance(value, SimpleNamespace) else type(value), swapped)


def seed_generators(seed: int) -> None:
    import torch

    for seeder in (torch.manual_seed, np.random.seed, random.seed):
        seeder(seed % 2**32)


def arguments_from(names: Mapping[str, Any], function: str) -> list[Any]:
    given = names[function]()
    if not isinstance(given, (list, tuple)):
        raise UsageError(f"{function}() must return a list, not {type(given).__name__}")
    return list(given)


def main_dtype(arguments: object) -> str:
    """The inputs' floating-point dtype, if they have just one. It is replaced by the case's."""
    floats = {dtype_name(x.dtype) for x in _tensors(arguments)} & set(FLOATS)
    return floats.pop() if len(floats) == 1 else "float32"


def _users_modules() -> dict[str, ModuleType]:
    return {
        name: module
        for name, module in list(sys.modules.items())
        if type(module) is ModuleType
        and name.partition(".")[0] not in FRAMEWORKS
        and (file := str(vars(module).get("__file__"))).endswith(".py")
        and is_users_file(file)
    }


def _held_by(modules: Iterable[ModuleType]) -> list[Any]:
    """All that these modules and their classes hold."""
    namespaces = [vars(module) for module in modules]
    own = (x for names in namespaces for x in names.values() if _is_class_of(x, names))
    return snapshot.held_by([*namespaces, *(x for cls in own for x in vars(cls).values())])


def _is_class_of(value: object, names: Mapping[str, Any]) -> bool:
    return isinstance(value, type) and value.__module__ == names.get("__name__")


def _has_meta_tensor(modules: Iterable[ModuleType]) -> bool:
    return any(_is_tensor(x) and x.is_meta for x in _held_by(modules))


@contextmanager
def _keeping_no_meta_tensor() -> Iterator[None]:
    """Undo what the user's modules have stored during a call on tensors without values."""
    modules = _users_modules()
    held = _held_by(modules.values())
    caches = [(x, x.cache_info().currsize) for x in held if type(x) is _CACHED]
    restorers = snapshot.restorers(x for x in held if not isinstance(x, np.ndarray))
    yield
    for cache, size in caches:
        if cache.cache_info().currsize != size:
            cache.cache_clear()
    if _has_meta_tensor((now := _users_modules()).values()):
        for restore in restorers:
            restore()
        for name in now.keys() - modules.keys():
            del sys.modules[name]


class Inputs:
    """Calls the `get_inputs` in a file's namespace."""

    def __init__(self, names: Mapping[str, Any]) -> None:
        self._names = names

    def _arguments(self, seed: int) -> list[Any]:
        import torch

        with torch.random.fork_rng(devices=[]):
            seed_generators(seed)
            return arguments_from(self._names, "get_inputs")

    def without_values(self) -> list[Any] | None:
        """The arguments on the meta device, since many files ask for more memory than there is."""
        import torch

        with _keeping_no_meta_tensor(), suppress(Exception), torch.device("meta"):
            return self._arguments(0)
        return None

    @functools.cached_property
    def _example(self) -> list[Any]:
        import torch

        found = self.without_values()
        kinds = (torch.Tensor, torch.dtype, *_PLAIN)
        if found is not None and all(isinstance(leaf, kinds) for leaf in _leaves(found)):
            return found
        return self._arguments(0)

    def specs(self, dtype: str, requires_grad: bool) -> list[Any]:
        """The arguments of `forward`. A tensor that is passed twice is one input."""
        # A check comes back to its draws, and an unseeded generator would not repeat them.
        drawn = functools.lru_cache(3)(lambda seed: _tensors(self._arguments(seed)))
        example, specs = self._example, dict[int, TensorSpec]()
        main = main_dtype(example)
        for index, like in enumerate(_tensors(example)):
            own = dtype_name(like.dtype)
            spec = TensorSpec(tuple(like.shape), dtype if own == main else own, Distribution.GIVEN)
            spec = FRAMEWORKS["torch"].input_spec(like, spec, False)
            values = functools.partial(_values, drawn, index, spec.shape)
            gradient = requires_grad and spec.is_differentiable
            specs.setdefault(
                id(like), replace(spec, data=values, redraw=values, requires_grad=gradient)
            )
        return list(_with_specs(example, specs))


def _values(
    drawn: Callable[[int], list[Tensor]], index: int, shape: tuple[int, ...], seed: int = 0
) -> Any:
    tensor = drawn(seed)[index]
    if tensor.shape != shape:
        tensor = drawn(0)[index]
    if tensor.shape != shape:
        raise UsageError(
            f"get_inputs() gave the shape {list(shape)}, and then {list(tensor.shape)}"
        )
    return (tensor.float() if dtype_name(tensor.dtype) == "bfloat16" else tensor).numpy(force=True)
