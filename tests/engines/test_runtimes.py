"""ONNX Runtime and OpenVINO, on exported PyTorch code."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from command import benchfw, quick, write
from in_process import LocalWorker, benchmark
from isolated import isolated, outcome, session
from recipes import DOCS

import benchfw as package
from benchfw._binding.program import TIMED
from benchfw._core.case import Case
from benchfw._core.errors import Unsupported
from benchfw._protocol import Job
from benchfw.engines._engine import ENGINES

RUNTIMES = ["onnxruntime", "openvino"]
each_runtime = pytest.mark.parametrize("engine", RUNTIMES)
CONV = [3, 1, 4, 9, 9, 8]


class Layer(package.Benchmark):
    name, configs = "layer", [["linear"]]

    def __init__(self, mode, device, dtype, kind):
        super().__init__(mode, device, dtype)
        self.kind, self.x, self.w = kind, self.randn([24, 16]), self.randn([16, 16])

    def forward(self):
        if self.kind == "product":
            return self.x @ self.w
        y = self.linear(self.x, self.w)
        return y @ self.w if self.kind == "tied" else self.relu(y)


def outcomes(engine):
    names = ["outputs", "unused", "integers", "mask", "shapes", "strides"]
    found = {name: outcome(engine, f"conformance_{name}", [12, 20], mode="fwd") for name in names}
    found["random"] = outcome(engine, "element_split_rand_like", [4096], mode="fwd")
    found["dropout"] = outcome(engine, "conformance_random", [64, 96], mode="fwd")
    found["both"] = outcome(engine, "conv", CONV, mode="both")
    found["cuda"] = outcome(engine, "conv", CONV, mode="fwd", device="cuda:63")
    codes = {
        "mean": lambda self: self.mean(self.x),
        "in place": lambda self: self.x.mul_(2),
        "cumprod": lambda self: self.cumprod(self.x, 1),
        "complex": lambda self: self.rfft(self.x),
        "norm": lambda self: self.abs(self.rfft(self.x)),
    }
    return found | {k: outcome(engine, benchmark(f), [4, 8], mode="fwd") for k, f in codes.items()}


@each_runtime
def test_a_case_passes_or_is_skipped_with_its_cause(engine):
    found = isolated(outcomes, engine)
    causes = {
        "strides": "ONNX has no transposed tensors",
        "dropout": "needs .eval()",
        "both": f"{engine} compiles for inference",
        "cuda": "cuda:63",
        "cumprod": "the exporter cannot translate",
        "complex": "cannot be complex64",
    }
    if engine == "openvino":
        causes["norm"] = "it misreads the graph"
    for name, cause in causes.items():
        got = found.pop(name)
        assert got.startswith("skipped: ") and cause in got, got
    assert found == dict.fromkeys(found, "passed")


def constants(engine, options=()):
    found = {}
    for kind in ("linear", "product", "tied"):
        opened = session(engine, Layer, [kind], mode="fwd", options=options)
        examined = opened.examine()
        arguments = len(opened.prepared.step.arguments)
        found[kind] = str(examined.checked.check), arguments, examined.guard_notes
    return found


@each_runtime
def test_a_layers_weight_is_a_constant_and_no_other_input_is(engine):
    assert isolated(constants, engine) == {
        "linear": ("passed", 1, ("compiled in as constant weights: w",)),
        "product": ("passed", 2, ()),
        "tied": ("passed", 2, ()),
    }


def frozen_code(freeze):
    options = (("freeze", freeze),)
    opened = session("pt-compile", Layer, ["linear"], mode="fwd", options=options)
    check = str(opened.examine().checked.check)
    both = freeze == "on" and outcome("pt-compile", "conv", CONV, mode="both", options=options)
    return check, opened.diagnose(False, True, 0).kernel, both


def test_freezing_gives_inductor_the_weights_as_constants():
    check, code, both = isolated(frozen_code, "on")
    assert check == "passed" and "_frozen_param" in code
    assert both.startswith("skipped: pt-compile with freeze=on compiles for inference")


@pytest.mark.full
def test_nothing_is_frozen_by_default():
    check, code, _ = isolated(frozen_code, "off")
    assert check == "passed" and "_frozen_param" not in code


@each_runtime
def test_evaluate_uses_the_weights_that_it_is_given(engine):
    x, w = (np.random.default_rng(n).random((n, 16), np.float32) for n in (24, 16))
    found = package.evaluate(Layer, inputs={"x": x, "w": w}, engine=engine, mode="fwd")
    np.testing.assert_allclose(found.outputs[0], x @ w.T, rtol=1e-5)


def after_a_small_change(engine):
    prepared = session(engine, Layer, ["linear"], mode="fwd").prepared
    x, w = (np.array(each) for each in prepared.program.inputs(TIMED))
    w[3, 5] += 100
    return np.abs(prepared.evaluate([x, w]).outputs[0] - np.maximum(x @ w.T, 0)).max()


def test_one_changed_weight_is_compiled_anew():
    assert isolated(after_a_small_change, "onnxruntime") < 1e-3


def exports(engine, folder):
    """How often each process of a case exports, after one that has examined it."""
    from benchfw.engines._onnx import export

    count, write = [], export.write
    export.write = lambda *arguments: (count.append(1), write(*arguments))
    case = Case("layer", ("linear",), engine=engine, mode="fwd")
    examined = LocalWorker(Job(case, compile_cache=folder), Layer).examine()
    first, known = len(count), {"output_types": examined.output_types}
    job = Job(case, compile_cache=folder, constants=examined.constants, **known)
    LocalWorker(job, Layer).start_timer()
    return first, len(count) - first


def test_a_case_is_exported_once_and_is_not_taken_for_the_warm_up_probe(tmp_path):
    assert isolated(exports, "onnxruntime", str(tmp_path)) == (2, 0)
    row = quick("expr", "x * x", "--input=x=64", "--engine=onnxruntime").rows[0]
    assert row["check"] == "passed"


def buffers(engine):
    """The timed call reads the tensors' own memory, and writes to the same outputs."""
    prepared = session(engine, Layer, ["product"], mode="fwd").prepared
    (x, w), (first,) = prepared.feeds[0].inputs, prepared.calls[0]()
    x.mul_(-3)
    (second,) = prepared.calls[0]()
    return first is second, torch.allclose(second, x @ w, atol=1e-4)


