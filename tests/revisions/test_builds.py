"""`--build`, submodules, and a kernel that stands in the loaded file."""

import json
import subprocess
import sys

import pytest
from command import benchfw, quick
from repositories import Repository, kernel

from benchfw import run as run_from_python

FLAGS = ["--load=bench.py", "--mode=fwd", "--engine=numpy"]
LOCAL = ["-c", "protocol.file.allow=always"]
IN_LOADED_FILE = """
    import time
    import benchfw, kernels

    @benchfw.register_function({{"x": "64,64"}})
    def double(x):
        time.sleep({ms} / 1e3)
        return kernels.double(x)
"""


@pytest.fixture
def repository(tmp_path):
    made = Repository(tmp_path / "project")
    made.commit(kernel())
    return made


def run(repository, revisions, *flags, **options):
    return quick(*FLAGS, f"--git={revisions}", *flags, cwd=repository.root, **options)


def with_submodule(tmp_path, path="kernels"):
    inner = Repository(tmp_path / "inner", ".")
    inner.commit(kernel())
    outer = Repository(tmp_path / "outer")
    outer.git(*LOCAL, "submodule", "--quiet", "add", inner.root, path)
    outer.commit()
    return outer


def test_a_change_in_the_loaded_file_is_named_or_timed(repository):
    for ms in (0, 3):
        repository.commit({"bench.py": IN_LOADED_FILE.format(ms=ms)})
    flags = [*FLAGS, "--git=HEAD^,HEAD", "--fail-above=400%", "--budget=0", "--output=markdown"]
    done = benchfw(*flags, cwd=repository.root)
    assert done.stderr.startswith("benchfw: bench.py differs between the revisions, and that")
    assert "--load-per-revision" in done.stderr and "unchanged" not in done.stdout
    assert done.stdout.index("That change was not timed") < done.stdout.index("|")
    done = benchfw(*flags, "--load-per-revision", cwd=repository.root)
    assert done.status == 3 and "not timed" not in done.stdout + done.stderr


@pytest.mark.full
def test_an_own_copy_must_exist_and_take_the_same_parameters(repository):
    repository.git("rm", "--quiet", "bench.py")
    repository.commit()
    repository.commit({"bench.py": IN_LOADED_FILE.format(ms=0).replace('"x"', '"y"')})
    repository.commit({"bench.py": IN_LOADED_FILE.format(ms=0)})
    absent, other, last = run(repository, "HEAD~2,HEAD~1,HEAD", "--load-per-revision").rows
    assert "this revision has no bench.py" in absent["reason"]
    assert "its parameters are not x" in other["reason"] and last["status"] == "ok"


@pytest.mark.full
def test_a_change_in_the_calling_script_is_named(repository):
    script = """
        import benchfw, kernels

        def double(x):
            return kernels.double(x) + {}

        benchfw.run(double, inputs={{"x": "8"}}, git="HEAD^,HEAD", engine="numpy", budget=0)
    """
    for added in (0, 1):
        repository.commit({"script.py": script.format(added)})
    done = subprocess.run([sys.executable, "script.py"], cwd=repository.root, capture_output=True)
    assert done.stderr.startswith(b"benchfw: script.py differs between the revisions")


def test_a_gate_that_compared_nothing_does_not_pass():
    flags = ["expr", "np.exp(x)", "--input=x=8", "--engine=numpy,pt", "--fail-above=5%"]
    done = quick(*flags)
    assert done.status == 1 and "the gate compared nothing" in done.stderr
    assert "was not compared: skipped" in done.stderr
    with pytest.raises(AssertionError, match="the gate compared nothing"):
        run_from_python("np.exp(x)", inputs={"x": 8}, engine="numpy,pt", fail_above="5%", budget=0)


def test_a_build_under_a_hook_leaves_the_checkout_alone(tmp_path, monkeypatch):
    outer = with_submodule(tmp_path)
    linked = Repository.__new__(Repository)
    linked.root = tmp_path / "linked"
    outer.git("worktree", "add", "--quiet", linked.root)
    linked.git(*LOCAL, "submodule", "--quiet", "update", "--init")
    git_folder = linked.git("rev-parse", "--absolute-git-dir")
    before = outer.everything(), linked.everything()
    with monkeypatch.context() as hook:
        hook.setenv("GIT_DIR", git_folder)
        hook.setenv("GIT_INDEX_FILE", f"{git_folder}/index")
        done = run(linked, "HEAD,.", f"--build=git {' '.join(LOCAL)} submodule update --init")
    assert done.status == 2 and "unpacked with its submodules and without .git" in done.stderr
    assert (outer.everything(), linked.everything()) == before


