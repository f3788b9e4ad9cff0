"""The files and commands in the sections of a page under docs/."""

import re
import shlex
from pathlib import Path

DOCS = Path(__file__).parent.parent / "docs"


def blocks(text, language):
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


def commands(text):
    """The arguments of each `benchfw` command."""
    lines = [line for b in blocks(text, "sh") for line in b.replace("\\\n", " ").splitlines()]
    return [shlex.split(line)[1:] for line in lines if line.startswith("benchfw ")]


def write_files(text, folder):
    """Write each Python block that starts with its file's name."""
    for block in blocks(text, "python"):
        if named := re.match(r"# (\w+\.py)\n", block):
            (folder / named[1]).write_text(block[named.end() :])


def recipe(number):
    page = (DOCS / "recipes.md").read_text()
    return re.search(rf"^## {number}\. .*?(?=^## |\Z)", page, re.MULTILINE | re.DOTALL)[0]
