import pytest
import torch
from command import benchfw, quick, write
from nets import net

from benchfw._sources.training import Trainer

LAYERS = net(
    "self.up, self.down = nn.Linear(128, 512), nn.Linear(512, 128).requires_grad_(False)",
    "return self.down(self.up(x).relu())",
    "torch.randn(256, 128)",
)
OWN_STEP = """
    import torch, benchfw

    net = torch.nn.Sequential(torch.nn.Linear(256, 256, bias=False))
    opt = torch.optim.Adam(net.parameters())

    @benchfw.register_function({"x": "256,256"})
    def step(x):
        opt.zero_grad()
        loss = net(x).sum()
        loss.backward()
        opt.step()
        return loss.detach()
"""


def linear_rows(rows):
    found = (row for row in rows if row["benchmark"].startswith("linear"))
    return {(row["phase"], *row["modules"]): row for row in found}


def test_a_step_s_backward_time_goes_to_the_op_and_the_layer(tmp_path, dynamo_ahead):
    saved = tmp_path / "run.jsonl"
    done = quick("model", write(tmp_path / "net.py", LAYERS), "--optimizer=adamw", "--save", saved)
    assert done.status == 0, done.stdout + done.stderr
    whole, *ops = done.rows
    assert whole["config"] == ["adamw"] and whole["phase"] is None
    assert sum(op["calls"] * op["pass_us"] for op in ops) == pytest.approx(whole["us"])
    rows, product = linear_rows(ops), 2 * 256 * 128 * 512
    assert set(rows) == {(p, layer) for p in ("forward", "backward") for layer in ("up", "down")}
    # The first layer needs no gradient of its input, and the frozen one none of its weights.
    assert {(row["flops"], row["check"]) for row in rows.values()} == {(product, "passed")}
    assert whole["flops"] == 4 * product
    (step,) = (op for op in ops if op["phase"] == "optimizer")
    assert step["arguments"] == "parameters=66,048, tensors=2" and step["pass_us"] > 0
    table = " ".join(benchfw("report", saved).stdout.split())
    for words in ("a training step", "the backward pass", "the optimiser", "linear backward in up"):
        assert words in table


def test_a_function_that_trains_gets_the_same_rows(tmp_path, dynamo_ahead):
    done = quick("model", "step", "--load", write(tmp_path / "step.py", OWN_STEP))
    assert done.status == 0, done.stdout + done.stderr
    assert set(linear_rows(done.rows)) == {("forward", "0"), ("backward", "0")}
    assert [row["benchmark"][:4] for row in done.rows if row["phase"] == "optimizer"] == ["adam"]
    assert sum(row["model_share"] for row in done.rows[1:]) == pytest.approx(1)


@pytest.mark.parametrize(
    ("result", "loss"),
    [
        (lambda y: y.sum(), "the model's own"),
        (lambda y: {"loss": y.sum(), "logits": y}, "the model's own"),
        (lambda y: {"logits": y}, "cross-entropy"),
        (lambda y: (y, y.argmax()), "mean square"),
    ],
)
def test_a_step_trains_and_names_its_loss(result, loss):
    layer = torch.nn.Linear(4, 3).eval()
    torch.nn.init.zeros_(layer.weight)
    trainer = Trainer([layer], "adamw")
    trainer.step(lambda x: result(layer(x)), torch.ones(2, 4))
    assert layer.training and layer.weight.all() and loss in trainer.note


@pytest.mark.parametrize(
    ("source", "flags", "cause"),
    [
        (LAYERS, ["--optimizer=adam"], "did you mean 'adamw'"),
        (net("", "return x + 1", "torch.ones(3)"), ["--optimizer=sgd"], "no weights to train"),
        (LAYERS, ["--decode=8"], "--decode is for a Hugging Face model"),
        (LAYERS, ["--sample=x.txt"], "--sample is for a Hugging Face model"),
        (LAYERS, ["--ops=off", "--op=linear"], "leaves no ops"),
        (LAYERS, ["--ops=no"], "unknown --ops"),
    ],
)
def test_bad_input_gets_its_cause(tmp_path, source, flags, cause):
    done = benchfw("model", write(tmp_path / "net.py", source), *flags)
    assert done.status == 2 and cause in done.stderr, done.stderr
