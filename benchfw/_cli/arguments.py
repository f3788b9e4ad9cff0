"""The flags of the verbs that measure."""

import argparse
from typing import Any

from benchfw._core import parsing
from benchfw._core.case import AXES
from benchfw._plan.flags import FUSER_SWITCHES, FUSER_VALUES, JIT_MODES
from benchfw._plan.request import DEFAULT_TIMEOUT

OUTPUTS = ("table", "markdown", "csv", "json", "stdout")


def add_axes(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("axes", "Give several values, and the run is their product.")
    for flag, metavar, text in [
        *((name, axis.metavar, axis.help) for name, axis in AXES.items()),
        ("set", "NAME=VALUES", "a parameter's values: N=1,8,64 or W=256:16384:pow2"),
        ("config", "VALUES", "one whole config, such as 8,32,64,64; repeatable"),
        ("opt", "KEY=VALUES", "an engine option, such as grappler=on,off"),
        ("env", "VAR=VALUES", "a variable that is set before the framework is imported"),
    ]:
        group.add_argument(f"--{flag}", action="append", default=[], metavar=metavar, help=text)


def add_measuring(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("measuring and comparing").add_argument
    add("--baseline", metavar="AXIS=VALUE", help="compare along this axis, against this value")
    add(
        "--least-effect",
        default="3%",
        metavar="PERCENT",
        help="the least difference that is called one (3%%)",
    )
    add(
        "--fail-above",
        metavar="PERCENT",
        help="exit 3 if a case is slower than its baseline by more",
    )
    add(
        "--different-values",
        action="store_true",
        help="compare functions or expressions that do not compute the same",
    )
    add(
        "--budget",
        type=float,
        metavar="SECONDS",
        help="for each case's replicates; 0 runs just one",
    )
    add(
        "--timeout",
        type=float,
        default=DEFAULT_TIMEOUT,
        metavar="SECONDS",
        help="for each case (%(default)g)",
    )
    add("--seed", type=int, default=0, help="of the inputs (0)")
    add("--cluster", metavar="ADDRESS", help="spread the run over a Dask cluster")
    add("--dry-run", action="store_true", help="print the cases and run nothing")

    add = parser.add_argument_group("results").add_argument
    add("--output", choices=OUTPUTS, default="table")
    add("--save", metavar="FILE", help="store the run, case by case")
    add("--resume", action="store_true", help="run only what the --save file lacks")
    add("--overwrite", action="store_true", help="let --save replace an earlier run")
    add("--label", help="a name for the saved run")
    add(
        "--bug-report",
        metavar="FILE",
        help="write Markdown for a tracker, with a script that needs no benchfw",
    )

    add = parser.add_argument_group("diagnosis").add_argument
    add("--print-ir", action="store_true", help="show the engine's graph")
    add("--print-kernel", action="store_true", help="show the engine's generated code")
    add("--profile", metavar="DIR", help="write a trace of each case, and show its slowest ops")
    add("--verbose", action="store_true", help="show what frameworks and benchmarks print")


def add_tensorexpr(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("tensorexpr's flags").add_argument
    add("--input-iter", metavar="RANGES", help="START:STOP:STEP for each config value")
    add(
        "--jit-mode",
        choices=JIT_MODES,
        default="none",
        help="trace turns pt into pt-script",
    )
    add("--no-dynamic-shape", action="store_true", help="dynamic benchmarks use one shape")
    for flag in FUSER_SWITCHES:
        add(f"--{flag}", action="store_const", const="on", help="a TorchScript fuser switch")
    for flag in FUSER_VALUES:
        kind = int if "pointwise" in flag else str
        add(f"--{flag}", type=kind, metavar="VALUE", help="a TorchScript fuser setting")


def flags_of(args: argparse.Namespace) -> dict[str, Any]:
    """The flags in the forms that `benchfw.run` takes."""
    env = parsing.parse_assignments(args.env, "--env")
    return vars(args) | {
        "set": parsing.parse_assignments(args.set, "--set"),
        "opt": parsing.parse_assignments(args.opt, "--opt"),
        "env": {key: text.split(",") for key, text in env.items()},
        "config": [parsing.parse_config(text) for text in args.config] or None,
    }
