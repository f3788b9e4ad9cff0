"""Sparse inputs. Their indices and values are ordinary inputs, which binding puts together."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import Any

from benchfw._core.arrays import Stored
from benchfw._core.specs import Assembly, Distribution, Tensor, TensorSpec


class Sparse(Assembly):
    """A CSR, CSC or COO tensor of PyTorch's, or on NumPy one of SciPy's. It gets no gradient."""

    effect = "has a sparse input"
    frameworks = ("torch", "numpy")

    def __init__(
        self,
        layout: str,
        shape: Sequence[int],
        indices: Sequence[TensorSpec],
        values: TensorSpec,
        scipy_kind: str = "array",
    ) -> None:
        self._layout, self._shape, self._scipy_kind = layout, tuple(shape), scipy_kind
        self.values = replace(values, requires_grad=False)
        self.parts = [*indices, self.values]

    def assemble(self, parts: Sequence[Tensor]) -> Tensor:
        return self._in_torch(parts) if hasattr(parts[0], "is_cuda") else self._in_scipy(parts)

    def _in_scipy(self, parts: Sequence[Tensor]) -> Tensor:
        from scipy import sparse

        *indices, values = parts
        arrays = (values, tuple(indices[0])) if self._layout == "coo" else (values, *indices[::-1])
        return getattr(sparse, f"{self._layout}_{self._scipy_kind}")(arrays, self._shape)

    def _in_torch(self, parts: Sequence[Tensor]) -> Tensor:
        import torch

        if self._layout != "coo":
            make = getattr(torch, f"sparse_{self._layout}_tensor")
            return make(*parts, self._shape, check_invariants=False)
        indices, values = parts
        return torch.sparse_coo_tensor(
            indices, values, self._shape, is_coalesced=True, check_invariants=False
        )


def given(stored: Stored, dtype: str) -> Sparse:
    """The user's own sparse tensor, with its values in `dtype`."""

    def spec(part: Stored, dtype: str) -> TensorSpec:
        return TensorSpec(part.shape, dtype, Distribution.GIVEN, data=part.array)

    indices = [spec(part, part.dtype) for part in stored.indices]
    values = spec(stored.stored_values(), dtype)
    return Sparse(
        str(stored.sparse_layout), stored.shape, indices, values, stored.scipy_kind or "array"
    )


def scattered(layout: str, density: float, dense: TensorSpec) -> Sparse:
    """That share of a matrix's elements, at places that depend on nothing but its shape."""
    rows, columns = dense.shape[:: -1 if layout == "csc" else 1]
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
