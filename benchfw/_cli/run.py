"""Check and time benchmarks of tensor operations.

benchfw --engine=pt --mode=both normalization   time built-in benchmarks
benchfw --load my_bench.py --engine=pt,jax      compare engines on your own
benchfw model net.py                            find a model's slow ops
"""

import argparse

from benchfw._cli import arguments
from benchfw._cli.main import VERBS
from benchfw._core.version import VERSION


def configure(parser: argparse.ArgumentParser) -> None:
    arguments.add_names(parser)
    parser.add_argument("--version", action="version", version=f"benchfw {VERSION}")
    arguments.add_flags(parser)
    verbs = "\n".join(f"{name:9}{purpose}" for name, purpose in VERBS.items())
    parser.add_argument_group("other verbs (benchfw VERB --help)", verbs)
    arguments.add_tensorexpr_flags(parser)


def main(args: argparse.Namespace) -> int:
    from benchfw._cli.execute import execute
    from benchfw._run.driver import Driver

    return execute(arguments.flags_of(args), Driver)
