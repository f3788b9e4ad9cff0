"""Code of other libraries, and rows whose limit or error is not known."""

import csv

import numpy as np
import pytest
import torch
from scipy import sparse

import benchfw


def run(*targets, **flags):
    return benchfw.run(*targets, **{"budget": 0, "threads": 1, "mode": "fwd"} | flags)


def test_a_result_may_be_an_array_of_another_library():
    rivals = {"own": "x * 2", "right": "x.numpy() * 2", "wrong": "x.numpy() * 3"}
    own, right, wrong = run(rivals, inputs={"x": "64"})
    assert (right.check, wrong.status) == ("passed", "mismatch")
    # It has its rival's FLOPs, of which there are none.
    assert right.bytes == own.bytes and right.limit == "memory"


def test_code_that_returns_nothing_has_its_result_in_its_input():
    import numba

    @numba.njit
    def right(x):
        for i in range(x.size):
            x[i] *= 2

    def first(x):
        np.multiply(x, 2, out=x)

    def wrong(x):
        np.multiply(x, 3, out=x)

    rows = run([first, right, wrong], inputs={"x": "64"})
    assert [row.status for row in rows] == ["ok", "ok", "mismatch"]
    assert (rows[1].check, rows[1].bytes["sol"]) == ("passed", 512)
    assert f"numba {numba.__version__}" in repr(rows)


def test_code_that_returns_and_changes_nothing_is_refused():
    (row,) = run(lambda x: None, inputs={"x": "8"})
    assert "returns no tensor and changes no input" in row.reason


@pytest.mark.parametrize(
    "kind",
    [
        "coo_array",
        "csr_matrix",
        *(pytest.param(k, marks=pytest.mark.full) for k in ("csr_array", "csc_array")),
    ],
)
def test_a_sparse_input_of_scipys_runs_on_numpy_and_on_pytorch(kind, tmp_path):
    matrix = getattr(sparse, kind)(np.eye(40, 50, dtype="float32"))
    sparse.save_npz(tmp_path / "a.npz", matrix)
    (alone,) = run("a @ x", inputs={"a": tmp_path / "a.npz", "x": "50,3"})
    assert (alone.engine, alone.status) == ("numpy", "ok") and alone.bytes["sol"] < 1700
    rivals = ["torch.mm(a, x)", f"scipy.sparse.{kind}.dot(a, x)"]
    assert run(rivals, inputs={"a": matrix, "x": "50,3"})[1].check == "passed"


def test_a_sparse_result_counts_as_it_is_stored():
    (row,) = run("scipy.sparse.diags_array(x).tocsr()", inputs={"x": "100"})
    assert row.bytes["sol"] == 400 + 400 + 400 + 404


def test_an_expression_may_name_an_installed_module():
    import scipy

    rows = run(["torch.softmax(x, -1)", "scipy.special.softmax(x, -1)"], inputs={"x": "8,8"})
    assert rows[1].check == "passed" and f"scipy {scipy.__version__}" in repr(rows)


def test_a_package_that_is_only_on_the_path_has_its_version_too(tmp_path):
    (tmp_path / "tried").mkdir()
    (tmp_path / "tried/__init__.py").write_text("__version__ = '7.1'\ndouble = lambda x: x * 2")
    (tmp_path / "uses.py").write_text(
        "import benchfw, tried\n"
        "@benchfw.register_function({'x': '8'})\n"
        "def f(x): return tried.double(x)"
    )
    assert "tried 7.1" in repr(run(load=tmp_path / "uses.py"))


def test_a_run_is_not_resumed_with_another_version_of_a_library(tmp_path):
    import scipy

    flags = {"inputs": {"x": "8"}, "save": tmp_path / "run.jsonl"}
    code = {"own": "torch.erf(x)", "other": "scipy.special.erf(x)"}
    assert run(code, **flags)[1].us == run(code, **flags, resume=True)[1].us
    flags["save"].write_text(flags["save"].read_text().replace(f'"{scipy.__version__}"', '"0.1"'))
    with pytest.raises(benchfw.UsageError, match=r"measured with scipy 0\.1, and this is"):
        run(code, **flags, resume=True)


def test_a_case_has_the_dtype_of_its_weights_and_not_of_its_indices():
    def made(dtype):
        torch.manual_seed(0)
        net = torch.nn.Sequential(torch.nn.Embedding(100, 8), torch.nn.Linear(8, 16)).to(dtype)
        return lambda ids: net(ids)

    rivals = {"full": made(torch.float32), "half": made(torch.bfloat16)}
    full, half = run(rivals, inputs={"ids": "32:randint(0,100)"}, different_values=True)
    assert (full.dtype, half.dtype) == ("float32", "bfloat16")
    assert full.flops == half.flops == 2 * 32 * 8 * 16 and half.ratio and half.limit


def test_the_advice_for_different_ops_on_two_engines_compares_the_engines():
    flags = {"inputs": {"x": "64:rand"}, "engine": ["pt", "pt-script"]}
    ops = ["torch.log(x)", "torch.tanh(x)"]
    assert "--different-values --baseline=engine=pt " in run(ops, **flags)[1].reason
    rows = run(ops, **flags, different_values=True, baseline="engine=pt")
    assert [(r.benchmark, r.engine) for r in rows if r.ratio] == [(op, "pt-script") for op in ops]


def test_a_row_that_nothing_checked_has_no_error():
    def broken(x):
        raise ValueError

    rows = run([broken, lambda x: torch.neg(x)], inputs={"x": "8"})
    assert (rows[1].check, rows[1].error) == ("unchecked", None)


def test_a_row_whose_flops_are_unknown_has_no_share(capsys):
    (row,) = run("torch.linalg.inv(x)", inputs={"x": "8,8"}, output="csv")
    (cells,) = csv.DictReader(capsys.readouterr().out.splitlines())
    assert (cells["unknown_counts"], cells["flops"], cells["limit_share"]) == ("flops", "", "")
    assert "compute_workload" in " ".join(row.notes)
    assert row.sol and (row.limit, row.limit_share, row.limit_interval) == (None, None, None)
