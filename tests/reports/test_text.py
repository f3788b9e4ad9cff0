import csv
import re
from dataclasses import replace

import pytest
from factories import ENGINES, ENVIRONMENT, compared, failed, faulting, record, run
from hypothesis import given, settings
from hypothesis import strategies as st

from benchfw._core.errors import UsageError
from benchfw._reports import escape
from benchfw._reports.axes import shared_and_varying
from benchfw._reports.text.formats import caveats, line, render
from benchfw._results.flags import FLAGS
from benchfw._results.records import Check, Estimate, Status, Workload

NINE = list(enumerate(ENGINES, 1))


def table(records, output="table", **info):
    text = render(run(records, **info), output)
    assert output != "table" or max(map(escape.width, text.splitlines())) <= 100
    return text


def row(text, start):
    """The cells of the first row that starts with `start`."""
    rows = (re.split(r"\s{2,}", each.strip()) for each in text.splitlines())
    return next(cells for cells in rows if cells[0] == start)


def prose(text):
    return " ".join(text.split())


def test_the_main_jobs_table():
    small = {"checked_config": (4, 8, 32, 32), "mode": "both"}
    text = table([faulting(136_000, 68_000, benchmark="batchnorm", **small), record(**small)])
    assert text.splitlines()[:19] == [
        "normalization N=128 C=32 H=128 W=128: pt, mode=both, float32, cpu, 2 threads",
        "AMD EPYC 9B14, 2 cores, 24 GiB, Linux 6.8",
        "python 3.11.9, benchfw 0.1.0, numpy 2.3.1, torch 2.13.0",
        "Ceiling: 40.0 GB/s from main memory, up to 160 from cache",
        "",
        "In a loop, page faults included:",
        "                            SOL  algorithmic     of",
        "benchmark     time      ±  GB/s         GB/s  limit  flags",
        "---------  -------  -----  ----  -----------  -----  ---------------",
        "batchnorm   136 ms  ±0.2%  3.95         5.92   9.9%  page-faults 50%",
        "layernorm  50.0 ms  ±0.2%  10.7         16.1    27%",
        "",
        "The kernel alone, with memory reused so that no call takes page faults:",
        "            kernel          SOL  algorithmic     of",
        "benchmark     time      ±  GB/s         GB/s  limit",
        "---------  -------  -----  ----  -----------  -----",
        "batchnorm  68.0 ms  ±0.2%  7.90         11.8    20%",
        "",
        "Every row passed its check. Checked at config 4,8,32,32 against NumPy in float64.",
    ]
    assert prose(text).count(FLAGS["page-faults"]) == 1


def test_unchecked_is_plain_to_see():
    text = table([record(benchmark="a", check=Check.UNCHECKED), record()])
    assert row(text, "a")[-1] == "unchecked"
    assert row(text, "layernorm")[-1] == "passed"


def test_a_failed_row_has_no_speed_and_equal_reasons_are_said_once():
    wrong = {"status": Status.MISMATCH, "check": Check.FAILED, "reason": "y is off"}
    text = table([record(), record(benchmark="a", **wrong), record(benchmark="b", **wrong)])
    assert row(text, "a")[1:] == row(text, "b")[1:] == ["mismatch", "failed", "[1]"]
    assert text.count("y is off") == text.count("[1] mismatch: y is off") == 1


def test_layers_show_calls_per_second_and_no_bandwidth():
    text = table([record(4.0, benchmark=name, workload=Workload()) for name in "ab"])
    assert row(text, "a") == ["a", "4.00 µs", "±0.2%", "250,000"]
    assert "calls/s" in text
    assert "GB/s" not in text


def test_compute_bound_rows_and_views():
    matmul = record(10_000, benchmark="mm", workload=Workload(10**6, 10**6, 1e9))
    text = table([matmul, record(benchmark="t", flags=("view",))])
    assert row(text, "mm")[-2:] == ["100", "50%F"]
    assert "200 GFLOP/s in float32" in text
    assert row(text, "t") == ["t", "50.0 ms", "±0.2%", "view"]


def test_a_shares_interval_is_in_points_as_in_a_models_table():
    text = table([record(paired_share=Estimate(0.072, 0.066, 0.079)), record(benchmark="b")])
    assert "7.2% ±0.7%" in text


def test_threads_in_effect_are_shown_where_they_differ():
    text = table([record(), replace(record(engine="numpy"), threads=1)])
    assert (row(text, "pt")[1], row(text, "numpy")[1]) == ("2", "1")


