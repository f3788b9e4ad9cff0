"""Ops inside the pass: the watcher's timeline, and what becomes of its samples."""

import itertools
from dataclasses import replace

import pytest
import torch
from command import benchfw, quick, write
from nets import net
from report_samples import model_op, model_run

from benchfw._capture.timeline import (
    BETWEEN,
    OPTIMIZER,
    REST_OF_BACKWARD,
    Clock,
    Timeline,
    backward_of,
)
from benchfw._capture.torch_watcher import TorchWatcher
from benchfw._results.records import Part, Workload
from benchfw._results.store import read_run
from benchfw._run.pass_times import with_pass_times


def watched(call):
    """On a clock that only the watched code moves."""
    now = [0.0]

    def spend(seconds):
        now[0] += seconds

    watcher = TorchWatcher(Timeline(Clock(lambda: now[0])))
    watcher.run(lambda: call(spend))
    seconds = {owner: own for owner, own in watcher.timeline.seconds().items() if own}
    return seconds, watcher.names()


def test_each_stretch_of_a_training_step_has_its_owner():
    def step(spend):
        class Custom(torch.autograd.Function):
            forward = staticmethod(lambda context, x: x.clone())
            backward = staticmethod(lambda context, g: (spend(4), g)[1])

        spend(1)
        y = weight.exp()
        y.register_hook(lambda _: None)
        y.grad_fn.register_hook(lambda *_: spend(2))
        Custom.apply(y.sin()).sum().backward()
        optimizer.register_step_post_hook(lambda *_: spend(8))
        optimizer.step()

    weight = torch.nn.Parameter(torch.ones(3))
    optimizer = torch.optim.SGD([weight])
    seconds, names = watched(step)
    exp = backward_of(names.index("exp"))
    assert seconds == {BETWEEN: 1, exp: 2, REST_OF_BACKWARD: 4, OPTIMIZER: 8}
    assert "add_" not in names


def test_a_closure_s_ops_are_the_model_s_and_not_the_optimiser_s():
    weight = torch.nn.Parameter(torch.ones(3))
    optimizer = torch.optim.SGD([weight])
    _, names = watched(lambda _: optimizer.step(lambda: weight.exp().sum().backward()))
    assert "exp" in names and "add_" not in names


def test_page_faults_are_counted_for_the_call_that_takes_them():
    watcher = TorchWatcher(Timeline(Clock(), counts_faults=True))
    watcher.run(lambda: [torch.ones(3), torch.ones(2**25)])
    faults = watcher.timeline.faults()
    assert faults[1] > 50 > faults[0]


def in_pass(part, alone_us, sol=400_000_000, **changes):
    """In a pass of 200 ms that reads 4 GB, on a machine that reads 40 GB/s from main memory."""
    op = model_op("linear_1", alone_us, 0.1, 2, **changes)
    op = replace(op, workload=Workload(sol, sol, 1e3))
    whole, _ = model_run(op).records
    whole = replace(whole, parts={"linear_1": part}, workload=Workload(4 * 10**9, 4 * 10**9))
    (found,) = with_pass_times([op], [whole])
    return found


def test_an_op_s_share_and_time_come_from_the_processes_of_the_pass():
    op = in_pass(Part((0.39, 0.40, 0.41)), 41_000.0)
    assert (op.model_share, op.pass_us) == pytest.approx((0.4, 40_000))
    low, high = op.model_share_interval
    assert 0.37 < low < 0.39 and 0.41 < high < 0.43
    assert op.pass_limit_share == pytest.approx(0.25, rel=0.02) and not op.notes
    assert in_pass(Part((0.4,)), 41_000.0).model_share_interval == ()


@pytest.mark.parametrize(
    ("part", "alone_us", "sol", "cause"),
    [
        (Part((0.4,), faults=20_000), 20_000.0, 400_000_000, "page faults"),
        (Part((0.001,), weight_bytes=3_000_000), 40.0, 3_000_000, "from main memory"),
        (Part((0.001,)), 40.0, 1000, "out of the caches"),
        (Part((0.4,)), 20_000.0, 400_000_000, "slower in the pass for no cause"),
        (Part((0.1,)), 20_000.0, 400_000_000, "slower alone for no cause"),
    ],
)
def test_a_row_says_why_its_two_times_differ(part, alone_us, sol, cause):
    (note,) = in_pass(part, alone_us, sol, allocator="reuse").notes
    assert cause in note


