"""benchfw's reported time over that of a hand-written timeit loop, on pt, tf and jax.

Run one after the other, two such measurements differ by more than the target. So a benchfw worker
and a process with the timeit loop take turns, as the sides of a comparison do, in many fresh pairs.
The loop's process knows nothing of benchfw.
"""

import argparse
import os
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from _measuring import WORKLOADS, verdict

from benchfw._plan.grouping import plan
from benchfw._plan.request import Request, Settings
from benchfw._protocol import Requests
from benchfw._results.kinds import LOOP
from benchfw._results.records import Replicate
from benchfw._results.statistics import estimate_ratio, estimate_time
from benchfw._run.discovery import open_catalogue, read_source
from benchfw._run.host import available_memory
from benchfw._run.processes.launcher import Launcher
from benchfw._run.timed_side import TimedSide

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
import os, timeit
{0}
while size := os.read(0, 100):
    if os.fork() == 0:
        n = int(size)
        {1}
        timer = timeit.Timer(lambda: {2})
        timer.timeit(1)
        number = max(1, round(0.01 / timer.timeit(1)))
        number = max(1, round(0.005 * number / timer.timeit(number)))
        print(os.getpid(), flush=True)
        while os.read(0, 100).strip():
            if n < 1 << 22:
                timer.timeit(number // 5 or 1)
            print(timer.timeit(number) / number * 1e6, flush=True)
        os._exit(0)
    os.wait()
    print(flush=True)
"""


class ByHand:
    def __init__(self, engine: str) -> None:
        command, pipe = [sys.executable, "-c", _SERVER.format(*_LOOPS[engine])], subprocess.PIPE
        self.server = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL)

    def _ask(self, request: object) -> bytes:
        assert self.server.stdin and self.server.stdout
        os.write(self.server.stdin.fileno(), f"{request}\n".encode())
        return self.server.stdout.readline()

    @contextmanager
    def fresh(self, n: int) -> Iterator[None]:
        self._pid = int(self._ask(n))
        os.kill(self._pid, signal.SIGSTOP)
        try:
            yield
        finally:
            os.kill(self._pid, signal.SIGCONT)
            self._ask("")

    def loop_us(self) -> float:
        os.kill(self._pid, signal.SIGCONT)
        us = float(self._ask("go"))
        os.kill(self._pid, signal.SIGSTOP)
        return us

    def size_for(self, target_us: float) -> int:
        n = 1 << 16
        for _ in range(3):
            with self.fresh(n):
                n = max(1, round(n * target_us / min(self.loop_us() for _ in range(3))))
        return n


def _pair(side: TimedSide, hand: ByHand, round: int) -> Replicate:
    """Adds a replicate to `side`, and returns the loop's."""
    samples = []
    side.start()
    side.ask(Requests.open, side.job)
    side.latest = side.ask(Requests.start_timer)
    sampler = side.warm_up()
    blocks = max(2, sampler.plan(sampler.warm.us, alone=False))
    assert side.worker is not None
    side.worker.pause()
    with hand.fresh(side.task.case.config[0]):
        for turn in range(2 * blocks):
            if (turn + turn // 2 + round) % 2:
                samples.append(hand.loop_us())
            else:
                side.worker.resume()
                sampler.time_block()
                side.worker.pause()
    side.worker.resume()
    side.add(sampler, round, 0.0)
    side.stop()
    return Replicate(round, 1, tuple(samples))


def compare(engine: str, targets_us: list[float], pairs: int) -> None:
    catalogue = open_catalogue([read_source(WORKLOADS)], print)
    launcher, hand = Launcher(), ByHand(engine)
    with hand.server:
        for target in targets_us:
            config = [hand.size_for(target)]
            (group,) = plan(
                catalogue,
                Request(["sine"], {"engine": [engine], "mode": ["fwd"]}, configs=[config]),
            )
            side = TimedSide(group.tasks[0], Settings(), launcher, available_memory())
            side.open()
            side.take(side.ask(Requests.examine))
            side.stop()
            loops = [_pair(side, hand, round) for round in range(pairs)]
            ratio = estimate_ratio(side.measurements[LOOP].replicates, loops)
            assert ratio is not None
            print(
                f"{engine:4}{estimate_time(loops).value:10,.0f} us  ratio {ratio.value:.3f} "
                f"({ratio.low:.3f} to {ratio.high:.3f})  {verdict(0.98 <= ratio.value <= 1.02)}",
                flush=True,
            )
    launcher.close()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--engines", nargs="+", default=list(_LOOPS), choices=list(_LOOPS))
    parser.add_argument("--us", nargs="+", type=float, default=[10, 1e3, 1e5], help="op durations")
    parser.add_argument("--pairs", type=int, default=12)
    args = parser.parse_args()
    for name in args.engines:
        compare(name, args.us, args.pairs)
