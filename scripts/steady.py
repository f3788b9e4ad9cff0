"""benchfw's reported time over the mean of a long hand-written loop, where page faults matter.

Each point is one case with default settings. Before each of its replicates, and after the last, a
process that knows nothing of benchfw runs the loop, so both meet the machine in the same states.
"""

import argparse
import subprocess
import sys
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from itertools import cycle, product
from statistics import fmean

from _measuring import WORKLOADS, verdict

from benchfw._plan.grouping import plan
from benchfw._plan.request import Request, Settings
from benchfw._results.stopping import StoppingRule
from benchfw._run.discovery import open_catalogue, read_source
from benchfw._run.host import available_memory
from benchfw._run.processes.launcher import Launcher
from benchfw._run.questions import Questions
from benchfw._run.rounds import Rounds
from benchfw._run.side import Side

_TF = """
import tensorflow as tf
def make(shape, both):
    x, dy = tf.random.uniform(shape), tf.random.uniform(shape)
    def step(x, dy):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = x * tf.sigmoid(x)
        return y, tape.gradient(y, x, dy)
    f = tf.function(step if both else lambda x: x * tf.sigmoid(x), jit_compile={xla})
    return (lambda: f(x, dy)) if both else (lambda: f(x))
"""
_MAKERS = {
    "pt": """
import torch, torch.fx.experimental.symbolic_shapes
def make(shape, both):
    x, dy = torch.rand(shape, requires_grad=both), torch.rand(shape)
    def step():
        y = x * torch.sigmoid(x)
        return (y, torch.autograd.grad(y, x, dy)) if both else y
    return step
""",
    "tf-graph": _TF.format(xla=False),
    "tf-xla": _TF.format(xla=True),
    "jax": """
import jax, jax.numpy as jnp, numpy as np
def make(shape, both):
    x, dy = (jnp.array(np.random.default_rng().random(shape, np.float32)) for _ in range(2))
    forward = lambda x: x * jax.nn.sigmoid(x)
    def step(x, dy):
        y, pull_back = jax.vjp(forward, x)
        return y, pull_back(dy)
    f, arguments = (jax.jit(step), (x, dy)) if both else (jax.jit(forward), (x,))
    return lambda: jax.block_until_ready(f(*arguments))
""",
}
#: It warms up for 30 calls or a second, and times 300 calls or a second.
_SERVER = """
import os, time
def loop(step, most):
    start, calls = time.perf_counter(), 0
    while calls < 3 or (calls < most and time.perf_counter() - start < 1):
        step()
        calls += 1
    return (time.perf_counter() - start) / calls * 1e6
print(flush=True)
while request := os.read(0, 100):
    if os.fork() == 0:
        rows, both = map(int, request.split())
        step = make((rows, 1024), bool(both))
        step()
        loop(step, 30)
        print(loop(step, 300), flush=True)
        os._exit(0)
    os.wait()
"""
#: Forks of one interpreter share its heap's layout, and so its luck.
_INTERPRETERS = 3


class _BesideLoops(Questions):
    def __init__(self, side: Side, loop: Callable[[], float]) -> None:
        super().__init__([side], StoppingRule(None, 0.03))
        self._loop, self.loops_us = loop, list[float]()

    def open_sides(self) -> list[Side]:
        needed = super().open_sides()
        if self.sides[0] in needed or not needed:
            self.loops_us.append(self._loop())
        return needed


def compare(engine: str, sizes: list[int]) -> list[float]:
    catalogue, launcher = open_catalogue([read_source(WORKLOADS)], print), Launcher()
    command, pipe = [sys.executable, "-c", _MAKERS[engine] + _SERVER], subprocess.PIPE
    ratios = []
    with ExitStack() as stack:
        stack.callback(launcher.trim, 0)
        servers = [
            stack.enter_context(subprocess.Popen(command, 0, None, pipe, pipe, subprocess.DEVNULL))
            for _ in range(_INTERPRETERS)
        ]
        for server in servers:
            assert server.stdout and server.stdout.readline()
        turns = cycle(servers)

        def loop(rows: int, mode: str) -> float:
            server = next(turns)
            assert server.stdin and server.stdout
            server.stdin.write(f"{rows} {int(mode == 'both')}\n".encode())
            return float(server.stdout.readline())

        for mebibytes, mode in product(sizes, ("fwd", "both")):
            rows = 256 * mebibytes
            request = Request(
                ["gated"], {"engine": [engine], "mode": [mode]}, sets={"rows": [rows]}
            )
            (group,) = plan(catalogue, request)
            side = Side(group.tasks[0], Settings(), launcher, available_memory())
            questions = _BesideLoops(side, partial(loop, rows, mode))
            Rounds(questions, launcher, available_memory()).run()
            time, loops = questions.time(side), questions.loops_us
            ratios.append(time.value / fmean(loops))
            print(
                f"{engine:9}{mebibytes:3} MiB {mode:5}{time.value:9,.0f} us "
                f"+{time.high / time.value - 1:4.0%}, faults {side.fault_share:4.0%}; loops "
                f"{min(loops):9,.0f} to {max(loops):9,.0f} us; ratio {ratios[-1]:.2f}",
                flush=True,
            )
    return ratios


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--engines", nargs="+", default=list(_MAKERS), choices=list(_MAKERS))
    parser.add_argument("--mib", nargs="+", type=int, default=[1, 4, 16, 64], help="buffer sizes")
    args = parser.parse_args()
    found = [ratio for name in args.engines for ratio in compare(name, args.mib)]
    within = sum(0.85 <= ratio <= 1.15 for ratio in found)
    print(f"{within} of {len(found)} within 0.85 to 1.15: {verdict(within == len(found))}")
