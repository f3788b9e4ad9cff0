"""Calls that change their inputs, and optimisers."""

import pytest
import torch
from own_code import own_session  # noqa: F401

import benchfw

QUICK = {"budget": 0, "threads": 1}


@pytest.mark.parametrize("engine", ["pt", "numpy"])
def test_a_sort_in_place_never_gets_sorted_values_while_it_is_timed(
    engine, tmp_path, whole_warm_up
):
    log = str(tmp_path / "log")

    def sort(x):
        with open(log, "a") as file:
            file.write("s" if bool((x[1:] >= x[:-1]).all()) else "u")
        x[:] = x[x.argsort()]
        return x

    (row,) = benchfw.run(sort, inputs={"x": "64"}, engine=engine, **QUICK)
    calls = (tmp_path / "log").read_text()
    assert row.status == "ok" and "mutates-inputs" in row.flags
    assert len(calls) > 500 and calls.count("s") < 100  # The guards call it again on purpose.


def adam(**options):
    torch.manual_seed(0)
    parameters = [torch.nn.Parameter(torch.randn(2048)) for _ in range(2)]
    for parameter in parameters:
        parameter.grad = torch.randn(2048)
    return torch.optim.Adam(parameters, **options)


@pytest.mark.parametrize("stepped", [False, pytest.param(True, marks=pytest.mark.full)])
def test_an_optimisers_step_is_judged_by_the_state_that_it_leaves(stepped, dynamo_ahead):
    optimisers = {"plain": adam(foreach=False), "fused": adam(fused=True), "other": adam()}
    for optimiser in optimisers.values() if stepped else ():
        optimiser.step()
    optimisers["other"].param_groups[0]["betas"] = (0.8, 0.999)
    before = optimisers["plain"].param_groups[0]["params"][0].detach().clone()
    plain, fused, other = benchfw.run({k: v.step for k, v in optimisers.items()}, **QUICK)
    assert (plain.status, fused.check, other.status) == ("ok", "passed", "mismatch")
    assert "exp_avg" in other.reason or "parameters" in other.reason
    for row in (plain, fused):  # It reads p, g, m and v, and writes p, m and v.
        assert row.bytes["sol"] == pytest.approx(7 * 4 * 4096, abs=64)
    assert torch.equal(optimisers["plain"].param_groups[0]["params"][0], before)


def test_a_whole_training_step_is_timed_and_compilers_are_told_why_not(dynamo_ahead):
    layer = torch.nn.Linear(8, 4)
    optimiser = torch.optim.SGD(layer.parameters(), lr=0.1, momentum=0.9)

    def train(x):
        optimiser.zero_grad()
        layer(x).square().mean().backward()
        optimiser.step()

    eager, traced = benchfw.run(train, inputs={"x": "16,8"}, engine="pt,pt-script", **QUICK)
    assert eager.status == "ok", eager.reason
    assert traced.status == "skipped" and "steps an optimiser" in traced.reason
