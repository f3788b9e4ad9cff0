import csv
import json

import pytest
from factories import ENVIRONMENT, failed, faulting, record, run

from benchfw._cli.main import main
from benchfw._results.records import Check, Status
from benchfw._results.store import write_run

A, B = record(100, benchmark="a"), record(100, benchmark="b")
SLOW_B = record(200, benchmark="b")


@pytest.fixture
def compare(tmp_path, capsys):
    def call(old, new, *flags):
        paths = [str(tmp_path / name) for name in ("old", "new")]
        for path, records in zip(paths, (old, new), strict=True):
            write_run(path, run(records), overwrite=True)
        return main(["compare", *paths, "--drift=10%", *flags]), *capsys.readouterr()

    return call


@pytest.mark.parametrize(
    ("old", "new", "ungated", "gated", "said"),
    [
        ([A, B], [A, B], 0, 0, ""),
        ([A], [A, B], 0, 0, ""),
        ([A, SLOW_B], [A, B], 0, 0, ""),
        ([A, B], [A, SLOW_B], 0, 3, "takes 2.00x its old time"),
        ([A, B], [A, record(108, benchmark="b")], 0, 0, "the verdict is unclear"),
        ([A, B], [A], 1, 3, "missing from the new run"),
        ([A, B], [A, failed(benchmark="b")], 1, 3, "is now error"),
        ([A, B], [A, failed(Status.SKIPPED, benchmark="b")], 1, 3, "is now skipped"),
        ([A], [A, failed(benchmark="b")], 1, 1, "1 of the new run's cases failed"),
        ([A], [B], 1, 3, "no case in common"),
        ([], [], 1, 3, "no case in common"),
        ([failed(benchmark="a")], [A], 1, 3, "nothing was compared"),
    ],
)
def test_exit_statuses(compare, old, new, ungated, gated, said):
    assert compare(old, new)[0] == ungated
    status, _, err = compare(old, new, "--fail-above=5%")
    assert status == gated
    warning, _, err = err.partition("\n")
    assert "cannot show a slowdown as small as 5%" in warning and "--git main,." in warning
    assert said in err if said else not err


def test_a_limit_that_two_runs_can_show_gets_no_warning(compare):
    assert compare([A], [A], "--fail-above=10%")[2] == ""


@pytest.mark.parametrize(
    ("new", "said"),
    [
        (faulting(400, 200), "takes 2.00x its old kernel time"),
        (faulting(800, 100), "takes 2.00x its old time"),
        (faulting(400, 100), None),
    ],
)
def test_the_gate_trips_on_either_time(compare, new, said):
    status, out, err = compare([faulting(400, 100)], [new], "--fail-above=5%")
    assert (status, err.count("gate tripped")) == ((3, 1) if said else (0, 0))
    assert (said or "") in err
    assert "The kernel alone" in out
    keys = json.loads(compare([faulting(400, 100)], [new], "--output=json")[1])
    assert keys["kernel_ratio"] == pytest.approx(new.kernel.time.value / 100)
    assert keys["old_kernel_us"] == pytest.approx(100)


def test_kernels_are_compared_only_where_both_runs_have_them(compare):
    old = [record(400, flags=("page-faults",))]
    assert "kernel alone" not in compare(old, [faulting(400, 100)])[1]
    assert (
        json.loads(compare(old, [faulting(400, 100)], "--output=json")[1])["kernel_ratio"] is None
    )


def test_the_threshold_and_least_effect_count(compare):
    assert compare([B], [SLOW_B], "--fail-above=150%")[0] == 0
    assert compare([B], [SLOW_B], "--fail-above=5%", "--least-effect=150%")[0] == 0


def test_the_table(compare):
    _, out, _ = compare([A, B], [A, SLOW_B])
    rows = [line.split() for line in out.splitlines()]
    assert ["b", "100", "µs", "200", "µs", "2.00x", "1.81-2.21", "slower"] in rows
    assert "1 slower, 1 same." in out
    assert "1.41x the time of the old, as a geometric mean over 2 cases" in " ".join(out.split())
    assert "differs" not in out


def test_it_says_what_else_differs(compare):
    moved = ENVIRONMENT | {"torch": "2.14.0", "host": "other"}
    new = record(benchmark="a", environment=moved, source="00", check=Check.UNCHECKED)
    _, out, _ = compare([A], [new])
    assert "torch differs: 2.13.0 -> 2.14.0" in out
    assert "different machines" in out
    assert "source code differs for a." in out
    assert "unchecked in the new run" in out
    assert "torch differs" in compare([A], [new], "--output=json")[2]


def test_a_flag_of_the_old_run_keeps_its_own_share(compare):
    old = record(flags=("page-faults",), page_fault_share=0.4)
    assert "page-faults 40%" in compare([old], [record(page_fault_share=0.0)])[1]


def test_ratios_from_several_machines_are_not_pooled(compare):
    far = record(benchmark="b", environment=ENVIRONMENT | {"host": "other"})
    assert "geometric mean" not in compare([A, far], [A, far])[1]


def test_json_csv_and_markdown(compare):
    _, out, _ = compare([A, B], [SLOW_B], "--output=json")
    gone, slower = map(json.loads, out.splitlines())
    assert (gone["change"], gone["new_us"], gone["ratio"]) == ("missing", None, None)
    assert (slower["ratio"], slower["verdict"]) == (pytest.approx(2), "slower")
    gone, slower = csv.DictReader(compare([A, B], [SLOW_B], "--output=csv")[1].splitlines())
    assert (gone["new_us"], float(slower["new_us"]), slower["N"]) == ("", pytest.approx(200), "128")
    assert "| slower " in compare([A, B], [SLOW_B], "--output=markdown")[1]


def test_long_and_hostile_text_stays_text_within_the_width(compare):
    old = [record(benchmark="x + " * 40 + "\x1b[2J", config=(n,)) for n in (1, 2)] + [A]
    _, out, err = compare(old, [*old[1:], failed(reason="\x07", benchmark="c")])
    assert max(map(len, out.splitlines())) <= 100
    assert (out + err).replace("\n", "").isprintable()


@pytest.mark.parametrize("flag", ["--fail-above=lots", "--fail-above=0.05", "--drift=-1%"])
def test_a_bad_percentage_is_wrong_usage(compare, flag):
    status, out, err = compare([A], [A], flag)
    assert (status, out) == (2, "")
    assert flag.split("=")[0] in err


def test_an_unreadable_file_is_wrong_usage(tmp_path, capsys):
    assert main(["compare", str(tmp_path / "a"), str(tmp_path / "b")]) == 2
    assert "No such file" in capsys.readouterr().err
