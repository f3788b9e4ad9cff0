"""The script in a bug report. It needs NumPy and the frameworks, and nothing else."""

import os
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.resources import files

from benchfw._bug_report.privacy import anonymous
from benchfw._core import credentials
from benchfw._protocol import Reproduction
from benchfw._results.records import Record

_WIDTH = 90


@dataclass(frozen=True)
class Entry:
    """One case of a script."""

    record: Record
    label: str
    framework: str
    #: All that its worker's environment has beyond the user's.
    env: dict[str, str]
    code: Reproduction


def _case(entry: Entry, maker: str) -> str:
    case, code = entry.record.case, entry.code
    constants = "".join(f", {name}={value}" for name, value in code.constants.items())
    lines = [f"framework={entry.framework!r}, threads={entry.record.threads},"]
    for key, part in {"make": f"partial({maker}{constants})", **code.engine}.items():
        if len(lines[-1] + key + part) < _WIDTH:
            lines[-1] += f" {key}={part},"
        else:
            lines.append(f"{key}={part},")
    secret = credentials.held(case.env)
    if env := {key: anonymous(value) for key, value in entry.env.items() if key not in secret}:
        lines.append(f"env={env!r},")
    if secret:
        lines.append(f"credentials={list(secret)!r},  # Taken from your environment.")
    if case.python:
        found = entry.record.environment
        versions = ", ".join(f"{n} {found[n]}" for n in ("python", entry.framework) if n in found)
        lines.append(f"python={anonymous(case.python)!r},  # Put one here that has {versions}.")
    lines.append("feeds=lambda: [" + ",\n               ".join(code.feeds) + "]),")
    return f"    {anonymous(entry.label)!r}: dict(\n" + textwrap.indent("\n".join(lines), " " * 8)


def _part(name: str, cases: str) -> str:
    """A part of the template, without the lines that these cases have no use for."""
    template = files("benchfw._bug_report").joinpath("script.txt").read_text("utf-8")
    lines = []
    for line in template.partition(f"\n--- {name}\n")[2].partition("\n--- ")[0].splitlines():
        code, _, tags = line.partition("  #?")
        if not tags or any(tag in cases for tag in tags.split()):
            lines.append(code)
    return "\n".join(lines)


def script(entries: Sequence[Entry], arrays: str) -> str:
    """`arrays` is the name of the file, beside the script, that holds the given inputs."""
    makers: dict[tuple[str, str], str] = {}
    cases = []
    for entry in entries:
        key = (", ".join(entry.code.constants), entry.code.body)
        cases.append(_case(entry, makers.setdefault(key, f"make_{len(makers) + 1}")))
    table = "\n".join(["CASES = {", *cases, "}"])
    parts = [_part("head", table).replace("ARRAYS", repr(arrays))]
    for (parameters, body), name in makers.items():
        parts.append(f"def {name}({parameters}):\n{textwrap.indent(body, '    ')}")
    parts += dict.fromkeys(text for entry in entries for text in entry.code.definitions)
    imports = ["CASE = CASES.get(sys.argv[-1], {})  # A process imports only its own framework."]
    for name in dict.fromkeys(entry.framework for entry in entries):
        if own := {line for e in entries if e.framework == name for line in e.code.imports}:
            imports += [
                f"if CASE.get('framework') == {name!r}:",
                *(f"    {x}" for x in sorted(own)),
            ]
    parts += [f"ROUNDS = 3\n{table}", "\n".join(imports), _part("main", table)]
    return without_credentials("\n\n".join(parts), [entry.record for entry in entries])


def without_credentials(code: str, records: Sequence[Record]) -> str:
    """The user's code may keep one in a constant, which is copied with its value."""
    given = (pair for r in records for pair in credentials.revealed(r.case.env).items())
    for name, value in [*given, *os.environ.items()]:
        if credentials.is_credential(name, value):
            code = code.replace(repr(value), f"os.environ[{name!r}]")
    return credentials.hidden(code)
