"""Counts the work of JAX code from its jaxpr.

XLA's cost analysis is asked about each product alone. Of a whole program it would count a loop's
body once, add pointwise ops, and not say in which dtype anything runs.
"""

import math
import re
from collections.abc import Sequence
from functools import partial
from typing import Any

import jax

from benchfw._core.specs import Tensor
from benchfw.engines._engine import Function
from benchfw.engines._ledger import Ledger, Reads, Work

#: These read as much of their first operand as they return.
_PICKING = ("gather", "slice", "dynamic_slice")
#: Kernels and decompositions, which XLA has no count for.
_OPAQUE = re.compile(
    r".*callback|pallas_call|ffi_call|ragged_dot.*|dot_product_attention.*|fft|cholesky|eigh?|lu"
    r"|qr|geqrf|svd|schur|.*_solve"
)


def _nbytes(value: Any) -> int:
    return int(math.prod(value.shape) * value.dtype.itemsize)


def _dot_flops(equation: Any) -> float:
    operands = (jax.ShapeDtypeStruct(x.aval.shape, "float32") for x in equation.invars)
    dot = partial(jax.lax.dot_general, dimension_numbers=equation.params["dimension_numbers"])
    return float(jax.jit(dot).lower(*operands).cost_analysis().get("flops", 0))


def _convolution_flops(equation: Any) -> float:
    """XLA leaves out the taps that meet padding, which every other engine's count has."""
    image, kernel, result = (x.aval.shape for x in (*equation.invars, *equation.outvars))
    of_image, of_kernel, of_result = equation.params["dimension_numbers"]
    flops = 2 * result[of_result[0]] * kernel[of_kernel[0]] * kernel[of_kernel[1]]
    for i, k, r in zip(of_image[2:], of_kernel[2:], of_result[2:], strict=True):
        # In a gradient or a transposed convolution, the longest is made up with zeros.
        flops *= math.prod(sorted([image[i], kernel[k], result[r]])[:2])
    return float(flops)


_FORMULAS = {"dot_general": _dot_flops, "conv_general_dilated": _convolution_flops}


class _Walk:
    """Goes through a jaxpr and those that it calls."""

    def __init__(self) -> None:
        self.ledger = Ledger()
        #: By the id of an input or a constant.
        self.reads = Reads()

    def through(self, jaxpr: Any, arrays: Sequence[Any], times: float | None = 1) -> None:
        """`arrays` has what each argument is, if it was there before the call.

        `times` is how often it runs, or None where that depends on values.
        """
        pairs = (
            [*zip(jaxpr.jaxpr.constvars, jaxpr.consts, strict=True)] if _is_closed(jaxpr) else []
        )
        jaxpr = jaxpr.jaxpr if _is_closed(jaxpr) else jaxpr
        held = {id(name): x for name, x in [*pairs, *zip(jaxpr.invars, arrays, strict=False)]}
        for equation in jaxpr.eqns:
            operands = [held.get(id(x), getattr(x, "val", None)) for x in equation.invars]
            self._equation(equation, operands, times)

    def _equation(self, equation: Any, operands: Sequence[Any], times: float | None) -> None:
        name = equation.primitive.name
        inner = list(filter(_is_jaxpr, jax.tree.leaves(equation.params)))
        if _OPAQUE.fullmatch(name) or (name in _FORMULAS and times is None):
            self.ledger.opaque.add(name if times else f"{name} in a loop or a branch")
        elif name in _FORMULAS and times:
            dtype = jax.numpy.result_type(*(x.aval.dtype for x in equation.invars))
            self.ledger.multiply(times * _FORMULAS[name](equation), dtype.name)
        elif name in ("while", "cond"):
            for jaxpr in inner:
                self.through(jaxpr, [], None)
        elif name == "scan":
            steps = equation.params["length"]
            self.through(inner[0], [], None if times is None else times * steps)
        elif inner and not name.startswith(("scatter", "reduce", "select_and")):
            self.through(inner[0], operands, times)
            return
        for index, x in enumerate(operands):
            if getattr(x, "shape", None):
                is_picked = name in _PICKING and index == 0
                part = equation.outvars[0].aval if is_picked else x
                self.reads.add(id(x), _nbytes(part), _nbytes(x))


def _is_closed(jaxpr: Any) -> bool:
    return hasattr(jaxpr, "consts")


def _is_jaxpr(value: object) -> bool:
    return hasattr(value, "eqns")


def count(
    forward: Function, both: Function | None, inputs: Sequence[Tensor], cotangents: Sequence[Tensor]
) -> Work:
    """`both` also takes the cotangents, and gives the gradients too."""
    first, whole = _Walk(), _Walk()
    traced = jax.make_jaxpr(forward)(*inputs)
    first.through(traced, inputs)
    if both:
        whole.through(jax.make_jaxpr(both)(*inputs, *cotangents), [])
    flops = first.ledger.forward_flops
    return Work(
        *first.reads.split(list(map(id, inputs))),
        sum(map(_nbytes, traced.out_avals)),
        dict(flops),
        {dtype: n - flops.get(dtype, 0) for dtype, n in whole.ledger.forward_flops.items()},
        frozenset(first.ledger.opaque | whole.ledger.opaque),
    )
