"""An ONNX file as a benchmark and as a model."""

import os

import numpy as np
import onnx
import pytest
from command import benchfw, quick, write
from onnx import TensorProto, helper, numpy_helper
from repositories import Repository

from benchfw._core.errors import UsageError
from benchfw._sources import hub_onnx, onnx_files

ROWS, WIDTH = 7, 256


def save(path, activation="Relu", domain="", **options):
    """Looks words up in a table, and multiplies twice: by a wide matrix, and by a narrow one."""
    random = np.random.default_rng(0)
    shapes = {"table": (ROWS, WIDTH), "wide": (WIDTH, 2048), "narrow": (WIDTH, 8)}
    weights = [
        numpy_helper.from_array(random.standard_normal(shape, np.float32) / 16, name)
        for name, shape in shapes.items()
    ]
    nodes = [
        helper.make_node("Cast", ["input.1"], ["words"], to=TensorProto.INT64),
        helper.make_node("Gather", ["table", "words"], ["found"]),
        helper.make_node("Add", ["found", "shift"], ["x"]),
        helper.make_node(activation, ["x"], ["active"], domain=domain),
        helper.make_node("MatMul", ["active", "wide"], ["y"], "/up/MatMul"),
        helper.make_node("MatMul", ["active", "narrow"], ["z"], "/side/MatMul"),
    ]
    value, sizes = helper.make_tensor_value_info, ["batch", "sequence length"]
    inputs = [
        value("input.1", TensorProto.INT32, sizes),
        value("shift", TensorProto.FLOAT, [WIDTH]),
    ]
    outputs = [value(name, TensorProto.FLOAT, [*sizes, n]) for name, n in (("y", 2048), ("z", 8))]
    opsets = [helper.make_opsetid(name, 1 if name else 17) for name in {"", domain}]
    graph = helper.make_graph(nodes, "net", inputs, outputs, weights)
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=8), path, **options)
    return path


def test_inputs_get_names_usual_sizes_and_valid_values(tmp_path):
    found = onnx_files.inputs_of(str(save(tmp_path / "net.onnx")))
    words = f"batch,sequence_length:int32:randint(0,{ROWS})"
    assert found.patterns == {"input_1": words, "shift": str(WIDTH)}
    assert (found.sizes, found.dtype) == ({"batch": 1, "sequence_length": 128}, "float32")


def test_a_loaded_file_runs_at_each_size_and_each_runtime_confirms_the_other(tmp_path):
    file = save(tmp_path / "net.onnx", save_as_external_data=True, location="net.data")
    flags = [f"--load={file}", "--set=sequence_length=3,5", "--engine=onnxruntime,openvino,pt"]
    rows = quick(*flags).rows
    assert [(row["config"][1], row["engine"], row["checked_against"]) for row in rows] == [
        (length, *pair)
        for length in (3, 5)
        for pair in [
            ("onnxruntime", "the openvino engine"),
            ("openvino", "the onnxruntime engine"),
            ("pt", None),
        ]
    ]
    assert {row["mode"] for row in rows} == {"fwd"} and "its own runtimes" in rows[2]["reason"]
    assert rows[0]["us"] and rows[0]["sol"] is None


def test_a_runtime_with_a_wrong_result_is_caught(tmp_path):
    source = """
        import benchfw

        @benchfw.register_engine
        class Wrong(benchfw.OnnxEngine):
            name = "wrong"

            def load(self, path):
                import onnx.reference

                return onnx.reference.ReferenceEvaluator(path)

            def bind(self, loaded, inputs):
                arrays = {name: x.numpy() for name, x in inputs.items()}
                return lambda: [y * 1.01 for y in loaded.run(None, arrays)]
    """
    files = save(tmp_path / "net.onnx"), write(tmp_path / "wrong.py", source)
    (row,) = quick(*(f"--load={file}" for file in files), "--engine=wrong").rows
    assert row["status"] == "mismatch"


def test_a_node_that_one_runtime_lacks_leaves_the_other_unchecked(tmp_path):
    file = save(tmp_path / "net.onnx", "Mish")
    model = onnx.load(file)
    model.graph.node[3].CopyFrom(
        helper.make_node("Binarizer", ["x"], ["active"], domain="ai.onnx.ml")
    )
    model.opset_import.append(helper.make_opsetid("ai.onnx.ml", 1))
    onnx.save(model, file)
    own, other = quick(f"--load={file}", "--engine=onnxruntime,openvino").rows
    assert own["us"] and own["check"] == "unchecked"
    assert any("no other runtime confirms it" in note for note in own["notes"])
    assert other["status"] == "skipped" and "Binarizer" in other["reason"]


def test_another_dtype_is_not_claimed(tmp_path):
    (row,) = quick(f"--load={save(tmp_path / 'net.onnx')}", "--dtype=float16").rows
    assert row["status"] == "skipped" and "its own dtype, which here is float32" in row["reason"]


