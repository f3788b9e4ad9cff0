import pytest
from command import benchfw, quick
from isolated import isolated

import benchfw as package


def convolutional():
    import keras
    from keras import layers

    class Twice(keras.Layer):
        def call(self, x):
            return x * 2

    stack = [
        keras.Input((32, 32, 3)),
        layers.Conv2D(16, 3, padding="same", name="stem"),
        layers.Conv2D(16, 3, padding="same", name="first"),
        layers.Conv2D(16, 3, padding="same", name="second"),
        layers.Conv2D(16, 3, padding="same", dilation_rate=4, name="dilated"),
    ]
    return keras.Sequential(stack), keras.Sequential([*stack[:2], Twice(name="own")])


def save_models(folder):
    import tensorflow  # noqa: F401

    plain, custom = convolutional()
    plain.save(folder / "plain.keras")
    custom.save(folder / "custom.keras")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    found = tmp_path_factory.mktemp("keras")
    isolated(save_models, found)
    return found


@pytest.mark.parametrize("mode", [pytest.param("fwd", marks=pytest.mark.full), "both"])
def test_a_file_breaks_into_its_layers(folder, mode):
    done = quick("model", folder / "plain.keras", "--set=batch=4", f"--mode={mode}")
    assert done.status == 0, done.stdout + done.stderr
    whole, *ops = done.rows
    rows = {tuple(op["modules"]): op for op in ops}
    assert set(rows) == {(), ("stem",), ("first", "second"), ("dilated",)}
    dilated = rows["dilated",]
    assert (whole["engine"], dilated["engine"], dilated["status"]) == ("tf", "tf", "ok")
    assert dilated["arguments"].startswith("inputs=4x32x32x16, filters=16")
    assert "dilation_rate=(4, 4)" in dilated["arguments"]
    assert sum(op["calls"] * op["pass_us"] for op in ops) == pytest.approx(whole["us"])


def rows_from_python():
    import numpy as np
    import tensorflow  # noqa: F401

    x = np.ones((4, 32, 32, 3), "float32")
    rows = package.model(convolutional()[1], [x], engine="tf-graph", budget=0)
    return {(*r.modules, r.engine): (r.status, r.check) for r in rows if r.modules or not r.calls}


@pytest.mark.full
def test_from_python_on_another_engine_and_with_a_layer_of_one_s_own():
    rows = isolated(rows_from_python)
    assert rows["tf-graph",] == rows["stem", "tf-graph"] == ("ok", "passed")
    assert rows["own", "tf"][0] == "skipped"


@pytest.mark.parametrize(
    ("name", "flags", "cause"),
    [
        ("custom.keras", [], "give the model to benchfw.model"),
        ("absent.keras", [], "cannot read"),
        ("cut.keras", [], "not a whole Keras archive"),
        ("plain.keras", ["--optimizer=sgd"], "--optimizer is for PyTorch models"),
    ],
)
def test_bad_input_gets_its_cause(folder, name, flags, cause):
    (folder / "cut.keras").write_bytes((folder / "plain.keras").read_bytes()[:1000])
    done = benchfw("model", folder / name, *flags)
    assert done.status == 2 and cause in done.stderr, done.stderr


@pytest.mark.parametrize("model", [object(), {"weights": 1}, lambda x: x.sum])
def test_what_is_no_model_gets_a_message(model):
    with pytest.raises(package.UsageError):
        package.model(model, {"x": (2, 2)})
