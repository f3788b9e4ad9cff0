"""The flags of the verbs that measure, and their translation into a request and settings."""

import argparse
import itertools
import math
from dataclasses import replace
from typing import Any

from benchfw._core import parsing
from benchfw._core.errors import UsageError
from benchfw._plan.request import DEFAULT_TIMEOUT, Request, Settings

OUTPUTS = ("table", "markdown", "csv", "json", "stdout")

_FUSER_SWITCHES = ("cpu-fusion", "cat-wo-conditionals")
_FUSER_VALUES = (
    "cuda-fuser",
    "cuda-pointwise-loop-levels",
    "cuda-pointwise-block-count",
    "cuda-pointwise-block-size",
)


def add_axes(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("axes", "Give several values, and the run is their product.")
    for flag, metavar, text in [
        ("engine", "NAMES", "pt (default), pt-script, pt-compile, tf, tf-async, tf-graph, tf-xla, "
                            "jax, numpy, or all; the first is the baseline"),
        ("mode", "MODES", "fwd, both (forward and gradients)"),
        ("dtype", "DTYPES", "float32, float64, float16, bfloat16"),
        ("device", "DEVICES", "cpu (default), cpuN for N threads, cuda, cuda:N, gpu"),
        ("threads", "COUNTS", "default: the physical cores"),
        ("set", "NAME=VALUES", "a parameter's values: N=1,8,64 or W=256:16384:pow2"),
        ("config", "VALUES", "one whole config, such as 8,32,64,64; repeatable"),
        ("allocator", "KINDS", "system (default), hugepages, reuse (no page faults)"),
        ("cache", "STATES", "warm (default), cold"),
        ("opt", "KEY=VALUES", "an engine option, such as grappler=on,off"),
        ("env", "VAR=VALUES", "a variable that is set before the framework is imported"),
        ("python", "PATHS", "other interpreters; they need no benchfw"),
    ]:  # fmt: skip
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
        choices=("trace", "none"),
        default="none",
        help="trace turns pt into pt-script",
    )
    add("--no-dynamic-shape", action="store_true", help="dynamic benchmarks use one shape")
    for flag in _FUSER_SWITCHES:
        add(f"--{flag}", action="store_const", const="on", help="a TorchScript fuser switch")
    for flag in _FUSER_VALUES:
        kind = int if "pointwise" in flag else str
        add(f"--{flag}", type=kind, metavar="VALUE", help="a TorchScript fuser setting")


def _listed(texts: list[str]) -> list[str]:
    return [item for text in texts for item in parsing.split(text)]


def _baseline(text: str | None) -> tuple[str, str] | None:
    return (
        None
        if text is None
        else next(iter(parsing.parse_assignments([text], "--baseline").items()))
    )


def request_from(args: argparse.Namespace, names: list[str]) -> Request:
    sets = parsing.parse_assignments(args.set, "--set")
    options = parsing.parse_assignments(args.opt, "--opt")
    env = parsing.parse_assignments(args.env, "--env")
    return Request(
        names=names,
        engines=_listed(args.engine),
        modes=_listed(args.mode),
        dtypes=_listed(args.dtype),
        devices=_listed(args.device),
        threads=[count for text in args.threads for count in parsing.parse_values(text)],
        configs=[parsing.parse_config(text) for text in args.config],
        sets={name: parsing.parse_values(text) for name, text in sets.items()},
        allocators=_listed(args.allocator),
        caches=_listed(args.cache),
        options={key: parsing.split(text) for key, text in options.items()},
        env={key: text.split(",") for key, text in env.items()},
        pythons=_listed(args.python),
        baseline=_baseline(args.baseline),
        same_values=not args.different_values,
    )


def with_tensorexpr(request: Request, args: argparse.Namespace) -> Request:
    configs: list[Any] = list(request.configs)
    if args.input_iter:
        ranges = [parsing.parse_values(text) for text in parsing.split(args.input_iter)]
        parsing.check_count(math.prod(map(len, ranges)), "--input-iter")
        configs += itertools.product(*ranges)
    engines = request.engines
    if args.jit_mode == "trace":
        engines = ["pt-script" if name == "pt" else name for name in engines or ["pt"]]
    given = {flag: vars(args)[flag.replace("-", "_")] for flag in _FUSER_SWITCHES + _FUSER_VALUES}
    fuser = {flag: str(value) for flag, value in given.items() if value is not None}
    return replace(request, configs=configs, engines=engines, fuser=fuser)


def gate_from(args: argparse.Namespace) -> float | None:
    return (
        None if args.fail_above is None else parsing.parse_percent(args.fail_above, "--fail-above")
    )


def settings_from(args: argparse.Namespace) -> Settings:
    if (args.resume or args.overwrite) and not args.save:
        raise UsageError("--resume and --overwrite need --save FILE")
    if args.resume and args.overwrite:
        raise UsageError("give --resume or --overwrite, not both")
    least_effect = parsing.parse_percent(args.least_effect, "--least-effect")
    gate = gate_from(args)
    return Settings(
        seed=args.seed,
        budget=args.budget,
        # A gate below the least effect could never trip.
        least_effect=least_effect if gate is None else min(least_effect, gate),
        timeout=args.timeout,
        dynamic_shapes=not getattr(args, "no_dynamic_shape", False),
        verbose=args.verbose,
    )
