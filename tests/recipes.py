"""The files and commands in the sections of a page under docs/."""

import re
import shlex
from pathlib import Path

DOCS = Path(__file__).parent.parent / "docs"


def blocks(text, language):
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


def shown_commands(text):
    """The arguments of each `benchfw` command, and the `console` block that shows it, or ""."""
    for language, block in re.findall(r"^```(sh|console)\n(.*?)^```", text, re.M | re.S):
        start = "$ benchfw " if language == "console" else "benchfw "
        for line in block.replace("\\\n", " ").splitlines():
            if line.startswith(start):
                arguments = shlex.split(line.removeprefix(start), comments=True)
                yield arguments, block if language == "console" else ""


def commands(text):
    """The arguments of each `benchfw` command in an `sh` block."""
    return [arguments for arguments, console in shown_commands(text) if not console]


def write_files(text, folder):
    """Write each Python block that starts with its file's name."""
    for block in blocks(text, "python"):
        if named := re.match(r"# (\w+\.py)\n", block):
            (folder / named[1]).write_text(block[named.end() :])


def recipe(number):
    page = (DOCS / "recipes.md").read_text()
    return re.search(rf"^## {number}\. .*?(?=^## |\Z)", page, re.MULTILINE | re.DOTALL)[0]
