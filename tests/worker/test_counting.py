"""Bytes and FLOPs of users' code, against counts made by hand."""

import pytest
import torch
import torch.nn.functional as F
from in_process import examined

PRODUCT = {"a": "8,16", "b": "16,4"}
HEADS = dict.fromkeys("qkv", "2,3,8,4")
IMAGE = {"x": "2,3,6,6", "w": "5,3,3,3"}


@pytest.mark.parametrize(
    ("portable", "on_torch", "inputs", "flops"),
    [
        ("a @ b", "torch.mm(a, b)", PRODUCT, 2 * 8 * 16 * 4),
        ("ops.relu(ops.matmul(a, b)) @ b.T", "torch.relu(a @ b) @ b.T", PRODUCT, 4 * 8 * 16 * 4),
        ("ops.linear(a, b.T)", "F.linear(a, b.T)", PRODUCT, 2 * 8 * 16 * 4),
        ("ops.conv2d(x, w)", "F.conv2d(x, w)", IMAGE, 2 * (2 * 5 * 4 * 4) * 27),
        (
            "ops.scaled_dot_product_attention(q, k, v, True)",
            "F.scaled_dot_product_attention(q, k, v, is_causal=True)",
            HEADS,
            4 * 6 * (8 * 9 // 2) * 4,
        ),
        (
            "ops.scaled_dot_product_attention(q, k, v, None, 0.0, True)",
            "F.scaled_dot_product_attention(q, k, v, None, 0.0, True)",
            HEADS,
            4 * 6 * (8 * 9 // 2) * 4,
        ),
        ("a @ b", "torch.mm(a, b)", {"a": "8,16:complex64", "b": "16,4:complex64"}, 8 * 512),
    ],
)
def test_products_are_counted_in_every_mode(portable, on_torch, inputs, flops):
    for code in (portable, on_torch):
        counts = [examined(code, inputs, mode=m).workload.flops for m in ("fwd", "bwd", "both")]
        assert counts == [flops, 2 * flops, 3 * flops], code
    assert examined(portable, inputs, engine="numpy").workload.flops == flops


def test_flops_are_given_only_for_products():
    assert examined("a * 2", PRODUCT).workload.flops is None


@pytest.mark.parametrize("code", ["a @ b", "torch.mv(a, b)"])
def test_a_product_with_a_vector_is_counted(code):
    assert examined(code, {"a": "8,16", "b": "16"}).workload.flops == 2 * 8 * 16


def test_an_operand_without_a_gradient_saves_its_product():
    weight = torch.ones(16, 4)
    found = examined(lambda a: torch.mm(a, weight), {"a": "8,16"}, mode="both").workload
    assert (found.flops, found.sol) == (2 * 1024, 4 * (2 * 128 + 64 + 2 * 32))


TABLE = {"t": "1000,8", "i": torch.tensor([5, 7, 5, 999])}
ROW, INDICES = 8 * 4, 4 * 8


@pytest.mark.parametrize(
    ("code", "sol"),
    [
        ("t[i]", 3 * ROW + INDICES + 4 * ROW),
        ("ops.embedding(i, t)", 3 * ROW + INDICES + 4 * ROW),
        ("F.embedding(i, t)", 3 * ROW + INDICES + 4 * ROW),
        ("torch.index_select(t, 0, i)", 3 * ROW + INDICES + 4 * ROW),
        ("t[10:20] + t[15:25]", 15 * ROW + 10 * ROW),
        ("torch.add(t[10:20], t[15:25])", 15 * ROW + 10 * ROW),
        ("t[i] + t.sum(0)", 1000 * ROW + INDICES + 4 * ROW),
        ("t.index_add_(0, i, torch.ones(4, 8))", 3 * ROW + INDICES + 3 * ROW),
        ("t.index_fill_(0, i, 1.5)", INDICES + 3 * ROW),
    ],
)
def test_only_the_bytes_that_are_touched_count(code, sol):
    found = examined(code, TABLE)
    assert found.workload.sol == sol and not any("bound" in note for note in found.notes)


def test_a_count_that_is_only_a_bound_says_so():
    def behind_the_counter(t, i):
        return torch.from_numpy(t.numpy()[i.numpy()])

    found = examined(behind_the_counter, TABLE)
    assert found.workload.sol > 1000 * ROW and "upper bound" in " ".join(found.notes)


@pytest.mark.parametrize(
    ("code", "buffers"), [("x + y", 3), ("x * y", 5), ("ops.tanh(x) + y", 4), ("torch.tanh(x)", 3)]
)
def test_the_gradients_alone_read_only_the_inputs_that_they_depend_on(code, buffers):
    assert examined(code, {"x": "64", "y": "64"}, mode="bwd").workload.sol == buffers * 256


@pytest.mark.filterwarnings("ignore:.*deprecated")
def test_quantised_weights_count_their_real_storage():
    layer = torch.ao.quantization.quantize_dynamic(torch.nn.Sequential(torch.nn.Linear(100, 60)))
    assert examined(layer, {"x": "1,100"}).workload.sol == 400 + 6000 + 240 + 240


@pytest.mark.filterwarnings("ignore:Sparse")
@pytest.mark.parametrize(("layout", "indices"), [("csr", 41 + 20), ("coo", 2 * 20)])
def test_sparse_tensors_count_their_real_storage(layout, indices):
    stored, dense = 8 * indices + 4 * 20, 4 * (50 + 40) * 3
    own = torch.eye(40, 50)[:, torch.randperm(50)] * (torch.arange(40) < 20)[:, None]
    own = own.to_sparse(layout=getattr(torch, f"sparse_{layout}"))
    for code, inputs in [
        ("torch.mm(a, x)", {"a": f"40,50:{layout}(0.01)"}),
        ("torch.mm(a, x)", {"a": own}),
        (lambda x: torch.mm(own, x), {}),
    ]:
        found = examined(code, inputs | {"x": "50,3"}).workload
        assert (found.sol, found.flops) == (stored + dense, pytest.approx(2 * 20 * 3))
    assert examined(lambda s: torch.mul(own, s), {"s": "()"}).workload.sol == 2 * stored + 4


def test_a_layers_table_counts_the_rows_that_are_looked_up():
    table = torch.nn.Embedding(1000, 8)
    found = examined(lambda i: F.relu(table(i)), {"i": TABLE["i"]})
    assert found.workload.sol == 3 * ROW + INDICES + 4 * ROW
