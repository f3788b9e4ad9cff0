"""How often benchfw calls identical code different, and how often it finds 10% more work.

Every trial is one whole command with default flags. The false-alarm test is repeated with
torch.utils.benchmark: two processes one after the other, 1 s each, and a Mann-Whitney U test.
"""

import argparse
import json
from collections import Counter
from itertools import cycle, islice
from statistics import median

from _measuring import WORKLOADS, benchfw, python, verdict
from scipy.stats import mannwhitneyu

_USUAL = """
import json, torch, torch.nn.functional as F, torch.utils.benchmark as b
x = torch.rand({rows}, 1024)
timer = b.Timer("F.layer_norm(x, [1024])", globals=globals(), num_threads=torch.get_num_threads())
print(json.dumps(timer.blocked_autorange(min_run_time=1).times))
"""
#: Rows for one pass, and for ten, that take from 0.1 to 10 ms.
_SINGLE, _TENFOLD = (512, 2048, 6144), (16, 256, 2048)


def _trials(count: int, sizes: tuple[int, ...], *flags: str) -> tuple[Counter[str], list[float]]:
    verdicts: Counter[str] = Counter()
    durations = []
    for rows in islice(cycle(sizes), count):
        (_, side), seconds = benchfw(
            "--load", WORKLOADS, "repeated", "--mode=fwd", f"--set=rows={rows}", *flags
        )
        print(
            f"  {side['us']:8.0f} us  {side['ratio']:.3f}  {side['verdict']:8}{seconds:5.1f} s",
            flush=True,
        )
        verdicts[side["verdict"]] += 1
        durations.append(seconds)
    return verdicts, durations


def identical(count: int) -> None:
    found, _ = _trials(count, _SINGLE, "--set=twin=0,1", "--baseline=twin=0")
    alarms = found["faster"] + found["slower"]
    met = alarms <= count / 100 and found["same"] >= 0.7 * count
    print(f"identical code: {alarms} of {count} different, {found['same']} same: {verdict(met)}")


def more_work(count: int) -> None:
    found, durations = _trials(count, _TENFOLD, "--set=passes=10,11", "--baseline=passes=10")
    met = found["slower"] >= 0.9 * count and max(durations) <= 10
    print(
        f"10% more work: {found['slower']} of {count} slower, in {median(durations):.1f} s "
        f"(at most {max(durations):.1f} s): {verdict(met)}"
    )


def usual(count: int) -> None:
    alarms = beyond = 0
    for rows in islice(cycle(_SINGLE), count):
        a, b = (json.loads(python("-c", _USUAL.format(rows=rows))[0]) for _ in range(2))
        significant = mannwhitneyu(a, b).pvalue < 0.05
        alarms += significant
        beyond += significant and max(median(a) / median(b), median(b) / median(a)) >= 1.03
    print(f"torch.utils.benchmark: {alarms} of {count} different, {beyond} of them by 3% or more")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--identical", type=int, default=100, metavar="TRIALS")
    parser.add_argument("--more-work", type=int, default=30, metavar="TRIALS")
    parser.add_argument("--usual", type=int, default=30, metavar="TRIALS")
    args = parser.parse_args()
    for test, trials in (
        (identical, args.identical),
        (more_work, args.more_work),
        (usual, args.usual),
    ):
        if trials:
            test(trials)
