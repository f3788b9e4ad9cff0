# ruff: noqa: F811
import numpy as np
import pytest
import recipes
from command import quick, write
from own_code import cli, own_session, virtualenv  # noqa: F401


def test_rivals_are_checked_in_value_and_gradient(cli):
    rivals = ["x.sum(-1)", "x[:,0] + x[:,1]", "x[:,0]", "x.sum(-1).detach() + 0*x[:,0]", "x @ x"]
    done = cli("expr", *rivals, "--input", "x=64x2", "--mode=both")
    base, same, other, flat, broken = (done.by("benchmark")[text] for text in rivals)
    assert done.status == 1
    assert (base["check"], base["ratio"], base["bytes"]["sol"]) == ("passed", None, 2 * 192 * 4)
    assert same["status"] == "ok" and same["ratio"] > 0
    assert other["status"] == "mismatch" and "--different-values" in other["reason"]
    assert flat["status"] == "mismatch" and "the gradient of x" in flat["reason"]
    assert broken["status"] == "error" and "64x2 and 64x2" in broken["reason"]


def test_checks_never_blame_a_difference_between_frameworks(cli):
    texts = ["x.std()", "x.transpose(0, 1) * 2", "F.relu(x)", "ops.log(x)", "x.mean(0) * np.pi"]
    done = cli("expr", *texts, "--input", "x=8,8", "--different-values")
    assert done.status == 0
    assert [row["check"] for row in done.rows] == ["unchecked"] * 3 + ["passed"] * 2
    assert "non-finite" in done.rows[3]["flags"]


def test_an_engine_that_lacks_a_method_skips_it_and_another_meaning_is_noted(cli):
    texts = ["x.max()", "x.std()", "x.unsqueeze(0) * 2", "x.transpose(0, 1) * 2", "x.nowhere()"]
    done = cli("expr", *texts, "--input=x=2,3,4", "--engine=pt,numpy", "--different-values")
    same, other, lacking, unlike, typo = (row for row in done.rows if row["engine"] == "numpy")
    assert (same["check"], same["notes"]) == ("passed", [])
    assert other["status"] == "ok" and ".std() can mean one thing" in other["notes"][0]
    for row in (lacking, unlike):
        assert row["status"] == "skipped" and "PyTorch's tensor methods" in row["reason"]
    assert typo["status"] == "error"


def test_inputs_may_have_the_names_of_ops_and_come_from_an_archive(cli):
    np.savez("all.npz", sum=np.ones((4, 3), ">f8"), mode=np.arange(3), unused=np.ones(99))
    done = cli(
        "expr",
        "ops.sum(sum * mode) * inputs",
        "--input",
        "all.npz",
        "--set",
        "inputs=2",
        "--engine=numpy",
    )
    (row,) = done.rows
    assert (row["status"], row["dtype"], row["bytes"]["sol"]) == ("ok", "float64", (12 + 3 + 1) * 8)


def test_a_variable_is_set_before_the_import(cli):
    text = "x * int(__import__('os').environ['FACTOR'])"
    done = cli("expr", text, "--input", "x=4", "--engine=numpy", "--env", "FACTOR=2,two")
    assert [row["status"] for row in done.rows] == ["ok", "error"]
    assert "'two'" in done.rows[1]["reason"]


def test_an_interpreter_says_what_it_lacks(cli):
    pythons = [virtualenv("light", "numpy"), virtualenv("bare")]
    done = cli("expr", "x + 1", "--input", "x=4", "--engine=numpy,pt", "--python=light,bare")
    reasons = [row["reason"] for row in done.rows]
    assert [row["status"] for row in done.rows] == ["ok", "skipped", "skipped", "skipped"]
    assert "PyTorch is not installed" in reasons[1] and f"{pythons[0]} -m pip" in reasons[1]
    assert "NumPy is not installed" in reasons[2]


def test_a_file_s_functions_are_rivals_where_their_inputs_agree(cli, tmp_path):
    source = """
        import benchfw
        import numpy as np

        rival = benchfw.register_function({"x": "N,4"}, set={"N": 2})
        rival(lambda x: np.add(x, x))

        @rival
        def twice(x):
            return x * 2

        @benchfw.register_function({"a": 3, "b": 3})
        def alone(ops, b, a):
            return ops.maximum(a, b)
    """
    python = virtualenv("light", "numpy")
    file = write(tmp_path / "mine.py", source)
    done = cli("--load", file, "--mode=fwd", "--engine=numpy", "--set", "N=5", "--python", python)
    assert done.status == 0
    found = [(row["benchmark"], row["config"], row["ratio"] is not None) for row in done.rows]
    assert found == [
        ("lambda", [5, "Nx4"], False),
        ("twice", [5, "Nx4"], True),
        ("alone", ["3", "3"], False),
    ]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "give an expression"),
        (["x +", "--input", "x=4"], "x +\n     ^"),
        (["x"], "--input x=SHAPE"),
        (["x", "--input", "4,4"], "as in x=4,4"),
        (["x", "--input", "x=4", "--input", "x=8"], "given twice"),
        (["x", "--input", "ops=4"], "reserved"),
        (["x", "--input", "x=4", "--python=nowhere/python"], "no Python interpreter"),
        (["x", "--input", "x=4", "--bug-report=nowhere/r.md"], "cannot write the bug report"),
        (["x", "--input", "x=4", "--bug-report=r", "--save=r"], "would overwrite"),
    ],
)
def test_wrong_usage_names_its_cause(cli, arguments, cause):
    done = cli("expr", *arguments)
    assert (done.status, done.stdout) == (2, "")
    assert cause in done.stderr


@pytest.mark.parametrize("page", ["expressions.md", "bug-reports.md"])
def test_the_manual_s_commands_run(cli, page):
    commands = recipes.commands((recipes.DOCS / page).read_text())
    assert commands
    for arguments in commands:
        assert {(row["status"], row["check"]) for row in cli(*arguments).rows} == {("ok", "passed")}


def test_an_expression_has_the_same_digest_in_every_process():
    flags = ["expr", "np.add(a, b) * c", *(f"--input={name}=4" for name in "abc")]
    runs = (quick(*flags, env={"PYTHONHASHSEED": seed}) for seed in "123")
    assert len({run.rows[0]["source"] for run in runs}) == 1
