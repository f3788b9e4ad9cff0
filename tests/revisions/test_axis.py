"""`--git`. A kernel that gives another result in each revision shows whose code ran."""

import os
import re
import subprocess
import sys

import pytest
from command import benchfw, quick, write
from recipes import DOCS, blocks
from repositories import BENCH, Repository, kernel

FLAGS = ["--load=bench.py", "--mode=fwd", "--engine=numpy"]
TELLING = "def double(x):\n    raise ValueError('I am {}')\n"


@pytest.fixture
def repository(tmp_path):
    return Repository(tmp_path / "project")


def run(repository, revisions, *flags, **options):
    return quick(*FLAGS, f"--git={revisions}", *flags, cwd=repository.root, **options)


def told(done):
    return [re.search(r"I am (\w+)", row["reason"] or "")[1] for row in done.rows]


@pytest.mark.parametrize("package", ["kernels", "src/kernels"])
def test_each_side_imports_its_own_code_and_the_checkout_stays(tmp_path, package):
    repository = Repository(tmp_path / "my project", package)
    old = repository.commit({repository.file: TELLING.format("old"), "bench.py": "1 / 0"})
    new = repository.commit(TELLING.format("new"))
    repository.write({repository.file: "from .added import *", "bench.py": BENCH})
    repository.write({f"{package}/added.py": TELLING.format("uncommitted")})
    before = repository.everything()
    done = run(repository, "HEAD~1,main,.", "--build=touch built")
    assert told(done) == ["old", "new", "uncommitted"]
    assert [row["commit"] for row in done.rows] == [old, new, f"{new}-dirty"]
    assert [row["revision"] for row in done.rows] == ["HEAD~1", "main", "."]
    assert repository.everything() == before


EDITABLE = """
    import importlib.util, sys

    class Finder:
        def find_spec(self, name, path, target=None):
            files = {{"kernels": "__init__.py", "kernels.added": "added.py"}}
            if name in files:
                return importlib.util.spec_from_file_location(name, {folder!r} + "/" + files[name])

    sys.meta_path.insert(0, Finder())
"""


def test_an_editable_install_leads_to_the_revision(tmp_path):
    repository = Repository(tmp_path / "project", "python/lib/kernels")
    repository.commit(TELLING.format("old"))
    repository.commit("from .added import *")
    repository.commit({"python/lib/kernels/added.py": TELLING.format("new")})
    (site := tmp_path / "site").mkdir()
    write(
        site / "sitecustomize.py",
        EDITABLE.format(folder=str(repository.root / repository.file[:-12])),
    )
    old, lacking, new = run(repository, "HEAD~2,HEAD~1,HEAD", f"--env=PYTHONPATH={site}").rows
    assert "I am old" in old["reason"] and "I am new" in new["reason"]
    assert "this revision has no module named 'kernels.added'" in lacking["reason"]


def test_pythonpath_applies_when_the_file_is_first_loaded(tmp_path):
    repository = Repository(tmp_path / "project", "lib/kernels")
    repository.commit(TELLING.format("old"))
    repository.commit(TELLING.format("new"))
    assert told(quick(*FLAGS, "--env=PYTHONPATH=lib", cwd=repository.root)) == ["new"]
    assert told(run(repository, "HEAD~1,HEAD", "--env=PYTHONPATH=lib")) == ["old", "new"]


def test_a_submodule_is_at_each_revisions_commit(repository):
    inner = Repository(repository.root / "kernels", ".")
    for name in ("old", "new"):
        inner.commit(TELLING.format(name))
        repository.commit()
    assert told(run(repository, "HEAD~1,.")) == ["old", "new"]


def test_the_gate_trips_on_a_slower_or_a_different_result_alone(repository):
    for text in (kernel(2), {"README": "words"}, kernel(8), kernel(2, factor=3)):
        repository.commit(text)
    flags = [*FLAGS, "--git=HEAD~3,HEAD~2,HEAD~1,HEAD", "--fail-above=50%", "--output=json"]
    done = benchfw(*flags, "--least-effect=50%", cwd=repository.root)
    _, innocent, slower, wrong = done.rows
    assert done.status == 3 and done.stderr.count("\n") == 2, done.stderr
    assert innocent["status"] == "ok" and "unchanged from the baseline's" in innocent["notes"][0]
    assert (slower["verdict"], slower["notes"]) == ("slower", [])
    assert wrong["status"] == "mismatch" and "not those of revision=HEAD~3" in wrong["reason"]


