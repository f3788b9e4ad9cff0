import json
import re
import subprocess
import sys
import time
from types import SimpleNamespace

import psutil
import pytest
from command import benchfw, quick, write

from benchfw._cli.main import main
from benchfw._core import machine
from benchfw._core.machine import can_reuse_memory
from benchfw._results.store import read_run

SMALL = ("--config", "4,8,32,32")
KEYS = {
    *("desc", "benchmark", "engine", "mode", "device", "dtype", "config", "threads", "status"),
    *("reason", "check", "us", "interval_us", "bytes", "sol", "algorithmic", "ceiling", "flags"),
    *("ratio", "verdict"),
}


def test_the_main_job(tmp_path):
    saved = tmp_path / "run.jsonl"
    done = benchfw(
        *("--engine=pt", "--mode=both", "normalization", *SMALL, "--budget=0.01", "--save", saved),
        own_process=True,
    )
    assert (done.status, done.stderr) == (0, "")
    assert max(map(len, done.stdout.splitlines())) <= 100
    rows = re.findall(r"^(\w+) +[\d.,]+ .?s ", done.stdout, re.MULTILINE)
    assert rows[:3] == ["batchnorm", "instance_norm", "layernorm"]
    assert "Every row passed its check." in done.stdout
    for record in read_run(saved).records:
        assert len(record.replicates) > 1  # Whether a third runs depends on the clock.
        assert record.time.low < record.us < record.time.high


def test_json_rows_follow_the_dtype():
    done = quick("layernorm", *SMALL, "--dtype=float32,float64,float16,bfloat16", "--threads=1")
    sizes = {"float32": 4, "float64": 8, "float16": 2, "bfloat16": 2}
    assert (done.status, len(done.rows)) == (0, 8)
    for row in done.rows:
        buffer = 4 * 8 * 32 * 32 * sizes[row["dtype"]]
        sol, algorithmic = (2, 3) if row["mode"] == "fwd" else (4, 7)
        assert set(row) >= KEYS
        assert (row["status"], row["check"], row["threads"]) == ("ok", "passed", 1)
        assert row["bytes"] == {"sol": sol * buffer, "algorithmic": algorithmic * buffer}
        assert row["sol"] == pytest.approx(sol * buffer / row["us"] / 1e3, rel=1e-3)


FAULTS = """
    import numpy as np
    import torch
    from benchfw import Benchmark, register_benchmark_class

    class Base(Benchmark):
        size = 1 << 14
        def __init__(self, mode, device, dtype):
            super().__init__(mode, device, dtype)
            self.x = self.rand([self.size], requires_grad=self.requires_grad)
        @classmethod
        def module(cls):
            return cls.__name__
        @staticmethod
        def default_configs():
            return [[]]

    class Square(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return x * x
        @staticmethod
        def backward(ctx, cotangent):
            return cotangent * ctx.saved_tensors[0]

    @register_benchmark_class
    class wrong_value(Base):
        def forward(self):
            return self.x * self.x + 0.01
        def reference(self):
            return np.square(self.x)

    @register_benchmark_class
    class wrong_gradient(wrong_value):
        def forward(self):
            return Square.apply(self.x)

    @register_benchmark_class
    class right(wrong_value):
        def forward(self):
            return self.x * self.x

    @register_benchmark_class
    class methods(Base):
        def forward(self):
            return self.x.unsqueeze(0).exp()

    @register_benchmark_class
    class typo(Base):
        def forward(self):
            return self.x.unsqeeze(0)

    @register_benchmark_class
    class reads_little(Base):
        size = 1 << 24
        def forward(self):
            return np.asarray(self.x)[:4] * 2  # Out of sight of the count.
"""


@pytest.mark.full  # test_wrong_and_honest has a loaded file with each fault.
def test_a_wrong_value_and_a_wrong_gradient_are_mismatches_and_never_a_speed(tmp_path):
    done = quick("--load", write(tmp_path / "faults.py", FAULTS), "wrong_*", "right", "--mode=both")
    rows = done.by("benchmark")
    assert done.status == 1
    assert (rows["right"]["status"], rows["right"]["check"]) == ("ok", "passed")
    for name, cause in [("wrong_value", "the output"), ("wrong_gradient", "the gradient of x")]:
        row = rows[name]
        assert (row["status"], row["check"], row["us"], row["sol"]) == (
            "mismatch",
            "failed",
            None,
            None,
        )
        assert row["reason"].startswith(cause)


@pytest.mark.full  # test_expr has the skip and the typo, and test_frameworks has a class.
def test_pytorch_s_methods_are_a_skip_elsewhere_but_a_typo_is_an_error(tmp_path):
    file = write(tmp_path / "faults.py", FAULTS)
    rows = quick("--load", file, "methods", "typo", "--engine=numpy", "--mode=fwd").by("benchmark")
    assert rows["methods"]["status"] == "skipped"
    assert "PyTorch" in rows["methods"]["reason"]
    assert rows["typo"]["status"] == "error"
    assert rows["typo"]["reason"].startswith("faults.py:52: AttributeError")


