"""Runs benchfw in fresh virtualenvs: at every declared floor, and on PyTorch's CUDA build.

Each gets the conformance family on its engines, and one use of each of its extras. It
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
from dataclasses import dataclass
from pathlib import Path

_ROOT = Path(__file__).resolve().parent.parent
_USES = str(_ROOT / "scripts" / "_uses_of_extras.py")
#: The reasons for which a conformance case may be skipped.
_BY_DESIGN = re.compile(
    r"no gradient|has no \w+ (tensors|arrays)|cannot be exported|\w+ cannot run it"
)
#: Their floors need a newer ml-dtypes than TensorFlow's floor allows.
_RUNTIMES = ("onnx", "openvino", "quantize")
_ON_FRAMEWORKS = (
    ["--engine=pt", "--mode=both", "normalization", "--save=run.jsonl"],
    ["conformance", "--engine=all", "--mode=both", "--budget=0"],
    ["conformance", "--engine=numpy", "--mode=fwd", "--budget=0"],
)
_ON_RUNTIMES = (["conformance", "--engine=onnxruntime,openvino", "--mode=fwd", "--budget=0"],)


@dataclass(frozen=True)
class Environment:
    python: str
    extras: Sequence[str]
    #: pip takes the newest of whatever has none.
    pins: Sequence[str]


def _config() -> configparser.ConfigParser:
    config = configparser.ConfigParser()
    config.read(_ROOT / "setup.cfg")
    return config


def _requirements(extras: Sequence[str]) -> list[str]:
    """benchfw's own, and those of these extras."""
    config = _config()
    lists = [config["options"]["install_requires"]]
    lists += [config["options.extras_require"][name] for name in extras]
    return list(dict.fromkeys(line for text in lists for line in text.strip().splitlines()))


def _environments() -> dict[str, Environment]:
    def at_floors(extras: Sequence[str]) -> Environment:
        pins = [line.replace(">=", "==") for line in _requirements(extras)]
        return Environment("python3.11", extras, pins)

    others = [name for name in _config()["options.extras_require"] if name not in _RUNTIMES]
    cuda = Environment("python3.12", others, ["torch==2.11.0"])
    return {"floors": at_floors(others), "runtimes": at_floors(_RUNTIMES), "cuda": cuda}


def _install(environment: Environment, folder: Path) -> str:
    # pip builds in the folder that it is given, and would leave files in the checkout.
    source = folder / "source"
    shutil.copytree(_ROOT / "benchfw", source / "benchfw")
    for name in ("setup.cfg", "pyproject.toml", "README.md"):
        shutil.copy(_ROOT / name, source)
    subprocess.run([environment.python, "-m", "venv", folder / "venv"], check=True)
    own = str(folder / "venv" / "bin" / "python")
    package = f"{source}[{','.join(environment.extras)}]"
    subprocess.run([own, "-m", "pip", "install", "-qq", package, *environment.pins], check=True)
    return own


def _installed(python: str, extras: Sequence[str]) -> str:
    listed = subprocess.check_output([python, "-m", "pip", "list", "--format=json"], text=True)
    wanted = {"triton", *(re.split(r"[^\w-]", line)[0] for line in _requirements(extras))}
    found = (
        (each["name"].lower().replace("_", "-"), each["version"]) for each in json.loads(listed)
    )
    own = subprocess.check_output([python, "--version"], text=True).strip()
    return ", ".join([own, *(f"{name} {version}" for name, version in found if name in wanted)])


def _problems(python: str, folder: Path, on_runtimes: bool) -> Iterator[str]:
    def run(*arguments: str) -> subprocess.CompletedProcess[str]:
        env = {k: v for k, v in os.environ.items() if k != "PYTHONPATH"}
        return subprocess.run(
            [python, *arguments], cwd=folder, env=env, capture_output=True, text=True
        )

    for arguments in _ON_RUNTIMES if on_runtimes else _ON_FRAMEWORKS:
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
    done = run(_USES, "runtimes" if on_runtimes else "frameworks")
    print(f"  {', '.join(done.stdout.split())}", flush=True)
    if done.returncode:
        yield done.stderr[-3000:]


def main() -> int:
    environments = _environments()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=list(environments))
    only, failed = parser.parse_args().only, False
    for name in [only] if only else environments:
        own = environments[name]
        if not shutil.which(own.python):
            sys.exit(f"{name}: {own.python} is not on the PATH")
        with tempfile.TemporaryDirectory() as folder:
            python = _install(own, Path(folder))
            print(f"{name}: {_installed(python, own.extras)}", flush=True)
            problems = list(_problems(python, Path(folder), own.extras == _RUNTIMES))
        print(*(f"  WRONG: {problem}" for problem in problems), sep="\n")
        print(f"{name}: {'FAILED' if problems else 'passed'}", flush=True)
        failed |= bool(problems)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
