"""One use of each thing that depends on a version. `versions.py` runs it beside its run.jsonl."""

import subprocess
import sys
from pathlib import Path
from typing import Any

import torch
import triton
import triton.language as tl

import benchfw

_QUICK: dict[str, Any] = {"mode": "fwd", "budget": 0}


def _command(*arguments: str) -> str:
    done = subprocess.run(
        [sys.executable, "-m", "benchfw", *arguments], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def _require(results: Any, status: str = "ok") -> None:
    assert {row.status for row in results} == {status}, [row.reason for row in results]


def fork() -> None:
    def double(x: Any) -> Any:
        return torch.mul(x, 2)

    class Watching(benchfw.Engine):
        name, framework = "watching", "torch"

        def compile(self, function: Any, inputs: Any) -> Any:
            assert "torch._inductor.codecache" in sys.modules, "Inductor was not imported ahead"
            assert not torch.cuda._is_in_bad_fork(), "it was forked after a CUDA call"
            return function

    _require(benchfw.run(double, inputs={"x": 8}, engine=Watching, **_QUICK))


def missing_kernel() -> None:
    inputs = {"x": (4, 4)}
    found = benchfw.run(
        lambda x: torch.linalg.cholesky(x), inputs=inputs, dtype="float16", **_QUICK
    )
    _require(found, "skipped")


def compile_mode() -> None:
    options = {"mode": "reduce-overhead"}
    _require(benchfw.run("swish", config=[4, 8], engine="pt-compile", opt=options, **_QUICK))


@triton.jit
def _doubling(source: Any, target: Any, BLOCK: tl.constexpr) -> None:
    tl.store(target + tl.arange(0, BLOCK), 2 * tl.load(source + tl.arange(0, BLOCK)))


def triton_kernel() -> None:
    def double(x: Any) -> Any:
        _doubling[(1,)](x, y := torch.empty_like(x), 16)
        return y

    rivals = {"plain": lambda x: x * 2, "kernel": double}
    _require(benchfw.run(rivals, inputs={"x": 16}, env={"TRITON_INTERPRET": "1"}, **_QUICK))


def layers_and_profiles() -> None:
    _require(benchfw.run("layer_dense", engine="tf", opt={"keras": ["3", "2"]}, **_QUICK))
    if sys.version_info < (3, 12):
        addons: dict[str, Any] = {"set": {"impl": "addons", **dict.fromkeys("NCL", 4)}}
        _require(benchfw.run("instance_norm_3d", engine="tf", **addons, **_QUICK))
    case = ["softmax", "--config=64,64", "--mode=fwd", "--budget=0", "--engine=pt,tf-xla,jax"]
    assert _command(*case, "--profile=traces").count("profile of") == 3


def report() -> None:
    for name in ("page.html", "chart.png"):
        _command("report", "run.jsonl", f"--to={name}")
        assert Path(name).stat().st_size > 10_000


def pandas() -> None:
    frame = benchfw.run("softmax", config=[4, 8], engine="numpy", **_QUICK).to_pandas()
    assert list(frame["status"]) == ["ok"]


def hf() -> None:
    import transformers

    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 1}
    config = transformers.BertConfig(vocab_size=50, num_hidden_layers=1, **sizes)
    transformers.BertModel(config).save_pretrained("tiny")
    words = "--input=input_ids=2,6:randint(0,50)"
    assert "linear" in _command("model", "hf:tiny", words, "--mode=fwd", "--budget=0")


def onnx_files() -> None:
    sizes = {"input": {0: "batch"}}
    layer, x = torch.nn.Linear(8, 8).eval(), torch.ones(2, 8)
    torch.onnx.export(layer, (x,), "net.onnx", input_names=["input"], dynamic_axes=sizes)
    for engine in ("onnxruntime", "openvino"):
        flags = [f"--engine={engine}", "--budget=0", "--print-ir", "--print-kernel"]
        assert "passed" in _command("model", "net.onnx", *flags)
        _require(found := benchfw.run(layer, inputs={"input": x}, engine=engine, **_QUICK))
        assert found[0].check == "passed"


def frozen() -> None:
    config, options = [3, 1, 4, 9, 9, 8], {"freeze": "on"}
    _require(
        benchfw.run("depthwise_conv", config=config, engine="pt-compile", opt=options, **_QUICK)
    )


def precisions() -> None:
    for engine in ("pt", "onnxruntime", "openvino"):
        # The floor of ONNX Runtime has no 8-bit MatMulNBits.
        lossy = ["float16", "int8", *([] if engine == "onnxruntime" else ["int8-weights"])]
        inputs = {"x": "8,256", "w": "64,256"}
        rows = benchfw.run(
            "F.linear(x, w)", inputs=inputs, engine=engine, precision=lossy, budget=0
        )
        _require(rows)
        assert all(row.snr_db and row.snr_db > 15 for row in rows), rows
        assert not any("other-precision" in row.flags for row in rows[1:]), rows


def cluster() -> None:
    from distributed import LocalCluster

    with LocalCluster(n_workers=1, host="127.0.0.1", dashboard_address=None) as own:
        address = own.scheduler_address
        _require(benchfw.run("softmax", config=[4, 8], engine="numpy", cluster=address, **_QUICK))


if __name__ == "__main__":
    uses = (fork, missing_kernel, compile_mode, triton_kernel, layers_and_profiles)
    groups = {
        "frameworks": (*uses, report, pandas, hf, cluster),
        "runtimes": (onnx_files, frozen, precisions),
    }
    for use in groups[sys.argv[1]]:
        use()
        print(use.__name__)
