"""Show the benchmarks by family, with their parameters and default configs."""

import argparse
import json
import textwrap
from collections.abc import Sequence

from benchfw._cli.exit_status import Exit
from benchfw._core.case import spell
from benchfw._core.console import emit, notice
from benchfw._core.errors import unknown
from benchfw._protocol import BenchmarkInfo
from benchfw._run.discovery import open_catalogue, read_source

#: Without names, this many configs are shown.
_FEW = 4


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("names", nargs="*", metavar="NAME", help="show these, with every config")
    parser.add_argument(
        "--load", action="append", default=[], metavar="FILE", help="show a file's benchmarks"
    )
    parser.add_argument("--output", choices=("table", "json"), default="table")


def _wrapped(text: str, first: str, rest: str) -> str:
    return textwrap.fill(
        text, 100, initial_indent=first, subsequent_indent=rest, break_on_hyphens=False
    )


def _family(members: Sequence[BenchmarkInfo], most: int | None) -> str:
    first = members[0]
    lines = [_wrapped(f"{first.family}: {first.summary}".rstrip(": "), "", "    ")]
    alike: dict[tuple[object, ...], list[BenchmarkInfo]] = {}
    for info in members:
        alike.setdefault((info.parameters, info.defaults, info.configs), []).append(info)
    for infos in alike.values():
        info = infos[0]
        lines.append(_wrapped(", ".join(member.name for member in infos), "  ", "  "))
        if info.parameters:
            names = list(info.parameters)
            for back, default in enumerate(reversed(info.defaults), 1):
                names[-back] += f"={spell(default)}"
            configs = [",".join(map(spell, config)) for config in info.configs]
            more = len(configs) - len(configs[:most])
            shown = "  ".join(configs[:most]) + (f"  and {more} more" if more else "")
            lines.append(_wrapped(f"{','.join(names)}: {shown}", "    ", "      "))
    return "\n".join(lines)


def main(args: argparse.Namespace) -> int:
    catalogue = open_catalogue([read_source(path) for path in args.load], notice)
    catalogue.require_loadable()
    chosen = (
        {}
        if args.names
        else {n: catalogue.benchmarks[n] for n in catalogue.loaded or catalogue.benchmarks}
    )
    for name in args.names:
        if not (found := catalogue.matching(name)):
            raise unknown("benchmark", name, catalogue.names())
        chosen |= {info.name: info for info in found}
    if args.output == "json":
        for info in chosen.values():
            row = {"benchmark": info.name, "family": info.family, "parameters": info.parameters}
            emit(json.dumps(row | {"configs": info.configs}))
        return Exit.OK
    families: dict[str, list[BenchmarkInfo]] = {}
    for info in chosen.values():
        families.setdefault(info.family, []).append(info)
    emit(
        "\n\n".join(_family(members, None if args.names else _FEW) for members in families.values())
    )
    if not args.names:
        emit("\n" + _wrapped(f"engines: {', '.join(catalogue.engines)}", "", "  "))
    return Exit.OK
