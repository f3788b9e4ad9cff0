"""`--best`. The kernels sleep, so that a busy machine changes little."""

import json
import re
import shlex
import subprocess

import pytest
from command import benchfw, command, quick, write

from benchfw._results.store import read_run

TUNED = """
    import time
    import benchfw

    register = benchfw.register_function({"x": "N,2048"}, set={"N": [2], "block": [1, 2, 3, 4]})

    def plain(x):
        time.sleep(0.004)
        return x * 2

    @register
    def tuned(x, N, block):
        time.sleep([0.016, 0.002, 0.008, 0][(block - 1) if N == 2 or block == 4 else block % 3])
        return x * (2 + (block == 4))
"""


@pytest.fixture
def flags(tmp_path):
    return ["--load", write(tmp_path / "t.py", TUNED), "--engine=numpy", "--mode=fwd"]


def test_the_fastest_right_value_wins_for_each_size(flags, tmp_path):
    saved = tmp_path / "run.jsonl"
    done = benchfw(*flags, "--best=block", "--set=N=2,3", "--budget=0.1", "--save", saved)
    records = {record.case.config[:2]: record for record in read_run(saved).records}
    assert [config for config, record in records.items() if record.best] == [(2, 2), (3, 1)]
    assert records[2, 4].status == "mismatch" and records[2, 4].best is False
    assert records[2, 2].comparison.baseline == records[2, 1].case.key
    assert records[2, 2].comparison.verdict == "faster"
    assert len(records[2, 3].replicates) == 1 and records[2, 3].over_best > 2
    assert re.search(r"^ *2 +2 +[\d.]+ ms .* faster +block=1 ", done.stdout, re.MULTILINE), (
        done.stdout
    )
    assert "N=2, block=4: mismatch" in done.stdout
    assert benchfw("report", saved).stdout == done.stdout
    again = benchfw(*flags, "--best=block", "--set=N=2,3", "--save", saved, "--resume")
    assert again.stdout == done.stdout


CHUNKED = """
    import time
    import benchfw

    @benchfw.register_function({"x": "64"}, set={"chunk": [8]})
    def total(x, chunk):
        time.sleep(0.003 * (64 // chunk))
        return x[: 64 // chunk * chunk].sum() + x[0]
"""


def chunks(tmp_path, values, *more):
    flags = ["--load", write(tmp_path / "c.py", CHUNKED), "--engine=numpy", "--mode=fwd"]
    return quick(*flags, "--best=chunk", f"--set=chunk={values}", *more)


@pytest.mark.parametrize(
    "values",
    [
        "50,16,32",
        pytest.param("50,16", marks=pytest.mark.full),
        pytest.param("100,200,16,32", marks=pytest.mark.full, id="two that skip the same work"),
    ],
)
def test_a_wrong_first_value_is_not_crowned(tmp_path, values):
    done = chunks(tmp_path, values)
    assert done.status == 1 and not any(row["best"] or row["us"] for row in done.rows)
    assert "the values disagree" in done.rows[0]["reason"]


@pytest.mark.full
def test_a_baseline_says_which_value_is_right(tmp_path):
    rows = chunks(tmp_path, "50,8,32,60", "--baseline=chunk=8").rows
    found = {row["config"][0]: (row["status"], row["best"]) for row in rows}
    wrong = ("mismatch", False)
    assert found == {8: ("ok", False), 32: ("ok", True), 50: wrong, 60: wrong}


@pytest.mark.full
@pytest.mark.parametrize(
    "axis", ["--set=chunk=1:100", "--env=chunk=" + ",".join(map(str, range(90)))]
)
def test_a_long_race_needs_few_file_descriptors(tmp_path, axis):
    expression = "x * 2 + 0 * chunk" if "--set" in axis else "x * 2"
    flags = ["--input=x=8", "--engine=numpy", "--best=chunk", "--budget=0", "--output=json"]
    limited = f"ulimit -n 256; {shlex.join(command('expr', expression, axis, *flags))}"
    done = subprocess.run(limited, shell=True, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert sum(json.loads(line)["best"] for line in done.stdout.splitlines()) == 1


@pytest.mark.full
def test_only_the_values_that_are_chosen_need_a_check(flags):
    def checks(*more):
        rows = quick(*flags, "--best=block", "--set=block=1,2,3", *more).rows
        return [(row["best"], row["check"], *row["notes"][:1]) for row in rows[1:]]

    winner, lost = (True, "passed"), "it lost the race, so it was not checked"
    assert [each[:2] for each in checks("--check=full")] == [winner, (False, "passed")]
    first, second = checks()
    assert (first[:2], second) == (winner, (False, "unchecked", lost))


@pytest.mark.full
def test_a_rival_that_ignores_the_parameter_is_timed_once(flags, tmp_path):
    write(tmp_path / "t.py", TUNED.replace("def plain", "@register\n    def plain"))
    baseline, *rows = quick(*flags, "--best=block").rows
    assert [row["benchmark"] for row in rows] == ["tuned"] * 4 and baseline["best"] is None
    assert [row["best"] for row in rows] == [False, True, False, False]
    assert rows[1]["comparison"] == {"axis": "benchmark", "baseline": baseline["key"]}


def test_a_gate_passes_where_the_baseline_wins_the_race():
    flags = ["--input=x=64", "--engine=numpy", "--best=n", "--set=n=1,200", "--fail-above=5%"]
    done = quick("expr", "[x * 2 for _ in range(n)][0]", *flags)
    assert done.status == 0 and done.rows[0]["best"]


def test_rivals_race_over_dtypes():
    flags = ["--input=x=64", "--engine=numpy", "--best=dtype", "--dtype=float32,float64"]
    rows = quick("expr", "x * 2", "x + x", "x * 3", *flags).rows
    assert [row["status"] for row in rows] == ["ok"] * 4 + ["mismatch"] * 2


def test_two_names_race_together_against_a_given_baseline():
    expression = ["expr", "x.reshape(a, -1).reshape(b, -1).ravel() * 2", "--input=x=64"]
    flags = ["--set=a=2,4", "--set=b=1,8", "--engine=numpy", "--best=a,b", "--baseline=a=4"]
    rows = quick(*expression, *flags).rows
    assert len(rows) == 4 and sum(row["best"] for row in rows) == 1
    assert rows[0]["config"][:2] == [4, 1]


@pytest.mark.parametrize(
    ("more", "cause"),
    [(["--best=blok"], "did you mean 'block'"), (["--best=N"], "several values of N")],
)
def test_bad_input_gets_its_cause(flags, more, cause):
    done = benchfw(*flags, *more)
    assert done.status == 2 and cause in done.stderr, done.stderr


def test_expressions_race_under_the_name_that_tables_give_them():
    slow = "(__import__('time').sleep(0.01), np.add(x, x))[1]"
    done = quick("expr", slow, "np.multiply(x, 2)", "--input=x=64", "--best=expr")
    assert [row["best"] for row in done.rows] == [False, True]
