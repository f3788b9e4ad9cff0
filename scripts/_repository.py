"""A generated git repository whose kernel does a chosen amount of work in each commit."""

import subprocess
from collections.abc import Iterable
from pathlib import Path

_KERNEL = """import torch

PASSES = {passes}  # Commit {number}.


def smooth(x):
    for _ in range(PASSES):
        y = torch.tanh(x)
    return y
"""
_BENCHMARK = """import benchfw
from kernels import smooth

benchfw.register_function({"x": "128,1024"})(smooth)
"""


def git(folder: Path, *arguments: str) -> str:
    who = ["-c", "user.name=benchfw", "-c", "user.email=benchfw@example.invalid"]
    return subprocess.check_output(["git", *who, *arguments], cwd=folder, text=True).strip()


def generate(folder: Path, passes: Iterable[int]) -> list[str]:
    """The commits' hashes. Every commit changes the kernel's file."""
    git(folder, "init", "--quiet")
    (folder / "bench.py").write_text(_BENCHMARK)
    (package := folder / "src" / "kernels").mkdir(parents=True)
    commits = []
    for number, count in enumerate(passes):
        (package / "__init__.py").write_text(_KERNEL.format(passes=count, number=number))
        git(folder, "add", "--all")
        git(folder, "commit", "--quiet", f"--message=Commit {number}")
        commits.append(git(folder, "rev-parse", "HEAD"))
    return commits
