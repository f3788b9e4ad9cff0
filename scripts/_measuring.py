"""What the harness's own benchmarks share: running benchfw, and running a bare script."""

import io
import json
import os
import subprocess
import sys
import tarfile
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from unittest import mock

import psutil

WORKLOADS = str(Path(__file__).with_name("_workloads.py"))
#: Takes one core in bursts of 5 to 50 ms, for a sixth of the time.
_NEIGHBOUR = """
import random, time
while True:
    end = time.perf_counter() + random.uniform(0.005, 0.05)
    while time.perf_counter() < end:
        pass
    time.sleep(random.expovariate(1 / (5 * 0.0275)))
"""


@contextmanager
def bursts() -> Iterator[None]:
    """Run another process that takes a core in bursts, as on a CI runner."""
    with subprocess.Popen([sys.executable, "-c", _NEIGHBOUR]) as neighbour:
        try:
            yield
        finally:
            neighbour.kill()


@contextmanager
def unpacked(revision: str) -> Iterator[str]:
    """A folder with that revision of benchfw, for `benchfw_in`."""
    root = Path(__file__).parent.parent
    archive = subprocess.check_output(["git", "-C", root, "archive", revision, "benchfw"])
    with tempfile.TemporaryDirectory() as folder, tarfile.open(fileobj=io.BytesIO(archive)) as tar:
        tar.extractall(folder, filter="data")
        python("-m", "compileall", "-q", folder)
        yield folder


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


def benchfw_in(folder: str, *arguments: str) -> tuple[list[dict[str, Any]], float]:
    with mock.patch.dict(os.environ, PYTHONPATH=folder, PYTHONSAFEPATH="1"):
        return benchfw(*arguments)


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