@pytest.mark.parametrize(
    ("start", "cause"),
    [
        ("double = lambda x: x * 2", "uses no file of the repository"),
        (
            "import importlib.util as u, sys; s = u.spec_from_file_location('k', {file!r}); "
            "sys.modules['k'] = m = u.module_from_spec(s); s.loader.exec_module(m); "
            "double = m.double",
            "took kernels/__init__.py from the checkout",
        ),
    ],
    ids=["none", "the checkout's"],
)
def test_sides_that_ran_the_same_files_are_errors(repository, start, cause):
    start = start.format(file=str(repository.root / repository.file))
    repository.commit(kernel(1))
    repository.commit({"bench.py": BENCH.replace("from kernels import double", start)})
    done = run(repository, "HEAD~1,HEAD")
    assert done.status == 1
    assert [(row["status"], cause in row["reason"]) for row in done.rows] == [("error", True)] * 2


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--git=mian,."], "unknown revision 'mian'"),
        (["--git=--all"], "unknown revision '--all'"),
        (["--git=main,HEAD"], "main and HEAD are the same commit"),
        (["--build=make"], "give that too"),
        (
            ["--git=main", "--build=echo one; echo two >&2; exit 7"],
            "7; its output ends:\n  one\n  two",
        ),
    ],
)
def test_bad_input_gets_its_cause(repository, flags, cause):
    repository.commit(kernel())
    done = benchfw(*FLAGS, *flags, cwd=repository.root)
    assert done.status == 2 and cause in done.stderr, done.stderr


def test_no_repository_and_a_shallow_clone_are_named(repository, tmp_path):
    write(tmp_path / "bench.py", BENCH)
    assert "need a git repository" in benchfw(*FLAGS, "--git=main,.", cwd=tmp_path).stderr
    old, _ = repository.commit(kernel()), repository.commit()
    repository.git("clone", "--quiet", "--depth=1", repository.root.as_uri(), tmp_path / "clone")
    for name in ("HEAD~1", old):
        done = benchfw(*FLAGS, f"--git={name},.", cwd=tmp_path / "clone")
        assert done.status == 2 and "git fetch --unshallow" in done.stderr


def test_a_run_does_not_resume_after_its_branch_has_moved(repository, tmp_path):
    repository.commit(kernel())
    flags = ["--save", tmp_path / "run.jsonl"]
    first = run(repository, "main", *flags)
    assert run(repository, "main", *flags, "--resume").rows == first.rows
    repository.commit(kernel(1))
    assert "main was another commit then" in run(repository, "main", *flags, "--resume").stderr


@pytest.mark.full
def test_one_call_fails_a_test_and_shows_the_table(repository):
    repository.commit(kernel())
    test = """
        import benchfw, kernels

        def test_it():
            flags = {"engine": "numpy", "budget": 0, "fail_above": "900%"}
            benchfw.run(kernels.double, inputs={"x": "8"}, git="main,.", **flags)
    """
    repository.write({"test_it.py": test, repository.file: kernel(factor=3)})
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-q"], cwd=repository.root, capture_output=True, text=True
    )
    assert done.returncode == 1 and "failed, unlike its baseline: mismatch" in done.stdout
    assert re.search(r"E +main .* baseline", done.stdout) and "driver" not in done.stdout


@pytest.mark.full
def test_the_workflows_command_writes_the_summary_and_trips(repository, tmp_path):
    import yaml

    (workflow,) = blocks((DOCS / "revisions.md").read_text(), "yaml")
    command = yaml.safe_load(workflow)["jobs"]["benchmarks"]["steps"][-1]["run"]
    repository.commit(kernel())
    repository.commit(kernel(factor=3))
    summary = tmp_path / "summary.md"
    path = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
    env = os.environ | {"GITHUB_STEP_SUMMARY": str(summary), "PATH": path}
    quickly = command.replace(" >>", " --engine=numpy --mode=fwd --budget=0 >>")
    assert subprocess.run(quickly, shell=True, cwd=repository.root, env=env).returncode == 3
    assert re.search(r"^\| HEAD +\| +mismatch", summary.read_text(), re.MULTILINE)
