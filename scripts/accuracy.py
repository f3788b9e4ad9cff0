"""benchfw's reported time over that of a hand-written timeit loop, on pt, tf and jax.

One process of either kind is off by several percent, so the two take turns many times, and the
figure is the median of their ratios. The loops run in processes forked after the import, which
know nothing of benchfw.
"""

import argparse
import math
import subprocess
import sys
from statistics import median, stdev

from _measuring import WORKLOADS, verdict

from benchfw._run.catalogue import open_catalogue, read_source
from benchfw._run.host import Host
from benchfw._run.plan import plan
from benchfw._run.request import Request, Settings

#: The import, the set-up and the statement.
_LOOPS = {
    "pt": ("import torch", "x = torch.rand(n)", "torch.sin(x)"),
    "tf": ("import tensorflow as tf", "x = tf.random.uniform([n])", "tf.sin(x)"),
    "jax": (
        "import jax, jax.numpy as jnp",
        "x = jax.random.uniform(jax.random.key(0), [n]); f = jax.jit(jnp.sin)",
        "f(x).block_until_ready()",
    ),
}
_SERVER = """
import os, statistics, sys, timeit
{0}
for line in sys.stdin:
    if os.fork() == 0:
        n = int(line)
        {1}
        timer = timeit.Timer({2!r}, globals=globals())
        timer.timeit(1)
        number = max(1, round(0.01 / timer.timeit(1)))
        number = max(1, round(0.02 * number / timer.timeit(number)))
        times = timer.repeat(5 if number > 1 else 3, number)
        print(statistics.median(times) / number * 1e6, flush=True)
        os._exit(0)
    os.wait()
"""


def compare(engine: str, targets_us: list[float], pairs: int) -> None:
    catalogue = open_catalogue([read_source(WORKLOADS)], print)
    command = [sys.executable, "-c", _SERVER.format(*_LOOPS[engine])]
    pipe = subprocess.PIPE
    with (
        subprocess.Popen(
            command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, text=True
        ) as server,
        Host(Settings(budget=0), print) as host,
    ):

        def by_hand(n: int) -> float:
            assert server.stdin and server.stdout
            print(n, file=server.stdin, flush=True)
            return float(server.stdout.readline())

        def reported(n: int) -> float:
            (group,) = plan(
                catalogue, Request(["sine"], engines=[engine], modes=["fwd"], configs=[[n]])
            )
            (record,) = host.run(group)
            assert record.us, record.reason
            return record.us

        for target in targets_us:
            n = 1 << 16
            for _ in range(3):
                n = max(1, min(round(n * target / by_hand(n)), 1 << 27))
            logs, times = [], []
            for turn in range(pairs):
                order = (by_hand, reported) if turn % 2 else (reported, by_hand)
                found = {measure: measure(n) for measure in order}
                logs.append(math.log(found[reported] / found[by_hand]))
                times.append(found[by_hand])
            ratio, error = math.exp(median(logs)), 2.5 * stdev(logs) / math.sqrt(pairs)
            print(
                f"{engine:4}{median(times):10,.0f} us  ratio {ratio:.3f} +- {error:.3f}  "
                f"{verdict(0.98 <= ratio <= 1.02)}",
                flush=True,
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--engines", nargs="+", default=list(_LOOPS), choices=list(_LOOPS))
    parser.add_argument("--us", nargs="+", type=float, default=[10, 1e3, 1e5], help="op durations")
    parser.add_argument("--pairs", type=int, default=40)
    args = parser.parse_args()
    for name in args.engines:
        compare(name, args.us, args.pairs)
