import shlex

import pytest
from command import benchfw, write
from own_code import own_session  # noqa: F401

KERNELS = """
    import numpy as np
    import torch
    import benchfw

    def from_zero(x):
        return x.amax(1).clamp(min=0)

    def in_pairs(x):
        return x[:, : x.shape[1] // 2 * 2].amax(1) if x.shape[1] > 1 else x[:, 0] + 0

    def by_exp(x):
        return (x * 1).amax(1).exp().log()

    def by_memory(x):
        return x.as_strided(x.shape, (x.shape[1], 1)).amax(1)

    def picky(x):
        if not x.is_contiguous():
            raise ValueError("x must be contiguous")
        return x.amax(1)

    @benchfw.register_benchmark_class
    class Largest(benchfw.Benchmark):
        name, framework, configs = "largest", "torch", [["picky", 64, 8]]

        def __init__(self, mode, device, dtype, kernel, M, N):
            super().__init__(mode, device, dtype)
            self.kernel, self.x = globals()[kernel], self.rand([M, N])

        def forward(self):
            return self.kernel(self.x)

        def reference(self):
            return np.max(self.x, 1)
"""


@pytest.fixture
def flags(tmp_path):
    return ["--load", write(tmp_path / "kernels.py", KERNELS).name, "--mode=fwd"]


@pytest.mark.parametrize(
    ("kernel", "inputs"),
    [("from_zero", "negative"), ("by_exp", "large"), ("by_memory", "strided"), ("in_pairs", "N=")],
)
def test_hard_inputs_find_a_fault_and_the_printed_command_finds_it_again(flags, kernel, inputs):
    flags.append(f"--set=kernel={kernel}")
    assert benchfw(*flags, "--budget=0").status == 0
    done = benchfw("check", *flags)
    assert done.status == 1 and "The smallest failing case:" in done.stdout
    again = benchfw(*shlex.split(done.stdout.splitlines()[-1])[1:], "--output=json")
    (row,) = again.rows
    assert (again.status, row["status"]) == (1, "mismatch")
    assert row["config"][1] * row["config"][2] < 64
    assert inputs in done.stdout


def test_code_may_refuse_a_hard_input_and_nothing_is_timed(flags):
    done = benchfw("check", *flags, "--output=json")
    (row,) = done.rows
    assert (done.status, row["check"], row["us"]) == (0, "passed", None)
    assert ["strided" in note and "must be contiguous" in note for note in row["notes"]] == [True]


def test_only_the_domain_where_the_reference_is_finite_counts(tmp_path):
    source = """
        import benchfw

        register = benchfw.register_function({"x": "N:rand(0.5,2)"}, set={"N": 64})

        @register
        def plain(x):
            return x.log()

        @register
        def of_the_magnitude(x):
            return x.abs().log()
    """
    done = benchfw("check", "--load", write(tmp_path / "k.py", source), "--mode=fwd")
    assert done.status == 0 and "passed" in done.stdout


@pytest.mark.parametrize("flag", ["--check=off", "--tolerance=0", "--tolerance=much", "--check=a"])
def test_a_bad_flag_is_named(flags, flag):
    done = benchfw("check", *flags, flag)
    assert done.status == 2 and flag.partition("=")[0][2:] in done.stderr


def test_it_says_what_it_could_not_try_or_confirm(tmp_path):
    source = """
        import torch, benchfw

        benchfw.register_function({"x": torch.rand(4, 8)}, name="given")(lambda x: torch.exp(x))
    """
    done = benchfw(
        "check", "--load", write(tmp_path / "k.py", source), "--mode=fwd", "--output=json"
    )
    (note,) = done.rows[0]["notes"]
    assert note.startswith("not checked with mixed signs, negative values, large values, tiny")
    assert done.status == 0 and "no case has passed" in done.stderr
