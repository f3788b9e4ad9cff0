"""`--why`. The planted ops sleep until they are mended, so that a busy machine changes little."""

import csv
import json
from contextlib import contextmanager
from unittest import mock

import pytest
from command import benchfw, quick, write

import benchfw as package
from benchfw._core import machine
from benchfw._plan import remedies
from benchfw._plan.changes import Change, Remedy
from benchfw._protocol import Rewrite
from benchfw._results.store import read_run
from benchfw._run.why import explainer

PLANTED = """
    import os, time
    import torch, benchfw
    import torch.nn.functional as F

    def unless(is_mended):
        if not is_mended:
            time.sleep(0.02)

    @benchfw.register_function({"x": "2,8,16,16"})
    def pooling(x):
        unless(x.is_contiguous(memory_format=torch.channels_last))
        unless(torch.get_num_threads() == 1)
        return F.max_pool2d(x, 2)

    @benchfw.register_function({"x": "131072:randn(0,1e-39)"})
    def tiny(x):
        y = torch.mul(x, 1.5)
        unless(not y.view(torch.int32).bitwise_and(0x7FFFFFFF).any())
        return y

    @benchfw.register_function({"x": "256,512"})
    def chain(x):
        unless(torch.compiler.is_compiling())
        return torch.tanh(x * x + x) * x - x

    @benchfw.register_function({"x": "2,8,16,16"})
    def fragile(x):
        if not x.is_contiguous():
            os._exit(3)
        unless(False)
        return torch.neg(x)
"""


@contextmanager
def only(*names, more=()):
    """Compilers and other frameworks take seconds each."""
    chosen = [remedy for remedy in remedies.REMEDIES if remedy.name in names]
    with mock.patch.object(explainer, "REMEDIES", [*chosen, *more]):
        yield


@contextmanager
def confirming_all():
    """Whatever their heats say."""
    with mock.patch("benchfw._run.why.trials.WORTHWHILE", float("inf")):
        yield


def far_from_limit():
    return mock.patch("benchfw._results.records.NEAR_LIMIT", float("inf"))


def words(done):
    return " ".join(done.stdout.split())


def by_change(rows):
    return {" + ".join(row["changes"]): row for row in rows}


def planted(folder, name, *flags):
    file = write(folder / "planted.py", PLANTED)
    return ["--load", file, name, "--mode=fwd", "--threads=2", "--why", *flags]


