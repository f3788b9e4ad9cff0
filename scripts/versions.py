"""Runs benchfw in fresh virtualenvs: at every declared floor, and on PyTorch's CUDA build.

Each gets the main job, the conformance family on every engine, and one use of each extra. It
downloads several GB, and needs python3.11 and python3.12 on the PATH.
"""

import argparse
import configparser
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

_ROOT = Path(__file__).resolve().parent.parent
_USES = str(_ROOT / "scripts" / "_uses_of_extras.py")
#: The reasons for which a conformance case may be skipped.
_BY_DESIGN = re.compile(
    r"no gradient|has no \w+ (tensors|arrays)|cannot be exported|openvino cannot run it"
)


def _requirements() -> tuple[list[str], list[str]]:
    """The extras' names, and every requirement."""
    config = configparser.ConfigParser()
    config.read(_ROOT / "setup.cfg")
    extras = config["options.extras_require"]
    lists = [config["options"]["install_requires"], *extras.values()]
    return list(extras), [line for text in lists for line in text.strip().splitlines()]


def _environments() -> dict[str, tuple[str, list[str]]]:
    """Each one's interpreter and pins. pip takes the newest of whatever has none."""
    floors = [line.replace(">=", "==") for line in _requirements()[1]]
    return {"floors": ("python3.11", floors), "cuda": ("python3.12", ["torch==2.11.0"])}


def _install(python: str, pins: Sequence[str], folder: Path) -> str:
    # pip builds in the folder that it is given, and would leave files in the checkout.
    source = folder / "source"
    shutil.copytree(_ROOT / "benchfw", source / "benchfw")
    for name in ("setup.cfg", "pyproject.toml", "README.md"):
        shutil.copy(_ROOT / name, source)
    subprocess.run([python, "-m", "venv", folder / "venv"], check=True)
    own = str(folder / "venv" / "bin" / "python")
    package = f"{source}[{','.join(_requirements()[0])}]"
    subprocess.run([own, "-m", "pip", "install", "-qq", package, *pins], check=True)
    return own


def _installed(python: str) -> str:
    listed = subprocess.check_output([python, "-m", "pip", "list", "--format=json"], text=True)
    wanted = {"triton", *(re.split(r"[^\w-]", line)[0] for line in _requirements()[1])}
    found = (
        (each["name"].lower().replace("_", "-"), each["version"]) for each in json.loads(listed)
    )
    own = subprocess.check_output([python, "--version"], text=True).strip()
    return ", ".join([own, *(f"{name} {version}" for name, version in found if name in wanted)])


def _problems(python: str, folder: Path) -> Iterator[str]:
    def run(*arguments: str) -> subprocess.CompletedProcess[str]:
        env = {k: v for k, v in os.environ.items() if k != "PYTHONPATH"}
        return subprocess.run(
            [python, *arguments], cwd=folder, env=env, capture_output=True, text=True
        )

    for arguments in (
        ["--engine=pt", "--mode=both", "normalization", "--save=run.jsonl"],
        ["conformance", "--engine=all", "--mode=both", "--budget=0"],
        ["conformance", "--engine=numpy,onnxruntime,openvino", "--mode=fwd", "--budget=0"],
    ):
        done = run("-m", "benchfw", *arguments, "--output=json")
        rows = [json.loads(line) for line in done.stdout.splitlines()]
        print(
            f"  {' '.join(arguments)}: {dict(Counter(row['status'] for row in rows))}", flush=True
        )
        if done.returncode and all(row["status"] in ("ok", "skipped") for row in rows):
            yield f"exit status {done.returncode}: {done.stderr[-1000:]}"
        for row in rows:
            if row["check"] != "passed" and not (
                row["status"] == "skipped" and _BY_DESIGN.search(row["reason"])
            ):
                yield f"{row['desc']}: {row['status']}: {row['reason'] or row['notes']}"
    done = run(_USES)
    print(f"  {', '.join(done.stdout.split())}", flush=True)
    if done.returncode:
        yield done.stderr[-3000:]


def main() -> int:
    environments = _environments()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=list(environments))
    only, failed = parser.parse_args().only, False
    for name in [only] if only else environments:
        base, pins = environments[name]
        if not shutil.which(base):
            sys.exit(f"{name}: {base} is not on the PATH")
        with tempfile.TemporaryDirectory() as folder:
            python = _install(base, pins, Path(folder))
            print(f"{name}: {_installed(python)}", flush=True)
            problems = list(_problems(python, Path(folder)))
        print(*(f"  WRONG: {problem}" for problem in problems), sep="\n")
        print(f"{name}: {'FAILED' if problems else 'passed'}", flush=True)
        failed |= bool(problems)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
