"""The manual's commands run, and its links lead somewhere."""

import re

import pytest
from command import benchfw
from recipes import DOCS, commands, write_files

import benchfw as package
from benchfw._cli.main import VERBS
from benchfw._core.ops import Ops
from benchfw._results.flags import FLAGS

PAGES = [DOCS.parent / "README.md", *sorted(DOCS.glob("*.md"))]
#: These need a cluster, an installed plug-in or smaller sizes, and have tests of their own.
ELSEWHERE = {"cluster.md", "plugins.md", "recipes.md"}


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if page.name not in ELSEWHERE and commands(page.read_text("utf-8"))],
    ids=lambda page: page.name,
)
def test_commands_run(page, tmp_path):
    text = page.read_text("utf-8")
    write_files(text, tmp_path)
    for arguments in commands(text):
        measures = arguments[0] == "expr" or arguments[0] not in VERBS
        done = benchfw(*arguments, *["--budget=0"] * measures, cwd=tmp_path)
        assert done.status == 0, (arguments, done.stdout, done.stderr)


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


def test_every_op_flag_and_public_name_is_documented():
    def missing(names, *pages):
        text = "".join((DOCS / page).read_text("utf-8") for page in pages)
        return [name for name in names if not re.search(rf"[`.]{name}\b", text)]

    ops = [name for name in vars(Ops) if not name.startswith("_")]
    assert missing(ops, "writing-benchmarks.md") == []
    assert missing(FLAGS, "checks.md") == []
    assert missing(package.__all__, "python-api.md") == []
