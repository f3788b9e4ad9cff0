"""The sdist builds a wheel, and the wheel holds all that a run and a report need."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]


def succeed(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("install")
    source = folder / "source"
    shutil.copytree(ROOT / "benchfw", source / "benchfw")
    for name in ["setup.cfg", "pyproject.toml", "MANIFEST.in", "README.md"]:
        shutil.copy(ROOT / name, source)
    succeed(sys.executable, "-m", "build", "--no-isolation", "--outdir", folder, source)
    (wheel,) = folder.glob("*.whl")
    pip = [sys.executable, "-m", "pip", "install", "--no-deps", "--no-index", "--no-compile"]
    succeed(*pip, "--target", folder / "site", wheel)
    return folder / "site"


def files(package):
    every = (path for path in package.rglob("*") if path.is_file())
    return {path.relative_to(package) for path in every if "__pycache__" not in path.parts}


def test_every_file_of_the_package_is_installed(site):
    installed = files(site / "benchfw")
    assert installed == files(ROOT / "benchfw")
    assert {Path("py.typed"), Path("_reports/html/templates/report.html")} <= installed


@pytest.mark.skipif(os.name != "posix", reason="the script's name")
@pytest.mark.full
def test_the_installed_command_runs_a_case_and_reports_it(site, tmp_path):
    options = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(site)}}
    hint = "import benchfw._core.errors as e; print(e.__file__, e.install_hint('jax'))"
    found = succeed(sys.executable, "-c", hint, **options)
    assert found.startswith(str(site)) and 'pip install "benchfw[jax]"' in found
    script = site / "bin" / "benchfw"
    case = ["layernorm", "--config=2,2,4,4", "--engine=numpy", "--mode=fwd", "--budget=0"]
    row = json.loads(succeed(script, *case, "--output=json", "--save=run.jsonl", **options))
    assert row["status"] == "ok"
    succeed(script, "report", "run.jsonl", "--to=run.html", **options)
    assert "layernorm" in (tmp_path / "run.html").read_text(encoding="utf-8")
