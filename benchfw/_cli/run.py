"""Check and time benchmarks of tensor operations.

benchfw --engine=pt --mode=both normalization
benchfw --engine=pt,jax layernorm --set N=1,8
benchfw --load my_bench.py
"""

import argparse

from benchfw._cli import arguments
from benchfw._core.version import VERSION


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [NAME ...] [flags]"
    parser.add_argument(
        "names", nargs="*", metavar="NAME", help="a family, a benchmark, part of a name or a glob"
    )
    parser.add_argument(
        "--load", action="append", default=[], metavar="FILE", help="add a file's benchmarks"
    )
    parser.add_argument("--version", action="version", version=f"benchfw {VERSION}")
    arguments.add_flags(parser, tensorexpr=True)


def main(args: argparse.Namespace) -> int:
    from benchfw._cli.execute import execute
    from benchfw._run.driver import Driver

    return execute(Driver(arguments.flags_of(args)))
