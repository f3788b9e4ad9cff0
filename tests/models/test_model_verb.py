import json

import pytest
from command import benchfw, quick, write
from nets import CONVOLUTIONAL, RECURRENT, TRANSFORMER, net
from repositories import Repository

import benchfw as package
from benchfw._results.model import breakdowns
from benchfw._results.store import read_run


def kind(row):
    return row["benchmark"].rpartition("_")[0]


def calls(rows):
    found = {}
    for row in rows:
        found.setdefault(kind(row), []).append(row["calls"])
    return {name: sorted(counts) for name, counts in found.items()}


MODELS = {
    "transformer": (
        TRANSFORMER,
        {"linear": [2, 2, 2, 2], "scaled_dot_product_attention": [2], "embedding": [1]},
        ("gelu", ["encoder.layers.0", "encoder.layers.1"]),
    ),
    "convolutional": (
        CONVOLUTIONAL,
        {"conv2d": [1, 2], "batch_norm": [2], "relu": [2], "max_pool2d": [1]},
        ("batch_norm", ["blocks.0.1", "blocks.1.1"]),
    ),
    "recurrent": (RECURRENT, {"lstm": [1], "tanh": [5]}, ("lstm", ["lstm"])),
}


@pytest.mark.parametrize("mode", [pytest.param("fwd", marks=pytest.mark.full), "both"])
@pytest.mark.parametrize("name", MODELS)
def test_a_models_ops_are_counted_checked_and_timed(tmp_path, name, mode):
    source, expected, (op, modules) = MODELS[name]
    done = quick("model", write(tmp_path / "net.py", source), f"--mode={mode}")
    assert done.status == 0, done.stdout
    whole, *ops = done.rows
    assert (whole["benchmark"], whole["status"], whole["mode"]) == ("model", "ok", mode)
    assert {name: calls(ops)[name] for name in expected} == expected
    assert next(row["modules"] for row in ops if kind(row) == op) == modules
    timed = [row for row in ops if not row["minor"] and kind(row) != "other_code"]
    for row in timed:
        assert (row["status"], row["allocator"]) == ("ok", "reuse"), row
    for row in ops:
        assert row["model_share"] == pytest.approx(row["calls"] * row["pass_us"] / whole["us"])
    assert sum(row["model_share"] for row in ops) == pytest.approx(1)
    portable = [row for row in timed if kind(row) in expected.keys() - {"lstm"}]
    assert portable and {row["check"] for row in portable} == {"passed"}


SMALL = net(
    "self.up = nn.Linear(width, 256)",
    "return torch.special.i0(self.up(x)).sum(0), x[0, :1] + 1",
    "torch.randn(512, width)",
    "width = 128",
)


@pytest.mark.full
def test_other_engines_run_the_portable_ops_and_the_whole_stays_on_pytorch(tmp_path):
    file, saved = write(tmp_path / "net.py", SMALL), tmp_path / "run.jsonl"
    done = benchfw("model", file, "--engine=numpy,pt-script", "--budget=0", "--save", saved)
    assert done.status == 0, done.stdout
    records = {(r.case.benchmark.split("_")[0], r.case.engine): r for r in read_run(saved).records}
    assert [engine for name, engine in records if name == "model"] == ["pt", "pt-script"]
    assert records["model", "pt-script"].check == records["linear", "numpy"].check == "passed"
    assert records["linear", "numpy"].model_share == records["linear", "pt"].model_share
    assert records["special", "pt"].status == "ok"
    assert "no portable op" in records["special", "numpy"].reason
    assert (
        "What would help" in done.stdout
        and "x=512x128, weight=256x128, bias=256 in up" in done.stdout
    )
    assert benchfw("report", saved).stdout == done.stdout


@pytest.mark.full
def test_a_run_resumes_and_an_op_runs_alone(tmp_path):
    file, saved = write(tmp_path / "net.py", SMALL), tmp_path / "run.jsonl"
    first = quick("model", file, "--save", saved, "--write-ops", tmp_path / "ops").by("key")
    lines = saved.read_text().splitlines(keepends=True)
    saved.write_text("".join(lines[:3]))
    again = quick("model", file, "--save", saved, "--resume").by("key")
    assert again.keys() == first.keys()
    kept = [json.loads(line)["key"] for line in lines[1:3]]
    assert [again[key]["us"] for key in kept] == [first[key]["us"] for key in kept]

    key, row = next(item for item in first.items() if kind(item[1]) == "linear")
    (by_flag,) = quick("model", file, "--op", row["benchmark"]).rows
    alone = tmp_path / "ops" / f"{row['benchmark']}.py"
    (by_file,) = quick("--load", alone, "--mode=fwd", "--allocator=reuse").rows
    assert by_flag["key"] == by_file["key"] == key
    assert by_flag["flops"] == by_file["flops"] == 2 * 512 * 128 * 256


