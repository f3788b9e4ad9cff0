"""benchfw's reported time over the mean of a long hand-written loop, where page faults matter.

Each point is one case with default settings. Half of the loops run before it and half after it,
each in a process that knows nothing of benchfw.
"""

import argparse
import subprocess
import sys
from contextlib import ExitStack, nullcontext
from itertools import cycle, product
from statistics import fmean

from _measuring import WORKLOADS, bursts, verdict

from benchfw._plan.grouping import plan
from benchfw._plan.request import Request, Settings
from benchfw._run.discovery import open_catalogue, read_source
from benchfw._run.host import Host
from benchfw._run.measuring import Measurer

_TF = """
import tensorflow as tf
def make(name, shape, both):
    x, dy = tf.random.uniform(shape), tf.random.uniform(shape)
    forward = {{"gated": lambda x: x * tf.sigmoid(x), "normalised": tf.nn.softmax}}[name]
    def step(x, dy):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = forward(x)
        return y, tape.gradient(y, x, dy)
    f = tf.function(step if both else forward, jit_compile={xla})
    return (lambda: f(x, dy)) if both else (lambda: f(x))
"""
_MAKERS = {
    "pt": """
import torch, torch.fx.experimental.symbolic_shapes
def make(name, shape, both):
    x, dy = torch.rand(shape, requires_grad=both), torch.rand(shape)
    def step():
        y = x * torch.sigmoid(x) if name == "gated" else torch.softmax(x, -1)
        return (y, torch.autograd.grad(y, x, dy)) if both else y
    return step
""",
    "tf-graph": _TF.format(xla=False),
    "tf-xla": _TF.format(xla=True),
    "jax": """
import jax, jax.numpy as jnp, numpy as np
def make(name, shape, both):
    x, dy = (jnp.array(np.random.default_rng().random(shape, np.float32)) for _ in range(2))
    forward = {"gated": lambda x: x * jax.nn.sigmoid(x), "normalised": jax.nn.softmax}[name]
    def step(x, dy):
        y, pull_back = jax.vjp(forward, x)
        return y, pull_back(dy)
    f, arguments = (jax.jit(step), (x, dy)) if both else (jax.jit(forward), (x,))
    return lambda: jax.block_until_ready(f(*arguments))
""",
}
#: It warms up for 30 calls or half a second, and times 300 calls or half a second.
_SERVER = """
import os, time
def loop(step, most):
    start, calls = time.perf_counter(), 0
    while calls < 3 or (calls < most and time.perf_counter() - start < 0.5):
        step()
        calls += 1
    return (time.perf_counter() - start) / calls * 1e6
print(flush=True)
while request := os.read(0, 100):
    if os.fork() == 0:
        name, rows, mode = request.decode().split()
        step = make(name, (int(rows), 1024), mode == "both")
        step()
        loop(step, 30)
        print(loop(step, 300), flush=True)
        os._exit(0)
    os.wait()
"""
#: Each loop gets its own interpreter: forks of one share its heap's layout, and so take the same
#: page faults.
_LOOPS = 8


def compare(engine: str, names: list[str], sizes: list[int]) -> list[bool]:
    catalogue = open_catalogue([read_source(WORKLOADS)], print)
    command, pipe = [sys.executable, "-c", _MAKERS[engine] + _SERVER], subprocess.PIPE
    met = []
    with ExitStack() as stack:
        measurer = Measurer(stack.enter_context(Host(Settings(), print)))
        servers = [
            stack.enter_context(subprocess.Popen(command, 0, None, pipe, pipe, subprocess.DEVNULL))
            for _ in range(_LOOPS)
        ]
        for server in servers:
            assert server.stdout and server.stdout.readline()
        turns = cycle(servers)

        def loop(case: str) -> float:
            server = next(turns)
            assert server.stdin and server.stdout
            server.stdin.write(case.encode())
            return float(server.stdout.readline())

        for name, mebibytes, mode in product(names, sizes, ("fwd", "both")):
            rows = 256 * mebibytes
            request = Request([name], {"engine": [engine], "mode": [mode]}, sets={"rows": [rows]})
            loops = [loop(f"{name} {rows} {mode}") for _ in range(_LOOPS // 2)]
            (record,) = measurer.measure(plan(catalogue, request)[0])
            loops += [loop(f"{name} {rows} {mode}") for _ in range(_LOOPS // 2)]
            time = record.time
            assert time, record.reason
            ratio, covers = time.value / fmean(loops), time.covers(fmean(loops))
            met.append(0.85 <= ratio <= 1.15 or covers)
            print(
                f"{engine:9}{name:11}{mebibytes:3} MiB {mode:5}{time.value:9,.0f} us "
                f"+{time.reach - 1:4.0%} of {len(record.replicates):2}, faults "
                f"{record.page_fault_share:4.0%}; loops {min(loops):9,.0f} to {max(loops):9,.0f} "
                f"us; ratio {ratio:.2f}{', covered' if covers else ''}: {verdict(met[-1])}",
                flush=True,
            )
    return met


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--engines", nargs="+", default=list(_MAKERS), choices=list(_MAKERS))
    parser.add_argument("--ops", nargs="+", default=["gated", "normalised"])
    parser.add_argument("--mib", nargs="+", type=int, default=[1, 4, 16, 64], help="buffer sizes")
    parser.add_argument("--bursts", action="store_true", help="beside a busy neighbour")
    args = parser.parse_args()
    with bursts() if args.bursts else nullcontext():
        found = [met for name in args.engines for met in compare(name, args.ops, args.mib)]
    print(f"{sum(found)} of {len(found)} within 0.85 to 1.15, or covered: {verdict(all(found))}")
