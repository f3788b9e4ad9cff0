"""The portable ops: what `forward` may call on `self` and still run on every engine.

An op is declared once, as a method of one of the groups in this package. Its docstring is its
meaning, its body is the NumPy engine's op and in float64 the reference, and `@case` is its
conformance case. Each other framework has a method for it in its group's file in
`engines/*/ops/`, unless it is `@shared`.

Binding puts a framework's subclass of `Ops` after the benchmark's own classes, so a call goes
straight to that method. Ops never call one another through `self`, because a benchmark may use any
of these names for an attribute. Only the few ops in `torch_calls.py` have a function before them.
"""

import difflib
import functools
import sys
from collections.abc import Callable, Collection
from typing import TYPE_CHECKING, Any, ClassVar, NoReturn

from benchfw._core.errors import Unsupported, UsageError
from benchfw._core.ops import numerics
from benchfw._core.ops.arithmetic import Arithmetic
from benchfw._core.ops.declaring import SHARED
from benchfw._core.ops.images import Images
from benchfw._core.ops.norms import Norms
from benchfw._core.ops.pointwise import Pointwise
from benchfw._core.ops.products import Products
from benchfw._core.ops.reductions import Reductions
from benchfw._core.ops.shapes import Shapes


class _Declared(Arithmetic, Pointwise, Reductions, Shapes, Products, Images, Norms):
    """Every group of ops, in the order of their conformance cases."""


#: Each group's declarations, by name.
GROUPS = {
    group.__name__.lower(): {name: op for name, op in vars(group).items() if name[0] != "_"}
    for group in _Declared.__bases__
}
_DECLARATIONS = {name: op for group in GROUPS.values() for name, op in group.items()}
#: The ops that only PyTorch has one kernel for.
SELDOM_FUSED = frozenset({"group_norm", "instance_norm", "layer_norm", "rms_norm", "linear"})
SELDOM_FUSED |= {"scaled_dot_product_attention", "addmm", "var", "mse_loss", "nll_loss"}

if not TYPE_CHECKING:  # Editors and mypy read the signatures there. `Ops` must not get the bodies.
    _Declared = object


class Ops(_Declared):
    """Every op, as a method that raises until a framework's subclass overrides it.

    Images are NCHW unless an op is given `layout="NHWC"`. Results keep their input's dtype.
    """

    #: The framework's name in messages; None until an engine binds the benchmark.
    _title: ClassVar[str | None] = None
    #: The ops that this framework has no single kernel for, and that it builds from others.
    _composed: ClassVar[frozenset[str]] = frozenset()

    def __init_subclass__(cls, **keywords: Any) -> None:
        """A mix-in that follows `Benchmark` among the bases keeps its members, too."""
        super().__init_subclass__(**keywords)
        order = cls.__mro__
        earlier, later = order[: order.index(Ops)], order[order.index(Ops) + 1 :]
        for base in later:
            for name in _DECLARATIONS.keys() & vars(base).keys():
                if not any(name in vars(each) for each in earlier):
                    setattr(cls, name, vars(base)[name])

    def _require_fused(self, op: str) -> None:
        if op in self._composed:
            raise Unsupported(f"{self._title} has no fused {op} kernel")


class SharedOps(Ops):
    """The base of a framework's ops. It has those that are `@shared`."""


def _placeholder(name: str) -> Callable[..., NoReturn]:
    @functools.wraps(_DECLARATIONS[name])
    def op(self: Ops, *_: object, **__: object) -> NoReturn:
        if self._title is None:
            raise UsageError(f"{name} needs tensors, which exist only in forward and reference")
        raise Unsupported(f"{self._title} has no {name}")

    op.__module__, op.__qualname__ = __name__, f"Ops.{name}"  # Where pickle looks for it.
    return op


for _name, _op in _DECLARATIONS.items():
    setattr(Ops, _name, _placeholder(_name))
    if _name in SHARED:
        setattr(SharedOps, _name, _op)


def no_such_op(name: str, attributes: Collection[str] = ()) -> str:
    """What to tell someone who asks for an op that we lack. `attributes` may be what they meant."""
    close = difflib.get_close_matches(name, [*_DECLARATIONS, *attributes], n=1)
    guess = f" (did you mean {close[0]!r}?)" if close else ""
    what = "attribute or portable op" if attributes else "portable op"
    return (
        f"there is no {what} {name!r}{guess}; for an op "
        "that benchfw lacks, call a framework directly, through torch, tf or jnp, and the case "
        "runs on that framework's engines"
    )


def numpy_bodies() -> dict[str, Callable[..., Any]]:
    """The declarations, ready to be called.

    Their modules get `np` only now, because importing NumPy takes longer than importing benchfw.
    """
    import numpy

    for module in {numerics, *(sys.modules[op.__module__] for op in _DECLARATIONS.values())}:
        vars(module)["np"] = numpy
    return _DECLARATIONS