def test_mixed_families_name_their_parameters():
    text = table([record(), record(benchmark="softmax", config=(480, 20), parameters=("M", "N"))])
    assert row(text, "softmax")[1] == "M=480 N=20"
    assert row(text, "layernorm")[1] == "N=128 C=32 H=128 W=128"


def test_compared_values_stand_together_behind_their_baseline():
    a, a_tf = compared([record(100, benchmark="a"), record(50, benchmark="a", engine="tf")])
    b, b_tf = compared([record(100, benchmark="b"), record(800, benchmark="b", engine="tf")])
    text = table([a_tf, b, a, b_tf], "markdown")
    rows = [[c.strip() for c in r.split("|")[1:6]] for r in text.splitlines() if r[:1] == "|"]
    assert rows[2:] == [
        ["a", "pt", "100 µs ±0.2%", "", "baseline"],
        ["", "tf", "50.0 µs ±0.2%", "0.50x (0.50-0.50)", "faster"],
        ["b", "pt", "100 µs ±0.2%", "", "baseline"],
        ["", "tf", "800 µs ±0.2%", "8.00x (7.96-8.04)", "slower"],
    ]
    assert "tf takes 2.00x the time of pt (1.99-2.01), as a geometric mean over 2 cases" in text


def test_a_ratio_whose_baseline_was_filtered_out_is_explained():
    group = compared([record(), record(engine="tf")])
    assert "a baseline that is not among" in table(group[1:])
    assert "a baseline that is not among" not in table(group)


def six_cases_on_three_engines():
    records = []
    for name in ("batchnorm", "instance_norm", "layernorm"):
        for mode in ("fwd", "both"):
            case = {"benchmark": name, "mode": mode, "error": 1.3}
            sides = [faulting(100, 60, **case), record(50, engine="jax", first_call_us=1e6, **case)]
            sides.append(record(80, engine="tf", notes=("a note",), flags=("overhead",), **case))
            records += compared(sides)
    return records


def test_markdown_shows_one_narrow_table_and_folds_the_details():
    from markdown_it import MarkdownIt

    text = table(six_cases_on_three_engines(), "markdown")
    shown, folded = MarkdownIt().enable("table").render(text).split("<details>")
    assert re.findall(r"<th [^>]*>(.*)</th>", shown) == [
        *("benchmark", "mode", "engine", "time", "ratio", "verdict"),
        *("SOL GB/s", "algorithmic GB/s", "of limit", "flags"),
    ]
    # What casts doubt on a row stands in that row.
    assert len(re.findall(r">page-faults \d+%</td>", shown)) == 6 and "page-faults" not in folded
    assert folded.count("<table>") == 2 and folded.endswith("</details>")
    for detail in ("a note", "The kernel alone", "first call", "torch 2.13.0", FLAGS["overhead"]):
        assert detail in folded and detail not in shown


def test_a_gpu_s_own_times_are_not_folded_away():
    on_gpu = {"device": "cuda:0", "device_us": 40.0}
    text = table([faulting(100, 40, **on_gpu)], "markdown")
    assert text.index("between events on the GPU") < text.index("<details>")


@pytest.mark.parametrize("output", ["table", "markdown"])
def test_sol_and_the_ratio_are_explained_once(output):
    far = {"benchmark": "b", "environment": ENVIRONMENT | {"host": "far"}}
    there = compared([record(**far), record(engine="tf", **far)])
    text = prose(table(six_cases_on_three_engines() + there, output))
    assert text.count("speed of light") == text.count("below 1 is faster") == 1
    assert "below 1" not in table([record()], output)


def test_the_two_bandwidths_are_one_column_where_they_are_equal():
    alike = record(benchmark="a", workload=Workload(2**29, 2**29))
    assert row(table([alike]), "50.0 ms")[2:] == ["10.7", "27%", "passed"]
    assert "The algorithmic bandwidth is the same." in prose(table([alike]))
    assert row(table([alike, record()]), "a")[3:] == ["10.7", "10.7", "27%"]


@pytest.mark.parametrize(
    ("header", "usual", "telling"),
    [
        ("error", {"error": 1.3}, {"error": 40.0}),
        ("check", {}, {"check": Check.UNCHECKED}),
        ("flags", {"flags": ("overhead",)}, {"flags": ()}),
        ("interval", {"count": 1}, {"count": 8}),
    ],
)
def test_a_column_is_shown_only_if_it_tells_something(header, usual, telling):
    def headers(second):
        first = record(**usual | {"count": second.get("count", 8)})
        return row(table(compared([first, record(engine="tf", **second)])), "engine")

    assert header not in headers(usual) and header in headers(telling)