@each_runtime
def test_a_call_copies_nothing(engine):
    assert isolated(buffers, engine) == (True, True)


def settings(engine, threads):
    opened = session(engine, Layer, ["linear"], threads, mode="fwd")
    own = opened.prepared.step.compiled.session
    if engine == "onnxruntime":
        return own.get_session_options().intra_op_num_threads, opened.examine().threads
    assert own.get_property("INFERENCE_PRECISION_HINT").to_string() == "f32"
    return own.get_property("INFERENCE_NUM_THREADS"), opened.examine().threads


@each_runtime
@pytest.mark.parametrize("threads", [1, min(2, os.cpu_count())])
def test_threads_are_as_asked(engine, threads):
    assert isolated(settings, engine, threads) == (threads, threads)


def in_dtype(engine, dtype):
    try:
        examined = session(engine, "softmax", [16, 32], mode="fwd", dtype=dtype).examine()
    except Unsupported as reason:
        return str(reason), ()
    return str(examined.checked.check), examined.guard_notes


def test_precision_is_read_back():
    reason, _ = isolated(in_dtype, "openvino", "float64")
    assert "it would compute in float32, not float64" in reason
    assert isolated(in_dtype, "onnxruntime", "float64") == ("passed", ())
    check, notes = isolated(in_dtype, "onnxruntime", "float16")
    assert check == "passed" and any("nodes in float32" in note for note in notes)
    assert isolated(in_dtype, "openvino", "bfloat16")[0] == "passed"


def wrong_runtime(engine):
    class Stale(ENGINES.get(engine)):
        def bind(self, loaded, inputs):
            outputs = super().bind(loaded, inputs)()
            return lambda: outputs

    ENGINES.added["stale"] = Stale
    return outcome("stale", Layer, ["linear"], mode="fwd")


def test_a_runtime_that_computes_off_the_clock_is_caught():
    assert isolated(wrong_runtime, "onnxruntime").startswith("mismatch: the output is not computed")


def fallback(engine):
    """A build that lists the CUDA provider, and cannot start it."""
    import onnxruntime

    own = ENGINES.get(engine)({})
    own.device, own.dtype, own.threads = "cuda:0", "float32", 1
    path = os.path.join(os.path.dirname(onnxruntime.__file__), "datasets", "sigmoid.onnx")
    try:
        return own.load(path).get_providers()
    except Exception as error:
        return str(error)


@pytest.mark.skipif(torch.cuda.is_available(), reason="the provider may start here")
def test_a_session_that_lands_on_the_cpu_is_refused():
    assert "CUDAExecutionProvider did not start" in isolated(fallback, "onnxruntime")


def diagnosis(engine):
    """Of a convolution that takes many of the whole microseconds in which OpenVINO counts."""
    found = session(engine, "conv", [3, 1, 16, 64, 64, 32], mode="fwd").diagnose(True, True, 3)
    return found.graph, found.kernel, found.ops, json.loads(found.trace)["traceEvents"]


@pytest.mark.parametrize(("engine", "kernel"), [("onnxruntime", "CPU"), ("openvino", "f32")])
def test_the_graphs_and_the_nodes_are_shown(engine, kernel):
    graph, optimised, ops, events = isolated(diagnosis, engine)
    assert "Conv" in graph and "# constant: " in graph and len(graph) < 2000
    assert "Conv" in optimised and optimised != graph
    (op,) = [op for op in ops if op.name.startswith("Conv")]
    assert kernel in op.name and op.calls == 1 and op.shapes.startswith("1x16x64x64, ")
    assert any(event["name"].startswith("Conv") and event["dur"] > 0 for event in events)


