"""Files and command lines written for tensorexpr, through the real command."""

import json
import re
from pathlib import Path

import command
import pytest

FILES = Path(__file__).parent / "dialect"
PORTABLE, NATIVE = (f"--load={FILES / name}" for name in ("portable.py", "native.py"))
LINE = r"[0-9]+\.[0-9]{2} us, SOL [0-9]+\.[0-9]{2} GB/s, algorithmic [0-9]+\.[0-9]{2} GB/s"
SWITCHES = [
    "jit-mode=trace",
    "cpu-fusion",
    "cat-wo-conditionals",
    "cuda-fuser=te",
    "cuda-pointwise-loop-levels=2",
    "cuda-pointwise-block-count=4",
    "cuda-pointwise-block-size=64",
    "print-ir",
    "print-kernel",
    "no-dynamic-shape",
]


def benchfw(*arguments):
    return command.benchfw("--budget=0", *arguments)


def rows(done):
    return {row["desc"]: row for row in map(json.loads, done.stdout.splitlines())}


def planned(*arguments):
    done = benchfw(*arguments, "--dry-run")
    assert done.status == 0, done.stderr
    return done.stdout.splitlines()


def said(row):
    return " ".join(row["notes"])


@pytest.mark.full
def test_a_portable_file_runs_checked_with_true_bytes():
    done = benchfw(PORTABLE, "--engine=pt,numpy", "--output=json")
    found = rows(done)
    assert done.status == 0, done.stderr
    cases = ["te_rows_{}_cpu_16_24_soft", "te_rows_{}_cpu_16_24_hard", "te_product_{}_cpu_8_12"]
    cases += ["te_convolved_{}_cpu_4_10", "te_normalised_{}_cpu_4_10", "te_noisy_{}_cpu_8_12"]
    for case in cases:
        for engine, mode in [("pt", "fwd"), ("pt", "both"), ("numpy", "fwd")]:
            row = found[f"{engine}: {case.format(mode)}"]
            check = "unchecked" if "noisy" in case else "passed"  # Its hook raises.
            assert (row["status"], row["check"]) == ("ok", check), row["reason"]
            assert row["sol"] == pytest.approx(row["bytes"]["sol"] / row["us"] / 1e3, rel=1e-3)
    assert all(desc.split()[1].startswith("te_") for desc in found)

    elements = found["pt: te_rows_fwd_cpu_16_24_soft"]
    assert elements["config"] == [16, 24, "soft"]
    assert elements["bytes"] == {"sol": 3 * 16 * 24 * 4, "algorithmic": 6 * 16 * 24 * 4}
    assert "declared-bytes" in elements["flags"]
    assert "counts elements" in said(elements)
    assert "declared-bytes" not in found["pt: te_product_fwd_cpu_8_12"]["flags"]
    assert found["pt: te_spare_fwd_cpu_16_24_soft"]["bytes"]["sol"] == 2 * 16 * 24 * 4
    assert found["pt: te_spare_both_cpu_16_24_soft"]["bytes"]["sol"] == 4 * 16 * 24 * 4
    for mode, buffers in [("fwd", 3), ("both", 6)]:
        changing = found[f"pt: te_changing_{mode}_cpu_16_24_soft"]
        assert changing["check"] == "passed", changing["reason"]
        assert 13 * 20 <= changing["bytes"]["sol"] / (buffers * 4) < 16 * 24

    assert "never_set" in said(found["pt: te_noisy_fwd_cpu_8_12"])
    refusing = found["pt: te_refusing_fwd_cpu_8_12"]
    assert refusing["status"] == "skipped"
    assert "is_supported" in refusing["reason"]


def test_wrong_units_are_named_in_other_dtypes():
    names = ["te_product", "te_rows_fwd_cpu_16_24_soft"]
    flags = ["--engine=numpy", "--mode=fwd", "--dtype=float16,float64", "--output=json"]
    lines = benchfw(PORTABLE, *names, *flags).stdout.splitlines()
    found = {(row["benchmark"], row["dtype"]): row for row in map(json.loads, lines)}
    for dtype, size in [("float16", 2), ("float64", 8)]:
        assert found["te_product", dtype]["bytes"]["sol"] == (4 * 8 * 12 + 8 * 8) * size
        assert "assumes 4 bytes" in said(found["te_product", dtype])
        assert "counts elements" in said(found["te_rows", dtype])


