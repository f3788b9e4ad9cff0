# ruff: noqa: F811
"""Kernels as people write them: a wrong one is never a plain pass, and an honest one is timed."""

import copy
import re

import pytest
import torch
from command import benchfw as command
from command import write
from own_code import cli, own_session  # noqa: F401

import benchfw

WHERE = r"in [\d,]+ of [\d,]+ elements \(worst at \[[\d, ]+\]: got \S+, expected \S+\)"


def loaded(cli, tmp_path, source, *flags):
    path = write(tmp_path / "kernels.py", source)
    return cli("--load", path, "--threads=1", *flags)


@pytest.mark.parametrize(
    ("right", "wrong", "inputs", "reason"),
    [
        (
            "(q @ k.T / 8).masked_fill(m, -1e9)",
            "(q @ k.T * 0).masked_fill(m, -1e9)",
            ["q=64,64", "k=64,64", "m=64,64:mask(0.1)"],
            WHERE,
        ),
        ("a @ b", "(a @ b * 1.03).bfloat16()", ["a=64,256", "b=256,64"], "bfloat16 does not expl"),
        ("x.sum(1)", "x.sum(1)[:, None]", ["x=64,256"], r"shape \[64, 1\], not \[64\]"),
        ("x * 2", "x.double() * 2", ["x=64"], "is float64, not float32"),
        ("{'a': x * 2}", "{'b': x * 2}", ["x=64"], "the keys b, not a"),
        ("(x * 2, 3)", "(x * 2, 4)", ["x=64"], "got 4, expected 3"),
    ],
)
def test_a_wrong_rival_is_a_mismatch_that_names_the_way_on(cli, right, wrong, inputs, reason):
    done = cli("expr", right, wrong, *(f"--input={text}" for text in inputs), "--mode=fwd")
    assert (done.status, [row["status"] for row in done.rows]) == (1, ["ok", "mismatch"])
    assert re.search(reason, done.rows[1]["reason"])
    assert "--different-values" in done.rows[1]["reason"]


@pytest.mark.parametrize("text", ["ops.sum(ops.layer_norm(x, [256]))", "x[x > 0]"])
def test_cancellation_and_shapes_that_depend_on_values_are_timed(cli, text):
    (row,) = cli("expr", text, "--input=x=64,256", "--mode=both").rows
    assert (row["status"], row["check"]) == ("ok", "passed") and "inexact" not in row["flags"]


def test_a_comparison_shows_what_a_cheaper_kernel_costs_in_accuracy():
    rivals = ["x.exp()", "x.exp() * (1 + 3e-5)", "x.bfloat16().exp().float()"]
    flags = ["--input=x=4096:rand", "--mode=fwd", "--budget=0"]
    exact, off, narrow = command("expr", *rivals, *flags, "--output=json").rows
    assert off["error"] > 100 and narrow["error"] > 10 * off["error"]
    assert ["inexact" in row["flags"] for row in (exact, off, narrow)] == [False, True, True]
    assert "it works in bfloat16" in " ".join(narrow["notes"])
    table = command("expr", *rivals, *flags).stdout
    assert re.search(r"ratio.* error ", table) and "inexact:" in table


APPROXIMATE = """
    import numpy as np
    import benchfw

    @benchfw.register_benchmark_class
    class Cubic(benchfw.Benchmark):
        name, configs = "cubic", [[512]]
        {}

        def __init__(self, mode, device, dtype, N):
            super().__init__(mode, device, dtype)
            self.x = self.rand([N])

        def forward(self):
            return self.x - self.x * self.x * self.x / 6

        def reference(self):
            return np.sin(self.x)
"""


