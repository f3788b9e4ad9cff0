import json
import subprocess
import sys
from dataclasses import replace

import pyperf
import pytest
from factories import ENVIRONMENT, failed, record, run
from hypothesis import given, settings
from hypothesis import strategies as st

from benchfw._core.case import Case
from benchfw._core.errors import UsageError
from benchfw._reports.exports import FORMATS, export, left_out
from benchfw._reports.exports.entries import stable_name
from benchfw._results.records import Status

NAME = "layernorm/128,32,128,128/pt/fwd/float32/cpu"
NOT_OK = [status for status in Status if status is not Status.OK]


def test_a_name_says_what_the_case_is():
    assert stable_name(record().case) == NAME
    case = Case(
        "x / y", ((3, 3), "same", 0.5), threads=2, cache="cold", options=(("grappler", "off"),)
    )
    assert stable_name(case) == (
        '"x / y"/(3,3),same,0.5/pt/fwd/float32/cpu/threads=2/cache=cold/opt:grappler=off'
    )


def test_a_name_does_not_depend_on_the_other_cases():
    def names(*records):
        return [row["name"] for row in json.loads(export(run(records), "github-action"))]

    assert names(record()) == [NAME]
    assert names(record(), record(dtype="float16"), record(engine="tf"))[0] == NAME


def test_cases_that_read_alike_have_different_names():
    configs = [(), (1,), ("1",), (1.0,), (True,), ("True",), (None,), ("None",), ("",), ((),)]
    configs += [(1, 2), ((1, 2),), ("1,2",), ("1x2",), ("a_b", "c"), ("a", "b_c"), ("pt",)]
    cases = [Case("f", config) for config in configs]
    cases += [Case("f/1"), Case("f ", (1,)), Case("f", device="cuda:0", threads=1)]
    cases += [Case("f", device="cuda:0"), Case("f", python="a/bin/python")]
    cases += [Case("f", options=(("a", "1"),)), Case("f", env=(("a", "1"),))]
    cases += [Case("f", threads=1), Case("f", options=(("threads", "1"),))]
    assert len({stable_name(case) for case in cases}) == len(cases)


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.lists(st.text('1a/,="`|\\ \n\udcff', max_size=3), min_size=3, max_size=3))
def test_any_text_gives_a_distinct_name_that_consumers_keep_whole(texts):
    a, b, c = texts
    cases = [Case(a, (b, c)), Case(a + "/" + b, (c,)), Case(a, (b + "," + c,)), Case(b, (a, c))]
    names = {case.key: stable_name(case) for case in cases}
    assert len(set(names.values())) == len(names)
    for name in names.values():
        assert name.isascii() and name == name.strip() and not set(name) & set("\n`|")


def test_pyperf_loads_a_run_per_process():
    awkward = ENVIRONMENT | {"gpu": "", "name": "other", "os": "two\nlines"}
    made = run([record(250.0, count=5, environment=awkward)], label="a\nb", commit="abc123")
    (benchmark,) = pyperf.BenchmarkSuite.loads(export(made, "pyperf").decode())
    assert benchmark.get_name() == NAME
    assert benchmark.get_nrun() == 5
    assert benchmark.get_values() == pytest.approx([250e-6] * 5)
    assert benchmark.get_loops() == 30
    assert benchmark.get_dates() is not None
    metadata = benchmark.get_metadata()
    assert (metadata["unit"], metadata["label"], metadata["commit_id"]) == (
        "second",
        "a b",
        "abc123",
    )
    assert metadata["cpu_model_name"] == ENVIRONMENT["cpu"]


def test_pyperf_compare_to_finds_a_slowdown_and_no_other(tmp_path):
    for seed, (file, us) in enumerate([("old.json", 100.0), ("new.json", 200.0)]):
        steady = record(100.0, noise=0.02, seed=seed, engine="tf")
        (tmp_path / file).write_bytes(export(run([record(us), steady]), "pyperf"))
    command = [sys.executable, "-m", "pyperf", "compare_to", "old.json", "new.json"]
    out = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stdout
    assert "100 us +- 0 us -> [new] 200 us +- 0 us: 2.00x slower" in out
    assert "not significant (1): " + NAME.replace("/pt/", "/tf/") in out


