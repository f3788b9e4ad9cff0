"""Picks the verb, and turns errors into a sentence and an exit status."""

import argparse
import importlib
import re
import sys
from collections.abc import Sequence
from typing import NoReturn

from benchfw._cli.exit_status import Exit
from benchfw._core.console import notice
from benchfw._core.errors import UsageError, unknown
from benchfw._core.interrupts import interrupted_once

#: Each verb's module has `configure(parser)` and `main(args)`, and is imported only when used.
VERBS = {
    "list": "show the benchmarks",
    "machine": "measure this machine's ceilings",
    "expr": "time and compare expressions",
    "model": "rank a model's ops by their share of its time",
    "check": "check results on ordinary and hard inputs, without timing",
    "bisect": "find the first commit that is slower, or wrong",
    "compare": "compare two saved runs",
    "report": "show saved runs as a table, a page or a chart",
    "export": "write a saved run in another tool's format",
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message} (see {self.prog} --help)")


def _with_dashes(argument: str) -> str:
    """tensorexpr spells long flags with underscores too."""
    return re.sub(r"^--\w[\w-]*", lambda flag: flag[0].replace("_", "-"), argument)


def _dispatch(arguments: list[str]) -> int:
    verb = arguments.pop(0) if arguments and arguments[0] in VERBS else None
    module = importlib.import_module(f"benchfw._cli.{verb or 'run'}")
    parser = _Parser(
        prog=f"benchfw {verb}" if verb else "benchfw",
        description=module.__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    module.configure(parser)
    args, extra = parser.parse_known_intermixed_args([_with_dashes(a) for a in arguments])
    if flags := [word for word in extra if word.startswith("--")]:
        raise unknown("flag", flags[0].split("=")[0], parser._option_string_actions)
    if extra:
        parser.error(f"unexpected argument {extra[0]!r}")
    return int(module.main(args))


def main(argv: Sequence[str] | None = None) -> int:
    try:
        with interrupted_once():
            return _dispatch(list(sys.argv[1:] if argv is None else argv))
    except UsageError as error:
        notice(f"error: {error}")
        return Exit.USAGE
    except KeyboardInterrupt:
        notice("interrupted")
        return Exit.INTERRUPTED
