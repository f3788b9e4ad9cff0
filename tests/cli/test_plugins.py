"""The examples, and plug-ins as real installed packages."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import command
import pytest
from planted import FAULTY

EXAMPLES = Path(__file__).parents[2] / "examples"


def benchfw(*arguments, site=None):
    path = os.pathsep.join(filter(None, [str(site), os.environ.get("PYTHONPATH")]))
    done = command.benchfw(*arguments, "--output=json", env=site and {"PYTHONPATH": path})
    return done, done.rows


def outcomes(rows):
    return sorted((row["benchmark"], row["engine"], row["mode"], row["check"]) for row in rows)


@pytest.mark.full
def test_the_example_package_installs_and_runs(tmp_path):
    # A copy, because building leaves files beside the source.
    source, site = shutil.copytree(EXAMPLES / "plugin", tmp_path / "source"), tmp_path / "site"
    offline = ["--no-deps", "--no-build-isolation", "--no-index", "--disable-pip-version-check"]
    subprocess.run(
        [sys.executable, "-m", "pip", "install", "-q", *offline, "--target", site, source],
        check=True,
    )
    _, listed = benchfw("list", "geglu", site=site)
    assert [(row["benchmark"], row["family"]) for row in listed] == [("geglu", "example")]
    flags = ["--config=8,16", "--engine=pt,pt-aot-eager", "--mode=both", "--budget=0"]
    done, rows = benchfw("geglu", *flags, site=site)
    assert done.status == 0, done.stderr
    assert outcomes(rows) == [("geglu", e, "both", "passed") for e in ("pt", "pt-aot-eager")]


def test_the_example_file_runs_alone():
    done, rows = benchfw(f"--load={EXAMPLES / 'mish.py'}", "--config=100", "--budget=0")
    assert done.status == 0, done.stderr
    assert outcomes(rows) == [("mish", "pt", mode, "passed") for mode in ("both", "fwd")]


@pytest.mark.full
def test_conformance_fails_a_loaded_engine_by_exit_status(tmp_path):
    file = tmp_path / "engines.py"
    file.write_text(
        "import benchfw\n"
        "@benchfw.register_engine\n"
        "class Folding(benchfw.Engine):\n"
        "    name, framework = 'folding', 'numpy'\n"
        "    option_values = {'fold': ['off', 'on']}\n"
        "    def compile(self, function, inputs):\n"
        "        folded = lambda *_: function(*inputs)\n"
        "        return folded if self.options['fold'] == 'on' else function\n"
    )
    arguments = [f"--load={file}", "--engine=folding", "--mode=fwd", "--budget=0"]
    done, rows = benchfw("conformance", *arguments)
    assert (done.status, {row["check"] for row in rows}) == (0, {"passed"})
    done, rows = benchfw("conformance_mask", *arguments, "--opt", "fold=on")
    assert (done.status, [row["status"] for row in rows]) == (1, ["mismatch"])


def install(site, modules, missing=()):
    """A package as pip leaves it, with an entry point for each module and each missing one."""
    for name, code in modules.items():
        (site / f"plugin_{name}.py").write_text(code)
    info = site / "mixed-1.0.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: mixed\nVersion: 1.0\n")
    entries = "".join(f"{name} = plugin_{name}\n" for name in [*modules, *missing])
    (info / "entry_points.txt").write_text("[benchfw.plugins]\n" + entries)
    return site


def test_a_package_s_benchmark_runs_without_being_loaded(tmp_path):
    site = install(tmp_path, {"planted": FAULTY})
    done, rows = benchfw("faulty", "--engine=numpy", "--mode=fwd", "--budget=0", site=site)
    assert (done.status, done.stderr) == (0, "")
    assert outcomes(rows) == [("faulty", "numpy", "fwd", "passed")] and rows[0]["us"] > 0


@pytest.fixture
def site_with_broken_plugins(tmp_path):
    modules = {
        "raises": "raise RuntimeError('no licence file')",
        "exits": "import os; os._exit(3)",
        "misspelt": "def broken(:",
        "healthy": (EXAMPLES / "mish.py").read_text(),
    }
    return install(tmp_path, modules, missing=["absent"])


@pytest.mark.full
def test_a_broken_plugin_gets_a_notice_and_stops_nothing(site_with_broken_plugins):
    arguments = ["mish", "simple_element", "--config=100", "--engine=numpy", "--mode=fwd"]
    done, rows = benchfw(*arguments, "--budget=0", site=site_with_broken_plugins)
    assert done.status == 0, done.stderr
    assert outcomes(rows) == [(n, "numpy", "fwd", "passed") for n in ("mish", "simple_element")]
    for word in ("raises", "no licence file", "exits", "misspelt", "SyntaxError", "absent"):
        assert word in done.stderr
    assert "healthy" not in done.stderr
