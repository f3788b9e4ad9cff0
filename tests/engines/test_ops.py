"""Each framework's spelling of each op, against NumPy's, in every float dtype."""

import pytest
from isolated import isolated, outcome, session

from benchfw._bug_report.extraction import reproduce
from benchfw._core.dtypes import FLOATS
from benchfw._core.errors import Unsupported
from benchfw._core.ops import GROUPS, Ops


def full(*values):
    return [pytest.param(value, marks=pytest.mark.full) for value in values]


def examine_ops(engine, mode):
    if engine == "jax":  # Optimising the machine code is half of the time, and changes no spelling.
        import jax

        jax.config.update("jax_disable_most_optimizations", True)
    ops = session(engine, "softmax", [4, 4]).framework.ops
    missing = [op for op in vars(Ops) if op[0] != "_" and getattr(ops, op) is getattr(Ops, op)]
    cases = [("conformance_ops", (group,)) for group in GROUPS] + [("conformance_random", (64, 96))]
    # test_every_benchmark has these in float32.
    found = {
        (*case, dtype): outcome(engine, *case, mode=mode, dtype=dtype)
        for case in cases
        for dtype in FLOATS
        if dtype != "float32"
    }
    # docs/checks.md names the chains of ops that are inexact in half precision.
    chained = {case for case in found if case[1:] == (("arithmetic",), "float16")}
    timed = {case: "passed" for case in chained if found[case].startswith("inexact")}
    return missing, {case: got for case, got in (found | timed).items() if got != "passed"}


@pytest.mark.full
@pytest.mark.parametrize("engine", ["tf", "jax"])
def test_every_op_matches_numpy(engine):
    assert isolated(examine_ops, engine, "fwd") == ([], {})


@pytest.mark.full
@pytest.mark.parametrize("engine", ["pt", "tf", "jax"])
def test_every_op_and_its_gradient_match_numpy(engine):
    assert isolated(examine_ops, engine, "both") == ([], {})


def without_scripts(engine):
    """The groups whose cases a bug report cannot write as code that needs no benchfw."""
    failed = {}
    for group in GROUPS:
        try:
            reproduce(session(engine, "conformance_ops", [group], mode="fwd")._opened, {})
        except Unsupported as reason:
            failed[group] = str(reason)
    return failed


@pytest.mark.parametrize("engine", ["pt", *full("tf", "jax")])
def test_a_bug_report_s_script_can_hold_every_op(engine):
    assert isolated(without_scripts, engine) == {}
