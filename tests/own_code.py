"""For tests that measure users' own code from this process."""

import importlib.util
import json
import os
import subprocess
import sys
import venv
from pathlib import Path

import pytest
from command import quick
from recipes import blocks

from benchfw.benchmark import _REGISTRY
from benchfw.engines._engine import ENGINES


@pytest.fixture(autouse=True)
def own_session(monkeypatch, tmp_path):
    """A folder and registries of the test's own."""
    monkeypatch.setattr(_REGISTRY, "added", {})
    monkeypatch.setattr(ENGINES, "added", {})
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def cli():
    """The command line, with one replicate of each case, as JSON."""
    return quick


def virtualenv(folder, *packages):
    """An interpreter that has these packages, linked from ours, and no benchfw."""
    venv.create(folder, symlinks=True)
    (site,) = Path(folder).glob("lib/*/site-packages")
    for package in packages:
        spec = importlib.util.find_spec(package)
        own = Path(spec.origin).parent if spec.submodule_search_locations else Path(spec.origin)
        for path in (own, own.with_name(f"{package}.libs")):
            if path.exists():
                (site / path.name).symlink_to(path)
    return Path(folder).absolute() / "bin" / "python"


def run_script(report, folder="."):
    """Each case's µs, from the report's script in processes that cannot import benchfw."""
    (script,) = blocks(Path(report).read_text(), "python")
    path = Path(folder, "script.py").absolute()
    path.write_text(script.replace("ROUNDS = 3", "ROUNDS = 1"))
    barrier = path.with_name("barrier")
    barrier.mkdir(exist_ok=True)
    (barrier / "benchfw.py").write_text("raise ImportError('benchfw is not installed')")
    env = os.environ | {"PYTHONPATH": str(barrier)}
    assert subprocess.run(
        [sys.executable, "-c", "import benchfw"], env=env, capture_output=True
    ).returncode
    done = subprocess.run([sys.executable, path], env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    rows = (line.partition(" us  ") for line in done.stdout.splitlines())
    return {name: json.loads(us) for us, _, name in rows}
