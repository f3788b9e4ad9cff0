"""Sparse inputs. Their indices and values are ordinary inputs, which binding puts together."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import Any

from benchfw._core.arrays import Stored
from benchfw._core.specs import Assembly, Distribution, Tensor, TensorSpec


class Sparse(Assembly):
    """A CSR or COO tensor. It gets no gradient."""

    effect = "has a sparse input"

    def __init__(
        self, layout: str, shape: Sequence[int], indices: Sequence[TensorSpec], values: TensorSpec
    ) -> None:
        self._layout, self._shape = layout, tuple(shape)
        self.values = replace(values, requires_grad=False)
        self.parts = [*indices, self.values]

    def assemble(self, parts: Sequence[Tensor]) -> Tensor:
        import torch

        if self._layout == "csr":
            rows, columns, values = parts
            return torch.sparse_csr_tensor(
                rows, columns, values, self._shape, check_invariants=False
            )
        indices, values = parts
        return torch.sparse_coo_tensor(
            indices, values, self._shape, is_coalesced=True, check_invariants=False
        )


def given(stored: Stored, dtype: str) -> Sparse:
    """The user's own, with its values in `dtype`."""

    def spec(part: Stored, dtype: str) -> TensorSpec:
        return TensorSpec(part.shape, dtype, Distribution.GIVEN, data=part.array)

    indices = [spec(part, part.dtype) for part in stored.indices]
    values = spec(stored.stored_values(), dtype)
    return Sparse(str(stored.sparse_layout), stored.shape, indices, values)


def scattered(layout: str, density: float, dense: TensorSpec) -> Sparse:
    """That share of a matrix's elements, at places that depend on nothing but its shape."""
    rows, columns = dense.shape
    count = max(round(density * rows * columns), 1)

    @cache
    def indices() -> list[Any]:
        import numpy as np

        places = np.sort(np.random.default_rng(0).choice(rows * columns, count, replace=False))
        row, column = np.divmod(places, columns)
        if layout == "coo":
            return [np.stack([row, column])]
        return [np.searchsorted(row, np.arange(rows + 1)), column]

    def spec(index: int, shape: tuple[int, ...]) -> TensorSpec:
        return TensorSpec(shape, "int64", Distribution.GIVEN, data=lambda: indices()[index])

    shapes = [(2, count)] if layout == "coo" else [(rows + 1,), (count,)]
    specs = [spec(*pair) for pair in enumerate(shapes)]
    return Sparse(layout, dense.shape, specs, replace(dense, shape=(count,)))