def test_weights_that_cannot_stay_in_cache_are_held_against_main_memory():
    cold = in_pass(Part((0.001,), weight_bytes=3_000_000), 40.0, 3_000_000)
    assert cold.pass_limit_share == pytest.approx(75 / 100, rel=0.05)


GAP = net(
    "",
    """
    if __import__("os").path.exists("gap"):
        __import__("time").sleep(0.05)
    return x @ x
    """,
    "torch.randn(256, 256)",
)


def test_time_between_ops_is_one_row_whatever_its_size_so_a_run_resumes(tmp_path, monkeypatch):
    command = ["model", write(tmp_path / "net.py", GAP), "--save", tmp_path / "run.jsonl"]
    monkeypatch.chdir(tmp_path)
    (tmp_path / "gap").touch()
    whole, between, product = quick(*command, "--resume").rows
    (tmp_path / "gap").unlink()
    assert between["benchmark"].startswith("other_code") and between["calls"] == 1
    assert between["model_share"] > 0.5 and between["modules"] == ["Model"]
    assert between["pass_us"] + product["pass_us"] == pytest.approx(whole["us"])
    again = quick(*command, "--resume")
    assert again.status == 0 and "3 of 3 cases are done" in again.stderr


def test_a_resumed_op_gets_its_share_from_the_saved_pass(tmp_path):
    saved = tmp_path / "run.jsonl"
    command = ["model", write(tmp_path / "net.py", GAP), "--save", saved]
    first = {row["key"]: row["pass_us"] for row in quick(*command).rows}
    saved.write_text("".join(saved.read_text().splitlines(keepends=True)[:2]))
    assert {row["key"]: row["pass_us"] for row in quick(*command, "--resume").rows} == first


def test_by_default_the_pass_is_replicated_and_an_op_alone_is_not(tmp_path):
    saved = tmp_path / "run.jsonl"
    benchfw("model", write(tmp_path / "net.py", GAP), "--save", saved)
    whole, *ops = read_run(saved).records
    product = next(op for op in ops if op.case.benchmark.startswith("matmul"))
    assert len(whole.parts[product.case.benchmark].shares) >= 3
    assert len(product.replicates) == 1 and product.check == "passed"


def test_a_pass_whose_calls_change_says_where_its_shares_are_from(tmp_path):
    forward = "self.n += 1\nfor _ in range(self.n):\n    x = x.sin()\nreturn x"
    source = net("self.n = 0", forward, "torch.randn(64)")
    whole, *ops = quick("model", write(tmp_path / "net.py", source), "--check=off").rows
    assert sum(op["model_share"] for op in ops) == pytest.approx(1)
    assert all(not op["model_share_interval"] for op in ops)
    assert any("differ from one pass to the next" in note for note in whole["notes"])


def test_without_ops_only_the_pass_is_timed(tmp_path):
    (whole,) = quick("model", write(tmp_path / "net.py", GAP), "--ops=off").rows
    assert (whole["benchmark"], whole["status"]) == ("model", "ok")


STATES = {
    "self.kept = torch.cat([self.kept, x])": True,
    "self.all.append(x + 1)": True,
    "self.kept = torch.cat([self.kept[1:], x])": False,
    "self.all = self.all or [x + 1]": False,
}


@pytest.mark.parametrize(("line", "verb"), [*itertools.product(STATES, ["model", "--load"])])
def test_state_that_grows_is_flagged(tmp_path, line, verb):
    members = "self.kept, self.all = torch.zeros(4, 8), []"
    file = write(tmp_path / "net.py", net(members, f"{line}\nreturn x * 2", "torch.randn(1, 8)"))
    whole = quick(verb, file, "--mode=fwd", *["--ops=off"] * (verb == "model")).rows[0]
    assert whole["status"] == "ok" and ("growing-state" in whole["flags"]) == STATES[line]


def test_millions_of_indices_are_written_beside_a_file_that_loads(tmp_path):
    # Packing takes a second for each million that are random.
    members = "self.at = torch.arange(6_000_000) % 1024\nself.at[:400_000].random_(2**22)"
    source = net(members, "return x.index_select(0, self.at)", "torch.randn(2**22)")
    folder = tmp_path / "ops"
    benchfw("model", write(tmp_path / "net.py", source), "--dry-run", "--write-ops", folder)
    (file,), (array,) = folder.glob("*.py"), folder.glob("*.npy")
    assert file.stat().st_size < 2000 and array.stat().st_size > 48_000_000
    (row,) = quick("--load", file, "--mode=fwd", "--check=off").rows
    assert row["status"] == "ok" and row["bytes"]["sol"] > 6_000_000 * 12
