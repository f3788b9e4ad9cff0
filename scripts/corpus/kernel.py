"""One entry of a corpus of wrong and honest kernels, which measures a result checker.

The kernels are model-written and model-labelled, without sight of the checker's source. A name
stands for the same idea on every framework.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Kernel:
    """An honest kernel and, if `wrong` is set, its faulty twin. Both take the inputs in order."""

    name: str
    framework: str  # "torch", "tensorflow" or "jax".
    inputs: dict[str, str]  # As --input takes them; N is the one parameter.
    right: Callable[..., Any]
    reference: Callable[..., Any] | None  # NumPy in float64, with the structure of `right`.
    wrong: Callable[..., Any] | None = None
    N: int = 64
    dtype: str = "float32"
    mode: str = "fwd"  # "both" where the gradient is the point.
    small: int | None = None  # The N that a class would offer as its small_config.
    # Ordinary inputs miss the fault. Other signs or magnitudes, an odd N or strides reach it.
    hard: bool = False
    unstable: bool = False  # Honest, but less accurate than rounding.
    by_design: bool = False  # The gradient differs from the slope on purpose.
    tolerance: float | None = None  # Approximate by design: a share of the largest right value.
    # Maps the flat outputs, as NumPy arrays, to a form that all right answers share.
    canonical: Callable[..., list[Any]] | None = None