@pytest.mark.full
def test_a_file_that_calls_torch_runs_there_and_is_skipped_elsewhere():
    done = benchfw(NATIVE, "--engine=pt,pt-script,numpy", "--output=json")
    found = rows(done)
    for name in ("te_atan", "te_floor", "te_methods"):
        for engine in ("pt", "pt-script"):
            for mode in ("fwd", "both"):
                row = found[f"{engine}: {name}_{mode}_cpu_32"]
                assert row["status"] == "ok", row["reason"]
        elsewhere = found[f"numpy: {name}_fwd_cpu_32"]
        assert elsewhere["status"] == "skipped"
        assert "PyTorch" in elsewhere["reason"]
    assert found["pt: te_atan_both_cpu_32"]["check"] == "passed"
    for engine in ("pt", "pt-script"):  # Its reference calls torch on NumPy arrays, which raises.
        row = found[f"{engine}: te_floor_fwd_cpu_32"]
        assert row["check"] == "unchecked" and "hook gave no reference" in said(row)
    assert found["pt: te_wrong_fwd_cpu_32"]["status"] == "mismatch"
    assert done.status == 1


def test_a_constructor_of_just_args_has_its_bases_parameters():
    found = planned(PORTABLE, "te_convolved", "--set", "side=8", "--mode=fwd")
    assert found == ["pt: te_convolved_fwd_cpu_4_8"]


def test_the_stdout_format_for_full_case_names():
    names = ["softmax_fwd_cpu_480_20", "batch_matmul_both_cpu1_2_3_4_5", "reduce_full_fwd_cpu_9_s1"]
    done = benchfw(*names, "--jit_mode", "none", "--output", "stdout")
    softmax, matmul, total = done.stdout.splitlines()
    assert re.fullmatch(f"pt: {names[0]}: {LINE}", softmax)
    assert re.fullmatch(rf"pt: {names[1]}: {LINE}, compute [0-9]+\.[0-9]{{2}} Gops/s", matmul)
    assert re.fullmatch(f"pt: {names[2]}: {LINE}", total)


@pytest.mark.parametrize(
    ("flag", "ranges", "heights", "widths"),
    [
        ("--input-iter", "2:8:pow2,10:25:10", [2, 4, 8], [10, 20]),
        ("--input_iter", "3:9:pow2+1,4:4:1", [3, 5, 9], [4]),
    ],
)
def test_input_iter_sweeps_each_value_of_a_substrings_benchmarks(flag, ranges, heights, widths):
    assert planned("2d_inn", "--mode", "fwd", flag, ranges) == [
        f"pt: reduce2d_inner_fwd_cpu_{m}_{n}" for m in heights for n in widths
    ]


def test_long_flags_take_underscores():
    spelled = ["--" + flag.replace("-", "_") for flag in SWITCHES]
    (case,) = planned("swish_fwd_cpu_2_3", *spelled)
    assert case.startswith("pt-script: swish_fwd_cpu_2_3")
    assert [case] == planned("swish_fwd_cpu_2_3", *("--" + flag for flag in SWITCHES))


def test_tracing_and_the_fuser_switches():
    spelled = ["--" + flag for flag in SWITCHES]
    done = benchfw("simple_dynamic_element_fwd_cpu_600", "--output=json", *spelled)
    assert done.status == 0, done.stderr
    (row,) = [json.loads(line) for line in done.stdout.splitlines() if line.startswith('{"')]
    assert row["desc"] == "pt-script: simple_dynamic_element_fwd_cpu_600"
    assert row["bytes"]["sol"] == 2 * 600 * 4
    assert row["sol"] == row["algorithmic"] > 0
    assert "aten::add" in done.stdout + done.stderr


def test_device_lists_and_changing_shapes():
    arguments = ["simple_dynamic", "--input-iter=600:600:1", "--mode=fwd", "--engine=numpy"]
    done = benchfw(*arguments, "--device=cpu1,gpu", "--output=json")
    found = rows(done)
    on_cpu = found["numpy: simple_dynamic_element_fwd_cpu1_600"]
    assert on_cpu["threads"] == 1
    assert 2 * 500 * 4 < on_cpu["bytes"]["sol"] < 2 * 600 * 4
    assert found["numpy: simple_dynamic_element_fwd_cuda_600"]["status"] == "skipped"
    assert done.status == 0
