"""What benchfw costs its user: a run against a bare script, and start-up against torch's.

The "main job" is `MAIN_JOB`, the run that `scripts/run` makes without arguments.
"""

from statistics import median

from _measuring import python, verdict, watched

MAIN_JOB = ("--engine=pt", "--mode=both", "normalization")
BARE = """
import time, torch, torch.nn.functional as F
x = torch.rand(128, 32, 128, 128, requires_grad=True)
cotangent = torch.rand_like(x)
for op in (
    lambda: F.batch_norm(x, None, None, training=True),
    lambda: F.instance_norm(x),
    lambda: F.layer_norm(x, [128, 128]),
):
    for phase in ("warm-up", "timed"):
        start = time.perf_counter()
        for _ in range(10):
            torch.autograd.grad(op(), x, cotangent)
    print((time.perf_counter() - start) / 10)
"""


def compare(name: str, ours: list[str], theirs: list[str], turns: int, most: float) -> None:
    times = [(python(*ours)[1], python(*theirs)[1]) for _ in range(turns)]
    ratio = median(a / b for a, b in times)
    mine, other = (median(side) for side in zip(*times, strict=True))
    print(
        f"{name}: {mine:.2f} s against {other:.2f} s, ratio {ratio:.2f}: {verdict(ratio <= most)}"
    )


if __name__ == "__main__":
    for verb in ("list", "--help"):
        compare(
            f"{verb} over import torch", ["-m", "benchfw", verb], ["-c", "import torch"], 7, 0.3
        )
    main_job = ["-m", "benchfw", *MAIN_JOB]
    compare("the main job over a bare script", main_job, ["-c", BARE], 2, 1.0)
    rows, _, peak = watched(*MAIN_JOB)
    for view in ("", "kernel_"):
        reaches = [row[f"{view}interval_us"][1] / row[f"{view}us"] - 1 for row in rows]
        listed = ", ".join(f"{reach:.0%}" for reach in reaches)
        print(f"its intervals of {view}us: {listed}: {verdict(max(reaches) <= 0.15)}")
    print(f"its peak memory: {peak / 2**30:.1f} GiB: {verdict(peak < 4 << 30)}")
