"""How well `--fastest` chooses, what it takes, and whether its script is as fast as claimed.

python scripts/fastest.py [--runs N] [--models minilm-1,minilm-8,resnet]

Each model's candidates are first measured in full, as one ordinary comparison with the usual check
and stopping rule. Those in a half precision that the CPU only emulates are left out of that, as
they are out of the race. One that takes over --timeout there counts with that time.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from statistics import median

import psutil
from _measuring import python, verdict

from benchfw._core import machine
from benchfw._plan.candidates import ARITHMETIC
from benchfw._plan.grouping import Group, Task
from benchfw._reports.fastest import relative_time, way
from benchfw._reports.text.formats import render
from benchfw._results import codec
from benchfw._results.records import Record, Run, RunInfo
from benchfw._run.model import ModelDriver

_MINILM = "hf:sentence-transformers/all-MiniLM-L6-v2"
MODELS: dict[str, tuple[str, int]] = {
    "minilm-1": (_MINILM, 1),
    "minilm-8": (_MINILM, 8),
    "resnet": ("hf:microsoft/resnet-50", 1),
}
_MIN_SNR = 30


def _is_emulated(task: Task) -> bool:
    return task.needs_arithmetic and machine.cpu_has(*ARITHMETIC[task.case.precision]) is False


def in_full(name: str, batch: int, timeout: float) -> tuple[list[Record], float]:
    start = time.perf_counter()
    driver = ModelDriver.named(
        name, [], {"fastest": True, "set": {"batch": [batch]}, "timeout": timeout}
    )

    def plain(group: Group) -> Group:
        tasks = (replace(task, facts={}) for task in group.tasks if not _is_emulated(task))
        return Group(tuple(tasks), "engine")

    driver.adapt = lambda groups: list(map(plain, groups))
    driver.drive()
    return list(driver.run.records), time.perf_counter() - start


def raced(name: str, batch: int, *flags: str) -> tuple[list[Record], float, int]:
    """The rows, the command's seconds, and the most memory that its processes held together."""
    command = [sys.executable, "-m", "benchfw", "model", name, f"--set=batch={batch}", "--fastest"]
    start, peak = time.perf_counter(), 0
    with (
        tempfile.TemporaryFile() as output,
        psutil.Popen(
            [*command, *flags, "--output=json"], stdout=output, stderr=subprocess.DEVNULL
        ) as run,
    ):
        while run.poll() is None:
            with suppress(psutil.Error):  # Pages that processes share count once.
                family = [run, *run.children(recursive=True)]
                peak = max(peak, sum(process.memory_full_info().pss for process in family))
            time.sleep(2)
        output.seek(0)
        records = [codec.decode(json.loads(line)) for line in output]
    return records, time.perf_counter() - start, peak


def measure(label: str, runs: int, timeout: float) -> None:
    name, batch = MODELS[label]
    records, whole = in_full(name, batch, timeout)
    timed = {record.case.key: record for record in records if record.time}
    print(f"{label}: {len(timed)} candidates in full, in {whole:.0f} s")
    for record in sorted(records, key=relative_time):
        found = (
            f"{relative_time(record):.3f}x, {record.snr_db} dB" if record.time else record.status
        )
        print(f"  {way(record.case)}: {found}")
    least = min(
        relative_time(r) for r in timed.values() if r.snr_db is None or r.snr_db >= _MIN_SNR
    )
    regrets, seconds, peaks = [], [], []
    with tempfile.TemporaryDirectory() as folder:
        script = str(Path(folder, "fast.py"))
        for run in range(runs):
            rows, took, peak = raced(name, batch, *([] if run else ["--script", script]))
            best = next(row for row in rows if row.best)
            regrets.append(relative_time(timed[best.case.key]) / least)
            seconds.append(took)
            peaks.append(peak / 2**30)
            print(f"  won by {way(best.case)}, {regrets[-1]:.2f} of the best, in {took:.0f} s")
            if not run and best.us:
                print(render(Run(RunInfo(), tuple(rows)), "table"))
                *_, snr, us = python(script)[0].splitlines()
                ratio = float(us) / best.us
                is_met = verdict(0.85 <= ratio <= 1.15)
                print(f"  its script's time over the reported: {ratio:.2f}, {is_met}")
                print(f"  its script's loss: {snr}; reported: {best.snr_db} dB")
    good, share = sum(each <= 1.1 for each in regrets), median(seconds) / whole
    print(f"  within 1.1 of the best: {good} of {runs}, {verdict(good >= 0.9 * runs)}")
    print(f"  time over in full: {share:.2f} ({median(seconds):.0f} s), {verdict(share <= 0.4)}")
    print(f"  peak memory: {max(peaks):.1f} GiB, {verdict(max(peaks) < 8)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=10)
    parser.add_argument("--models", default=",".join(MODELS))
    parser.add_argument("--timeout", type=float, default=150)
    arguments = parser.parse_args()
    for label in arguments.models.split(","):
        measure(label, arguments.runs, arguments.timeout)


if __name__ == "__main__":
    main()