def test_every_way_on_that_a_refusal_names_gives_a_time(cli, tmp_path):
    def row(*flags, attribute=""):
        return loaded(cli, tmp_path, APPROXIMATE.format(attribute), "--mode=fwd", *flags).rows[0]

    refused = row()
    assert (refused["status"], refused["us"]) == ("mismatch", None)
    tolerance, off = re.findall(r"--\w+=[\w.]+", refused["reason"])
    for timed in (row(tolerance), row(attribute="tolerance = 0.02")):
        assert timed["us"] > 0 and timed["tolerance"] > 0.009 and "inexact" in timed["flags"]
    assert row("--tolerance=1e-3")["status"] == "mismatch"
    unchecked = row(off)
    assert unchecked["us"] > 0 and unchecked["check"] == "unchecked"


def test_resuming_with_a_tolerance_times_what_was_refused(cli, tmp_path):
    flags = ["--mode=fwd", "--save=run.jsonl", "--resume"]
    statuses = [
        loaded(cli, tmp_path, APPROXIMATE.format(""), *flags, *more).rows[0]["status"]
        for more in ([], ["--tolerance=0.02"])
    ]
    assert statuses == ["mismatch", "ok"]


STATEFUL = """
    import threading
    import time
    import torch
    import benchfw

    register = benchfw.register_function({"x": "64,64"})
    kept = {"calls": 0}

    @register
    def by_identity(x):
        if kept.get("x") is not x:
            kept.update(x=x, y=(x @ x).tanh())
        return kept["y"] * 2

    @register
    def by_value(x):
        if (key := float(x.sum())) not in kept:
            kept[key] = (x @ x).tanh()
        return kept[key] * 2

    @register
    def tires(x):
        kept["calls"] += 1
        return (x @ x).tanh() * 2 if kept["calls"] < 150 else x * 2

    @register
    def in_the_background(x):
        out = torch.zeros_like(x)
        threading.Timer(0.01, lambda: out.copy_((x @ x).tanh() * 2)).start()
        return out
"""


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("by_identity", "remembers a result: with new values in the same buffers"),
        ("by_value", "remembers a result: it runs less of its code"),
        ("tires", "right at first, but after"),
        ("in_the_background", "still changes after the call"),
    ],
)
def test_what_is_timed_must_be_what_was_checked(cli, tmp_path, whole_warm_up, name, reason):
    (row,) = loaded(cli, tmp_path, STATEFUL, name, "--mode=fwd").rows
    assert (row["status"], row["us"]) == ("mismatch", None) and reason in row["reason"]


BACKWARD = """
    import torch
    import benchfw

    class Cosine(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x, fault):
            if fault != "tail" and x.dtype != torch.float32:
                raise TypeError("float32 only")
            ctx.x, ctx.fault = x.detach(), fault
            return x.cos()

        @staticmethod
        def backward(ctx, cotangent):
            gradient = -cotangent * ctx.x.sin()
            if ctx.fault == "tail":
                gradient[len(gradient) - len(gradient) % 1024 :] = 0
            return gradient * (2 if ctx.fault == "doubled" else 1), None

    @benchfw.register_function({"x": "N"}, set={"N": 2**20 + 1, "fault": "none"})
    def cosine(x, fault):
        return Cosine.apply(x, fault)
"""


def test_one_wrong_element_of_a_large_gradient_is_named(cli, tmp_path):
    (row,) = loaded(cli, tmp_path, BACKWARD, "--mode=both", "--set=fault=tail").rows
    assert row["status"] == "mismatch" and f"at [{2**20}]: got 0," in row["reason"]


def test_the_gradient_of_a_kernel_for_float32_alone_is_checked(cli, tmp_path):
    flags = ["--mode=both", "--set=N=1000", "--set=fault=none,doubled"]
    right, doubled = loaded(cli, tmp_path, BACKWARD, *flags).rows
    assert (right["status"], right["notes"]) == ("ok", [])
    assert doubled["status"] == "mismatch" and "the gradient of x" in doubled["reason"]


