"""The flags of the verbs that measure."""

import argparse
from collections.abc import Iterator, Sequence
from typing import Any

from benchfw._core import arrays, parsing
from benchfw._core.case import AXES, FLAG_OF
from benchfw._core.errors import UsageError
from benchfw._plan.flags import FUSER_SWITCHES, FUSER_VALUES, JIT_MODES
from benchfw._plan.request import DEFAULT_TIMEOUT
from benchfw._reports.text import OUTPUTS
from benchfw._sources.inputs import Pattern, pattern

#: A flag, its value's name in the help (None for a switch), and its help.
_Flag = tuple[str, str | None, str]

_AXES: list[_Flag] = [
    *((FLAG_OF[name], axis.metavar, axis.help) for name, axis in AXES.items()),
    ("set", "NAME=VALUES", "a parameter's values: N=1,8,64 or W=256:16384:pow2"),
    ("config", "VALUES", "one whole config, such as 8,32,64,64; repeatable"),
    ("opt", "KEY=VALUES", "an engine option, such as grappler=on,off"),
    ("env", "VAR=VALUES", "a variable that is set before the framework is imported"),
]
_CHECKING: list[_Flag] = [
    ("build", "COMMAND", "run this before loading: in each revision of --git, or under --watch"),
    ("load-per-revision", None, "with --git, each revision runs its own copy of the --load files"),
    ("check", "SIZE", "check at the full size, at a small one, or not at all: full, small, off"),
    ("tolerance", "SHARE", "the error allowed to code that is approximate by design, as in 1e-2"),
    ("different-values", None, "compare functions or expressions that do not compute the same"),
    ("timeout", "SECONDS", "for each case (%(default)g)"),
    ("seed", "SEED", "of the inputs (0)"),
]
_WATCH: _Flag = ("watch", None, "stay running, and run again whenever the code is saved")
_MEASURING: list[_Flag] = [
    ("baseline", "AXIS=VALUE", "compare along this axis, against this value"),
    ("best", "NAMES", "race these parameters' values, and show the fastest that is right"),
    ("fastest", None, "race every engine, precision and option that applies"),
    ("min-snr", "DB", "the least signal over error that --fastest may choose (30)"),
    ("least-effect", "PERCENT", "the least difference that is called one (3%%)"),
    ("fail-above", "PERCENT", "exit 3 if a case is slower than its baseline by more"),
    ("budget", "SECONDS", "for each case's replicates; 0 runs just one"),
    ("cluster", "ADDRESS", "spread the run over a Dask cluster"),
    _WATCH,
    ("dry-run", None, "print the cases and run nothing"),
]
_RESULTS: list[_Flag] = [
    ("output", "FORM", "table (default), markdown for a pull request, csv, json, stdout"),
    ("save", "FILE", "store the run, case by case"),
    ("resume", None, "run only what the --save file lacks"),
    ("overwrite", None, "let --save, --script and --write-ops replace a file"),
    ("label", "LABEL", "a name for the saved run"),
    ("script", "FILE", "write the winner of --fastest as a script that needs no benchfw"),
    ("bug-report", "FILE", "write Markdown for a tracker, with a script that needs no benchfw"),
]
_DIAGNOSIS: list[_Flag] = [
    ("why", None, "find what holds each case back, and measure remedies"),
    ("print-ir", None, "show the engine's graph"),
    ("print-kernel", None, "show the engine's generated code"),
    ("profile", "DIR", "write a trace of each case, and show its slowest ops"),
    ("verbose", None, "show what frameworks and benchmarks print"),
]
_TENSOREXPR: list[_Flag] = [
    ("input-iter", "RANGES", "START:STOP:STEP for each config value"),
    ("jit-mode", "MODE", "%(choices)s; trace turns pt into pt-script"),
    ("no-dynamic-shape", None, "dynamic benchmarks use one shape"),
    *((flag, None, "a TorchScript fuser switch") for flag in FUSER_SWITCHES),
    *((flag, "VALUE", "a TorchScript fuser setting") for flag in FUSER_VALUES),
]
#: For the flags that are more than a switch or optional text.
_DETAILS: dict[str, dict[str, Any]] = {
    "least-effect": {"default": "3%"},
    "tolerance": {"type": float},
    "budget": {"type": float},
    "min-snr": {"type": float},
    "timeout": {"type": float, "default": DEFAULT_TIMEOUT},
    "seed": {"type": int, "default": 0},
    "output": {"choices": OUTPUTS, "default": "table"},
    "jit-mode": {"choices": JIT_MODES, "default": "none"},
    **{flag: {"action": "append", "default": []} for flag, _, _ in _AXES},
    **{flag: {"type": int} for flag in FUSER_VALUES if "pointwise" in flag},
}


