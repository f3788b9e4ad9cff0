"""What each kind of call becomes, and that the file then gives the model's own result."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from command import benchfw, quick, write
from nets import net

from benchfw._capture.calls import Call
from benchfw._capture.replay import StateBeforeCall
from benchfw.engines._numpy.ops import ReferenceOps

#: A call, and what the `forward` of its file has.
SPELLINGS = {
    "F.conv2d(x, w, None, 2, 1, 1, 2)": "self.conv2d(x, weight, stride=2, padding=1, groups=2)",
    "F.conv2d(x.to(memory_format=torch.channels_last), w, groups=2)": '"channels_last").strided()',
    "F.avg_pool2d(x, 2)": "self.avg_pool2d(x, 2, stride=2)",
    "F.max_pool2d(x, 4, ceil_mode=True)": "torch.nn.functional.max_pool2d(",
    "2 - x": "self.sub(2, y)",
    "x * x": "self.mul(x, x)",
    "torch.add(x, x, alpha=3)": "self.add(x, x, alpha=3)",
    "torch.div(x, 2, rounding_mode='floor')": "torch.div(x0, 2, rounding_mode='floor')",
    "x.mean(dim=(2, 3))": "self.mean(x, dim=(2, 3))",
    "F.rms_norm(x, [6])": "self.rms_norm(x, eps=1.19",
    "torch.einsum('abcd,abed->abce', x, x)": "self.einsum('abcd,abed->abce', x1, x1)",
    "torch.cat([x, x.cos()], 1)": "self.cat([x0, x1], dim=1)",
    "x.sin().mul_(x)": "operator.imul(x, y)",
    "F.relu(x.tanh(), inplace=True)": "self.relu(x, inplace=True)",
    "x.masked_fill(self.mask, float('-inf'))": 'self.masked_fill(x, mask, float("-inf"))',
    "x[..., ::2].exp()": ".strided(144, 36, 6, 2)",
    "x[:1].expand(5, 4, 6, 6).sigmoid()": ".strided(0, 36, 6, 1)",
    "x.index_select(1, self.index)": 'np.array([3, 3, 0], "int64")',
    "F.cross_entropy(x[:, :, 0, 0], self.padded)": "(logits, target, ignore_index=-100)",
    "F.cross_entropy(x[:, :, 0], self.labels)": "self.cross_entropy(logits, target)",
    "F.rms_norm(x, [6, 6], eps=0.5)": "self.rms_norm(x, eps=0.5, normalized_shape=[6, 6])",
    "torch.cat(tensors=[x, x, x])": "self.cat([x0, x0, x0])",
    "F.layer_norm(x, [6], x[0, 0, 0])": "self.layer_norm(x, [6], weight)",
    "self.positive.rsqrt()": "self.rsqrt(x)",
    "F.dropout(x, 0.25)": "self.dropout(x, p=0.25)",
    "torch.ops.aten.hardswish(x)": "torch.ops.aten.hardswish(x0)",
    "self.assign(x)": "torch.Tensor.__setitem__(x0, (slice(None, None, None), 0), 1)",
    "self.mixed(x)": "with torch.autocast(",
}
MEMBERS = """
    self.w, self.positive = torch.randn(4, 2, 3, 3), torch.rand(50) ** 8 + 1e-4
    self.mask, self.index = torch.ones(6, 6).triu(1).bool(), torch.tensor([3, 3, 0])
    self.padded, self.labels = torch.tensor([3, -100]), torch.randint(4, (2, 6))
    self.assign = lambda x: ((y := x.clone()).__setitem__((slice(None), 0), 1), y)[1]
    self.mixed = torch.autocast("cpu", torch.bfloat16)(lambda x: x @ x)
