# ruff: noqa: F811
"""Whole numbers, complex numbers and sparse inputs on the command line."""

import pytest
from command import benchfw
from own_code import cli, own_session  # noqa: F401


@pytest.mark.parametrize(
    ("flags", "dtype", "size"),
    [
        (["--input=a=16,16:int64"], "int64", 8),
        (["--input=a=16,16", "--dtype=int32"], "int32", 4),
        (["--input=a=16,16:complex128"], "complex128", 16),
    ],
)
def test_a_case_has_the_dtype_of_its_inputs(cli, flags, dtype, size):
    for row in cli("expr", "a @ a", *flags, "--engine=pt,numpy").rows:
        assert (row["dtype"], row["check"], row["flags"].count("constant-output")) == (
            dtype,
            "passed",
            0,
        )
        assert row["bytes"]["sol"] == 2 * 256 * size


def test_complex_inputs_have_imaginary_parts_and_gradients(cli):
    rivals = ["torch.abs(x)", "(x * x.conj()).real.sqrt()", "x.real.abs()"]
    rows = cli("expr", *rivals, "--input=x=256", "--dtype=complex64", "--mode=both").rows
    assert [row["status"] for row in rows] == ["ok", "ok", "mismatch"]
    assert (rows[1]["check"], rows[1]["bytes"]["sol"]) == ("passed", 2 * 256 * (8 + 4))


def test_a_built_in_runs_in_those_dtypes_where_it_is_defined(cli):
    flags = ["--dtype=int32,complex64", "--mode=fwd"]
    assert {r["check"] for r in cli("batch_matmul", "--config=2,4,8,4", *flags).rows} == {"passed"}
    done = cli("batch_matmul", "--config=2,4,8,4", "--dtype=int32", "--mode=both")
    assert "no gradient" in done.rows[0]["reason"]
    (row,) = cli("layernorm", "--config=2,4,8,4", "--dtype=int32", "--mode=fwd", "--engine=tf").rows
    assert row["status"] == "skipped" and "not defined for int32" in row["reason"]


def test_sparse_rivals_are_checked_and_other_engines_skip_them(cli):
    rivals = ["a @ x", "a.to_dense() @ x", "a.t() @ x"]
    inputs = ["--input=a=64,64:coo(0.1)", "--input=x=64,8"]
    rows = cli("expr", *rivals, *inputs, "--mode=both").rows
    assert [row["status"] for row in rows] == ["ok", "ok", "mismatch"]
    _, on_scipy, row = cli("expr", "a @ x", *inputs, "--engine=pt,numpy,jax").rows
    assert on_scipy["status"] == "ok"
    assert row["status"] == "skipped" and "sparse input" in row["reason"]


@pytest.mark.parametrize("text", ["8,8:csr", "8,8:csr(2)", "8:coo(0.1)", "8,8:csr(0.1):transposed"])
def test_a_bad_sparse_input_is_explained(text):
    done = benchfw("expr", "a * 2", f"--input=a={text}")
    assert done.status == 2 and "input a: " in done.stderr
