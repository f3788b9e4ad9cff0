"""The manual's commands run, and its links lead somewhere."""

import argparse
import importlib
import re
from pathlib import Path

import pytest
from command import benchfw
from recipes import DOCS, shown_commands, write_files

import benchfw as package
from benchfw._cli.main import VERBS
from benchfw._core.ops import Ops
from benchfw._results.flags import FLAGS
from benchfw._results.store import read_run

PAGES = [DOCS.parent / "README.md", *sorted(DOCS.glob("*.md"))]
#: These need a cluster, a repository or smaller sizes, and have tests of their own.
ELSEWHERE = {"cluster.md", "kernel-recipe.md", "recipes.md", "revisions.md", "watching.md"}
#: A page whose commands name another engine takes up to a minute, and runs with --full.
QUICK_ENGINES = {"pt", "pt-script", "numpy"}
#: So do these, whose commands measure many cases.
MANY_CASES = {"comparing-runs.md", "gpus.md", "tuning.md", "why.md"}
#: These rows of a model have a time in the pass, and nothing that could run alone.
ONLY_IN_THE_PASS = ("other_code_", "adamw_")


def value_of(flag, arguments):
    words = [word for argument in arguments for word in argument.split("=", 1)]
    return words[words.index(flag) + 1] if flag in words else None


def measures(arguments):
    verb = arguments[0] if arguments[0] in VERBS else None
    return verb in (None, "expr", "model") and "--dry-run" not in arguments


def downloads(arguments):
    return any(argument.startswith("hf:") for argument in arguments)


def is_slow(page):
    if page.name in MANY_CASES:
        return True
    shown = [arguments for arguments, _ in shown_commands(page.read_text("utf-8"))]
    named = (set((value_of("--engine", each) or "pt").split(",")) for each in shown)
    return any(engines - QUICK_ENGINES for engines in named) or any(map(downloads, shown))


def lay_out(text):
    """Puts the files that a page's commands need into the working directory."""
    Path("examples").symlink_to(DOCS.parent / "examples")
    write_files(text, Path())


def is_left_out(record):
    if record.status != "skipped":
        return False
    return record.minor or record.is_candidate or record.case.benchmark.startswith(ONLY_IN_THE_PASS)


def problems(text):
    """Runs a page's commands in the working directory.

    Every case must be ok, unless it is left out by design or the page shows it with its status.
    """
    lay_out(text)
    for arguments, shown in shown_commands(text):
        if value_of("--cluster", arguments):
            continue
        saved, more = None, []
        if measures(arguments):
            more = ["--budget=0"]
            if not (saved := value_of("--save", arguments)):
                more += ["--save", saved := "docs-test.jsonl", "--overwrite"]
        done = benchfw(*arguments, *more)
        if done.status != 0:
            yield f"{arguments} exits with {done.status}: {done.stdout}{done.stderr}"
        elif saved:
            for record in read_run(saved).records:
                if record.status != "ok" and record.status not in shown and not is_left_out(record):
                    yield f"{arguments} has {record.case.desc} {record.status}: {record.reason}"


RUNNABLE = [
    p for p in PAGES if p.name not in ELSEWHERE and any(shown_commands(p.read_text("utf-8")))
]


@pytest.mark.parametrize("page", list(filter(is_slow, RUNNABLE)), ids=lambda page: page.name)
def test_slow_commands_select_cases(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    lay_out(text := page.read_text("utf-8"))
    for arguments, _ in shown_commands(text):
        if measures(arguments) and not (value_of("--cluster", arguments) or downloads(arguments)):
            done = benchfw(*arguments, "--dry-run")
            assert done.status == 0 and done.stdout, (arguments, done.stderr)


@pytest.mark.parametrize(
    "page",
    [pytest.param(p, id=p.name, marks=[pytest.mark.full] * is_slow(p)) for p in RUNNABLE],
)
def test_commands_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert list(problems(page.read_text("utf-8"))) == []


@pytest.mark.parametrize(
    ("page", "problem"),
    [
        ("```sh\nbenchfw {case}\n```", "skipped: NumPy has no gradients"),
        ("```console\n$ benchfw {case} --save=run.jsonl\n```", "skipped: NumPy has no gradients"),
        ("```console\n$ benchfw {case} --engnie=pt\n```", "exits with 2"),
        ("```console\n$ benchfw {case}\nswish  both  skipped\n```", None),
    ],
)
def test_a_planted_page_is_caught(tmp_path, monkeypatch, page, problem):
    monkeypatch.chdir(tmp_path)
    found = list(problems(page.format(case="swish --config=2,2 --engine=numpy")))
    assert [problem in each for each in found] == ([True] if problem else [])


def anchors(page):
    headings = re.findall(r"^#+ (.+)$", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), (path, anchor)


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text("utf-8")
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []


def flags_of(verb):
    parser = argparse.ArgumentParser()
    importlib.import_module(f"benchfw._cli.{verb}").configure(parser)
    return {flag for flag in parser._option_string_actions if flag.startswith("--")}


def test_the_manual_names_every_flag():
    text = "".join(page.read_text("utf-8") for page in PAGES)
    flags = set().union(*map(flags_of, ["run", *VERBS]))
    assert flags - set(re.findall(r"--[a-z][a-z-]*", text)) == set()


def test_figures_name_scripts_that_exist():
    named = set(re.findall(r"scripts/\w+\.py", (DOCS / "figures.md").read_text("utf-8")))
    assert named and [name for name in named if not (DOCS.parent / name).exists()] == []


def test_the_architecture_page_shows_the_real_tree():
    text, root = (DOCS / "architecture.md").read_text("utf-8"), Path(package.__file__).parent
    packages = {file.parent.name for file in root.glob("*/__init__.py")}
    assert set(re.findall(r"^  (\w+)/ ", text, re.MULTILINE)) == packages
    named = re.findall(r"`(_\w+/[\w/.]*)`", text)
    assert named and [path for path in named if not (root / path).exists()] == []


def test_every_op_flag_and_public_name_is_documented():
    def missing(names, *pages):
        text = "".join((DOCS / page).read_text("utf-8") for page in pages)
        return [name for name in names if not re.search(rf"[`.]{name}\b", text)]

    ops = [name for name in vars(Ops) if not name.startswith("_")]
    assert missing(ops, "writing-benchmarks.md") == []
    assert missing(FLAGS, "checks.md") == []
    assert missing(package.__all__, "python-api.md") == []
