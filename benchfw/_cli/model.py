"""Find the ops that make a PyTorch model slow, and what would help each of them.

benchfw model net.py
benchfw model hf:distilbert/distilgpt2 --set batch=4
benchfw model net.py --mode=both --engine=pt,pt-compile,jax

The file has a class Model, get_inputs() and get_init_inputs(), or registers a benchmark.
"""

import argparse
from functools import partial

from benchfw._cli import arguments
from benchfw._core.console import notice
from benchfw._core.errors import UsageError


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s FILE.py | hf:NAME | NAME [flags]"
    parser.add_argument(
        "model", nargs="?", metavar="MODEL", help="a file, hf:NAME, hf:FOLDER or a benchmark's name"
    )
    arguments.add_load(parser)
    arguments.add_input(parser)
    parser.add_argument(
        "--op",
        action="append",
        default=[],
        metavar="NAMES",
        help="run these rows alone, as ordinary cases: linear_3fa2, linear, or a glob",
    )
    parser.add_argument("--write-ops", metavar="DIR", help="write a benchmark file for each op")
    arguments.add_flags(parser, tensorexpr=False)


def main(args: argparse.Namespace) -> int:
    from benchfw._cli.execute import execute
    from benchfw._run.driver import Driver
    from benchfw._run.model import ModelDriver

    flags = arguments.flags_of(args)
    if args.model is not None:
        patterns = arguments.patterns_of(args)
        named = [args.model, *(pattern.source for pattern in patterns)]
        return execute(flags, partial(ModelDriver.named, args.model, patterns), named=named)
    if not args.load:
        raise UsageError("which model? Give FILE.py, hf:NAME or a benchmark's name")
    # The first release has no such verb, and there the word is a name in the loaded file.
    notice(f"running what is named 'model'; for a model's ops, say: benchfw model {args.load[0]}")
    return execute({**flags, "names": ["model"]}, Driver)