def test_a_build_that_installs_is_named(repository, tmp_path):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "env"], check=True)
    (packages,) = (tmp_path / "env").glob("lib/*/site-packages")
    flags = [f"--env=PATH={tmp_path / 'env' / 'bin'}:/bin", "--dry-run"]
    assert "environment" not in run(repository, "HEAD", "--build=true", *flags).stderr
    done = run(repository, "HEAD", f"--build=mkdir {packages}/mine-1.0.dist-info", *flags)
    assert f"has changed your environment: mine-1.0 in {packages}" in done.stderr


def test_each_side_has_a_build_with_its_own_variables(repository):
    build = '--build=echo "double = lambda x: x * $FACTOR" > kernels/__init__.py'
    first, same, other = run(repository, "HEAD", "--env=FACTOR=2,2.0,3", build).rows
    assert (first["status"], same["check"]) == ("ok", "passed")
    assert "its values are not those of FACTOR=2" in other["reason"]


def test_a_run_resumes_only_with_the_same_build(repository, tmp_path):
    flags = ["--save", tmp_path / "run.jsonl", "--resume"]
    first = run(repository, "HEAD", "--build=true", *flags)
    assert run(repository, "HEAD", "--build=true", *flags).rows == first.rows
    for other in (["--build=true again"], [], ["--build=true", "--load-per-revision"]):
        done = run(repository, "HEAD", *other, *flags)
        assert done.status == 2 and "cannot resume" in done.stderr


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("echo waiting; sleep 600", "has printed nothing for 0.3 s; --timeout allows more"),
        pytest.param(
            "while sleep 0.05; do echo waiting; done",
            "has not finished after 3 s",
            marks=pytest.mark.full,
        ),
    ],
)
def test_a_build_that_hangs_is_ended(repository, command, cause):
    done = run(repository, "HEAD", f"--build={command}", "--timeout=0.3")
    assert done.stderr.startswith("benchfw: building HEAD\n")
    assert done.status == 2 and cause in done.stderr and "\n  waiting" in done.stderr


def test_a_submodule_that_is_not_initialised_is_named(tmp_path):
    outer = with_submodule(tmp_path)
    outer.git("clone", "--quiet", outer.root, tmp_path / "clone")
    for revision in ("HEAD", "."):
        done = quick(*FLAGS, f"--git={revision}", cwd=tmp_path / "clone")
        assert done.stderr.startswith("benchfw: the submodule kernels is not initialised")


def test_a_submodule_that_has_moved_since_is_found(tmp_path):
    outer = with_submodule(tmp_path)
    outer.git("mv", "kernels", "elsewhere")
    outer.commit()
    before = outer.everything()
    assert [row["check"] for row in run(outer, "HEAD~1").rows] == ["passed"]
    assert outer.everything() == before


def test_a_range_shows_its_ends(repository):
    base = repository.git("rev-parse", "--short=12", "HEAD")
    repository.git("switch", "--quiet", "--create", "v1.2")
    repository.commit()
    for typed, ends in [("main...", f"{base},HEAD"), ("main..v1.2", "main,v1.2")]:
        assert run(repository, typed).stderr.endswith(f"say --git {ends}\n")


@pytest.mark.full
def test_a_password_in_the_build_is_never_shown(repository):
    repository.commit({"broken": ""})
    (repository.root / "broken").unlink()
    repository.commit(kernel(factor=3))
    build = "--build=echo https://me:hunter2pass@127.0.0.1 hunter2pass; test ! -e broken"
    checked = benchfw("check", *FLAGS, "--git=HEAD~2,HEAD", build, "--verbose", cwd=repository.root)
    assert "https://me:***@127.0.0.1" in checked.stdout
    found = benchfw("bisect", "HEAD~2", "HEAD", *FLAGS, build, "--output=json", cwd=repository.root)
    assert "https://me:***@127.0.0.1 ***" in json.dumps(found.rows)
    assert "hunter2" not in checked.stdout + checked.stderr + found.stdout + found.stderr
