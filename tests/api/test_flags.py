"""`benchfw.run` and the command line share a driver, so each flag is also an argument."""

import argparse
import inspect
import json

import pytest
from command import write
from own_code import own_session  # noqa: F401

import benchfw
from benchfw._cli import run as run_verb
from benchfw._cli.arguments import flags_of
from benchfw._plan.flags import options_of, request_of, settings_of
from benchfw._results.store import read_run

QUICK = {"engine": "numpy", "mode": "fwd", "budget": 0}
ARGUMENTS = {
    name: parameter.default
    for name, parameter in inspect.signature(benchfw.run).parameters.items()
    if name not in ("targets", "inputs")
}
REPEATED = """
    import benchfw

    @benchfw.register_function({"x": "64,64"}, set={"times": [1, 50]})
    def repeated(ops, x, times):
        for _ in range(times):
            x = ops.tanh(x)
        return x
"""


def parsed(*words):
    parser = argparse.ArgumentParser()
    run_verb.configure(parser)
    return flags_of(parser.parse_args(words))


def meaning(flags):
    return request_of({**flags, "names": ()}), settings_of(flags), options_of(flags)


def test_every_flag_is_an_argument_with_the_same_default():
    assert set(parsed()) - {"names"} == set(ARGUMENTS)
    assert meaning(parsed()) == meaning(ARGUMENTS | {"output": "table"})


def test_flags_and_arguments_mean_the_same():
    words = "--engine=pt,jax --jit-mode=trace --cpu-fusion --threads=1:2 --set N=1,8 --opt keras=2"
    words += " --env A=1,2 --config 8,32 --input-iter 1:2,4 --baseline N=1 --least-effect=10%"
    words += " --fail-above=5 --no-dynamic-shape --save=a --resume --label=b --output=csv"
    arguments = {"engine": ["pt", "jax"], "jit_mode": "trace", "cpu_fusion": True, "label": "b"}
    arguments |= {"threads": [1, 2], "set": {"N": [1, 8]}, "opt": {"keras": 2}, "output": "csv"}
    arguments |= {"env": {"A": [1, 2]}, "config": [8, 32], "input_iter": "1:2,4", "save": "a"}
    arguments |= {"baseline": {"N": 1}, "least_effect": 10, "fail_above": "5%", "resume": True}
    request, settings, options = meaning(ARGUMENTS | arguments | {"no_dynamic_shape": True})
    assert (request, settings, options) == meaning(parsed(*words.split()))
    assert request.engines == ["pt-script", "jax"] and request.fuser == {"cpu-fusion": "on"}
    assert request.configs == [(8, 32), (1, 4), (2, 4)]
    assert (settings.least_effect, settings.dynamic_shapes) == (0.05, False)


def test_a_fraction_is_not_guessed_to_be_a_percentage():
    with pytest.raises(benchfw.UsageError, match=r"could mean 0\.05% or 5%"):
        benchfw.run("softmax", least_effect=0.05)


def test_a_saved_run_is_labelled_and_resumed(capsys):
    saving = QUICK | {"save": "run.jsonl", "least_effect": "7%"}
    first = benchfw.run("softmax", config=[4, 4], label="main", **saving)
    with pytest.raises(benchfw.UsageError, match="already exists"):
        benchfw.run("softmax", config=[4, 4], **saving)
    both = benchfw.run("softmax", config=[[4, 4], [8, 8]], resume=True, **saving)
    assert len(both) == 2 and both[0].us == first[0].us
    info = read_run("run.jsonl").info
    assert (info.label, info.least_effect) == ("main", 0.07)
    assert capsys.readouterr().out == ""


def test_a_tripped_gate_raises_with_the_table(tmp_path):
    flags = {"load": write(tmp_path / "mine.py", REPEATED), "fail_above": "5%"} | QUICK
    with pytest.raises(AssertionError, match=r"(?s)over the limit of 5%.*baseline") as raised:
        benchfw.run(baseline={"times": 1}, **flags)
    assert [row.verdict for row in raised.value.results] == [None, "slower"]
    assert [row.verdict for row in benchfw.run(baseline={"times": 50}, **flags)] == [None, "faster"]


def test_a_dry_run_prints_the_cases_and_measures_none(capsys):
    assert not benchfw.run("softmax", config=[4, 4], dry_run=True, output="json")
    rows = map(json.loads, capsys.readouterr().out.splitlines())
    assert [row["mode"] for row in rows] == ["fwd", "both"]


def test_saving_never_replaces_a_loaded_file(tmp_path):
    file = write(tmp_path / "mine.py", REPEATED)
    with pytest.raises(benchfw.UsageError, match="would overwrite"):
        benchfw.run(load=file, save="mine.py", overwrite=True, **QUICK)
    assert "register_function" in file.read_text()
