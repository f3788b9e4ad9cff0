"""GPU timing, through the real bindings, on a simulated driver whose times are known."""

import os
from pathlib import Path

import pytest
import simulated_gpu
import simulated_workers
from command import benchfw, quick, write
from in_process import benchmark, session
from repositories import Repository
from simulated_gpu import SIDE

from benchfw._core import cuda
from benchfw._core.case import Case
from benchfw._core.errors import Unsupported
from benchfw._protocol import Job
from benchfw._worker import device_ceiling
from benchfw._worker.server import Server
from benchfw.engines._torch.framework import Torch


def opened(work, **axes):
    def forward(self):
        work()
        return self.x * 2

    return session(benchmark(forward), device="cuda:0", **axes)


def timed(work, calls=100, **axes):
    worker = opened(work, **axes)
    worker.start_timer()
    return worker.block(calls, 0)


def test_launching_is_in_the_host_s_time_and_not_in_the_device_s(plug_in):
    card = plug_in()
    block = timed(lambda: (card.host_work(40), card.kernel(2), card.kernel(1)))
    assert (block.us_per_call, block.device_us) == pytest.approx((50, 3), rel=0.01)


def test_a_long_kernel_takes_as_long_on_both_clocks(plug_in):
    card = plug_in()
    block = timed(lambda: card.kernel(900))
    assert (block.us_per_call, block.device_us) == pytest.approx((900, 900), rel=0.001)


def test_a_cold_call_finds_the_l2_flushed_and_pays_for_neither_that_nor_latency(plug_in):
    card = plug_in()
    warm, cold = (timed(lambda: card.kernel(6, 17), cache=cache) for cache in ("warm", "cold"))
    assert (warm.device_us, cold.device_us) == pytest.approx((6, 17), rel=0.001)
    assert cold.us_per_call == pytest.approx(5 + 17 + 8)


@pytest.mark.parametrize("cache", ["warm", "cold"])
def test_work_on_a_side_stream_counts(plug_in, cache):
    card = plug_in()
    block = timed(lambda: (card.kernel(1), card.kernel(30, stream=SIDE)), cache=cache)
    assert block.device_us == pytest.approx(30, rel=0.001) and block.us_per_call >= 30


@pytest.mark.parametrize("cache", ["warm", "cold"])
def test_a_framework_that_keeps_its_stream_to_itself_gets_the_same_time(
    plug_in, monkeypatch, cache
):
    card = plug_in()
    monkeypatch.setattr(Torch, "stream", lambda self: None)
    block = timed(lambda: card.kernel(2, 12), cache=cache)
    assert block.device_us == pytest.approx({"warm": 2, "cold": 12}[cache], rel=0.001)


def test_a_framework_s_wait_covers_every_stream(plug_in):
    card = plug_in()
    framework = opened(lambda: None).framework
    framework._wait_for_whole_gpu(lambda result: card.wait())
    start = card.seconds()
    card.kernel(1000, stream=SIDE)
    framework.wait(None)
    assert card.seconds() - start > 1000e-6


def test_an_old_driver_gives_no_time_where_its_events_would_miss_work(plug_in, monkeypatch):
    card = plug_in(old=True)
    assert timed(lambda: card.kernel(30)).device_us == pytest.approx(30, rel=0.001)
    assert timed(lambda: card.kernel(30, stream=SIDE)).device_us is None
    monkeypatch.setattr(Torch, "stream", lambda self: None)
    assert timed(lambda: card.kernel(30)).device_us is None


def test_work_that_starts_to_stray_later_gets_no_time(plug_in):
    card, streams = plug_in(), [0]
    worker = opened(lambda: card.kernel(900, stream=streams[0]))
    worker.start_timer()
    assert worker.block(10, 0).device_us
    streams[0] = SIDE
    assert worker.block(10, 0).device_us is None


def launch(card, kernels):
    """Each takes 1 µs, and 5 to launch."""
    for _ in range(kernels):
        card.kernel(1)


@pytest.mark.parametrize("kernels", [200, 1000])
def test_no_more_calls_are_queued_than_the_driver_takes(plug_in, kernels):
    card = plug_in()
    assert timed(lambda: launch(card, kernels), calls=16).device_us == pytest.approx(kernels)


