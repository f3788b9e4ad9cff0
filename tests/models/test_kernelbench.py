import shlex

import pytest
from command import benchfw, quick, write
from nets import net

SIZES = """
    batch, width = 8, 2 * 16
    shape = (batch, width)
    scale = 0.5
"""
PROBLEM = net(
    "self.layer = nn.Linear(width, width)",
    "return self.layer(x) * scale",
    "torch.rand(shape)",
    SIZES,
)


def rival(forward, members="self.other = nn.Linear(width, width); nn.init.ones_(self.other.bias)"):
    return net(members, forward, "", name="ModelNew")


RIGHT = rival("return torch.addmm(self.other.bias, x, self.other.weight.T) * scale")


def test_a_file_is_a_benchmark_whose_sizes_are_parameters(tmp_path):
    file = write(tmp_path / "12_Gemm.py", PROBLEM)
    forward, both = quick("--load", file, "--set=batch=3").rows
    assert (forward["benchmark"], forward["status"], both["status"]) == ("12_Gemm", "ok", "ok")
    assert dict(zip(forward["parameters"], forward["config"], strict=True)) == {
        "batch": 3,
        "width": 32,
        "scale": 0.5,
    }
    assert forward["flops"] == 2 * 3 * 32 * 32


def test_sizes_beyond_the_memory_are_skipped_before_they_are_allocated(tmp_path):
    file = write(tmp_path / "huge.py", net("", "return x.relu()", "torch.rand(n, n)", "n = 2**20"))
    huge, small = quick("--load", file, "--mode=fwd", "--set=n=1048576,8").rows
    assert huge["status"] == "skipped" and "of memory" in huge["reason"]
    assert small["status"] == "ok"


def test_a_rival_in_the_file_gets_the_same_weights(tmp_path):
    file = write(tmp_path / "gemm.py", PROBLEM + RIGHT)
    model, new = quick("--load", file, "--mode=both").rows
    assert (new["benchmark"], new["check"]) == ("gemm.ModelNew", "passed")
    assert new["comparison"]["baseline"] == model["key"] and new["ratio"]


def test_a_rival_in_a_second_file_follows_the_sizes(tmp_path):
    files = [write(tmp_path / name, text) for name, text in [("a.py", PROBLEM), ("b.py", RIGHT)]]
    flags = [f"--load={file}" for file in files]
    _, new = quick(*flags, "--mode=fwd", "--set=width=5", "--set=scale=3").rows
    assert (new["benchmark"], new["check"], new["flops"]) == ("b.ModelNew", "passed", 2 * 8 * 25)


@pytest.mark.parametrize(
    "forward",
    [
        "return self.other(x)",
        "self.y = getattr(self, 'y', None) or [self.other(x) * scale]\nreturn self.y[0] + 0",
    ],
    ids=["wrong", "remembering"],
)
def test_a_wrong_rival_gets_no_time(tmp_path, forward):
    file = write(tmp_path / "gemm.py", PROBLEM + rival(forward))
    assert [row["status"] for row in quick("--load", file, "--mode=fwd").rows] == ["ok", "mismatch"]


def problem(forward, inputs, members="", sizes=""):
    """Its `forward` takes the inputs as `x`, and any further ones as `rest`."""
    return net(members, forward, inputs, sizes).replace("(self, x)", "(self, x, *rest)")


def rows(tmp_path, text, *flags):
    return quick("--load", write(tmp_path / "k.py", text), "--mode=fwd", *flags).rows


LINEAR = problem("return self.fc(x) * 3", "torch.rand(4, 8)", "self.fc = nn.Linear(8, 8)")


@pytest.mark.parametrize(
    ("members", "forward"),
    [
        ("self.packed = self.fc.weight.detach().T.clone()", "(x @ self.packed + self.fc.bias) * 3"),
        ("self.fc.weight.data *= 3; self.fc.bias.data *= 3", "self.fc(x)"),
    ],
    ids=["packed", "folded"],
)
def test_a_rival_may_prepare_its_weights_in_its_constructor(tmp_path, members, forward):
    new = rival(f"return {forward}", f"self.fc = nn.Linear(8, 8); {members}")
    assert rows(tmp_path, LINEAR + new)[1]["check"] == "passed"


