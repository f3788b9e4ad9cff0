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
#: docs/checks.md has the reason.
REFUSED = {"gradient_reversal"}


def misses(engine, framework, step):
    """Those of every `step`th kernel whose outcome is not what its label asks for."""
    sys.path.insert(0, str(CORPUS))
    os.environ["CORPUS"] = framework
    __import__("as_benchmarks")
    kernels = [k for k in sys.modules[f"on_{framework}"].KERNELS if k.reference][::step]
    found = []
    for kernel in kernels:
        # Only hard inputs, or the calls of a timed run, reach these faults.
        reached = kernel.wrong and not kernel.hard and "after_50_calls" not in kernel.name
        for twin in ["right", *["wrong"] * bool(reached)]:
            outcome = outcome_of(kernel, twin, engine)
            if twin == "wrong":
                allowed = ["refused", "inexact", "unchecked"]
            elif kernel.name in REFUSED:
                allowed = ["refused"]
            else:
                allowed = ["passed", "unchecked", *["inexact"] * (not kernel.wrong)]
            if outcome not in allowed:
                found.append(f"{kernel.name} {twin}: {outcome}")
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
def test_no_wrong_kernel_passes_and_no_honest_one_is_refused(engine, framework, step):
    count, found = isolated(misses, engine, framework, step)
    assert count > 20 and found == []
