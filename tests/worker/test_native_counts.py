"""Bytes and FLOPs of code in each framework's own spelling, and of what code holds.

`isolated` imports this file anew for each call, so slow imports stand in the tests that need them.
"""

import runpy
from pathlib import Path

import numpy as np
import pytest
from in_process import examined
from isolated import isolated

from benchfw._protocol import CheckSize

FORMULAS = runpy.run_path(str(Path(__file__).parents[2] / "scripts/_formulas.py"))


def counted(code, inputs, **axes):
    return examined(code, inputs, check=CheckSize.OFF, **axes).workload


def counted_on(engine, code, inputs):
    return counted(code, inputs, engine=engine)


def wrong_counts(engine):
    wrong = []
    for op in FORMULAS["OPS"]:
        code = op.spellings[FORMULAS["ENGINES"].index(engine)]
        for mode in ("fwd", "both") if code else ():
            found = counted(code, op.inputs, engine=engine, mode=mode)
            is_right = (found.sol, found.flops or 0) == pytest.approx(op.counts(mode), rel=0.05)
            if not is_right or found.unknown != (("flops",) if op.is_unknown else ()):
                wrong.append((op.name, mode, found, op.counts(mode)))
    return wrong


@pytest.mark.parametrize("engine", FORMULAS["ENGINES"])
def test_native_ops_have_their_formulas_counts(engine):
    assert isolated(wrong_counts, engine) == []


def test_a_depthwise_convolutions_gradients_cost_what_it_does():
    inputs = {"x": "1,32,8,8", "w": "32,1,3,3"}
    assert counted("F.conv2d(x,w,padding=1,groups=32)", inputs, mode="both").flops == 110_592


@pytest.mark.parametrize("bias", [True, False])
def test_an_lstm_layer_is_counted(bias):
    import torch

    layer = torch.nn.LSTM(16, 8, bias=bias, bidirectional=True)
    assert counted(lambda x: layer(x)[0], {"x": "5,3,16"}).flops == 2 * 2 * 15 * 32 * 24


def test_a_transformer_layer_is_counted_on_its_fast_path():
    import torch

    layer = torch.nn.TransformerEncoderLayer(16, 2, 32, batch_first=True).eval()
    products = 2 * 10 * 16 * (4 * 16 + 2 * 32) + 4 * 10 * 10 * 16
    assert counted(layer, {"x": "1,10,16"}).flops == products


@pytest.mark.parametrize(
    ("code", "engine"),
    [
        ("torch.mm(torch.mm(a.bfloat16(), a.bfloat16()).float(), a)", "pt"),
        ("jnp.matmul(a.astype('bfloat16'), a.astype('bfloat16')).astype('float32') @ a", "jax"),
        ("tf.cast(tf.cast(a, 'bfloat16') @ tf.cast(a, 'bfloat16'), 'float32') @ a", "tf"),
    ],
)
def test_each_product_counts_in_its_own_dtype(code, engine):
    found = isolated(counted_on, engine, code, {"a": "8,8"})
    assert found.flops_by_dtype == {"bfloat16": 1024, "float32": 1024}


@pytest.mark.parametrize("dtype", ["bfloat16", "float64", "int32"])
def test_a_portable_product_counts_in_the_cases_dtype(dtype):
    assert counted("a @ a", {"a": f"8,8:{dtype}"}, dtype=dtype).flops_by_dtype == {dtype: 1024}


@pytest.mark.filterwarnings("ignore:.*deprecated")
def test_a_quantised_product_counts_in_int8():
    import torch

    layer = torch.ao.quantization.quantize_dynamic(torch.nn.Sequential(torch.nn.Linear(10, 6)))
    assert counted(layer, {"x": "3,10"}).flops_by_dtype == {"int8": 360}


def test_a_tensor_subclass_counts_what_it_stores():
    import torch
    from torchao.quantization import Int8WeightOnlyConfig, quantize_

    layer = torch.nn.Linear(64, 64, bias=False).eval()
    quantize_(layer, Int8WeightOnlyConfig())
    for code in (layer, lambda x: layer(x)):
        found = examined(code, {"x": "1,64"}).workload
        assert 4096 + 512 < found.sol < 4096 + 1200 and found.flops == 2 * 64 * 64


MATRIX = np.ones((50, 20))


@pytest.mark.parametrize(
    ("code", "rows"), [(lambda v: MATRIX @ v, 50), (lambda v: (MATRIX[:10] * 2).dot(v), 10)]
)
def test_an_array_that_numpy_code_holds_is_counted(code, rows):
    found = counted(code, {"v": "20:float64"}, engine="numpy", dtype="float64")
    assert (found.sol, found.flops_by_dtype) == (8 * (21 * rows + 20), {"float64": 40 * rows})
    assert type(MATRIX) is np.ndarray


def test_a_sparse_matrix_that_code_holds_is_counted_as_stored():
    from scipy import sparse

    matrix = sparse.eye_array(30, format="csr", dtype="float32")
    found = examined(lambda v: matrix @ v, {"v": "30"}, engine="numpy")
    assert found.workload.sol == 4 * (30 + 30 + 31) + 2 * 120 and "scipy" in found.versions


def held_bytes(engine):
    counted_on(engine, "x * 2", {"x": "8"})  # The framework is set up before its first op.
    if engine == "jax":
        import jax.numpy as jnp

        held, multiply, look_up = jnp.ones((50, 20)), jnp.dot, jnp.take
    else:
        import tensorflow as tf

        held, multiply, look_up = tf.Variable(tf.ones((50, 20))), tf.matmul, tf.gather
    return [
        counted_on(engine, lambda v: multiply(held, v), {"v": "20,1"}).sol,
        counted_on(engine, lambda i: look_up(held, i, axis=0), {"i": "3:int32:randint(50)"}).sol,
    ]


@pytest.mark.parametrize("engine", ["jax", "tf"])
def test_what_jax_and_tensorflow_code_holds_is_counted(engine):
    assert isolated(held_bytes, engine) == [4 * 1070, 12 + 2 * 240]


@pytest.mark.parametrize(
    ("code", "engine"),
    [
        ("torch.from_numpy(x.numpy() @ x.numpy())", "pt"),
        ("np.asarray(x) @ np.asarray(x)", "numpy"),
        ("scipy.linalg.blas.sgemm(1, x, x)", "numpy"),
        ("jax.lax.while_loop(lambda y: y.sum() > 1e9, lambda y: y @ y, x + 1)", "jax"),
    ],
)
def test_flops_that_cannot_be_seen_are_unknown(code, engine):
    found = isolated(counted_on, engine, code, {"x": "8,8"})
    assert (found.sol, found.unknown) == (512, ("flops",))


def test_code_that_holds_a_native_object_has_no_bandwidth():
    import torch.nn.functional as F
    from pandas._libs.hashtable import Int64HashTable

    session = Int64HashTable()
    found = examined(lambda x: F.relu(x).numpy() + len(session), {"x": "8,8"})
    assert found.workload.sol is None and "memory_workload" in " ".join(found.notes)


@pytest.mark.parametrize(
    ("code", "traffic"), [("x.sum()", "read"), ("x * 2", "copy"), ("x.mul_(2)", "update")]
)
def test_the_kind_of_traffic_is_that_of_most_bytes(code, traffic):
    assert counted(code, {"x": "64"}).traffic == traffic
