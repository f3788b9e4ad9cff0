"""Time and compare expressions. The first is the baseline.

benchfw expr 'x.sum(-1)' 'x[:,0] + x[:,1]' --input x=1048576,2
benchfw expr 'ops.softmax(x)' --input x=128,W --set W=256:4096:pow2 --engine=pt,jax
benchfw expr 'F.conv2d(x, w)' --input x=1,64,56,56:channels_last --input w=weights.npy

An expression sees its inputs, the names of --set, the portable `ops`, and torch, F, tf, jax, jnp,
np, math and any installed module, such as scipy. It is code, and runs with your rights.
"""

import argparse

from benchfw._cli import arguments
from benchfw._core.errors import UsageError
from benchfw._plan.flags import Flags


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s EXPR [EXPR ...] --input NAME=SHAPE [flags]"
    parser.add_argument("expressions", nargs="*", metavar="EXPR", help="a Python expression")
    arguments.add_input(parser)
    arguments.add_flags(parser)


def main(args: argparse.Namespace) -> int:
    from benchfw._cli.execute import execute
    from benchfw._plan.callers_code import add_rivals
    from benchfw._run.driver import Driver

    if not args.expressions:
        raise UsageError("give an expression, as in: benchfw expr 'x * 2' --input x=1024,1024")
    patterns, targets = arguments.patterns_of(args), [(None, text) for text in args.expressions]

    def make(flags: Flags) -> Driver:
        driver = Driver(flags)
        driver.request = add_rivals(driver.catalogue, driver.request, targets, patterns)
        return driver

    flags = arguments.flags_of(args) | {"mode": args.mode or "fwd"}
    return execute(flags, make, named=[pattern.source for pattern in patterns])