def test_nine_engines_keep_every_figure_within_the_width():
    records = []
    for name in ("batchnorm", "instance_norm", "layernorm"):
        for mode in ("fwd", "both"):
            slow = {"flags": ("page-faults", "busy"), "page_fault_share": 0.43}
            group = compared(
                [record(1e5 / n, benchmark=name, mode=mode, engine=e, **slow) for n, e in NINE]
            )
            paying = replace(group[2].comparison, break_even_calls=1234)
            group[2] = replace(group[2], comparison=paying, first_call_us=8e6)
            records += group
    text = table(records)
    assert "\ninstance_norm, mode=both\n" in text and "Every row is flagged busy" in text
    assert row(text, "pt-script")[1:] == [
        *("50.0 ms", "±0.2%", "0.50x", "0.50-0.50", "faster", "10.7", "16.1", "27%"),
        "page-faults 43%",
    ]
    assert "algorithmic" in text
    assert len(re.findall(r"pt-compile +8.00 s +1,230 calls", text)) == 6


def test_a_wide_interval_keeps_both_ends_in_a_narrow_table():
    crowded = {"flags": ("cache-resident", "drifting", "busy")}
    first, second = compared([record(10, **crowded), record(21, engine="numpy", **crowded)])
    wide = replace(second.comparison, ratio=Estimate(2.1, 1.18, 3.73))
    text = table([first, replace(second, comparison=wide)])
    assert row(text, "numpy")[3:6] == ["2.10x", "1.18-3.73", "slower"]


def test_a_crowded_table_keeps_its_engines_headings_and_flags_in_words():
    records = []
    for n in range(10):
        sides = [
            record(
                3.0 * 7**k,
                count=1,
                engine=engine,
                config=(n, 32, 128, 128),
                check=Check.UNCHECKED,
                workload=Workload(2**14, 2**15, 1e9),
                flags=(
                    *("cache-resident",) * (n < 9),
                    "page-faults",
                    *("drifting", "busy") * (k == 2),
                ),
                page_fault_share=0.5,
            )
            for k, engine in NINE
        ]
        records += compared(sides)
    text = table(records)
    assert re.search(r"^ *engine +time", text, re.MULTILINE)
    assert (text.count("drifting, busy"), text.count("flags: cache-resident")) == (10, 9)
    assert not re.search(r"\(A\)|\b(CR|PF|BU|DR)\b|\u00f7|\*", text)
    assert "algorithmic" in text


def test_long_expressions_are_named_once_in_full():
    long = " + ".join(f"x[:, {column}]" for column in range(20))
    sides = [record(us, benchmark=e, family="expr") for us, e in ((10, "x.sum(-1)"), (30, long))]
    text = table(compared(sides, "benchmark"))
    assert f"(A) x.sum(-1) (B) {long}" in prose(text)
    assert "3.00x" in row(text, "(B)")
    assert re.search(r"^expr +time", text, re.MULTILINE)
    assert f"x.sum(-1) is fastest. {long} takes 30.0 µs, 3.00x" in prose(text)


def test_hosts_are_never_pooled():
    far = {"benchmark": "b", "environment": ENVIRONMENT | {"host": "far", "cpu": "Xeon"}}
    here = compared([record(10), record(20, engine="tf")])
    there = compared([record(10, **far), record(80, engine="tf", **far)])
    there += compared([record(**far), failed(benchmark="b", engine="jax", environment={})])[1:]
    text = table(here + there)
    first, second = text.split("Host far: Xeon")
    assert "2.00x" in row(first, "tf") and "8.00x" in row(second, "tf")
    assert "jax" in second and "jax" not in first and "mean" not in text
    assert re.search(r"\(host far\): pt is fastest. tf takes 80.0 µs, 8.00x", prose(text))


def test_interpreters_have_their_own_versions_and_no_home(monkeypatch):
    monkeypatch.setenv("HOME", "/home/ada")
    newer = ENVIRONMENT | {"torch": "2.14.0"}
    sides = [record(python="/home/ada/a/python"), record(python="/b/python", environment=newer)]
    text = table(compared(sides, "python"))
    assert "python=~/a/python: torch 2.13.0\npython=/b/python: torch 2.14.0" in text
    assert "ada" not in text + table(sides, "csv") + table(sides, "stdout")


def test_a_run_that_was_cut_short_says_so():
    assert "Incomplete: 1 of 5 cases finished." in table([record()], planned=5)
    assert table([]) == "No cases."


