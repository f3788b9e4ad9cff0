"""How often benchfw calls identical code different, and how often it finds a little more work.

Every trial is one comparison of layer norms. Where a release is named, a trial is a whole command,
and every other one is followed by the same command of that release. `usual` repeats the false-alarm
test with torch.utils.benchmark: two processes in turn, 1 s each, and a Mann-Whitney U test.
"""

import argparse
import json
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from itertools import cycle, islice, product
from statistics import median
from time import perf_counter

from _measuring import WORKLOADS, benchfw, benchfw_in, bursts, python, unpacked, verdict
from scipy.stats import mannwhitneyu

from benchfw._plan.grouping import plan
from benchfw._plan.request import Request, Settings
from benchfw._protocol import CheckSize
from benchfw._results.records import Comparison
from benchfw._run.discovery import open_catalogue, read_source
from benchfw._run.host import Host
from benchfw._run.measuring import Measurer

_USUAL = """
import json, torch, torch.nn.functional as F, torch.utils.benchmark as b
x = torch.rand({rows}, 1024)
timer = b.Timer("F.layer_norm(x, [1024])", globals=globals(), num_threads=torch.get_num_threads())
print(json.dumps(timer.blocked_autorange(min_run_time=1).times))
"""
#: 16 KiB, 3 MiB and 16 MiB.
_ROWS = (4, 768, 4096)


def _comparisons(
    requests: Sequence[Request], count: int, settings: Settings
) -> Iterator[tuple[Comparison, float]]:
    """With their seconds. They share their template processes and the ceiling."""
    catalogue = open_catalogue([read_source(WORKLOADS)], print)
    with Host(settings, print) as host:
        measurer = Measurer(host)
        measurer.measure(plan(catalogue, requests[0])[0])
        for request in islice(cycle(requests), count):
            start = perf_counter()
            _, side = measurer.measure(plan(catalogue, request)[0])
            found = side.comparison
            assert found and found.ratio, side.reason
            seconds, kernel = perf_counter() - start, side.as_kernel().comparison
            print(
                f"  {side.case.desc:32}{side.us:8,.0f} us {len(side.replicates):3} rounds "
                f"{seconds:5.1f} s  {found.ratio.value:.3f} {found.verdict}, on the kernel "
                f"{kernel.verdict if kernel else None}",
                flush=True,
            )
            yield found, seconds


def identical(count: int, noisy: bool) -> None:
    """A verdict on either time is an alarm. The check is off, as it has no part in one."""
    requests = [
        Request(
            ["norm"],
            {"mode": [mode]},
            sets={"rows": [rows], "twin": [0, 1]},
            baseline=("twin", "0"),
        )
        for mode, rows in product(("fwd", "both"), _ROWS)
    ]
    found: Counter[str] = Counter()
    for loop, _ in _comparisons(requests, count, Settings(check=CheckSize.OFF)):
        verdicts = {loop.verdict, *(judged.verdict for judged in loop.others.values())}
        found["different"] += bool(verdicts & {"faster", "slower"})
        found["same"] += loop.verdict == "same"
        found["either"] += "same" in verdicts
    met = found["different"] <= count / 100 and found["same"] >= (0.7 if noisy else 0.9) * count
    print(
        f"identical code: {found['different']} of {count} different, {found['same']} same in a "
        f"loop, {found['either']} there or on the kernel: {verdict(met)}"
    )


def one_percent(count: int, noisy: bool) -> None:
    """On one thread. The seconds include the check."""
    axes: dict[str, list[object]] = {"mode": ["fwd"], "threads": [1]}
    request = Request(["norm"], axes, sets={"rows": [800, 808]}, baseline=("rows", "800"))
    trials = list(_comparisons([request], count, Settings(least_effect=0.005)))
    found = sum(each.verdict == "slower" and seconds <= 5 for each, seconds in trials)
    print(
        f"1% more work: {found} of {count} slower within 5 s (median "
        f"{median(seconds for _, seconds in trials):.1f} s): {verdict(found >= 0.9 * count)}"
    )


def _against(release: str, count: int, *flags: str) -> tuple[int, float]:
    """How many of our commands say `slower`, on either time, and our seconds over the release's."""
    flags = ("--load", WORKLOADS, "norm", *flags)
    found: Counter[str] = Counter()
    times: dict[str, list[float]] = {"now": [], release: []}
    with unpacked(release) as folder:
        for name in islice(cycle(["now", release, "now"]), count + (count + 1) // 2):
            (_, side), seconds = benchfw(*flags) if name == "now" else benchfw_in(folder, *flags)
            verdicts = side["verdict"], side.get("kernel_verdict")
            print(f"  {name:8}{seconds:5.1f} s  {side['ratio']:.3f}", *verdicts, flush=True)
            found[name] += "slower" in verdicts
            times[name].append(seconds)
    for name, own in times.items():
        print(f"  {name}: {found[name]} of {len(own)} slower, in a median of {median(own):.1f} s")
    return found["now"], median(times["now"]) / median(times[release])


def two_percent(count: int, noisy: bool) -> None:
    flags = ("--mode=fwd", "--set=rows=1500,1530", "--baseline=rows=1500", "--least-effect=1%")
    found, share = _against("0f90d21", count, *flags)
    met = found >= 0.8 * count if noisy else found >= 0.95 * count and share <= 1
    print(f"2% more work: {found} of {count} slower, in {share:.2f} of the time: {verdict(met)}")


def ten_percent(count: int, noisy: bool) -> None:
    """At 16 MiB with gradients, where processes differ in their page faults."""
    flags = ("--mode=both", "--set=rows=4096,4506", "--baseline=rows=4096")
    found, share = _against("6bd3e94", count, *flags)
    met = found >= 0.95 * count and share <= 0.6
    print(f"10% more work: {found} of {count} slower, in {share:.2f} of the time: {verdict(met)}")


def usual(count: int, noisy: bool) -> None:
    alarms = beyond = 0
    for rows in islice(cycle((256, 2048, 6144)), count):
        a, b = (json.loads(python("-c", _USUAL.format(rows=rows))[0]) for _ in range(2))
        significant = mannwhitneyu(a, b).pvalue < 0.05
        alarms += significant
        beyond += significant and max(median(a) / median(b), median(b) / median(a)) >= 1.03
    print(f"torch.utils.benchmark: {alarms} of {count} different, {beyond} of them by 3% or more")


#: Each with its trials on idle cores, and under the bursts.
_TESTS = {
    "identical": (identical, 200, 100),
    "two-percent": (two_percent, 20, 10),
    "one-percent": (one_percent, 10, 10),
    "ten-percent": (ten_percent, 20, 10),
    "usual": (usual, 21, 21),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tests", nargs="+", default=list(_TESTS), choices=list(_TESTS))
    parser.add_argument("--trials", type=int, help="in place of each test's own number")
    parser.add_argument("--bursts", action="store_true", help="beside a busy neighbour")
    args = parser.parse_args()
    with bursts() if args.bursts else nullcontext():
        for test, idle, noisy in map(_TESTS.__getitem__, args.tests):
            test(args.trials or (noisy if args.bursts else idle), args.bursts)