def test_a_figure_beyond_the_ceiling_is_flagged_and_explained(tmp_path):
    file = write(tmp_path / "faults.py", FAULTS)
    done = benchfw("--load", file, "reads_little", "--engine=numpy", "--mode=fwd", "--budget=0")
    assert "above-ceiling: faster than this machine allows" in done.stdout


@pytest.mark.full
@pytest.mark.skipif(not machine.has_huge_pages(), reason="needs transparent huge pages")
def test_page_faults_are_counted_and_huge_pages_remove_them(tmp_path):
    saved = tmp_path / "run.jsonl"
    quick(
        "copy",
        "--mode=fwd",
        "--config",
        "16384,1024",
        "--allocator=system,hugepages",
        "--save",
        saved,
    )
    system, huge = read_run(saved).records
    assert system.replicates[0].faults_per_call >= 16384
    assert huge.replicates[0].faults_per_call < 2048
    assert "page-faults" in system.flags


ONE_CORE = ("layernorm", *SMALL, "--engine=numpy", "--mode=fwd", "--threads=1")


def test_a_busy_machine_is_flagged():
    spin = [
        sys.executable,
        "-c",
        "import time\nend = time.time() + 120\nwhile time.time() < end: pass",
    ]
    others = [subprocess.Popen(spin) for _ in machine.allowed_cpus()]
    try:
        (row,) = quick(*ONE_CORE).rows
    finally:
        for process in others:
            process.kill()
            process.wait()
    assert "busy" in row["flags"]


def test_a_run_s_own_work_does_not_make_an_idle_machine_busy(monkeypatch):
    def cpu_times(percpu):
        """A machine with one core, on which nothing runs but this process and its workers."""
        workers = (each.cpu_times() for each in psutil.Process().children(recursive=True))
        seconds = sum(each.user + each.system for each in workers) + time.process_time()
        return [SimpleNamespace(user=seconds, system=0)] * (core + 1)

    core = machine.allowed_cpus()[0]
    monkeypatch.setattr(machine, "allowed_cpus", lambda: [core])
    monkeypatch.setattr(psutil, "cpu_times", cpu_times)
    (row,) = quick(*ONE_CORE).rows
    assert row["status"] == "ok" and "busy" not in row["flags"]


def test_a_baseline_gives_ratios_and_the_gate_trips():
    arguments = (*ONE_CORE, "--set", "N=1,128", "--fail-above=5%")
    slower = quick(*arguments, "--baseline", "N=1", own_process=True)
    assert slower.status == 3
    assert [row["verdict"] for row in slower.rows] == [None, "slower"]
    faster = quick(*arguments, "--baseline", "N=128")
    assert (faster.status, faster.rows[1]["verdict"]) == (0, "faster")


def test_nothing_ran_is_exit_1():
    done = quick("layernorm", *SMALL, "--engine=numpy", "--mode=both", own_process=True)
    assert (done.status, done.rows[0]["status"]) == (1, "skipped")


def test_diagnosis_shows_the_graph_and_writes_a_trace_inside_its_folder(tmp_path):
    file = write(tmp_path / "faults.py", FAULTS.replace("cls.__name__", "'../../' + cls.__name__"))
    folder = tmp_path / "a" / "profiles"
    done = benchfw(
        *("--load", file, "../../right", "--engine=pt-script", "--mode=fwd", "--budget=0"),
        *("--print-ir", "--profile", folder, "--save", tmp_path / "run.jsonl"),
    )
    (trace,) = tmp_path.rglob("*.json")
    assert (done.status, trace.parent) == (0, folder)
    assert json.loads(trace.read_text())["traceEvents"]
    graph, profile = done.stdout.split("graph of ")[1].split("profile of ")
    assert "aten::mul" in graph
    assert "aten::mul" in profile
    assert "aten::mul" in [op.name for op in read_run(tmp_path / "run.jsonl").records[0].profile]


FAULT_COUNTER = """
import resource
import torch
import benchfw

def faults():
    return resource.getrusage(resource.RUSAGE_SELF).ru_minflt

@benchfw.register_function({"x": "10000000"})
def doubled(x):
    before, y = faults(), x * 2
    with torch.profiler.record_function("faulted" if faults() - before > 15 else "mapped"):
        return y
"""


@pytest.mark.full
@pytest.mark.skipif(not can_reuse_memory(), reason="needs glibc")
def test_profiled_calls_take_no_page_faults(tmp_path):
    file = write(tmp_path / "counter.py", FAULT_COUNTER)
    (row,) = quick("--load", file, "--mode=fwd", "--check=off", "--profile", tmp_path).rows
    assert {op["name"] for op in row["profile"]} & {"faulted", "mapped"} == {"mapped"}


@pytest.mark.full
def test_a_profile_is_in_the_printed_record_and_a_resumed_run_gets_those_that_it_lacks(tmp_path):
    arguments = ["layernorm", *SMALL, "--mode=fwd", "--save", saved := tmp_path / "run.jsonl"]
    assert quick(*arguments).rows[0]["profile"] == []
    rows = quick(*arguments, "--dtype=float32,float64", "--resume", "--profile", tmp_path).rows
    assert len(rows) == len(list(tmp_path.glob("*.json"))) == 2
    for row, record in zip(rows, read_run(saved).records, strict=True):
        times = [op["us"] for op in row["profile"]]
        assert times == sorted(times, reverse=True) == [op.us for op in record.profile]
        assert any("layer_norm" in op["name"] for op in row["profile"])