@pytest.mark.parametrize(
    "work",
    [lambda card: launch(card, 3000), lambda card: (card.wait(), launch(card, 50))],
    ids=["more kernels than the queue holds", "a wait for the device"],
)
def test_a_call_that_cannot_be_queued_whole_has_no_device_time_and_says_why(plug_in, work):
    card = plug_in()
    worker = opened(lambda: work(card))
    worker.start_timer()
    assert worker.block(2, 0).device_us is None
    assert "launching" in worker.usage().why_no_device_time


def test_a_pause_of_the_host_does_not_enter_the_device_s_time(plug_in):
    card, pauses = plug_in(), []
    worker = opened(lambda: (card.host_work(pauses.pop() if pauses else 0), card.kernel(2)))
    worker.start_timer()
    worker.block(16, 0)
    pauses += [900, *[0] * 20]  # After the host's 16 calls, in the midst of the device's.
    assert worker.block(16, 0).device_us == pytest.approx(2) and not pauses


def test_the_ceiling_is_the_device_s_own_copy_with_its_real_l2(plug_in):
    plug_in()
    found = device_ceiling.measure(opened(lambda: None).framework)
    assert found.main_memory == pytest.approx(3000, rel=0.001)
    assert found.cache_bytes == 50 << 20
    assert found.curve[-1][0] <= 16 << 20  # A quarter of what is free.
    assert found.gflops == pytest.approx({"float32": 50e3}, rel=0.001)


def test_a_case_is_held_against_the_card_s_free_memory(plug_in):
    plug_in()
    job = Job(Case("softmax", (4096, 4096), device="cuda:0"), os.cpu_count(), memory=1 << 40)
    with pytest.raises(Unsupported, match="of GPU memory, and 64 MiB is available"):
        Server().open(job)


def test_the_peak_leaves_out_what_came_before_the_timed_calls(plug_in):
    card = plug_in()
    worker = opened(lambda: card.kernel(1), cache="cold")
    worker.start_timer()
    usage = worker.usage()
    assert usage.figures.peak_memory_bytes == 1 << 20 and usage.footprint.device > 2 << 30


def test_the_driver_s_refusal_names_the_call(plug_in):
    plug_in()
    with pytest.raises(cuda.DriverError, match="CUDA error 1 in cuDeviceGet: simulated"):
        cuda.Gpu(3)


ON_THE_CARD = """
    import benchfw, simulated_gpu

    card = simulated_gpu.Card()
    simulated_gpu.install(card)

    @benchfw.register_engine
    class Simulated(benchfw.Engine):
        name, framework = "simulated", "torch"

    @benchfw.register_benchmark_class
    class Kernels(benchfw.Benchmark):
        name, configs = "kernels", [[20, 45], [4, 45]]

        def __init__(self, mode, device, dtype, kernel_us, host_us):
            super().__init__(mode, device, dtype)
            self.x, self.times = self.randn([1000]), (kernel_us, host_us)

        def forward(self):
            card.host_work(self.times[1])
            card.kernel(self.times[0])
            return self.x * 2

        def reference(self):
            return self.x + self.x
"""


@pytest.fixture
def on_the_card(drivers, tmp_path):
    file = write(tmp_path / "kernels.py", ON_THE_CARD)
    tests = Path(simulated_gpu.__file__).parent
    env = {"LD_LIBRARY_PATH": str(drivers[False]), "PYTHONPATH": f"{tests}:{tests.parent}"}
    return ["--load", file, "--engine=simulated", "--device=cuda", "--mode=fwd"], env


def test_a_run_gives_both_times_and_compares_the_kernels(on_the_card, tmp_path):
    arguments, env = on_the_card
    arguments += ["--baseline", "kernel_us=20"]
    slow, fast = quick(*arguments, "--save", tmp_path / "run.jsonl", env=env).rows
    assert (slow["us"], slow["device_us"]) == pytest.approx((50, 20), rel=0.02)
    assert fast["device_us"] == fast["kernel_us"] == pytest.approx(4, rel=0.001)
    assert fast["sol"] == pytest.approx(8000 / 4 / 1e3, rel=0.001)
    assert (fast["ratio"], fast["kernel_ratio"]) == pytest.approx((1, 0.2), rel=0.02)
    assert {*fast["flags"]} - {"busy"} == {"cache-resident", "launch-bound"}
    assert (fast["environment"]["gpu"], fast["environment"]["tf32"]) == ("Simulated", "off")
    table = benchfw("report", tmp_path / "run.jsonl").stdout
    loop, alone = table.split("The kernel alone, between events on the GPU:")
    assert "In a loop, launching included:" in loop and "SOL" not in loop and "SOL" in alone


