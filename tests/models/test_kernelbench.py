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


def test_a_rival_alone_says_what_it_needs(tmp_path):
    done = benchfw("--load", write(tmp_path / "new.py", rival("return x", "")))
    assert done.status == 2 and "--load that file too" in done.stderr