def test_what_cannot_be_replayed_is_listed_with_its_share(tmp_path):
    source = net(
        "self.sparse = torch.eye(300).to_sparse()",
        "__import__('time').sleep(0.05)\nreturn torch.sparse.mm(self.sparse, x)",
        "torch.randn(300, 300)",
    )
    done = quick("model", write(tmp_path / "net.py", source))
    assert done.status == 0, done.stderr
    rows = {kind(row): row for row in done.rows[1:]}
    assert rows["other_code"]["model_share"] > 0.3
    assert "between the ops" in rows["other_code"]["reason"]
    assert rows["sparse_mm"]["reason"].startswith("cannot be replayed")
    assert rows["sparse_mm"]["model_share"] > 0


@pytest.mark.parametrize("mode", ["fwd", "both"])
def test_ops_inside_vmap_are_listed_with_their_shares(tmp_path, mode):
    forward = "return torch.vmap(lambda row: row * row.sum())(x).relu()"
    source = net("", forward, "torch.randn(256, 256)")
    done = quick("model", write(tmp_path / "net.py", source), f"--mode={mode}")
    assert done.status == 0, done.stderr
    rows = {kind(row): row for row in done.rows[1:]}
    assert {"relu", "mul", "sum"} <= rows.keys()
    assert "inside torch.vmap" in rows["mul"]["reason"] and rows["mul"]["model_share"] > 0


REGISTERED = """
    import torch, benchfw

    layer = torch.nn.Linear(8, 4)

    @benchfw.register_function({"x": "N,8"}, set={"N": [2, 3]})
    def block(x):
        return layer(x)
"""


def test_a_registered_function_is_a_model(tmp_path):
    file = write(tmp_path / "held.py", REGISTERED)
    done = benchfw("model", file, "--dry-run", "--write-ops", tmp_path)
    assert "taking block at 2," in done.stderr
    named = benchfw("model", "block", "--load", file, "--set=N=2", "--dry-run")
    assert named.stdout == done.stdout and "linear_" in done.stdout


def test_written_ops_are_replaced_unless_they_have_been_edited(tmp_path):
    file, folder = write(tmp_path / "net.py", SMALL), tmp_path / "ops"
    command = ["model", file, "--dry-run", "--write-ops", folder]
    benchfw(*command)
    edited, resaved, *_ = sorted(folder.iterdir())
    edited.write_text(mine := edited.read_text() + "x = 1\n")
    resaved.write_bytes(resaved.read_bytes().replace(b"\n", b"\r\n"))
    said = benchfw(*command).stderr
    assert f"{edited} has been edited, so it is kept; --overwrite" in said
    assert edited.read_text() == mine and b"\r" not in resaved.read_bytes()
    assert "edited" not in benchfw(*command, "--overwrite").stderr
    assert "x = 1" not in edited.read_text()


def test_the_word_still_selects_a_family_of_that_name(tmp_path):
    done = quick("model", "--load", write(tmp_path / "model.py", REGISTERED), "--mode=fwd")
    assert [row["benchmark"] for row in done.rows] == ["block", "block"]


