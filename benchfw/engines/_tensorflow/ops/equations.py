"""PyTorch's `einsum` on TensorFlow's, which broadcasts no label and sums no ellipsis away."""

import string
from collections.abc import Sequence

import tensorflow as tf

from benchfw._core.specs import Tensor

Shapes = tuple[tuple[int, ...], ...]
#: An equation for tf.einsum, and for each operand the dimensions to drop before.
Plan = tuple[str, list[list[int]]]

#: Each is made once, since parsing would be a good part of a small call's time.
_PLANS: dict[tuple[str, Shapes], Plan] = {}


def _plan(equation: str, shapes: Shapes) -> Plan:
    """An equation that TensorFlow takes stays as it is, and so does a faulty one."""
    given, arrow, output = equation.replace(" ", "").partition("->")
    terms = given.split(",")
    if len(terms) != len(shapes):
        return equation, []

    # Ellipses become unused labels, aligned at the right as in broadcasting.
    hidden = [len(s) - len(term.replace("...", "")) for term, s in zip(terms, shapes, strict=True)]
    unused = "".join(label for label in string.ascii_letters if label not in equation)
    spare = unused[: max(hidden)]
    terms = [t.replace("...", spare[len(spare) - n :]) for t, n in zip(terms, hidden, strict=True)]
    if [*map(len, terms)] != [*map(len, shapes)]:
        return equation, []

    # Along a label that it broadcasts, an operand is constant, and can do without the label.
    extents = [[*zip(term, s, strict=True)] for term, s in zip(terms, shapes, strict=True)]
    long = {label for pairs in extents for label, n in pairs if n != 1}
    dropped = [
        [axis for axis, (label, n) in enumerate(pairs) if n == 1 and label in long]
        for pairs in extents
    ]
    broadcast = {term[axis] for term, axes in zip(terms, dropped, strict=True) for axis in axes}
    sums_ellipsis = arrow and "..." in given and "..." not in output
    if not sums_ellipsis and broadcast <= set(spare):
        return equation, []

    if not arrow:
        once = (label for label in given if label.isalpha() and given.count(label) == 1)
        output = "..." + "".join(sorted(once))
    kept = (
        "".join(label for axis, label in enumerate(term) if axis not in axes)
        for term, axes in zip(terms, dropped, strict=True)
    )
    return f"{','.join(kept)}->{output.replace('...', spare)}", dropped


def einsum(equation: str, operands: Sequence[Tensor]) -> Tensor:
    key = equation, tuple([tuple(x.shape.as_list()) for x in operands])
    equation, dropped = _PLANS.get(key) or _PLANS.setdefault(key, _plan(*key))
    if dropped:
        pairs = zip(operands, dropped, strict=True)
        operands = [tf.squeeze(x, axes) if axes else x for x, axes in pairs]
    return tf.einsum(equation, *operands)
