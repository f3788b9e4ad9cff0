"""How often benchfw calls identical code different, and how often it finds 10% more work.

Every trial is one comparison with default settings; for more work it is also a whole command, which
is timed. The false-alarm test is repeated with torch.utils.benchmark: two processes one after the
other, 1 s each, and a Mann-Whitney U test.
"""

import argparse
import json
from collections import Counter
from itertools import cycle, islice
from statistics import median

from _measuring import WORKLOADS, benchfw, python, verdict
from scipy.stats import mannwhitneyu

from benchfw._plan.grouping import plan
from benchfw._plan.request import Request, Settings
from benchfw._results.kinds import REUSED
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
#: Rows for one pass, and for ten, that take from 0.1 to 10 ms.
_SINGLE, _TENFOLD = (256, 2048, 6144), (8, 128, 1024)


def identical(count: int) -> None:
    catalogue = open_catalogue([read_source(WORKLOADS)], print)
    found: Counter[str] = Counter()
    with Host(Settings(), print) as host:
        measurer = Measurer(host)
        for rows in islice(cycle(_SINGLE), count):
            sets = {"rows": [rows], "twin": [0, 1]}
            (group,) = plan(
                catalogue,
                Request(["repeated"], {"mode": ["fwd"]}, sets=sets, baseline=("twin", "0")),
            )
            _, twin = measurer.measure(group)
            result = twin.comparison
            assert result and result.ratio, twin.reason
            print(
                f"  {twin.us:8.0f} us  {result.ratio.value:.3f}  {result.verdict}",
                flush=True,
            )
            found[str(result.verdict)] += 1
    alarms = found["faster"] + found["slower"]
    met = alarms <= count / 100 and found["same"] >= 0.7 * count
    print(f"identical code: {alarms} of {count} different, {found['same']} same: {verdict(met)}")


def more_work(count: int) -> None:
    flags = (
        "--load",
        WORKLOADS,
        "repeated",
        "--mode=fwd",
        "--set=passes=10,11",
        "--baseline=passes=10",
    )
    trials = []
    for rows in islice(cycle(_TENFOLD), count):
        (_, side), seconds = benchfw(*flags, f"--set=rows={rows}")
        print(
            f"  {side['us']:8.0f} us  {side['ratio']:.3f}  {side['verdict']:8}{seconds:5.1f} s",
            flush=True,
        )
        trials.append((side["verdict"] == "slower", seconds))
    found, durations = sum(slower for slower, _ in trials), [seconds for _, seconds in trials]
    in_time = sum(slower and seconds <= 10 for slower, seconds in trials)
    met = in_time >= 0.9 * count
    print(
        f"10% more work: {found} of {count} slower, {in_time} within 10 s (median "
        f"{median(durations):.1f} s, at most {max(durations):.1f} s): {verdict(met)}"
    )


def _compare_norms(measurer: Measurer, rows: int) -> Comparison:
    sets = {"rows": [rows], "twin": [0, 1]}
    request = Request(["norm"], {"mode": ["both"]}, sets=sets, baseline=("twin", "0"))
    (group,) = plan(open_catalogue([read_source(WORKLOADS)], print), request)
    _, twin = measurer.measure(group)
    assert twin.comparison and twin.comparison.ratio, twin.reason
    return twin.comparison


def identical_with_faults(count: int) -> None:
    """At sizes where processes differ in their page faults. Either verdict is an alarm."""
    with Host(Settings(), print) as host:
        measurer = Measurer(host)
        for mebibytes in (3, 16):
            verdicts = []
            for _ in range(count):
                found = _compare_norms(measurer, 256 * mebibytes)
                print(f"  {mebibytes} MiB", found.verdict, found.by(REUSED).verdict, flush=True)
                verdicts.append({found.verdict, found.by(REUSED).verdict})
            alarms = sum(bool(each & {"faster", "slower"}) for each in verdicts)
            same = sum("same" in each for each in verdicts)
            print(
                f"identical code at {mebibytes} MiB: {alarms} of {count} different, {same} same: "
                f"{verdict(alarms <= count / 100)}",
                flush=True,
            )


def more_work_with_faults(count: int) -> None:
    flags = ("--load", WORKLOADS, "norm", "--mode=both", "--set=rows=4096,4506")
    trials = []
    for _ in range(count):
        (_, side), seconds = benchfw(*flags, "--baseline=rows=4096")
        verdicts = side["verdict"], side["kernel_verdict"]
        print(f"  {side['ratio']:.3f} {side['kernel_ratio']:.3f}", *verdicts, f"{seconds:.1f} s")
        trials.append((verdicts, seconds))
    found = sum("slower" in verdicts for verdicts, _ in trials)
    in_time = sum("slower" in verdicts and seconds <= 15 for verdicts, seconds in trials)
    print(
        f"10% more work at 16 MiB: {found} of {count} slower "
        f"({sum(verdicts[0] == 'slower' for verdicts, _ in trials)} on the plain time), "
        f"{in_time} within 15 s (median {median(seconds for _, seconds in trials):.1f} s): "
        f"{verdict(in_time >= 0.9 * count)}",
        flush=True,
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
    parser.add_argument("--more-work", type=int, default=21, metavar="TRIALS")
    parser.add_argument("--identical-with-faults", type=int, default=100, metavar="TRIALS")
    parser.add_argument("--more-work-with-faults", type=int, default=21, metavar="TRIALS")
    parser.add_argument("--usual", type=int, default=21, metavar="TRIALS")
    args = parser.parse_args()
    for test, trials in (
        (identical, args.identical),
        (more_work, args.more_work),
        (identical_with_faults, args.identical_with_faults),
        (more_work_with_faults, args.more_work_with_faults),
        (usual, args.usual),
    ):
        if trials:
            test(trials)
