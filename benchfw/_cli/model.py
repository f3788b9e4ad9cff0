"""Find the ops that make a PyTorch, Keras or ONNX model slow, and what would help each of them.

benchfw model net.py
benchfw model hf:distilbert/distilgpt2 --set batch=4
benchfw model hf:distilbert/distilgpt2 --decode 128,512
benchfw model net.py --optimizer=adamw
benchfw model net.py --mode=both --engine=pt,pt-compile,jax

The file has a class Model, get_inputs() and get_init_inputs(), or registers a benchmark.
"""

import argparse
from functools import partial

from benchfw._cli import arguments
from benchfw._core.console import notice
from benchfw._core.errors import UsageError


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s FILE.py | FILE.keras | FILE.onnx | hf:NAME | NAME [flags]"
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
    parser.add_argument("--ops", metavar="on|off", help="off times the whole pass alone")
    parser.add_argument(
        "--decode",
        metavar="COUNTS",
        help="a language model's prefill of that many tokens, and its next token",
    )
    parser.add_argument("--optimizer", metavar="sgd|adamw", help="time a whole training step")
    parser.add_argument(
        "--sample", metavar="FILE", help="real inputs: lines of text, a picture or a WAV file"
    )
    arguments.add_flags(parser)


def main(args: argparse.Namespace) -> int:
    from benchfw._cli.execute import execute
    from benchfw._run.driver import Driver
    from benchfw._run.model import ModelDriver

    flags = arguments.flags_of(args)
    if args.model is not None:
        patterns = arguments.patterns_of(args)
        named = [args.model, args.sample, *(pattern.source for pattern in patterns)]
        return execute(flags, partial(ModelDriver.named, args.model, patterns), named=named)
    if not args.load:
        raise UsageError("which model? Give FILE.py, hf:NAME or a benchmark's name")
    # The first release has no such verb, and there the word is a name in the loaded file.
    notice(f"running what is named 'model'; for a model's ops, say: benchfw model {args.load[0]}")
    return execute({**flags, "names": ["model"]}, Driver)
