"""Warm-up, the kernel apart from page faults, first calls and threads, in real workers."""

import pytest
from command import benchfw, quick, write

from benchfw._core import machine
from benchfw._results.store import read_run

glibc = pytest.mark.skipif(not machine.has_glibc(2, 26), reason="needs glibc")

PLANTED = """
    import itertools, mmap, time
    import numpy as np
    import benchfw

    calls = itertools.count()

    @benchfw.register_function({"x": "64"})
    def slow_start(x):
        time.sleep(0.05 if next(calls) < 10 else 0)
        return np.negative(x)

    @benchfw.register_function({"x": "65"})
    def maps_its_own(x):
        with mmap.mmap(-1, 8 << 20) as memory:
            memory[::4096] = bytes(2048)
        return np.negative(x)
"""


def saved(tmp_path, *arguments):
    done = benchfw(*arguments, "--save", tmp_path / "run.jsonl", "--overwrite")
    assert done.status == 0, done.stdout + done.stderr
    return done.stdout, read_run(tmp_path / "run.jsonl").records


def test_a_planted_slow_start_is_kept_out_of_the_figure(tmp_path, whole_warm_up):
    file = write(tmp_path / "planted.py", PLANTED)
    _, (found,) = saved(tmp_path, "--load", file, "slow_start", "--mode=fwd", "--budget=0.01")
    assert len(found.replicates) >= 2
    assert all(replicate.warm_up_calls >= 9 for replicate in found.replicates)
    # No clock is trusted with more than this: a call that sleeps takes 50 ms at least.
    assert found.us < 25_000


@glibc
@pytest.mark.parametrize(
    ("engine", "rows"),
    [("pt", 8192), *(pytest.param(e, 20_000, marks=pytest.mark.full) for e in ("jax", "tf-graph"))],
)
def test_a_row_with_page_faults_gets_the_kernel_s_time_too(tmp_path, engine, rows):
    case = ("swish", "--mode=fwd", f"--engine={engine}", f"--config={rows},1024", "--budget=0")
    # oneDNN, which TensorFlow turns on for some CPUs, keeps its memory and so takes no faults.
    text, (found,) = saved(tmp_path, *case, "--env=TF_ENABLE_ONEDNN_OPTS=0")
    assert "page-faults" in found.flags
    assert found.replicates[0].faults_per_call >= rows
    assert found.kernel.replicates[0].faults_per_call < rows / 20
    assert "The kernel alone" in text


@glibc
def test_a_running_worker_is_switched_to_reusing_memory(tmp_path):
    source = """
        import torch, benchfw

        @benchfw.register_function({"x": "64"})
        def scratch(x):
            return x + torch.zeros(10 << 20)[:64]
    """
    file = write(tmp_path / "scratch.py", source)
    _, (found,) = saved(tmp_path, "--load", file, "--mode=fwd", "--budget=0")
    assert found.replicates[0].faults_per_call >= 10_000
    assert found.kernel.replicates[0].faults_per_call < 500


@glibc
def test_the_reuse_allocator_gives_the_kernel_alone(tmp_path):
    case = ("copy", "--mode=fwd", "--config=16384,1024", "--allocator=reuse", "--budget=0")
    _, (found,) = saved(tmp_path, *case)
    assert found.replicates[0].faults_per_call < 500
    assert (found.kernel, found.as_kernel().time) == (None, found.time)


@glibc
def test_a_row_says_so_where_reusing_memory_does_not_help(tmp_path):
    (row,) = quick("--load", write(tmp_path / "p.py", PLANTED), "maps_its_own", "--mode=fwd").rows
    assert (row["status"], row["kernel_us"]) == ("ok", None)
    assert any(note.startswith("no time for the kernel alone") for note in row["notes"])


def test_a_row_gives_the_thread_count_in_effect(tmp_path):
    source = """
        import torch, benchfw
        torch.set_num_threads(1)

        @benchfw.register_function({"a": "64,64"})
        def product(a):
            return torch.mm(a, a)
    """
    file = write(tmp_path / "own.py", source)
    one, two = quick("--load", file, "--mode=fwd", "--threads=1,2").rows
    assert (one["threads"], two["threads"], two["threads_requested"]) == (1, 1, 2)
    said = ["thread count from 2 to 1" in " ".join(row["notes"]) for row in (one, two)]
    assert said == [False, True]
    # Both have the ceiling of one thread, whose float32 peak the second may have raised.
    first, second = (row["machine"]["gflops"].pop("float32") for row in (one, two))
    assert one["machine"] == two["machine"] and second >= first


@pytest.mark.full
def test_every_run_compiles_once_and_its_replicates_never(tmp_path):
    source = f"""
        import torch, benchfw
        from torch._inductor.cpp_builder import CppBuilder

        def build(self, original=CppBuilder.build):
            if self.get_target_file_path().endswith("main.so"):
                with open({str(tmp_path / "built")!r}, "a") as file:
                    print(self.get_target_file_path(), file=file)
            original(self)

        CppBuilder.build = build

        @benchfw.register_function({{"x": "64"}})
        def twice(x):
            return torch.sin(x) * 2
    """
    case = ("--load", write(tmp_path / "c.py", source), "--engine=pt-compile", "--mode=fwd")
    for run in (1, 2):
        _, (found,) = saved(tmp_path, *case, "--budget=0.01")
        built = (tmp_path / "built").read_text().splitlines()
        assert len(found.replicates) >= 2
        assert sum("benchfw-" in path for path in built) == run
