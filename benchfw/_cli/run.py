"""Check and time benchmarks of tensor operations.

benchfw --engine=pt --mode=both normalization
benchfw --engine=pt,jax layernorm --set N=1,8
benchfw --load my_bench.py
"""

import argparse

from benchfw._cli import arguments
from benchfw._cli.console import notice
from benchfw._core.version import VERSION
from benchfw._plan.request import find_python
from benchfw._run.discovery import open_catalogue, read_source


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [NAME ...] [flags]"
    parser.add_argument(
        "names", nargs="*", metavar="NAME", help="a family, a benchmark, part of a name or a glob"
    )
    parser.add_argument(
        "--load", action="append", default=[], metavar="FILE", help="add a file's benchmarks"
    )
    parser.add_argument("--version", action="version", version=f"benchfw {VERSION}")
    arguments.add_axes(parser)
    arguments.add_measuring(parser)
    arguments.add_tensorexpr(parser)


def main(args: argparse.Namespace) -> int:
    from benchfw._cli.execute import execute

    request = arguments.with_tensorexpr(arguments.request_from(args, args.names), args)
    settings = arguments.settings_from(args)
    sources = [read_source(path) for path in args.load]
    # A file is read where its imports exist.
    python = find_python(request.pythons[0]) if request.pythons else None
    catalogue = open_catalogue(sources, notice, settings.timeout, settings.verbose, python)
    if request.fuser and not {"pt-script", "all"} & set(request.engines):
        flags = ", ".join(f"--{flag}" for flag in request.fuser)
        notice(f"{flags}: no effect without TorchScript; add --jit-mode=trace")
    return execute(catalogue, request, settings, args)