@pytest.fixture(scope="module")
def pooling(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pooling")
    flags = planted(folder, "pooling", "--budget=0.3", "--save", folder / "run.jsonl")
    with only("layout", "threads", "denormals"):
        done = benchfw(*flags, "--bug-report", folder / "bug.md")
    return folder, flags, done


def test_a_bad_layout_is_named_with_its_line_and_both_of_its_gains(pooling):
    folder, _, done = pooling
    rows = by_change(benchfw("report", folder / "run.jsonl", "--output=json").rows)
    given, layout = rows[""], rows["channels-last"]
    assert given["remedy"] is None and "aten::max_pool2d" in " ".join(given["kernels"])
    assert layout["remedy"] == "layout" and layout["comparison"]["baseline"] == given["key"]
    assert layout["code"] == ["x = x.contiguous(memory_format=torch.channels_last)"]
    for row in (layout, rows["channels-last + converted in every call"]):
        assert row["verdict"] == "faster" and row["check"] == "passed"
    assert len({row["key"] for row in rows.values()}) == len(rows)
    assert "With the conversion in every call: 0." in words(done) and done.status == 0


def test_the_best_two_come_first_together_and_what_did_not_help_comes_last(pooling):
    text = words(pooling[2])
    assert "Remedy 1, layout and threads" in text or "Remedy 1, threads and layout" in text
    assert "Remedy 3, " in text and "Remedy 4" not in text
    assert text.index("Remedy 3, ") < text.index("No help: flushing denormals")


def test_findings_are_saved_and_resumed(pooling):
    folder, flags, done = pooling
    assert benchfw("report", folder / "run.jsonl").stdout == done.stdout
    with mock.patch.object(explainer, "Causes", None):  # Nothing is explained again.
        assert benchfw(*flags, "--resume").stdout == done.stdout
    assert len(read_run(folder / "run.jsonl").trials) == 6


def test_findings_stand_in_the_page_the_bug_report_and_csv(pooling):
    folder = pooling[0]
    benchfw("report", folder / "run.jsonl", "--to", folder / "page.html")
    for file in ("page.html", "bug.md"):
        text = (folder / file).read_text("utf-8")
        assert "x = x.contiguous(memory_format=torch.channels_last)" in text
        assert "bound by" in text and "No help" in text
    output = benchfw("report", folder / "run.jsonl", "--output=csv").stdout
    given, *tried = csv.DictReader(output.splitlines())
    assert "aten::max_pool2d" in given["kernels"] and "layout" in {row["remedy"] for row in tried}


def test_remedies_are_no_cases_of_a_comparison_or_an_export(pooling):
    run = pooling[0] / "run.jsonl"
    assert "channels-last" not in benchfw("compare", run, run).stdout
    assert len(json.loads(benchfw("export", run, "--format=github-action").stdout)) == 1


def test_a_resumed_run_gets_the_findings_that_it_lacks(tmp_path):
    flags = planted(tmp_path, "pooling", "--save", tmp_path / "run.jsonl")
    (before,) = quick(*(flag for flag in flags if flag != "--why")).rows
    with only("threads"):
        given, tried = quick(*flags, "--resume").rows
    assert given["us"] == before["us"] and given["bottleneck"] and tried["remedy"] == "threads"


def test_denormals_are_named_and_flushed_on_every_thread_at_a_loss_that_is_shown(tmp_path):
    with only("denormals"):
        given, flushed = quick(*planted(tmp_path, "tiny")).rows
    assert any("aten::mul meets denormal numbers" in cause for cause in given["causes"])
    assert flushed["remedy"] == "denormals" and flushed["verdict"] == "faster"
    assert flushed["snr_db"] == 0 and flushed["code"][0].startswith(
        "torch.set_flush_denormal(True)"
    )


def test_an_unfused_chain_is_named_and_compiled(tmp_path):
    with only("compile"):
        given, compiled = quick(*planted(tmp_path, "chain")).rows
    assert any("unfused chain" in cause for cause in given["causes"])
    assert (compiled["remedy"], compiled["engine"]) == ("compile", "pt-compile")
    assert compiled["verdict"] == "faster" and compiled["check"] == "passed"
    assert compiled["code"] == ["f = torch.compile(f, fullgraph=True)"]


def test_a_remedy_that_crashes_is_a_line_and_no_failure(tmp_path):
    with only("layout"):
        done = benchfw(*planted(tmp_path, "fragile", "--budget=0"))
    assert done.status == 0 and "Failed: channels-last: " in words(done)


def test_one_more_remedy_is_one_declaration_and_a_wrong_one_is_refused(tmp_path):
    def changes(subject):
        layout = "{}.contiguous(memory_format=torch.channels_last)"
        yield Change("far off", rewrite=Rewrite(((0, f"-{layout}"),)))
        yield Change("a little off", rewrite=Rewrite(((0, f"1.01 * {layout}"),)))

    with only(more=[Remedy("planted", changes)]):
        done = quick(*planted(tmp_path, "pooling"))
    rows = by_change(done.rows)
    assert "it changes the results" in rows["far off"]["reason"] and done.status == 0
    # Its loss is small, so it takes the check to refuse it.
    assert rows["a little off"]["status"] == "mismatch"
    assert len(rows) == 3


@pytest.mark.parametrize(
    "engine", ["pt", pytest.param("tf", marks=pytest.mark.full), "jax", "numpy"]
)
def test_padding_and_a_dtype_give_the_results_back_as_they_were(engine):
    flags = ["expr", "a @ b", "--input=a=16,31", "--input=b=31,19", f"--engine={engine}"]
    with only("padding", "dtype"), confirming_all(), far_from_limit():
        rows = by_change(quick(*flags, "--dtype=float64", "--why").rows)
    padded = rows["padding 19 to 32 and 31 to 32"]
    assert padded["check"] == "passed" and padded["code"][-1].startswith("# y[:, :-13] is")
    for name in ("float32", "float32 + converted in every call"):
        assert 120 < rows[name]["snr_db"] < 160 and rows[name]["check"] == "unchecked"


@pytest.mark.parametrize("engine", ["pt", "tf", pytest.param("jax", marks=pytest.mark.full)])
def test_gradients_go_through_a_conversion(engine):
    flags = ["expr", "ops.tanh(a @ b)", "--input=a=8,8", "--input=b=8,8", f"--engine={engine}"]
    with only("dtype"), confirming_all(), far_from_limit():
        rows = by_change(quick(*flags, "--dtype=float16", "--mode=both", "--why").rows)
    assert rows["float32"]["check"] == "passed"
    assert any(line.startswith("dy = ") for line in rows["float32"]["code"])


def test_padding_that_changes_a_result_is_refused():
    flags = ["expr", "torch.softmax(a @ b, -1)", "--input=a=16,32", "--input=b=32,19:randn(0,0.1)"]
    with only("padding"), far_from_limit():
        done = benchfw(*flags, "--budget=0", "--why")
    assert "Refused: padding 19 to 32: it changes the results" in words(done) and done.status == 0


def test_a_wrong_remedy_does_not_return_beside_one_that_is_not_checked():
    flags = ["expr", "torch.mm(a, b).mean(-1)", "--input=a=8,32:rand", "--input=b=32,1001:rand"]
    with only("padding", "dtype"), confirming_all(), far_from_limit():
        rows = quick(*flags, "--dtype=float64", "--why").rows[1:]
    with_padding = [row for row in rows if "padding" in row["remedy"]]
    assert len({row["remedy"] for row in with_padding}) == 2
    assert {row["status"] for row in with_padding} == {"mismatch"}


VARIANCE = """
    import benchfw

    @benchfw.register_benchmark_class
    class Variance(benchfw.Benchmark):
        name, configs = "variance", [[200]]

        def __init__(self, mode, device, dtype, N):
            super().__init__(mode, device, dtype)
            self.x = self.randn([8, N])

        def forward(self):
            return self.x.var(-1)
"""


def test_another_frameworks_result_is_held_against_the_case_as_given(tmp_path):
    """PyTorch's variance is unbiased, and JAX's and NumPy's are not."""
    on_jax = mock.patch("benchfw._plan.engine_lines.WORTH_TRYING", ["jax"])
    with only("engine"), confirming_all(), far_from_limit(), on_jax:
        rows = quick("--load", write(tmp_path / "v.py", VARIANCE), "--mode=fwd", "--why").rows
    assert (rows[1]["engine"], rows[1]["status"]) == ("jax", "mismatch")


def test_a_remedy_of_changing_shapes_is_held_against_the_same_shape():
    flags = ["reduce2d_dynamic_inner", "--config=64,48", "--mode=fwd", "--threads=2", "--why"]
    with only("threads"), confirming_all():
        assert quick(*flags).rows[1]["check"] == "passed"


def test_operands_of_two_layouts_are_named_and_given_one():
    with only("layout"), confirming_all(), far_from_limit():
        rows = by_change(quick("expr", "a + a.t()", "--input=a=512,512", "--why").rows)
    assert "aten::add combines tensors of different memory layouts." in rows[""]["causes"]
    one = rows["operands of one layout"]
    assert one["snr_db"] == 200 and one["code"] == ["f = lambda a: a + a.t().contiguous()"]


def test_an_op_near_its_limit_is_told_so_and_gets_no_advice():
    with mock.patch("benchfw._results.records.NEAR_LIMIT", 0):
        done = benchfw("expr", "a @ b", "--input=a=64,64", "--input=b=64,64", "--budget=0", "--why")
    assert "near the limit" in words(done) and "aten::mm" in done.stdout
    assert "Remedy" not in done.stdout and "No help" not in done.stdout


def test_a_fallback_kernel_and_a_librarys_own_are_named():
    flags = ["expr", "F.conv2d(x, w, groups=8)", "--input=x=4,8,64,64", "--input=w=8,1,3,3"]
    with only():
        usual, wide = quick(*flags, "--dtype=float32,float64", "--why").rows
    assert any(name.startswith("oneDNN convolution ") for name in usual["kernels"])
    assert not any("fallback" in cause for cause in usual["causes"])
    assert any("fallback" in cause and "slow_conv2d" in cause for cause in wide["causes"])


def test_a_loop_that_the_compiler_left_scalar_is_named():
    flags = ["expr", "x + 1", "--input=x=65536", "--engine=pt-compile", "--why"]
    with only(), far_from_limit():
        (row,) = quick(*flags, "--env=ATEN_CPU_CAPABILITY=default").rows
    assert row["kernels"] == ["cpp_fused_add_0 (scalar)"]
    assert any("left a loop scalar" in cause for cause in row["causes"])


def test_page_faults_are_named_and_get_the_allocator():
    with only("allocator"):
        given, reused = quick(
            "expr", "torch.neg(x)", "--input=x=9000000", "--why", "--check=off"
        ).rows
    assert any(cause.startswith("Page faults take") for cause in given["causes"])
    assert reused["allocator"] == "reuse" and "page-faults" not in reused["flags"]
    assert reused["code"][0].startswith("export GLIBC_TUNABLES=") and not reused["kernel_ratio"]


def test_the_allocator_claims_nothing_for_a_loop_that_is_lucky(tmp_path):
    """The result is small, and the page faults are those of a mapping of its own."""
    source = """
        import mmap
        import torch, benchfw

        @benchfw.register_function({"x": "64"})
        def mapping(x):
            with mmap.mmap(-1, 1 << 22) as memory:
                memory[::4096] = bytes(1024)
            return torch.neg(x)
    """
    with only("allocator"):
        _, reused = quick("--load", write(tmp_path / "m.py", source), "--mode=fwd", "--why").rows
    assert reused["kernel_ratio"] == 1 and reused["kernel_verdict"] is None


def test_too_many_threads_are_named():
    threads = f"--threads={machine.cores() + 2}"
    with only():
        done = benchfw("expr", "torch.neg(x)", "--input=x=64", threads, "--budget=0", "--why")
    assert "bound by too many threads" in words(done)


def test_a_runtimes_lines_run_as_they_are_printed(tmp_path, monkeypatch):
    import onnxruntime
    import openvino
    import torch

    flags = ["expr", "F.linear(x, w)", "--input=x=4,8", "--input=w=8,8", "--why"]
    with only("engine"), far_from_limit():
        _, *tried = quick(*flags).rows
    monkeypatch.chdir(tmp_path)
    assert {row["engine"] for row in tried} == {"onnxruntime", "openvino"}
    for row in tried:
        x, w = torch.randn(4, 8), torch.randn(8, 8)
        scope = {"torch": torch, "onnxruntime": onnxruntime, "openvino": openvino, "x": x, "w": w}
        scope["f"] = lambda x, w: torch.nn.functional.linear(x, w)
        exec("\n".join(row["code"]), scope)
        found = scope["f"](x, w) or scope["io"].copy_outputs_to_cpu()
        torch.testing.assert_close(torch.as_tensor(found[0]), x @ w.T)


NET = """
    import time
    import torch

    class Model(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.conv = torch.nn.Conv2d(16, 16, 1)
            self.conv.bias.data.fill_(1e-40)

        def forward(self, x):
            if x.is_contiguous():
                time.sleep(0.005)
            return torch.nn.functional.max_pool2d(self.conv(x), 7, 1)

    def get_inputs():
        return [torch.randn(2, 16, 48, 48)]

    def get_init_inputs():
        return []
"""


def test_a_models_slowest_op_is_explained_and_its_remedy_confirmed_on_the_pass(tmp_path):
    with only("layout", "denormals"):
        rows = quick("model", write(tmp_path / "net.py", NET), "--why").rows
    explained = {row["benchmark"].rpartition("_")[0]: row for row in rows if row["bottleneck"]}
    assert "max_pool2d" in explained
    assert any("denormal" in cause for cause in explained[""]["causes"])
    on_pass = by_change(row for row in rows if row["remedy"] and row["benchmark"] == "model")
    assert on_pass["channels-last"]["verdict"] == "faster" and "flushing denormals" in on_pass
    assert "model.to(memory_format=torch.channels_last)" in on_pass["channels-last"]["code"]


def test_from_python_with_parameters_of_the_new_names():
    inputs, sizes = {"x": "remedy,kernels"}, {"remedy": [4], "kernels": [8]}
    with only("threads"):
        found = package.run("torch.neg(x)", inputs=inputs, set=sizes, threads=2, budget=0, why=True)
    given, tried = found[0], found[1]
    assert given.remedy is None and given.bottleneck == "calls" and given.axes["remedy"] == "4"
    assert tried.remedy == "threads" and tried.threads == 1 and tried.ratio
    assert list(found.to_pandas()["remedy"])[:2] == [4, 4]


def test_only_a_races_winner_is_explained():
    flags = ["expr", "torch.neg(x)", "--input=x=N", "--set=N=8,4000000", "--best=N", "--why"]
    with only():
        rows = quick(*flags, "--different-values").rows
    assert [(row["best"], bool(row["bottleneck"])) for row in rows] == [
        (True, True),
        (False, False),
    ]


def test_a_row_far_from_its_limit_points_to_why(tmp_path):
    flags = planted(tmp_path, "chain", "--budget=0")
    done = benchfw(*(flag for flag in flags if flag != "--why"))
    assert "--why finds the cause" in words(done) and "--cache=cold" not in done.stdout


@pytest.mark.parametrize("flag", ["--watch", "--cluster=127.0.0.1:1"])
def test_what_it_cannot_be_combined_with(flag):
    done = benchfw("swish", "--why", flag)
    assert done.status == 2 and "--why" in done.stderr