def test_from_python_with_any_arguments():
    import torch

    class Net(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.layer = torch.nn.Linear(64, 64, dtype=torch.float64)

        def forward(self, pair, *, times):
            x = pair[0] * pair[1]
            for _ in range(times):
                x = self.layer(x)
            return x

    x = torch.randn(32, 64, dtype=torch.float64)
    whole, *ops = package.model(Net(), {"pair": [x, x + 1], "times": 3}, budget=0)
    assert (whole.benchmark, whole.dtype, whole.status) == ("model", "float64", "ok")
    linear = next(op for op in ops if op.benchmark.startswith("linear"))
    assert (linear.calls, linear.modules, linear.check) == (3, ["layer"], "passed")
    with pytest.raises(package.UsageError, match="needs example inputs"):
        package.model(Net())
    with pytest.raises(package.UsageError, match="did you mean 'engine'"):
        package.model(Net(), [x], engines="pt")


def test_each_size_gets_its_own_pass_and_ops(tmp_path):
    members = "self.w = nn.Parameter(torch.rand(64, 64))"
    source = net(members, "return x @ self.w.exp()", "torch.rand(rows, 64)", "rows = 8")
    path, saved = write(tmp_path / "net.py", source), tmp_path / "run.jsonl"
    done = quick("model", path, "--set=rows=4,32", "--save", saved)
    assert done.status == 0 and len({row["key"] for row in done.rows}) == len(done.rows)
    small, large = breakdowns(read_run(saved).records)
    assert [each.whole.case.family for each in (small, large)] == ["net rows=4", "net rows=32"]
    shared = [
        next(op for op in each.ops if op.own.case.benchmark.startswith("exp"))
        for each in (small, large)
    ]
    assert shared[0].own.replicates == shared[1].own.replicates != ()
    assert shared[0].own.pass_us != shared[1].own.pass_us
    assert benchfw("report", saved).stdout.count(", the whole pass") == 2
    again = quick("model", path, "--set=rows=4,32", "--save", saved, "--resume")
    assert f"{len(done.rows)} of {len(done.rows)} cases are done" in again.stderr


def test_a_size_as_the_baseline_is_refused_with_the_way_to_compare_sizes(tmp_path):
    path = write(tmp_path / "net.py", net("", "return x + 1", "torch.rand(rows, 64)", "rows = 8"))
    flags = ("--set=rows=4,32", "--baseline=rows=4")
    done = quick("model", path, *flags)
    assert done.status == 2 and "give the file to benchfw --load" in done.stderr
    assert quick("--load", path, "--mode=fwd", *flags).rows[1]["ratio"] > 0


def test_an_op_with_other_values_at_another_size_is_measured_again(tmp_path):
    members = "self.w, self.at = nn.Parameter(torch.rand(64, 512)), torch.arange(256) % top"
    source = net(members, "return self.w.index_select(0, self.at) + x", "torch.rand(1)", "top = 8")
    rows = quick("model", write(tmp_path / "net.py", source), "--set=top=2,64").rows
    first, second = (row for row in rows if row["benchmark"].startswith("index_select"))
    assert first["source"] != second["source"] and first["us"] != second["us"]


def test_revisions_are_compared_by_their_pass_and_the_new_op_is_named(tmp_path):
    repository, inputs = Repository(tmp_path), "torch.rand(256, 256)"
    repository.commit({"net.py": net("", "return x @ x", inputs)})
    repository.write({"net.py": net("", "return (x @ x).sort().values", inputs)})
    done = quick("model", "net.py", "--git=main,.", "--save=run.jsonl", cwd=tmp_path)
    before, after = breakdowns(read_run(tmp_path / "run.jsonl").records)
    assert done.status == 0 and after.whole.comparison.baseline == before.whole.case.key
    assert [sum("sort" in op.own.case.benchmark for op in m.ops) for m in (before, after)] == [0, 1]
    table = benchfw("report", "run.jsonl", cwd=tmp_path).stdout
    assert table.count(", the whole pass") == 1 and "it is new" in " ".join(table.split())
    assert benchfw("report", "run.jsonl", "--to=page.html", cwd=tmp_path).status == 0


PLAIN = net("", "return x + 1", "torch.ones(3)")


@pytest.mark.parametrize(
    ("source", "flags", "cause"),
    [
        (net("1 / 0", "return x", "torch.ones(3)"), [], "net.py:10: ZeroDivisionError"),
        (net("", "return x @ x", "torch.ones(3, 2)"), [], "shapes cannot be multiplied"),
        (net("", "return x", ""), [], "add get_inputs()"),
        (net("", "return x.T", "torch.ones(3, 2)"), [], "calls no PyTorch op"),
        (net("", "return x.detach() + 1", "torch.ones(3)"), ["--mode=both"], "no gradient"),
        (PLAIN, ["--op=ad"], "unknown op 'ad'"),
        (PLAIN, ["--mode=bwd"], "fwd or both"),
        (PLAIN, ["--input=x=3"], "makes its own inputs"),
        (SMALL, ["--set=width=1,2", "--best=width"], "takes no --best"),
        (SMALL, ["--set=with=1"], "did you mean 'width'"),
    ],
)
def test_bad_input_gets_its_cause(tmp_path, source, flags, cause):
    done = benchfw("model", write(tmp_path / "net.py", source), *flags)
    assert done.status == 2 and cause in done.stderr, done.stderr