NET = """
    import torch

    class Model(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.up, self.down = torch.nn.Linear(64, 256), torch.nn.Linear(256, 64)

        def forward(self, x):
            return {"y": self.down(self.up(x).relu())}

    def get_inputs():
        return [torch.randn(32, 64)]
"""


def test_a_whole_model_is_checked_against_pytorch_and_resumed(tmp_path):
    write(tmp_path / "net.py", NET)
    arguments = [
        "model",
        "net.py",
        "--ops=off",
        "--engine=onnxruntime,openvino",
        "--save=run.jsonl",
    ]
    rows = quick(*arguments, cwd=tmp_path).by("engine")
    for engine in RUNTIMES:
        assert rows[engine]["checked_against"] == "the pt engine" and rows[engine]["ratio"]
        assert engine in rows[engine]["environment"]
    resumed = quick(*arguments, "--resume", cwd=tmp_path).by("engine")
    assert {k: row["us"] for k, row in resumed.items()} == {k: r["us"] for k, r in rows.items()}


def test_a_rival_is_held_to_the_same_constant_weights():
    def plain(x, w):
        return torch.matmul(x, w.T)

    rivals = {
        "plain": plain,
        "layer": lambda x, w: F.linear(x, w),
        "wrong": lambda x, w: F.linear(x, w) + 1,
    }
    rows = package.run(rivals, inputs={"x": (8, 16), "w": (4, 16)}, engine="onnxruntime", budget=0)
    assert [row.status for row in rows] == ["ok", "ok", "mismatch"]


def test_a_plug_in_adds_a_runtime():
    example = DOCS.parent / "examples/plugin/benchfw_example/onnx_reference.py"
    assert example.read_text().partition("\n\n")[2] in (DOCS / "plugins.md").read_text()
    flags = ["--config=8,16", "--engine=onnx-reference", f"--load={example}"]
    rows = quick("softmax", "--mode=fwd,both", *flags).rows
    assert {(row["mode"], row["status"]) for row in rows} == {("fwd", "ok"), ("both", "skipped")}
    assert {row["check"] for row in rows if row["us"]} == {"passed"}


def test_a_runtime_that_is_not_installed_is_skipped_and_is_not_among_all(tmp_path):
    source = """
        import benchfw

        @benchfw.register_engine
        class Absent(benchfw.OnnxEngine):
            name, packages = "absent", ("no_such_runtime",)
    """
    flags = ["swish", "--config=2,2", "--mode=fwd", f"--load={write(tmp_path / 'a.py', source)}"]
    (row,) = quick(*flags, "--engine=absent").rows
    assert row["status"] == "skipped" and "pip install no_such_runtime" in row["reason"]
    listed = benchfw(*flags, "--engine=all", "--dry-run").stdout
    assert "openvino" in listed and "absent" not in listed


#: Refuses every connection and look-up of a name, in native code too, and notes it in a file.
NO_NETWORK = r"""
    #define _GNU_SOURCE
    #include <dlfcn.h>
    #include <errno.h>
    #include <netdb.h>
    #include <stdio.h>
    #include <stdlib.h>
    #include <sys/socket.h>

    static void note(const char *what) {
        FILE *log = fopen(getenv("NETWORK_LOG"), "a");
        fprintf(log, "%s\n", what);
        fclose(log);
    }
    int connect(int socket, const struct sockaddr *to, socklen_t size) {
        int (*real)(int, const struct sockaddr *, socklen_t) = dlsym(RTLD_NEXT, "connect");
        if (to->sa_family == AF_UNIX) return real(socket, to, size);
        note("connect");
        errno = ENETUNREACH;
        return -1;
    }
    int getaddrinfo(const char *name, const char *port, const struct addrinfo *hints,
                    struct addrinfo **found) {
        note(name ? name : "no name");
        return EAI_FAIL;
    }
"""


@pytest.mark.skipif(sys.platform != "linux", reason="it preloads a library")
def test_a_run_opens_no_connection_and_writes_nothing_into_the_home(tmp_path):
    home, log, library = tmp_path / "home", tmp_path / "log", tmp_path / "guard.so"
    source = write(tmp_path / "guard.c", NO_NETWORK)
    subprocess.run(["gcc", "-shared", "-fPIC", "-o", library, source, "-ldl"], check=True)
    home.mkdir()
    # OpenVINO reports nothing where CI is set, and this process has switched ONNX Runtime off.
    env = {"HOME": str(home), "CI": "", "ORT_DISABLE_TELEMETRY": "", "XDG_CACHE_HOME": ""}
    env |= {"LD_PRELOAD": str(library), "NETWORK_LOG": str(log)}
    flags = ["--input=x=8", "--engine=onnxruntime,openvino"]
    assert [row["check"] for row in quick("expr", "x + 1", *flags, env=env).rows] == ["passed"] * 2
    assert not log.exists() and list(home.iterdir()) == []
    look_up = "import socket; socket.getaddrinfo('127.0.0.1', 9)"
    subprocess.run([sys.executable, "-c", look_up], env=os.environ | env, capture_output=True)
    assert log.read_text() == "127.0.0.1\n"