_COMMON = ("engine", "mode", "dtype", "device", "set", "output", "save")
_AXES_TITLE = "more axes (as with --engine, several values give a case for each)"


def add_names(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [NAME ...] [flags]"
    parser.add_argument(
        "names", nargs="*", metavar="NAME", help="a family, a benchmark, part of a name or a glob"
    )
    add_load(parser)


def add_load(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--load", action="append", default=[], metavar="FILE", help="add a file's benchmarks"
    )


def add_input(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--input",
        action="append",
        default=[],
        metavar="NAME=SHAPE",
        help="SHAPE[:DTYPE][:DISTRIBUTION][:LAYOUT], such as x=8,N:float16:rand, or an .npy or "
        ".npz file; a bare FILE.npz gives all of its arrays; repeatable",
    )


def add_flags(parser: argparse.ArgumentParser) -> None:
    groups = {
        _AXES_TITLE: _AXES,
        "checking": _CHECKING,
        "measuring and comparing": _MEASURING,
        "results": _RESULTS,
        "diagnosis": _DIAGNOSIS,
    }
    _add(parser, groups)


def add_tensorexpr_flags(parser: argparse.ArgumentParser) -> None:
    _add(parser, {"tensorexpr's flags": _TENSOREXPR})


def add_checking_flags(parser: argparse.ArgumentParser) -> None:
    wanted = ("output", "save", "resume", "overwrite", "label", "verbose")
    shown = [flag for flag in _RESULTS + _DIAGNOSIS if flag[0] in wanted]
    _add(parser, {_AXES_TITLE: _AXES, "checking": [*_CHECKING, _WATCH], "results": shown})


def add_bisecting_flags(parser: argparse.ArgumentParser) -> None:
    axes = [flag for flag in _AXES if flag[0] != "git"]
    wanted = ("least-effect", "budget", "verbose")
    measuring = [flag for flag in _MEASURING + _DIAGNOSIS if flag[0] in wanted]
    _add(parser, {_AXES_TITLE: axes, "checking": _CHECKING, "measuring": measuring})


def _add(parser: argparse.ArgumentParser, groups: dict[str, list[_Flag]]) -> None:
    """The common flags join those that the verb has added, with which its help opens."""
    parser._optionals.title = "common flags"
    for title, flags in groups.items():
        own = parser.add_argument_group(title)
        for flag, metavar, text in flags:
            group = parser if flag in _COMMON else own
            kind: dict[str, Any] = {"metavar": metavar} if metavar else {"action": "store_true"}
            group.add_argument(f"--{flag}", help=text, **kind, **_DETAILS.get(flag, {}))


def flags_of(args: argparse.Namespace) -> dict[str, Any]:
    """The flags in the forms that `benchfw.run` takes."""
    env = parsing.parse_assignments(args.env, "--env")
    return vars(args) | {
        "set": parsing.parse_assignments(args.set, "--set"),
        "opt": parsing.parse_assignments(args.opt, "--opt"),
        "env": {key: text.split(",") for key, text in env.items()},
        "config": [parsing.parse_config(text) for text in args.config] or None,
    }


def _patterns(texts: Sequence[str]) -> Iterator[Pattern]:
    for text in texts:
        name, equals, given = text.partition("=")
        if equals:
            yield pattern(name.strip(), given)
        elif text.lower().endswith(".npz"):
            usable = (key for key in arrays.keys(text) if key.isidentifier())
            yield from (Pattern(key, f"{text}:{key}") for key in usable)
        else:
            raise UsageError(f"--input takes NAME=SHAPE or NAME=FILE.npy, as in x={text}")


def patterns_of(args: argparse.Namespace) -> list[Pattern]:
    """What `--input` gives."""
    patterns = list(_patterns(args.input))
    names = [each.name for each in patterns]
    if twice := [name for name in names if names.count(name) > 1]:
        raise UsageError(f"the input {twice[0]} is given twice; to sweep it, use a name and --set")
    return patterns