@pytest.mark.parametrize(
    "slower", [(8, 45), pytest.param((4, 95), marks=pytest.mark.full)], ids=["device", "host"]
)
def test_bisect_follows_the_clock_that_shows_the_loss_of_a_launch_bound_case(
    on_the_card, tmp_path, slower
):
    arguments, env = on_the_card
    repository = Repository(tmp_path / "repository", "timings")
    source = ON_THE_CARD.replace("(kernel_us, host_us)", "timings.US")
    repository.write({"bench.py": source.replace("import benchfw,", "import timings, benchfw,")})
    commits = [repository.commit(f"US = {us}") for us in [(4, 45), (4, 45), slower, slower]]
    flags = ["--load=bench.py", *arguments[2:], "--config=0,0", "--output=json"]
    last = benchfw("bisect", commits[0], "main", *flags, cwd=repository.root, env=env).rows[-1]
    assert (last["outcome"], last["commit"]) == ("slower", commits[2])
    assert last["ratio"] == pytest.approx(2, rel=0.03)


@pytest.mark.full
def test_a_throttled_clock_and_another_process_are_flagged(on_the_card):
    arguments, env = on_the_card
    env |= {"SIM_REASONS": "4", "SIM_PROCESSES": "2"}
    (row,) = quick(*arguments, "--config=20,0", env=env).rows
    assert {*row["flags"]} - {"busy"} == {"cache-resident", "throttled", "shared-gpu"}


def test_rounds_take_turns_on_a_card_that_admits_one_process():
    launcher = simulated_workers.Launcher([100, 200])
    launcher.device_us, launcher.free, launcher.exclusive = [10, 30], 80 << 30, True
    records = simulated_workers.measure(launcher, device="cuda").records
    assert [record.device_us for record in records] == pytest.approx([10, 30])
    assert len(records[0].replicates) == len(records[1].replicates) > 2


EXCLUSIVE_PROCESS = "3"
IN_EVERY_TEMPLATE = """
    import sys

    if "benchfw.engines._torch.framework" in sys.orig_argv:
        import simulated_gpu

        simulated_gpu.install(simulated_gpu.Card())
"""


@pytest.fixture
def in_compute_mode(on_the_card, tmp_path):
    """Runs benchfw with PyTorch on the card, where its workers see each other."""
    write(tmp_path / "sitecustomize.py", IN_EVERY_TEMPLATE)
    _, env = on_the_card
    env |= {"PYTHONPATH": f"{env['PYTHONPATH']}:{tmp_path}", "SIM_CONTEXTS": f"{tmp_path}/contexts"}

    def run(compute_mode, *arguments):
        own = env | {"SIM_COMPUTE_MODE": compute_mode}
        return quick(*arguments, "--mode=fwd", "--device=cuda", env=own).rows

    return run


@pytest.mark.full
def test_sides_and_their_rivals_take_turns_on_a_card_that_admits_one_process(in_compute_mode):
    once, thrice = in_compute_mode(EXCLUSIVE_PROCESS, "expr", "(-x)", "(---x)", "--input=x=1000")
    assert (once["status"], thrice["status"], thrice["check"]) == ("ok", "ok", "passed"), thrice
    assert thrice["kernel_ratio"] == pytest.approx(3, rel=0.001)
    assert "shared-gpu" not in [*once["flags"], *thrice["flags"]]


THREE_WAYS = """
    import benchfw, simulated_gpu

    card = simulated_gpu.Card()

    @benchfw.register_engine
    class Ways(benchfw.Engine):
        name, framework, option_values = "ways", "torch", {"way": ("a", "b", "c")}

    @benchfw.register_benchmark_class
    class SlowKernel(benchfw.Benchmark):
        name, configs = "slow_kernel", [[100]]

        def __init__(self, mode, device, dtype, N):
            super().__init__(mode, device, dtype)
            self.x = self.randn([N])

        def forward(self):
            card.kernel(2000)
            return self.x * 2
"""


@pytest.mark.full
@pytest.mark.parametrize("compute_mode", ["0", EXCLUSIVE_PROCESS])
def test_fastest_neither_collides_with_its_own_workers_nor_takes_them_for_strangers(
    in_compute_mode, tmp_path, compute_mode
):
    ways = ["--load", write(tmp_path / "ways.py", THREE_WAYS), "--engine=ways"]
    rows = in_compute_mode(compute_mode, "--fastest", "--precision=native", *ways)
    assert [row["reason"] for row in rows] == [None] * 4
    assert not any("shared-gpu" in row["flags"] for row in rows)