@pytest.mark.parametrize("engine", ["onnxruntime", "openvino"])
def test_model_ranks_the_runtimes_nodes(tmp_path, engine):
    file, saved = save(tmp_path / "net.onnx"), tmp_path / "run.jsonl"
    flags = [f"--engine={engine}", "--set=batch=4", f"--save={saved}"]
    whole, *nodes = quick("model", file, *flags).rows
    assert (whole["benchmark"], whole["engine"], whole["check"]) == ("model", engine, "passed")
    assert {row["allocator"] for row in nodes} == {whole["allocator"]}
    assert sum(row["model_share"] for row in nodes) == pytest.approx(1)
    products = [row for row in nodes if row["benchmark"].startswith(("MatMul", "FullyConnected"))]
    wide, narrow = sorted(products, key=lambda row: "2048" not in row["arguments"])
    assert "2048" not in narrow["arguments"] and wide["calls"] == narrow["calls"] == 1
    assert wide["pass_us"] and narrow["pass_us"] and wide["us"] is None
    table = benchfw("report", saved).stdout
    assert wide["benchmark"] in table and "--op NAME" not in table
    assert benchfw("report", saved, f"--to={tmp_path / 'page.html'}").status == 0


def test_input_replaces_one_of_the_files(tmp_path):
    file = save(tmp_path / "net.onnx")
    (row,) = quick("model", file, "--ops=off", "--input=input_1=2,3:int32:randint(0,2)").rows
    assert row["check"] == "passed" and row["config"] == ["2x3:int32:randint(0,2)", "256"]


def test_each_revision_runs_its_own_file(tmp_path):
    save(tmp_path / "net.onnx")
    Repository(tmp_path).commit()
    save(tmp_path / "net.onnx", "Tanh")
    rows = quick("model", "net.onnx", "--git=HEAD,.", cwd=tmp_path).rows
    kinds = {(row["revision"], row["benchmark"].partition("_")[0]) for row in rows}
    assert {pair for pair in kinds if pair[1] in ("Relu", "Tanh")} == {
        ("HEAD", "Relu"),
        (".", "Tanh"),
    }
    assert [row["check"] for row in rows if row["benchmark"] == "model"] == ["passed"] * 2


def damaged(file):
    file.write_bytes(file.read_bytes()[:1000])


def without_data(file):
    save(file, save_as_external_data=True, location="net.data")
    os.remove(file.with_name("net.data"))


def with_short_data(file):
    save(file, save_as_external_data=True, location="net.data")
    os.truncate(file.with_name("net.data"), 100)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (damaged, "it is damaged, or no ONNX model"),
        (lambda file: file.write_bytes(b""), "it is damaged, or no ONNX model"),
        (lambda file: file.write_text("version https://git-lfs.github.com/spec/v1\n"), "Git LFS"),
        (without_data, "its weights are in net.data, which is not beside it"),
        (with_short_data, "net.data, which is cut short"),
        (lambda file: save(file, "Frobnicate", "acme"), "Frobnicate"),
        (os.remove, "No such file"),
    ],
)
@pytest.mark.parametrize("verb", ["--load", "model"])
def test_a_bad_file_gets_its_cause(tmp_path, spoil, cause, verb):
    spoil(file := save(tmp_path / "net.onnx"))
    done = quick(verb, file)
    assert done.status != 0 and cause in done.stdout + done.stderr


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--engine=pt", "its own runtimes only"),
        ("--mode=both", "takes no gradients"),
        ("--optimizer=sgd", "--optimizer is for PyTorch models"),
        ("--set=bach=2", "did you mean 'batch'"),
        ("--input=shif=256", "did you mean 'shift'"),
    ],
)
def test_model_refuses_what_a_file_cannot_do(tmp_path, flag, message):
    done = quick("model", save(tmp_path / "net.onnx"), flag)
    assert done.status != 0 and message in done.stderr


@pytest.mark.parametrize(
    ("files", "chosen"),
    [
        (["onnx/model.onnx", "onnx/model_int8.onnx"], "onnx/model.onnx"),
        (["net.onnx", "net.onnx_data"], "net.onnx"),
        (["onnx/model.onnx", "model.safetensors"], None),
        (["config.json"], None),
    ],
)
def test_a_repository_is_taken_for_its_onnx_file_only_without_other_weights(
    tmp_path, files, chosen
):
    (tmp_path / "onnx").mkdir()
    for name in files:
        (tmp_path / name).touch()
    assert hub_onnx.only_weights(str(tmp_path)) == (chosen and str(tmp_path / chosen))


def test_a_repository_of_several_graphs_names_them(tmp_path):
    for name in ("encoder.onnx", "decoder.onnx"):
        (tmp_path / name).touch()
    with pytest.raises(UsageError, match=r"decoder\.onnx, encoder\.onnx"):
        hub_onnx.only_weights(str(tmp_path))


def test_hf_runs_a_folder_that_has_only_onnx_weights(tmp_path):
    save(tmp_path / "model.onnx")
    (row,) = quick("model", f"hf:{tmp_path}", "--ops=off").rows
    assert (row["engine"], row["check"]) == ("onnxruntime", "passed")
