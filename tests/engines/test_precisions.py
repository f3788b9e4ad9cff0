"""`--precision` and `--opt channels_last`, on each engine's own means."""

import csv
import io

import pytest
from command import benchfw, quick, write
from isolated import isolated
from nets import net

import benchfw as package

LINEAR = ["expr", "F.linear(x, w)", "--input=x=8,256", "--input=w=128,256"]
WEIGHT, REST = 128 * 256, 4 * (8 * 256 + 8 * 128)


def by_way(done):
    assert done.status == 0, done.stdout + done.stderr
    return {(row["engine"], row["precision"]): row for row in done.rows}


def test_a_lossy_row_is_timed_has_its_loss_and_its_stored_bytes_and_has_not_passed():
    engines = "--engine=pt,onnxruntime,openvino"
    rows = by_way(quick(*LINEAR, engines, "--precision=int8,int8-weights"))
    assert len(rows) == 6
    for (_, precision), row in rows.items():
        assert (row["status"], row["check"]) == ("ok", "unchecked") and row["us"]
        assert 20 < row["snr_db"] < 55 and 0.98 < row["cosine"] < 1
        assert row["bytes"]["sol"] == pytest.approx(WEIGHT + REST, rel=0.02)
        assert "other-precision" not in row["flags"]
        assert (row["limit"] is None) == (precision == "int8")
    assert any("calibrated on random" in note for note in rows["openvino", "int8"]["notes"])


def test_autocast_keeps_the_dtype_and_an_engine_without_means_is_skipped():
    flags = ["--precision=native,bfloat16", "--engine=pt,pt-script", "--baseline=precision=native"]
    rows = by_way(quick(*LINEAR, *flags, "--mode=both"))
    native, half = rows["pt", "native"], rows["pt", "bfloat16"]
    assert native["snr_db"] is None and '"precision"' not in native["key"]
    assert 45 < half["snr_db"] < 60 and half["bytes"] == native["bytes"] and half["ratio"]
    assert list(half["flops_by_dtype"]) == ["bfloat16"]
    assert "no means of its own" in rows["pt-script", "bfloat16"]["reason"]


def test_what_ran_in_another_precision_says_so():
    flags = ["--input=x=64", "--precision=bfloat16,int8-weights", "--engine=pt,openvino"]
    rows = by_way(quick("expr", "torch.exp(x)", *flags))
    for way in [("pt", "bfloat16"), ("pt", "int8-weights"), ("openvino", "int8-weights")]:
        assert "other-precision" in rows[way]["flags"] and rows[way]["snr_db"] > 100
        assert any(note.startswith("it ran in float32: ") for note in rows[way]["notes"])


def test_dtypes_are_on_one_scale():
    flags = [
        "expr",
        "ops.softmax(x)",
        "--input=x=64,32:rand",
        "--baseline=dtype=float32",
        "--budget=0",
    ]
    flags.append("--dtype=float32,float64,float16,bfloat16")
    snr = {row["dtype"]: row["snr_db"] for row in benchfw(*flags, "--output=json").rows}
    assert snr["float32"] is None and snr["float64"] > 120
    assert snr["float16"] - snr["bfloat16"] == pytest.approx(18, abs=3)  # Three more bits.
    header = next(line for line in benchfw(*flags).stdout.splitlines() if "verdict" in line)
    assert "SNR" in header and "error" not in header


def test_an_inexact_rival_has_its_loss_and_random_outputs_have_none():
    rivals = {"exact": "torch.tanh(x)", "rough": "torch.tanh(x.half()).float()"}
    _, rough = package.run(rivals, inputs={"x": "4096"}, budget=0)
    assert "inexact" in rough.flags and 60 < rough.snr_db < 85
    (random,) = package.run(
        "F.dropout(x @ x)", inputs={"x": "32,32"}, precision="bfloat16", budget=0
    )
    assert random.snr_db is None and "differ from call to call" in " ".join(random.notes)


def test_a_shape_that_rounding_decides_is_no_mismatch():
    flags = ["--input=x=4096", "--dtype=float32,bfloat16", "--baseline=dtype=float32"]
    _, half = quick("expr", "torch.unique(x)", *flags).rows
    assert half["status"] == "ok" and half["snr_db"] is None
    assert any("its loss is not known: an output has shape" in note for note in half["notes"])