SHUFFLED = problem(
    """
    order = torch.from_numpy(np.random.default_rng().permutation(len(x)))
    return x.new_zeros(64).index_add(0, order % 64, x.exp()[order])
    """,
    "torch.rand(8192)",
    sizes="import numpy as np",
)


@pytest.mark.parametrize(
    ("forward", "check"), [("x[:64] * 0", "failed"), ("x.exp().view(-1, 64).sum(0)", "passed")]
)
def test_a_model_that_sums_in_any_order_is_still_a_reference(tmp_path, forward, check):
    assert rows(tmp_path, SHUFFLED + rival(f"return {forward}", ""))[1]["check"] == check


def test_a_model_that_gives_zeros_confirms_nothing(tmp_path):
    text = problem(
        "time.sleep(0.01); return (x - 9).relu()", "torch.randn(8, 5)", "", "import time"
    )
    file = write(tmp_path / "k.py", text + rival("return 1.5 * (x - 9).relu()", ""))
    said = " ".join(benchfw("--load", file, "--mode=fwd", "--budget=0").stdout.split())
    assert "its right values are all zero" in said and "passed" not in said
    assert "k.ModelNew (unchecked) is fastest" in said


SLIDING = "self.keys[0] = torch.cat([self.keys[0][1:], self.fc(x)]); return x @ self.keys[0].T"


@pytest.mark.parametrize(("factor", "check"), [(1, "unchecked"), (2, "failed")])
def test_a_cache_survives_the_check_and_first_calls_are_compared(tmp_path, factor, check):
    members = "self.fc, self.keys = nn.Linear(8, 8), [torch.randn(4, 8)]"
    text = problem(SLIDING, "torch.randn(1, 8)", members) + rival(f"{SLIDING} * {factor}", members)
    model, new = rows(tmp_path, text)
    assert model["us"] and new["check"] == check
    assert new["reason"] or "only its first call was held against k" in new["notes"][0]


def test_inputs_of_a_fixed_seed_do_not_hide_a_stored_result(tmp_path):
    text = problem("return x.exp()", "torch.rand(8, 8, generator=torch.manual_seed(1))")
    storing = "self.y = getattr(self, 'y', None) or [x.exp()]\nreturn self.y[0] + 0"
    assert rows(tmp_path, text + rival(storing, ""))[1]["status"] == "mismatch"


HELPERS = """
    import argparse, dataclasses, functools, types
    import numpy as np

    argparse.ArgumentParser().parse_args()

    class Kept:
        ones = {}

    class Node:
        def __init__(self):
            self.parent, self.sparse = self, torch.eye(2).to_sparse()

    @dataclasses.dataclass(frozen=True)
    class Batch:
        values: torch.Tensor
        scale: int

    @functools.cache
    def mask():
        return torch.ones(8, 8).tril()

    def inputs():
        x = torch.randn(8, 8)
        unseeded = torch.from_numpy(np.random.default_rng().random((8, 8))).float()
        held = types.SimpleNamespace(ones=Kept.ones.setdefault(8, torch.ones(8)))
        return Batch(x, 2), x, x, mask(), held, unseeded, Node()
"""
TAKING = """
    q, k, mask, held, unseeded, node = rest
    assert x.values is q is k
    return q * x.scale * mask + held.ones + unseeded
"""


@pytest.mark.parametrize("engine", ["pt", pytest.param("pt-compile", marks=pytest.mark.full)])
def test_a_file_runs_with_the_inputs_that_it_makes(tmp_path, engine, dynamo_ahead):
    text = problem(TAKING, "*inputs()", sizes=HELPERS) + "\nclass ModelNew(Model): pass"
    model, new = rows(tmp_path, text, f"--engine={engine}")
    assert (model["status"], new["status"], new["check"]) == ("ok", "ok", "passed"), model["reason"]
    assert new["bytes"]["sol"] == 4 * (4 * 64 + 8)