def test_google_benchmark_has_a_row_per_process():
    made = run([record(1000.0, count=3), record(2000.0, count=2, engine="tf", flags=("view",))])
    document = json.loads(export(made, "google-benchmark"))
    assert document["context"]["json_schema_version"] == 1
    assert document["context"]["cpu"] == ENVIRONMENT["cpu"]
    rows = document["benchmarks"]
    assert [(row["family_index"], row["repetition_index"]) for row in rows] == [
        (0, 0), (0, 1), (0, 2), (1, 0), (1, 1)
    ]  # fmt: skip
    expected = {"name": NAME, "run_name": NAME, "run_type": "iteration", "repetitions": 3}
    expected |= {"iterations": 30, "real_time": 1e6, "cpu_time": 1e6, "time_unit": "ns"}
    assert expected.items() <= rows[0].items()
    assert rows[0]["bytes_per_second"] == pytest.approx(2**29 * 1000)
    assert "bytes_per_second" not in rows[-1]


def test_google_benchmark_names_no_machine_for_a_run_on_two():
    other = record(engine="tf", environment=ENVIRONMENT | {"cpu": "Xeon"})
    assert "cpu" not in json.loads(export(run([record(), other]), "google-benchmark"))["context"]


def test_github_action_keeps_one_unit_at_every_size():
    made = run([record(0.5), record(3e6, engine="tf", flags=("busy",))])
    small, large = json.loads(export(made, "github-action"))
    assert set(small) == {"name", "unit", "value", "range", "extra"}
    assert [(row["value"], row["unit"]) for row in (small, large)] == [(0.5, "us"), (3e6, "us")]
    time = made.records[1].time
    assert float(large["range"].removeprefix("± ")) == pytest.approx(time.high - 3e6, rel=0.05)
    assert "flags: busy" in large["extra"]


@pytest.mark.full
def test_tensorflow_reads_tf_test():
    from tensorflow.core.util import test_log_pb2

    made = run([record(2000.0, count=4), failed(engine="tf")], label="caf\udce9", commit="abc")
    (entry,) = test_log_pb2.BenchmarkEntries.FromString(export(made, "tf-test")).entry
    assert (entry.name, entry.iters) == (NAME, 4 * 3 * 10)
    assert entry.wall_time == pytest.approx(2e-3)
    assert entry.throughput == pytest.approx(2**29 / 1e6 / 2e-3)
    assert entry.extras["algorithmic_gb_per_s"].double_value == pytest.approx(3 * 2**28 / 2e6)
    assert entry.extras["commit"].string_value == "abc"


def test_tf_test_names_the_missing_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorflow.core.util", None)
    with pytest.raises(UsageError, match=r"needs TensorFlow.*\[tensorflow\]"):
        export(run([record()]), "tf-test")


@pytest.mark.parametrize("name", FORMATS)
def test_a_case_that_is_not_ok_is_never_written(name):
    # Even one that was timed before it failed.
    broken = [record(status=status, reason="why", benchmark=f"bad{status}") for status in NOT_OK]
    content = export(run([record(), *broken]), name)
    assert NAME.encode() in content and b"bad" not in content
    assert left_out(run(broken)) == "1 skipped, 1 mismatch, 1 error, 1 crashed, 1 timeout"
    with pytest.raises(UsageError, match=r"no case has a time \(1 skipped"):
        export(run(broken), name)


def test_only_github_action_does_without_samples():
    summary = run([replace(record(), replicates=())])
    assert json.loads(export(summary, "github-action"))[0]["value"] == 50_000
    for name in FORMATS.keys() - {"github-action"}:
        with pytest.raises(UsageError, match=r"raw samples.*--save"):
            export(summary, name)


def test_a_case_held_twice_is_refused():
    with pytest.raises(UsageError, match="twice"):
        export(run([record(), record()]), "pyperf")


@pytest.mark.parametrize("name", [name for name in FORMATS if not FORMATS[name].binary])
def test_no_export_has_the_home_folder(monkeypatch, name):
    monkeypatch.setenv("HOME", "/home/ada")
    env = (("A", "/home/ada"), ("B", "-I/home/ada/x"), ("C", "/home/adam:/mnt/home/ada/x"))
    own = record(config=("/home/ada/x.npy",), env=env, environment={"os": "/home/ada/os"})
    text = export(run([own], label="/home/ada/run"), name).decode()
    assert "/home/ada" not in text.replace("/home/adam:/mnt/home/ada/x", "")
    assert all(part in text for part in ("~/x.npy", "-I~/x", "/home/adam:/mnt/home/ada/x"))
