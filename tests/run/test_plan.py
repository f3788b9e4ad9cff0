import itertools

import numpy as np
import pytest

from benchfw import UsageError
from benchfw._plan.callers_code import add_rivals
from benchfw._plan.flags import options_of, request_of, settings_of
from benchfw._plan.grouping import plan
from benchfw._run.discovery import open_catalogue
from benchfw._sources.inputs import pattern


def planned(*targets, shape="8", **flags):
    catalogue = open_catalogue([], print)
    request = request_of({"mode": "fwd"} | flags)
    if targets:
        request = add_rivals(
            catalogue, request, [(None, t) for t in targets], [pattern("x", shape)]
        )
    return plan(catalogue, request)


def sides(groups):
    return [(g.axis, [f"{t.case.engine} {t.case.benchmark}" for t in g.tasks]) for g in groups]


def test_expressions_are_compared_on_each_engine():
    groups = planned("x*2", "x+x", engine=["pt", "jax"])
    assert sides(groups) == [
        ("benchmark", ["pt x*2", "pt x+x"]),
        ("benchmark", ["jax x*2", "jax x+x"]),
    ]
    assert all(task.rival == g.tasks[0] for g in groups for task in g.tasks[1:])


def test_one_expression_is_compared_along_its_engines():
    assert sides(planned("x*2", engine=["jax", "pt"])) == [("engine", ["jax x*2", "pt x*2"])]


def test_a_named_framework_is_the_default_and_takes_portable_rivals_along():
    assert sides(planned("x*2", "tf.add(x,x)")) == [("benchmark", ["tf x*2", "tf tf.add(x,x)"])]


def test_rivals_in_different_frameworks_meet_across_engines():
    groups = planned("F.relu(x)", "jax.nn.relu(x)", engine=["pt-script", "jax"])
    assert sides(groups) == [("benchmark", ["pt-script F.relu(x)", "jax jax.nn.relu(x)"])]


def test_an_expression_is_not_a_glob_or_a_family():
    def softmax(x):
        return x

    assert sides(planned("x*x", "x*2*x")) == [("benchmark", ["pt x*x", "pt x*2*x"])]
    assert [len(group.tasks) for group in planned(softmax)] == [1]


def test_the_same_code_twice_is_two_sides():
    assert sides(planned("x*2", "x*2")) == [("benchmark", ["pt x*2", "pt x*2 #2"])]


def test_a_baseline_picks_another_expression_or_axis():
    assert sides(planned("x*2", "x+x", baseline={"expr": "x+x"}))[0][1] == ["pt x+x", "pt x*2"]
    groups = planned("x*2", "x+x", dtype=["half", "float"], baseline={"dtype": "fp32"})
    assert [[t.case.dtype for t in g.tasks] for g in groups] == [["float32", "float16"]] * 2


def test_configs_give_the_dimensions_together():
    groups = planned("x*k", shape="N,W", config=[(1, 2), (3, 4)], set={"k": [5]})
    assert [group.tasks[0].case.config for group in groups] == [(1, 2, 5, "NxW"), (3, 4, 5, "NxW")]


def test_another_shape_is_another_case():
    keys = {planned("x*2", shape=shape)[0].tasks[0].case.key for shape in ("8,2", "(8, 2)", "4,4")}
    assert len(keys) == 2


def test_an_input_s_own_dtype_labels_the_case():
    assert planned("x*2", shape="8:float64")[0].tasks[0].case.dtype == "float64"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"shape": "8,N"}, "the dimension N has no value"),
        ({"set": {"N": [1, 2]}}, "nothing uses the parameter N"),
        ({"set": {"x": [1]}}, "both an input and a parameter"),
        ({"shape": "N", "set": {"N": [4, 0]}}, "N=0"),
        ({"engine": ["tf_xla"]}, "did you mean 'tf-xla'"),
        ({"opt": {"grappler": ["off"]}}, "needs one of these engines: tf-graph"),
        ({"shape": "N", "set": {"N": range(1, 10**10)}}, "has more than 100,000 values"),
        ({"threads": itertools.count(1)}, "has more than 100,000 values"),
        ({"config": np.broadcast_to(1, 10**12)}, "has more than 100,000 values"),
        ({"shape": np.broadcast_to(1.0, 10**13)}, "input x does not fit in memory: it has 74,5"),
        ({"shape": range(10**17)}, "input x does not fit in memory"),
        ({"env": {"A": None}}, "env gives A no value"),
        ({"env": {"A": ["1", None]}}, "env gives A no value"),
        ({"env": {1: "1"}}, "1 is no name"),
        ({"opt": {"grappler": []}, "engine": "tf-graph"}, "opt gives grappler no value"),
    ],
)
def test_bad_requests_are_refused_before_anything_runs(arguments, cause):
    with pytest.raises(UsageError, match=cause):
        planned("x*2", **arguments)


def test_benchmarks_of_a_family_are_no_rivals():
    assert {group.axis for group in planned(names=["normalization"])} == {None}


def test_a_zero_that_is_no_extent_is_planned():
    assert planned(names=["instance_norm_3d"], set={"epsilon": 0})


@pytest.mark.parametrize("flags", [{"timeout": "5"}, {"budget": "1"}, {"seed": 1.5}, {"save": 3}])
def test_an_argument_of_the_wrong_type_is_named(flags):
    ((name, value),) = flags.items()
    with pytest.raises(UsageError, match=f"{name} .* not {value!r}"):
        settings_of(flags), options_of(flags)


def test_none_is_the_default_and_any_label_is_text():
    assert settings_of({"timeout": None}).timeout == 600
    assert options_of({"label": 3}).label == "3"