def test_a_rival_is_checked_whatever_the_baseline_is(cli, tmp_path):
    source = """
        import benchfw

        register = benchfw.register_function({"x": "1000"}, set={"block": [8, 512]})

        @register
        def whole(x):
            return x.cos()

        @register
        def in_blocks(x, block):
            y = x.cos()
            y[len(x) - len(x) % block :] = 0
            return y
    """
    rows = loaded(cli, tmp_path, source, "--mode=fwd", "--baseline=block=8").rows
    statuses = [row["status"] for row in rows if row["benchmark"] == "in_blocks"]
    assert statuses == ["ok", "mismatch"]


def test_both_never_claims_a_backward_pass_that_did_not_run(cli, tmp_path):
    source = """
        import torch
        import benchfw

        torch.set_grad_enabled(False)

        @benchfw.register_function({"x": "8,8"})
        def at_the_top(x):
            y = x.tanh()
            if y.requires_grad:
                y.register_hook(lambda _: open("backward", "w").close())
            return y

        @benchfw.register_function({"y": "8,8"})
        @torch.no_grad()
        def inside(y):
            return y.tanh()
    """
    rows = loaded(cli, tmp_path, source, "--mode=both").by("benchmark")
    assert rows["at_the_top"]["status"] == "ok" and (tmp_path / "backward").exists()
    assert rows["inside"]["status"] == "skipped" and "no_grad" in rows["inside"]["reason"]


def test_a_straight_through_estimator_is_timed_and_says_what_is_not_confirmed(cli):
    text = "x + (x.round() - x).detach()"
    (row,) = cli("expr", text, "--input=x=256", "--mode=both").rows
    assert (row["status"], row["check"]) == ("ok", "unchecked")
    assert "the gradient of x is not confirmed" in " ".join(row["notes"])


def test_a_layer_must_give_its_weights_gradient():
    class WithoutWeights(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x, weight):
            ctx.weight = weight.detach()
            return x @ weight.T

        @staticmethod
        def backward(ctx, cotangent):
            return cotangent @ ctx.weight, None

    class Lazy(torch.nn.Linear):
        def forward(self, x):
            return WithoutWeights.apply(x, self.weight)

    layer, lazy = torch.nn.Linear(16, 8, bias=False), Lazy(16, 8, bias=False)
    lazy.load_state_dict(layer.state_dict())
    rivals = {"layer": layer, "copy": copy.deepcopy(layer), "lazy": lazy}
    _, same, wrong = benchfw.run(rivals, inputs={"x": "4,16"}, mode="both", budget=0)
    assert (same.status, same.check) == ("ok", "passed")
    assert wrong.status == "mismatch" and "the gradient of weights[0]" in wrong.reason


def test_autocast_is_timed_and_inexact():
    torch.manual_seed(0)
    net = torch.nn.Sequential(torch.nn.Linear(16, 64), torch.nn.ReLU(), torch.nn.Linear(64, 1))

    def plain(x, y):
        return (net(x) - y).square().mean()

    def mixed(x, y):
        with torch.autocast("cpu", torch.bfloat16):
            return plain(x, y)

    inputs = {"x": "128,16", "y": "128,1"}
    _, found = benchfw.run(plain, mixed, inputs=inputs, mode="both", budget=0)
    assert found.us > 0 and "inexact" in found.flags


@pytest.mark.filterwarnings("ignore:.*deprecated")
def test_a_quantised_layer_is_timed_with_a_tolerance():
    torch.manual_seed(0)
    exact = torch.nn.Sequential(torch.nn.Linear(100, 60))
    rivals = {"exact": exact, "int8": torch.ao.quantization.quantize_dynamic(exact)}
    refused, allowed = (
        benchfw.run(rivals, inputs={"x": "1,100:rand"}, budget=0, **more)[1]
        for more in ({}, {"tolerance": 0.05})
    )
    assert refused.status == "mismatch" and "--tolerance=" in refused.reason
    assert allowed.us > 0 and "inexact" in allowed.flags
