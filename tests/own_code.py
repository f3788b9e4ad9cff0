"""For tests that measure users' own code from this process."""

import importlib.util
import json
import os
import subprocess
import sys
import venv
from pathlib import Path

import pytest
from command import Outcome
from recipes import blocks

from benchfw._cli.main import main
from benchfw._run import ceilings
from benchfw.benchmark import _REGISTRY
from benchfw.engines._engine import ENGINES

_CEILINGS = {}


@pytest.fixture(autouse=True)
def own_session(monkeypatch, tmp_path):
    """A folder and registries of the test's own, and one real ceiling for all tests."""
    measure = ceilings.measure_ceiling

    def once(host, task):
        if task.case.device not in _CEILINGS:
            _CEILINGS[task.case.device] = measure(host, task)
        return _CEILINGS[task.case.device]

    monkeypatch.setattr(ceilings, "measure_ceiling", once)
    monkeypatch.setattr(_REGISTRY, "added", {})
    monkeypatch.setattr(ENGINES, "added", {})
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def cli(capsys):
    """The command line, with one replicate of each case, as JSON."""

    def call(*arguments):
        status = main([*map(str, arguments), "--budget=0", "--output=json"])
        return Outcome(status, *capsys.readouterr())

    return call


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