def test_machine_prints_a_curve_from_the_caches_to_main_memory():
    (found,) = benchfw("machine", "--output=json", "--threads=1", own_process=True).rows
    sizes, rates = zip(*found["curve"], strict=True)
    assert sizes[0] <= 32 << 10 and sizes[-1] >= 8 * found["cache_bytes"]
    # The curve is made never to rise, so one that was measured wrongly comes out flat.
    assert rates[0] > rates[-1] == found["ceiling"] > 0
    assert (found["threads"], set(found["gflops"])) == (
        1,
        {"float32", "float64", "bfloat16", "float16", "int8"},
    )


@pytest.mark.parametrize(
    "arguments",
    [
        ["list"],
        ["--help"],
        ["layernorm", *SMALL, "--budget=0", "--mode=fwd", "--load", "faults.py"],
    ],
)
def test_the_parent_imports_no_framework(tmp_path, arguments):
    write(tmp_path / "faults.py", FAULTS)
    code = (
        "import atexit, sys; from benchfw._cli.main import main;"
        "atexit.register(lambda: print({'torch', 'tensorflow', 'jax'} & set(sys.modules)));"
        "sys.exit(main())"
    )
    done = subprocess.run(
        [sys.executable, "-c", code, *arguments], capture_output=True, text=True, cwd=tmp_path
    )
    assert (done.returncode, done.stdout.splitlines()[-1]) == (0, "set()")


def dry_run(capsys, *arguments):
    assert main([*arguments, "--dry-run"]) == 0
    return capsys.readouterr().out.splitlines()


def test_names_select_a_family_a_benchmark_a_part_or_a_full_case(capsys):
    def names(*arguments):
        return [line.split("_fwd")[0][4:] for line in dry_run(capsys, "--mode=fwd", *arguments)]

    assert names("normalization") == ["batchnorm", "instance_norm", "layernorm"]
    assert names("layernorm") == ["layernorm"]
    assert set(names("pool")) == set(names("*pool")) == {"maxpool", "avgpool"}
    assert dry_run(capsys, "instance_norm_both_cpu1_1_2_3_4") == [
        "pt: instance_norm_both_cpu1_1_2_3_4"
    ]


def test_set_overrides_configs_and_equal_ones_run_once(capsys):
    lines = dry_run(
        capsys,
        "layernorm",
        "--mode=fwd",
        "--config=1,2,3,4",
        "--config=9,2,3,4",
        "--set=N=2:8:pow2",
    )
    assert lines == [f"pt: layernorm_fwd_cpu_{n}_2_3_4" for n in (2, 4, 8)]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("normalisation", "did you mean 'normalization'?"),
        ("layernorm --engine=tf_xla", "did you mean 'tf-xla'?"),
        ("layernorm --dtype=flaot32", "did you mean 'float32'?"),
        ("layernorm --mode=forward", "unknown mode 'forward'"),
        ("layernorm --device=cdua", "did you mean 'cuda'?"),
        ("layernorm --set n=1", "did you mean 'N'?"),
        ("layernorm --set N=big", "N is a number"),
        ("layernorm --set N=0,8", "layernorm cannot run with N=0: every extent must be at least 1"),
        ("layernorm --config 1,2,-3,4", "cannot run with H=-3"),
        ("layernorm --set N=1.5", "cannot run with N=1.5: a shape is whole numbers"),
        ("layernorm --config 1,2,3", "takes 4 config values (N, C, H, W)"),
        ("layernorm --threads=0", "thread count"),
        ("layernorm --engnie=pt", "did you mean '--engine'?"),
        ("layernorm --opt grappler=off", "tf-graph"),
        ("layernorm --baseline engine=jax", "not in this run"),
        ("layernorm --baseline egnine=pt", "did you mean 'engine'?"),
        ("layernorm --fail-above=5%", "needs a comparison"),
        ("layernorm --seed=-1", "seed"),
        ("--load absent.py", "No such file"),
        ("list layernrom", "did you mean 'layernorm'?"),
    ],
)
def test_bad_input_names_its_cause(capsys, arguments, message):
    assert main(arguments.split()) == 2
    assert message in capsys.readouterr().err


def test_list_shows_families_parameters_and_configs(capsys):
    assert main(["list", "normalization"]) == 0
    shown = capsys.readouterr().out
    assert shown.startswith("normalization: Batch, instance and layer norm")
    assert "N,C,H,W: 128,32,128,128" in shown
    assert main(["list", "layernorm", "--output=json"]) == 0
    assert json.loads(capsys.readouterr().out) == {
        "benchmark": "layernorm",
        "family": "normalization",
        "parameters": ["N", "C", "H", "W"],
        "configs": [[128, 32, 128, 128]],
    }