WORDS = st.text(max_size=8) | st.sampled_from(["x" * 150, "漢字 " * 40, "\x1b[31m\r\u202e", "a b"])


@settings(derandomize=True, deadline=None, database=None, max_examples=80)
@given(
    st.lists(
        st.builds(
            record,
            st.floats(1e-3, 1e8),
            benchmark=WORDS,
            config=st.tuples(WORDS, st.integers(1, 10**12)),
            engine=st.sampled_from(ENGINES),
            env=st.lists(st.tuples(WORDS, WORDS), max_size=2).map(tuple),
            flags=st.lists(st.sampled_from(list(FLAGS)), unique=True).map(tuple),
            notes=st.lists(WORDS, max_size=2).map(tuple),
            first_call_us=st.floats(1, 1e8),
        ),
        min_size=1,
        max_size=4,
    ),
    st.sampled_from([None, "engine", "benchmark"]),
)
def test_any_table_fits_and_has_no_control_codes(records, axis):
    records = compared(records, axis) if axis else records
    for output in ("table", "markdown", "csv", "stdout"):
        assert table(records, output).replace("\n", "").isprintable()


@pytest.mark.parametrize(
    "name",
    [
        "a|b",
        "x*y*z",
        "_a_ __b__",
        "<img src=x>",
        "[a](b)",
        "`x` \\| &amp;",
        "# 1",
        "1. a",
        "~~a~~",
        "> a",
        "---",
    ],
)
def test_markdown_shows_users_text_as_it_is(name):
    from markdown_it import MarkdownIt

    text = table([record(benchmark=name), record()], "markdown", label=name)
    tokens = MarkdownIt().enable(["table", "strikethrough"]).parse(text)
    inline = [token.children for token in tokens if token.type == "inline"]
    assert {child.type for children in inline for child in children} == {"text"}
    assert ["".join(child.content for child in children) for children in inline].count(name) == 2


def test_markdown_mentions_nobody():
    assert "@w" not in table([record(benchmark="x @w")], "markdown")


@pytest.mark.parametrize("name", ["=1+1", "+x", "-x", "@SUM(A1)", "\t=1", " =1"])
def test_csv_holds_no_formula(name):
    made = failed(reason=name, benchmark=name, config=(name, -1), parameters=(name, "us"))
    (cells,) = csv.DictReader(table([made], "csv").splitlines())
    assert cells["benchmark"] == cells["reason"] == "'" + name.strip()
    assert not [c for c in (*cells, *cells.values()) if c[:1] in set("=+-@") and c != "-1"]
    assert (cells["us"], cells["axis.us"]) == ("", "-1")


def test_csv_has_full_precision_and_a_column_per_parameter():
    made = record(1234.5678)
    (cells,) = csv.DictReader(table([made], "csv").splitlines())
    assert (float(cells["us"]), float(cells["us_low"])) == (made.us, made.time.low)
    assert (cells["status"], cells["C"], cells["sol_bytes"]) == ("ok", "32", str(2**29))


def test_tensorexprs_line():
    softmax = {"benchmark": "softmax", "config": (480, 20), "us": 33.57}
    assert line(record(workload=Workload(76_800, 153_600), **softmax), "stdout") == (
        "pt: softmax_fwd_cpu_480_20: 33.57 us, SOL 2.29 GB/s, algorithmic 4.58 GB/s"
    )
    computing = record(workload=Workload(1, 1, 41_291), dtype="float16", **softmax)
    assert line(computing, "stdout").endswith(" GB/s, compute 1.23 Gops/s [dtype=float16]")
    assert line(failed(**softmax), "stdout").endswith("480_20: error: RuntimeError: boom")


def test_tensorexprs_line_grows_only_to_tell_cases_apart():
    half, single = record(dtype="float16"), record(dtype="float32")
    assert table([half], "stdout").endswith("GB/s")
    assert table([half, single], "stdout").splitlines()[0].endswith("GB/s [dtype=float16]")


def test_caveats_say_what_the_line_cannot():
    assert caveats(record()) == []
    busy, unchecked = caveats(record(flags=("busy",), check=Check.UNCHECKED))
    assert FLAGS["busy"] in busy
    assert "unchecked" in unchecked


def test_shared_and_varying():
    shared, varying = shared_and_varying([record(), record(mode="both", options=(("o", "1"),))])
    assert (shared["N"], varying) == ("128", ["mode", "o"])


def test_an_unknown_output_is_refused():
    with pytest.raises(UsageError, match="did you mean 'markdown'"):
        render(run([]), "markdwn")
