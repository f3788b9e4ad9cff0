"""The script in a bug report. It needs NumPy and the frameworks, and nothing else."""

import re
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.resources import files

from benchfw._bug_report.privacy import anonymous
from benchfw._protocol import Reproduction
from benchfw._results.records import Record

_ENGINES = ("pt", "pt-script", "pt-compile", "tf", "tf-async", "tf-graph", "tf-xla", "jax", "numpy")
_OPTIONS = {
    ("dynamic", "auto"): "",
    ("dynamic", "on"): "dynamic=True",
    ("dynamic", "off"): "dynamic=False",
    ("grappler", "on"): "",
    ("grappler", "off"): "grappler=False",
    # Layers are never in a script, so their Keras makes no difference.
    ("keras", "2"): "",
    ("keras", "3"): "",
}


@dataclass(frozen=True)
class Entry:
    record: Record
    label: str
    framework: str
    #: All that its worker's environment has beyond the user's.
    env: dict[str, str]
    code: Reproduction


def obstacle(record: Record) -> str | None:
    """Why a script could not do what was done for this case."""
    case = record.case
    if case.engine not in _ENGINES:
        return f"the {case.engine} engine is not one of benchfw's own"
    if case.device != "cpu":
        return "scripts are written for the CPU only"
    if case.cache != "warm":
        return "scripts do not flush the caches"
    unknown = [key for key, value in case.options if (key, value) not in _OPTIONS]
    return f"scripts do not set {unknown[0]}" if unknown else None


def _case(entry: Entry, maker: str) -> str:
    case, code = entry.record.case, entry.code
    constants = "".join(f", {name}={value}" for name, value in code.constants.items())
    settings = [f"on=on_{entry.framework}", f"engine={case.engine!r}"]
    settings += [f"threads={entry.record.threads}", *(_OPTIONS[pair] for pair in case.options)]
    backward = any(re.search(r", True\)", feed) for feed in code.feeds)
    settings += ["backward=True" * backward, f"make=partial({maker}{constants})"]
    lines = [", ".join(filter(None, settings)) + ","]
    if entry.env:
        lines.append(f"env={ {key: anonymous(value) for key, value in entry.env.items()}!r},")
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
    for framework in dict.fromkeys(entry.framework for entry in entries):
        own = "\n".join(c for c, e in zip(cases, entries, strict=True) if e.framework == framework)
        parts.append(_part(framework, own))
    return "\n\n".join([*parts, f"ROUNDS = 3\n{table}", _part("main", table)])