SPOILED = net(
    """
    self.first, self.spoiled, self.last = (nn.Linear(64, 64, bias=False) for _ in range(3))
    self.first.weight.data[0], self.spoiled.weight.data[:, 0] = 0, 500
    """,
    "return {'logits': self.last(self.spoiled(self.first(x)))}",
    "torch.randn(16, 64)",
)


@pytest.mark.parametrize(
    "engine", ["pt", "onnxruntime", pytest.param("openvino", marks=pytest.mark.full)]
)
def test_a_model_that_loses_much_names_the_layer(tmp_path, engine):
    flags = ["--ops=off", "--precision=int8-weights", f"--engine={engine}"]
    rows = by_way(quick("model", write(tmp_path / "net.py", SPOILED), *flags))
    row = rows[engine, "int8-weights"]
    assert rows["pt", "native"]["us"] and row["snr_db"] < 30 and row["top1"] < 1
    assert any(n.startswith("the first layer below 30 dB is spoiled,") for n in row["notes"])
    assert any("measured on random inputs" in note for note in row["notes"])


def test_channels_last_gives_the_same_results_and_needs_four_dimensions():
    flags = ["--input=x=2,8,6,6", "--input=w=4,8,3,3", "--opt=channels_last=on", "--mode=fwd,both"]
    assert [row["check"] for row in quick("expr", "ops.conv2d(x, w)", *flags).rows] == [
        "passed"
    ] * 2
    (row,) = quick(*LINEAR, "--opt=channels_last=on").rows
    assert row["status"] == "skipped" and "four dimensions" in row["reason"]


def test_where_a_precision_cannot_apply_the_row_says_why():
    (row,) = quick(*LINEAR, "--precision=int8", "--mode=both").rows
    assert "pt in int8 compiles for inference" in row["reason"]
    (row,) = quick(*LINEAR, "--precision=bfloat16", "--dtype=float64").rows
    assert "autocast is for a case in float32" in row["reason"]
    (row,) = benchfw(
        "check", "swish", "--config=2,4", "--mode=fwd", "--precision=int8", "--output=json"
    ).rows
    assert row["status"] == "skipped" and "lossy by design" in row["reason"]
    assert "use --fastest" in benchfw("swish", "--precision=native,int8", "--best=precision").stderr


NAMESAKES = """
    import benchfw

    @benchfw.register_function({"x": "8,8"}, set={"precision": [2, 3], "cosine": ["own"]})
    def rounded(ops, x, precision, cosine):
        return ops.matmul(x, x) * precision

    @benchfw.register_engine
    class Own(benchfw.Engine):
        name, framework, precision = "own", "torch", "mine"
        option_values = {"precision": ("low", "high"), "channels_last": ("no", "yes")}
"""


def test_a_parameter_or_an_option_that_had_the_name_keeps_it(tmp_path):
    flags = ["--load", write(tmp_path / "own.py", NAMESAKES), "--mode=fwd", "--budget=0"]
    text = benchfw(*flags, "--baseline=precision=3", "--output=csv").stdout
    rows = list(csv.DictReader(io.StringIO(text)))
    assert [(r["precision"], r["cosine"], bool(r["ratio"])) for r in rows] == [
        ("3", "own", False),
        ("2", "own", True),
    ]
    native, half = quick(*flags, "--set=precision=2", "--precision=native,bfloat16").rows
    assert half["comparison"]["baseline"] == native["key"] and half["snr_db"] < 70
    flags += [
        "swish",
        "--config=2,4",
        "--engine=pt,own",
        "--opt=precision=high",
        "--opt=channels_last=yes",
    ]
    first, second = quick(*flags).rows
    assert second["comparison"]["baseline"] == first["key"] and second["check"] == "passed"
    assert first["options"] == {} and second["options"]["channels_last"] == "yes"


def nncf_can_report():
    from nncf.telemetry import wrapper

    return hasattr(wrapper, "Telemetry")


def test_in_a_worker_nncf_finds_nothing_to_send_usage_reports_with():
    assert not isolated(nncf_can_report)