"""


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ops")
    source = net(MEMBERS, f"w = self.w\nreturn [{', '.join(SPELLINGS)}]", "torch.randn(2, 4, 6, 6)")
    done = benchfw("model", write(folder / "net.txt", source), "--dry-run", "--write-ops", folder)
    assert done.status == 0, done.stderr
    return folder


@pytest.mark.parametrize("call", SPELLINGS)
def test_a_call_is_spelled(files, call):
    assert any(SPELLINGS[call] in file.read_text() for file in files.glob("*.py"))


@pytest.mark.parametrize("engine", ["pt", pytest.param("jax", marks=pytest.mark.full)])
def test_every_op_runs_and_every_portable_one_passes(files, engine):
    done = quick("model", files / "net.txt", "--op=*", f"--engine={engine}")
    for row in done.rows:
        portable = "import torch" not in (files / f"{row['benchmark']}.py").read_text()
        expected = "ok" if portable or row["engine"] == "pt" else "skipped"
        assert row["status"] == expected and "non-finite" not in row["flags"], row
        assert row["check"] == "passed" or not portable, row
    assert len(done.rows) > len(SPELLINGS)


def replayed(function, *args, **kwargs):
    witness = StateBeforeCall(Call(function, args, kwargs, "float32"))
    return witness.replay(function(*args, **kwargs))


def drawn(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(0))


def test_ignored_labels_are_kept_as_they_are():
    labels = torch.arange(300) % 7
    labels[150:] = -100
    replay = replayed(F.cross_entropy, drawn(300, 7), labels)
    assert replay.portable
    np.testing.assert_array_equal(replay.inputs[1].values, labels)


@pytest.mark.parametrize(
    ("function", "args"),
    [
        (F.cross_entropy, [drawn(3, 4), drawn(3, 4).softmax(1)]),
        (F.conv2d, [drawn(2, 4, 4), drawn(3, 2, 2, 2)]),
        (torch.cumsum, [drawn(), 0]),
        (F.scaled_dot_product_attention, [*drawn(3, 1, 1, 4, 2), torch.ones(4, 4).tril(-1) > 0]),
    ],
    ids=["probabilities", "no batch", "another shape", "a query without keys"],
)
def test_a_call_that_only_pytorch_s_op_repeats_stays_pytorch_s(function, args):
    replay = replayed(function, *args)
    assert not replay.portable and replay.body[0].startswith("return torch.")


def test_so_does_one_for_which_numpy_is_slightly_off(monkeypatch):
    assert replayed(torch.tanh, drawn(50)).portable
    monkeypatch.setattr(ReferenceOps, "tanh", lambda self, x: np.tanh(x) * 1.01)
    assert not replayed(torch.tanh, drawn(50)).portable


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.float16, torch.bfloat16])
def test_rounding_is_no_disagreement(dtype):
    x = F.layer_norm(drawn(8, 4000).to(dtype), [4000])
    assert replayed(torch.mean, x, 1).portable  # It cancels to nothing but rounding errors.
    assert replayed(torch.matmul, x, x.T).portable
    assert replayed(F.rms_norm, x / 1000, [4000]).portable


def test_the_gradient_of_a_slice_is_an_op_in_mode_both(tmp_path):
    source = net("", "return sum(x[t] for t in range(8))", "torch.randn(8, 500)")
    file = write(tmp_path / "net.py", source)
    forward, both = (quick("model", file, f"--mode={mode}").rows for mode in ("fwd", "both"))
    assert not any(row["benchmark"].startswith("getitem") for row in forward)
    assert [row["calls"] for row in both if row["benchmark"].startswith("getitem")] == [8]


def test_arguments_have_the_names_of_the_overload_that_runs():
    x, weights = torch.ones(2, 1, 3), [torch.ones(12, 3)] * 2
    arguments = x, (x[:1], x[:1]), weights, False, 1, 0.0, False, False, False
    assert list(Call(torch.lstm, arguments, {}, "float32").by_name()[1])[:3] == [
        "input",
        "hx",
        "params",
    ]
    assert list(Call(F.mish, (x,), {}, "float32").by_name()[1]) == ["input"]
    assert Call(torch.Tensor.__getitem__, (x, ...), {}, "float32").by_name() == ((x, ...), {})


def test_extents_that_may_depend_on_each_other_are_not_made_smaller_one_by_one(tmp_path):
    source = net(
        "self.lstm = nn.LSTM(256, 256)", "return self.lstm(x)[0]", "torch.randn(32, 64, 256)"
    )
    flags = ["--optimizer=sgd", "--op=lstm_backward", "--write-ops", tmp_path / "ops"]
    (row,) = quick("model", write(tmp_path / "net.py", source), *flags).rows
    assert (row["status"], row["mode"], row["checked_config"]) == ("ok", "bwd", None)
    assert "def small_config" in next((tmp_path / "ops").iterdir()).read_text()
