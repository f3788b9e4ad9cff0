"""The inherited variables that change timing are recorded, and a change is named."""

import pytest
from factories import ENVIRONMENT, record, run

from benchfw._reports.captions import machine_lines
from benchfw._reports.text.changes import differences
from benchfw._results.compare import compare_runs
from benchfw._run.host import host_environment
from benchfw._run.inherited import inherited


def having(settings):
    return record(environment=ENVIRONMENT | ({"inherited": settings} if settings else {}))


def test_only_the_listed_ones_are_recorded_without_homes_or_credentials(monkeypatch):
    monkeypatch.setenv("HOME", "/home/ada")
    others = {"PATH": "/bin", "MKL_LICENSE_KEY": "abcdef", "TORCHINDUCTOR_CACHE_DIR": "/tmp/a"}
    listed = {"XLA_FLAGS": "--a --b", "LD_PRELOAD": "/home/ada/m.so", "CUDA_LAUNCH_BLOCKING": "1"}
    assert inherited(others) == "none"
    assert inherited(others | listed) == (
        "CUDA_LAUNCH_BLOCKING=1 'LD_PRELOAD=~/m.so' 'XLA_FLAGS=--a --b'"
    )


def test_each_run_of_one_process_records_its_own(monkeypatch):
    for value in "12":
        monkeypatch.setenv("MALLOC_ARENA_MAX", value)
        assert f"MALLOC_ARENA_MAX={value}" in host_environment()["inherited"]


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("none", "MALLOC_ARENA_MAX=1", ["inherited differs: none -> MALLOC_ARENA_MAX=1"]),
        (None, "MALLOC_ARENA_MAX=1", []),
        ("MALLOC_ARENA_MAX=1", None, []),
    ],
)
def test_compare_names_a_change_only_if_both_runs_know(old, new, said):
    assert differences(compare_runs(run([having(old)]), run([having(new)]))) == said


def test_the_heading_grows_only_if_there_are_any():
    plain = machine_lines([having(None)])
    assert machine_lines([having("none")]) == plain
    assert machine_lines([having("OMP_PROC_BIND=true")]) == [
        *plain,
        "Inherited: OMP_PROC_BIND=true",
    ]
