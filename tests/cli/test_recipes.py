# ruff: noqa: F811
"""Each recipe of docs/recipes.md, as it stands there but at a small size."""

from pathlib import Path

import numpy as np
import pytest
import recipes
from own_code import cli, own_session, virtualenv  # noqa: F401


@pytest.fixture
def answer(cli):
    def run(number, smaller, *more, status=0):
        text = recipes.recipe(number)
        for large, small in smaller.items():
            assert large in text
            text = text.replace(large, small)
        assert all(block.count("\n") <= 15 for block in recipes.blocks(text, "python"))
        recipes.write_files(text, Path())
        (arguments,) = recipes.commands(text)
        done = cli(*arguments, *more)
        assert done.status == status, done.stdout + done.stderr
        assert any(row["ratio"] and row["verdict"] for row in done.rows)
        return done.rows

    return run


def checks(rows):
    return [row["check"] if row["status"] == "ok" else row["status"] for row in rows]


@pytest.mark.full
def test_own_function_beside_the_built_in(answer):
    rows = answer(1, {"256,W": "4,W", "256:16384": "16:16"})
    assert [row["mode"] for row in rows] == ["fwd", "fwd", "both", "both"]
    assert checks(rows) == ["passed"] * 4


@pytest.mark.full  # test_expr has these rivals, and test_run has --threads=1.
def test_two_expressions_on_one_thread(answer):
    rows = answer(2, {"1048576": "64"})
    assert checks(rows) == ["passed"] * 2 and {row["threads"] for row in rows} == {1}


def test_layout_as_an_axis(answer):
    assert checks(answer(3, {"10,64,112,112": "2,3,8,8"})) == ["passed"] * 2


@pytest.mark.full
def test_compile_time(answer):
    rows = answer(4, {"1e3,1e7": "1e3"})
    assert checks(rows) == ["passed"] * 3
    # No engine is sure to be faster at this size, so test_break_even plants one.
    assert rows[2]["first_call_us"] > rows[2]["us"]


@pytest.mark.full  # It imports TensorFlow twice, and test_expr has --env on NumPy.
def test_a_variable_as_an_axis(answer):
    rows = answer(5, {"128,1008": "4,8"})
    assert checks(rows) == ["passed"] * 4


def test_interpreters_as_an_axis(answer):
    virtualenv("old", "numpy")
    virtualenv("new", "numpy")
    assert checks(answer(6, {"512,512": "8,8"}, "--engine=numpy")) == ["passed"] * 2


def test_denormals_in_real_weights(answer):
    weights = np.ones((4, 4, 3, 3), np.float32)
    weights[0] = 1e-40
    np.save("trained.npy", weights)
    random, trained = answer(7, {"1,64,56,56": "1,4,8,8", "64x64": "4x4"})
    assert "denormals" in trained["flags"] and "denormals" not in random["flags"]
    assert any("25%" in note for note in trained["notes"])


def test_one_definition_on_all_frameworks(answer):
    assert checks(answer(8, {"256": "4", "124": "8", "K=3,7": "K=3"})) == ["passed"] * 3


def test_numpy_as_an_engine_with_integer_outputs(answer):
    assert checks(answer(9, {"256": "4", "dim=0,-1": "dim=-1"})) == ["passed"] * 3


def test_cache_residence(answer):
    warm, cold = answer(10, {"2^20,2^26": "2^18"})
    assert "cache-resident" in warm["flags"] and "cache-resident" not in cold["flags"]


@pytest.mark.full
def test_the_allocator_as_an_axis(answer):
    from benchfw._core.machine import has_glibc

    if not has_glibc(2, 26):
        pytest.skip("needs glibc")
    rows = answer(11, {"2^22:2^24:pow2": "2^12"})
    assert [row["allocator"] for row in rows] == ["system", "reuse"]


@pytest.mark.full
def test_the_recompile_limit_is_never_passed_in_silence(answer):
    # The limit is the same in kind at two compilations as at eight, which take a minute.
    limit = "import benchfw, torch._dynamo; torch._dynamo.config.recompile_limit = 2\n"
    eager, auto, off = answer(12, {"[[1024]]": "[[4]]", "import benchfw\n": limit}, status=1)
    assert checks([eager, auto]) == ["passed"] * 2 and auto["recompiles"] == 1
    assert off["status"] == "error" and "recompil" in off["reason"]