SET_TWICE = """
    n, m, unused = 4096, 2, 7
    if n > 0:
        n = 8
    if n == 3:
        m = 5
    if __name__ == "__main__":
        print(unused)
"""


def test_a_row_has_the_size_that_ran(tmp_path):
    text = problem("return x * 2", "torch.rand(n, m)", sizes=SET_TWICE)
    found = [*rows(tmp_path, text), *rows(tmp_path, text, "--set=n=3")]
    assert [(r["config"][:2], r["bytes"]["sol"]) for r in found] == [([8, 2], 128), ([3, 2], 48)]
    done = benchfw("--load", tmp_path / "k.py", "--set=unused=1,2")
    assert done.status == 2 and "sets unused and never reads it" in done.stderr


def test_nothing_is_drawn_at_a_size_that_is_not_asked_for(tmp_path):
    sizes = f"import numpy as np\nn = 500\nlog = open({str(tmp_path / 'log')!r}, 'a', 1)"
    drawing = "torch.from_numpy(np.random.rand(print(n, file=log) or n)).half()"
    (row,) = rows(tmp_path, problem("return x * 2", drawing, sizes=sizes), "--set=n=12")
    assert (row["status"], row["dtype"]) == ("ok", "float16")
    assert {"500", "12"} & set((tmp_path / "log").read_text().split()) == {"12"}


def test_check_tries_hard_values_and_prints_a_command_that_runs(tmp_path):
    text = problem("return x.abs()", "torch.rand(shape)", sizes="shape = (8, 17)")
    file = write(tmp_path / "k.py", text + rival("return x.clone()", ""))
    done = benchfw("check", "--load", file, "--mode=fwd")
    assert done.status == 1 and "with mixed signs" in " ".join(done.stdout.split())
    _, _, *arguments = shlex.split(done.stdout.splitlines()[-1])
    planned = benchfw(*arguments, "--dry-run", "--output=json").rows
    assert [row["config"] for row in planned] == [[[8, 17]]] * 2


@pytest.mark.full
def test_hard_values_keep_a_matrix_triangular(tmp_path):
    text = problem("return x.sum(0)", "torch.rand(8, 8).triu()") + rival(
        "return x.triu().sum(0)", ""
    )
    done = benchfw("check", "--load", write(tmp_path / "k.py", text), "--mode=fwd", "--output=json")
    assert (done.rows[1]["check"], done.rows[1]["notes"]) == ("passed", [])


def test_files_of_one_name_are_rivals(tmp_path):
    flags = []
    for folder, factor in (("v1", 2), ("v2", 2), ("v3", 3)):
        (tmp_path / folder).mkdir()
        text = problem(f"return x * {factor}", "torch.rand(8)")
        flags += ["--load", write(tmp_path / folder / "kernel.py", text)]
    found = quick(*flags, "--mode=fwd").by("benchmark")
    assert found["v2/kernel"]["checked_against"] == "v1/kernel" and found["v2/kernel"]["ratio"]
    assert found["v3/kernel"]["status"] == "mismatch"


@pytest.mark.full
def test_broken_files_of_one_name_have_a_row_each(tmp_path):
    flags = ["--load", write(tmp_path / "good.py", problem("return x * 2", "torch.rand(8)"))]
    for folder in ("v1", "v2"):
        (tmp_path / folder).mkdir()
        flags += ["--load", write(tmp_path / folder / "k.py", "x = (")]
    assert list(quick(*flags, "--mode=fwd").by("benchmark")) == ["v1/k.py", "v2/k.py", "good"]


def test_a_rival_alone_says_what_it_needs(tmp_path):
    done = benchfw("--load", write(tmp_path / "new.py", rival("return x", "")))
    assert done.status == 2 and "--load that file too" in done.stderr
