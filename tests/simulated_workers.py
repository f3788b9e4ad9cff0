"""Workers that only pretend to take time, on a clock of their own, under the real rounds."""

import json
import math
import random
from functools import cache, partial
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

from benchfw._core import machine
from benchfw._core.specs import TensorType
from benchfw._plan.grouping import plan
from benchfw._plan.request import Request, Settings
from benchfw._protocol import Block, Checked, Cost, Examined, Failure, Footprint, Requests, Usage
from benchfw._results.figures import Figures
from benchfw._results.records import Status, Workload
from benchfw._results.stopping import StoppingRule
from benchfw._run import recording, rounds, side
from benchfw._run.discovery import open_catalogue
from benchfw._run.estimates import Estimates
from benchfw._run.processes.gpu_workers import GpuWorkers
from benchfw._run.progress import Progress
from benchfw._run.timed_side import TimedSide

MIB, GIB = 1 << 20, 1 << 30
#: What it takes to start and end a worker, and to ask one for a block.
_START_US, _TURN_US = 50e3, 400.0


class Launcher:
    """Each of `us` is a side's time, or a function from a worker to its next call's.

    `faults` gives the part of a call's time that page faults take, on top of that. `noise` gives
    the factor by which the machine slows a worker now.
    """

    #: For sides on a GPU: the bytes that each takes and that are free, and others' processes.
    on_device = free = strangers = 0
    device_us = None
    #: Whether the GPU admits one process at a time.
    exclusive = False

    def __init__(self, us, peak=GIB, dies=None, faults=None, output=MIB // 2, least=1, noise=None):
        self.us, self.peak, self.dies, self.output, self.least = us, peak, dies, output, least
        self.faults, self.noise = faults or (lambda worker: 0), noise or (lambda worker: 1)
        self.alive, self.running, self.timed, self.most_alive = set(), set(), [], 0
        self.started, self.now_us, self.draws = [], 0.0, SimpleNamespace(address=lambda _: None)
        self.gpu_workers = GpuWorkers()

    def prepare(self, interpreters):
        pass

    def with_answers(self, workers):
        return workers

    def start(self, interpreter):
        worker = Worker(self, "mmap_max=0" in dict(interpreter.env).get("GLIBC_TUNABLES", ""))
        self.started.append(worker)
        self.alive.add(worker)
        self.running.add(worker)
        self.now_us += _START_US
        return worker


class Worker:
    def __init__(self, launcher, tuned):
        self.launcher, self.examined, self.calls = launcher, False, 0
        self.tuned, self.switched, self.warmed_up = tuned, False, False
        self.peak, self.is_evicted = 0, False

    @property
    def reuses_memory(self):
        return self.tuned or self.switched

    def request(self, method, *arguments):
        assert self in self.launcher.running
        if method in (Requests.first_call, Requests.block):
            assert self.launcher.running == {self}
        reply = getattr(self, method.__name__)(*arguments)
        return lambda timeout: reply

    def open(self, job):
        self.n, self.heap_seed = job.case.config[0], job.heap_seed
        if self.launcher.exclusive and len(self.launcher.alive) > 1:
            raise Failure(Status.ERROR, "the device is busy")
        return self.launcher.exclusive

    def call(self):
        launcher, us = self.launcher, self.launcher.us[self.n - 1]
        self.calls += 1
        if self.calls == 1:  # Until then, it holds no inputs.
            holding = sum(worker.calls > 0 for worker in launcher.alive)
            launcher.most_alive = max(launcher.most_alive, holding)
        user = (us(self) if callable(us) else us) * launcher.noise(self)
        system = launcher.faults(self)
        launcher.now_us += user + system
        return user, system

    def begin_examination(self):
        pass

    def first_call(self):
        return Cost(self.launcher.peak, sum(self.call()))

    def examine(self):
        self.examined, us, launcher = True, sum(self.call()), self.launcher
        types = ((TensorType((launcher.output,), "uint8"),),)
        found = (Checked("a reference"), Workload(), (), (), types, Figures(), us, launcher.least)
        return Examined(*found, self.usage().footprint, {}, 1, free_device_memory=launcher.free)

    def start_timer(self):
        return Block(sum(self.call()), 0, 0, 0)

    def reuse_memory(self):
        self.switched = True

    def block(self, calls, lead_in):
        launcher = self.launcher
        if self.n == launcher.dies:
            raise Failure(Status.CRASHED, "planted")
        if self.warmed_up:
            launcher.timed.append(self)
        launcher.now_us += _TURN_US
        made = [self.call() for _ in range(lead_in + calls)][-calls:]
        user, system = map(sum, zip(*made, strict=True))
        device_us = launcher.device_us and launcher.device_us[self.n - 1]
        us, faults = (user + system) / calls, system / 2 / calls
        return Block(us, faults, user, system, calls, self.peak, device_us=device_us)

    def usage(self):
        launcher = self.launcher
        taken = Footprint(launcher.peak, launcher.on_device)
        return Usage(Figures(), taken, len(launcher.alive) + launcher.strangers)

    def pause(self):
        self.launcher.running.discard(self)

    def resume(self):
        self.launcher.running.add(self)

    def cpu_seconds(self):
        return 0.0

    @property
    def is_closed(self):
        return self not in self.launcher.alive

    def close(self):
        self.pause()
        self.launcher.alive.discard(self)


class _Side(TimedSide):
    def warm_up(self):
        self.worker.warmed_up = False
        sampler = super().warm_up()
        self.worker.warmed_up = True
        return sampler


@cache
def _tasks(count, device, allocator):
    request = Request(
        ["layernorm"],
        {"mode": ["fwd"], "device": [device], "threads": [1], "allocator": [allocator]},
        sets={"N": range(1, count + 1)},
        baseline=("N", "1") if count > 1 else None,
    )
    (group,) = plan(open_catalogue([], print), request)
    return group.tasks


def measure(
    launcher, *, device="cpu", allocator="system", scheme=Estimates, seed=0, glibc=True, **rule
):
    """The estimates that the rounds end with, and in `records` what becomes of them."""
    rule, memory = StoppingRule(**{"budget": None, "least_effect": 0.03} | rule), 8 * GIB
    settings = Settings(budget=rule.budget)
    tasks = _tasks(len(launcher.us), device, allocator)
    sides = [_Side(task, settings, launcher, memory) for task in tasks]
    estimates = scheme(sides, rule)
    with (
        mock.patch.object(machine, "has_glibc", lambda *_: glibc),
        mock.patch.object(machine, "cores", lambda: 2),
        mock.patch.object(side, "running_time", lambda: launcher.now_us / 1e6),
        mock.patch.object(recording, "host_environment", dict),
        mock.patch.multiple(
            rounds,
            running_time=lambda: launcher.now_us / 1e6,
            random=SimpleNamespace(Random=partial(random.Random, seed)),
            _OtherProcesses=lambda sides: SimpleNamespace(share=float),
        ),
    ):
        with rounds.Rounds(estimates, launcher, memory, Progress()) as each:
            each.examine()
            while each.go_on():
                pass
        records = [recording.record_of(each, sides[0], None) for each in sides]
    assert not launcher.alive
    estimates.records = recording.compared(records, "N", estimates) if sides[1:] else records
    return estimates


@cache
def _recorded():
    lines = (Path(__file__).parent / "samples" / "noise.jsonl").read_text().splitlines()
    return {trace["name"]: trace for trace in map(json.loads, lines)}


def replayed(name, seed):
    """A machine whose speed follows a recording, from a random moment on and round and round."""
    trace, draw = _recorded()[name], random.Random(seed)
    times, step_us = trace["us"], trace["block_ms"] * 1e3
    start, least = draw.randrange(len(times)), min(times)
    return lambda worker: (
        times[(start + int(worker.launcher.now_us / step_us)) % len(times)] / least
    )


def simulated(seed, bias, drift, wild):
    """Given each process's bias, the drift in 3 ms, and the share of wild processes and moments."""
    draw, biases = random.Random(seed), {}
    moment, level, now = -1, 0.0, 0.0

    def outlier():
        return draw.uniform(0.1, 1.0) if draw.random() < wild else 0

    def noise(worker):
        nonlocal moment, level, now
        if worker not in biases:
            biases[worker] = draw.gauss(0, bias) + outlier() / 2
        if (own := int(worker.launcher.now_us / 3e3)) != moment:
            moment, level = own, 0.99 * level + draw.gauss(0, drift)
            now = level + draw.gauss(0, 0.01) + outlier()
        return math.exp(biases[worker] + now)

    return noise
