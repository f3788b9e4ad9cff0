"""Whether a long run stays flat, and ten times the cases cost at most twelve times as much."""

import gc
import random
import sys
import tempfile
import time
import tracemalloc
from collections.abc import Callable
from pathlib import Path

import psutil
from _measuring import verdict

from benchfw._plan.grouping import Group, plan
from benchfw._plan.request import Options, Request, Settings
from benchfw._reports.charts.scene import Scene
from benchfw._reports.html.page import render_page
from benchfw._reports.text import formats
from benchfw._results import statistics
from benchfw._results.records import (
    Ceiling,
    Check,
    Comparison,
    Record,
    Replicate,
    Run,
    RunInfo,
    Status,
    Workload,
)
from benchfw._results.store import RunWriter
from benchfw._run import resume
from benchfw._run.discovery import open_catalogue
from benchfw._run.host import Host, host_environment
from benchfw._run.runner import Runner

SMALL, LARGE, MOST_RATIO = 1_000, 10_000, 12
REAL_CASES, SETTLED, MOST_GROWTH = 300, 30, 1.05
CEILING = Ceiling(((2**15, 160.0), (2**28, 40.0)), {"float32": 200.0}, 2**25)
CATALOGUE = open_catalogue([], print)


def sweep(configs: int, *engines: str) -> list[Group]:
    shapes = [(1 + n % 50, 2 + n // 50, 4, 4) for n in range(configs)]
    request = Request(["layernorm"], {"engine": engines, "mode": ["fwd"]}, configs=shapes)
    return plan(CATALOGUE, request)


def footprint() -> dict[str, float]:
    parent = psutil.Process()
    template = next(child for child in parent.children() if "template" in child.cmdline())
    return {
        "parent, MiB": parent.memory_info().rss / 2**20,
        "parent, descriptors": parent.num_fds(),
        "template, MiB": template.memory_info().rss / 2**20,
        "template, descriptors": template.num_fds(),
        "processes": len(parent.children(recursive=True)),
    }


def long_run(folder: Path) -> bool:
    groups, options = sweep(REAL_CASES, "numpy"), Options(save=str(folder / "real.jsonl"))
    runner = Runner(CATALOGUE, groups, Host(Settings(budget=0), print), options)
    samples = []
    for done, (record,) in enumerate(runner, 1):
        assert record.status is Status.OK, record.reason
        if done in (SETTLED, REAL_CASES):
            time.sleep(0.2)  # The last worker's output is still being drained.
            samples.append(footprint())
    early, late = samples
    flat = {name: late[name] <= early[name] * MOST_GROWTH for name in early}
    print(f"a real run, after {SETTLED} and {REAL_CASES} cases")
    for name in early:
        print(f"  {name:22}{early[name]:8.4g}{late[name]:8.4g}  {verdict(flat[name])}")
    return all(flat.values())


def invented(group: Group, rng: random.Random) -> list[Record]:
    """Records as a comparison gives them. Measuring 10,000 cases would take hours."""
    records: list[Record] = []
    for task in group.tasks:
        times = [tuple(rng.uniform(90, 110) for _ in range(6)) for _ in range(3)]
        replicates = tuple(Replicate(n, 10, samples) for n, samples in enumerate(times))
        ratio = statistics.estimate_ratio(replicates, records[0].replicates) if records else None
        outcome = statistics.verdict(ratio, 0.03) if ratio else None
        record = Record(
            task.case,
            Status.OK,
            check=Check.PASSED,
            threads=2,
            replicates=replicates,
            time=statistics.estimate_time(replicates),
            workload=Workload(2**20, 2**21),
            device_ceiling=CEILING,
            comparison=Comparison("engine", group.tasks[0].case.key, ratio, outcome),
            environment=host_environment(),
            source=task.benchmark.digest,
        )
        records.append(record)
    return records


def stages(cases: int, folder: Path) -> dict[str, Callable[[], object]]:
    groups, rng, path = sweep(cases // 2, "pt", "jax"), random.Random(0), folder / f"{cases}.jsonl"
    results = [invented(group, rng) for group in groups]
    info = RunInfo("2000-01-01T00:00:00+00:00", planned=cases)
    run = Run(info, tuple(record for records in results for record in records))

    def save() -> None:
        with RunWriter.create(path, info, overwrite=True) as writer:
            for records in results:
                writer.append(records)

    def go_on() -> None:
        kept, _ = resume.remaining(path, info, groups, Host(Settings(), lambda _: None), False)
        assert len(kept.records) == cases
        RunWriter.resume(path, kept.info, kept.records).close()

    return {
        "plan": lambda: sweep(cases // 2, "pt", "jax"),
        "save": save,
        "resume": go_on,
        "table": lambda: formats.render(run, "table"),
        "HTML report": lambda: render_page(Scene([("run", run)])),
    }


def seconds(stage: Callable[[], object], repeats: int) -> float:
    """CPU time, which other processes and the disk disturb least."""
    gc.collect()
    start = time.process_time()
    for _ in range(repeats):
        stage()
    return (time.process_time() - start) / repeats


def mebibytes(stage: Callable[[], object]) -> float:
    tracemalloc.start()
    try:
        stage()
        return tracemalloc.get_traced_memory()[1] / 2**20
    finally:
        tracemalloc.stop()


def growth(folder: Path) -> bool:
    small, large = stages(SMALL, folder), stages(LARGE, folder)
    gc.freeze()  # Or each collection would walk both sizes' records.
    print(f"{SMALL:,} and {LARGE:,} cases")
    met = True
    for name in small:
        small[name]()  # Imports and caches.
        times = [(seconds(small[name], 3), seconds(large[name], 1)) for _ in range(2)]
        few, many = (min(side) for side in zip(*times, strict=True))
        little, much = mebibytes(small[name]), mebibytes(large[name])
        within = max(many / few, much / little) <= MOST_RATIO
        met &= within
        print(
            f"  {name:12}{few:7.3f} s{many:7.3f} s {many / few:5.1f}x"
            f"{little:8.2f} MiB{much:8.2f} MiB {much / little:5.1f}x  {verdict(within)}"
        )
    return met


if __name__ == "__main__":
    # Saving waits for the disk after each group, which is not what is measured here.
    memory = "/dev/shm" if Path("/dev/shm").is_dir() else None
    with tempfile.TemporaryDirectory(dir=memory) as name:
        # The real run goes first: memory that the other part has freed would hide a leak.
        sys.exit(not all([long_run(Path(name)), growth(Path(name))]))
