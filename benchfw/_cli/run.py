"""Check and time benchmarks of tensor operations.

benchfw --engine=pt --mode=both normalization
benchfw --engine=pt,jax layernorm --set N=1,8
benchfw --load my_bench.py
"""

import argparse

from benchfw._cli import arguments
from benchfw._core.version import VERSION


def configure(parser: argparse.ArgumentParser) -> None:
    arguments.add_names(parser)
    parser.add_argument("--version", action="version", version=f"benchfw {VERSION}")
    arguments.add_flags(parser, tensorexpr=True)


def main(args: argparse.Namespace) -> int:
    from benchfw._cli.execute import execute
    from benchfw._run.driver import Driver

    return execute(arguments.flags_of(args), Driver)
