"""A command imports a framework once for each environment, and `check` is a run like any other."""

import pytest
from command import benchfw, quick, write
from nets import net

import benchfw as api

#: Writes a line whenever a process imports PyTorch.
COUNTING = """
    import sys

    def count(event, arguments):
        if event == "import" and arguments[0] == "torch.serialization":
            print("imported", file=open({log!r}, "a"), flush=True)

    sys.addaudithook(count)
"""
KERNELS = """
    import benchfw

    register = benchfw.register_function({"x": "N"}, set={"N": 8})

    @register
    def right(x):
        return x.sum()

    @register
    def in_pairs(x):
        return x[: len(x) // 2 * 2].sum()
"""


@pytest.mark.full
def test_a_model_is_loaded_captured_timed_and_resumed_on_one_import(tmp_path):
    log = tmp_path / "log"
    write(tmp_path / "sitecustomize.py", COUNTING.format(log=str(log)))
    file = write(
        tmp_path / "net.py", net("self.fc = nn.Linear(8, 8)", "return self.fc(x)", "torch.rand(8)")
    )
    flags = ["--allocator=system", "--engine=pt,pt-script", "--save", tmp_path / "run", "--resume"]
    for imports in (1, 2):
        assert quick("model", file, *flags, env={"PYTHONPATH": str(tmp_path)}).status == 0
        assert len(log.read_text().split()) == imports


def test_a_check_is_saved_resumed_and_reported(tmp_path):
    saved = tmp_path / "run.jsonl"
    flags = ["--load", write(tmp_path / "k.py", KERNELS), "--engine=numpy", "--mode=fwd"]
    flags += ["--save", saved, "--resume"]
    first = benchfw("check", *flags)
    assert first.status == 1 and "--config=1,N" in first.stdout
    again = benchfw("check", *flags)
    assert "2 of 2 cases are done" in again.stderr and again.stdout == first.stdout
    assert first.stdout.startswith(benchfw("report", saved).stdout)
    assert "only one of the two runs is `benchfw check`" in benchfw(*flags).stderr
    for command in (["compare", saved, saved], ["report", saved, "--to", tmp_path / "page.html"]):
        assert "holds checks and no times" in benchfw(*command).stderr


def test_a_run_whose_rivals_were_never_compared_resumes_only_as_such(tmp_path):
    flags = ["expr", "x * 2", "x * 3", "--input=x=8", "--engine=numpy"]
    flags += ["--save", tmp_path / "run.jsonl", "--resume"]
    assert quick(*flags).rows[1]["status"] == "mismatch"
    assert quick(*flags, "--different-values").rows[1]["status"] == "ok"
    assert "its rivals were never compared" in quick(*flags).stderr


def test_a_check_from_python():
    given = {"inputs": {"x": "N:rand"}, "set": {"N": 64}, "engine": "numpy"}
    right, wrong = api.check("abs(x)", "x + 0", **given)
    assert (right.check, right.timed, right.us, right.failing_config) == (
        "passed",
        False,
        None,
        None,
    )
    assert wrong.reason.startswith("with mixed signs") and wrong.failing_config[0] < 64
    with pytest.raises(api.UsageError, match="takes no budget"):
        api.check("abs(x)", **given, budget=1)
