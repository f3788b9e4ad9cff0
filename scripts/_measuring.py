"""What the harness's own benchmarks share: running benchfw, and running a bare script."""

import json
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

WORKLOADS = str(Path(__file__).with_name("_workloads.py"))


def python(*arguments: str) -> tuple[str, float]:
    """A fresh interpreter's output, and its wall-clock seconds."""
    start = time.perf_counter()
    done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True)
    if done.returncode != 0:
        sys.exit(f"{' '.join(arguments)[:200]} failed:\n{done.stdout}{done.stderr}")
    return done.stdout, time.perf_counter() - start


def benchfw(*arguments: str) -> tuple[list[dict[str, Any]], float]:
    """A command's JSON rows, and its wall-clock seconds."""
    output, seconds = python("-m", "benchfw", *arguments, "--output=json")
    return [json.loads(line) for line in output.splitlines()], seconds


def watched(*arguments: str) -> tuple[list[dict[str, Any]], float, int]:
    """As `benchfw`, and the most memory that all of the command's processes held together."""
    command, peak = [sys.executable, "-m", "benchfw", *arguments, "--output=json"], 0
    start = time.perf_counter()
    with tempfile.TemporaryFile() as output, psutil.Popen(command, stdout=output) as run:
        while run.poll() is None:
            with suppress(psutil.Error):
                family = [run, *run.children(recursive=True)]
                peak = max(peak, sum(process.memory_info().rss for process in family))
            time.sleep(0.2)
        output.seek(0)
        return [json.loads(line) for line in output], time.perf_counter() - start, peak


def verdict(met: bool) -> str:
    return "met" if met else "MISSED"
