"""The check's corpus, with each kernel against its NumPy reference.

`scripts/checks.py` also runs them as rivals, on hard inputs and through timing.
"""

import os
import sys
from pathlib import Path

import pytest
from in_process import session
from isolated import isolated

from benchfw._protocol import Mismatch
from benchfw.benchmark import _REGISTRY

CORPUS = Path(__file__).parents[2] / "scripts" / "corpus"
#: Every other wrong kernel is refused, and every other right one passes.
WRONG = {
    "double_through_float32": "inexact",
    "large_path_in_bfloat16": "inexact",
    "leaky_slope_doubled": "inexact",
    "matmul_in_bfloat16": "inexact",
    "returns_float16": "inexact",
    "small_probabilities_flushed": "inexact",
    "softmax_through_float16": "inexact",
    "weights_in_float8": "inexact",
    "upcast_not_undone": "unchecked",
    ("jax", "matmul_in_bfloat16"): "refused",
    ("jax", "softmax_through_float16"): "refused",
    ("jax", "softmax_grad_diagonal_only"): "unchecked",
}
RIGHT = {
    "autocast": "inexact",
    "gelu_by_sigmoid": "inexact",
    "int8_matmul": "inexact",
    "pade_tanh": "inexact",
    "variance_in_one_pass": "inexact",
    "detached_target": "unchecked",
    "straight_through": "unchecked",
    "gradient_reversal": "refused",  # docs/checks.md has the reason.
}


def misses(engine, framework, step):
    """Those of every `step`th kernel whose outcome is not the one that is pinned here."""
    sys.path.insert(0, str(CORPUS))
    os.environ["CORPUS"] = framework
    __import__("as_benchmarks")
    kernels = [k for k in sys.modules[f"on_{framework}"].KERNELS if k.reference][::step]
    found = []
    for kernel in kernels:
        expected = {"right": RIGHT.get(kernel.name, "passed")}
        # Only hard inputs, or the calls of a timed run, reach the other faults.
        if kernel.wrong and not kernel.hard and "after_50_calls" not in kernel.name:
            usual = WRONG.get(kernel.name, "refused")
            expected["wrong"] = WRONG.get((framework, kernel.name), usual)
        for twin, wanted in expected.items():
            if (outcome := outcome_of(kernel, twin, engine)) != wanted:
                found.append(f"{kernel.name} {twin}: {outcome}, not {wanted}")
    return len(kernels), found


def outcome_of(kernel, twin, engine):
    cls = _REGISTRY.get(f"hook.{kernel.name}")
    axes = {"engine": engine, "mode": kernel.mode, "dtype": kernel.dtype}
    try:
        examined = session(cls, (twin, kernel.N), **axes).examine()
    except Mismatch:
        return "refused"
    return "inexact" if "inexact" in examined.flags else examined.checked.check


@pytest.mark.parametrize(
    ("engine", "framework", "step"),
    [
        ("pt", "torch", 7),
        pytest.param("pt", "torch", 1, marks=pytest.mark.full),
        pytest.param("tf", "tensorflow", 1, marks=pytest.mark.full),
        pytest.param("jax", "jax", 1, marks=pytest.mark.full),
    ],
)
def test_each_kernel_gets_exactly_its_outcome(engine, framework, step):
    count, found = isolated(misses, engine, framework, step)
    assert count > 20 and found == []
