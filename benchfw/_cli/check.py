"""Check benchmarks on ordinary and on hard inputs, and time nothing.

benchfw check --load my_bench.py
benchfw check normalization --engine=pt,jax --dtype=float32,bfloat16

Hard inputs have other signs, large or tiny values, odd extents, or are strided views.
"""

import argparse
import shlex
from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

from benchfw._cli import arguments
from benchfw._cli.exit_status import Exit
from benchfw._core import credentials
from benchfw._core.case import AXES, FLAG_OF, Case, is_implied, spell
from benchfw._core.console import emit, notice
from benchfw._core.parsing import config_text
from benchfw._results.records import Check

if TYPE_CHECKING:
    from benchfw._run.checking import CheckDriver


def configure(parser: argparse.ArgumentParser) -> None:
    arguments.add_names(parser)
    arguments.add_checking_flags(parser)


def _words(case: Case, rival: Case | None, args: argparse.Namespace) -> Iterator[str]:
    """A command that checks this case alone."""
    yield from ["benchfw", "check", *(f"--load={path}" for path in args.load)]
    cases = [rival, case] if rival else [case]
    yield from dict.fromkeys(each.benchmark for each in cases)
    if case.config:
        yield "--config=" + config_text(case.config)
    for name in AXES:
        value = getattr(case, name)
        if name == "revision" and value:
            value = ",".join(dict.fromkeys(each.revision or value for each in cases))
        if value is not None and not is_implied(name, spell(value)):
            yield f"--{FLAG_OF[name]}={value}"
    yield from (f"--opt={key}={value}" for key, value in case.options)
    secret = credentials.held(case.env)
    for key in (key for key, _ in case.env if key not in secret):
        yield f"--env={key}={','.join(dict.fromkeys(dict(each.env)[key] for each in cases))}"
    others = ("build", "check", "tolerance", "seed")
    yield from (f"--{n}={v}" for n in others if (v := getattr(args, n)))
    switches = ("load_per_revision", "different_values")
    yield from (f"--{name}".replace("_", "-") for name in switches if getattr(args, name))


def _command(case: Case, rival: Case | None, args: argparse.Namespace) -> str:
    """The shell fills in the credentials."""
    secret = (f'--env={name}="${name}"' for name in credentials.held(case.env))
    words = map(credentials.hidden, _words(case, rival, args))
    return " ".join([shlex.join(words), *secret])


def main(args: argparse.Namespace) -> int:
    from benchfw._cli.execute import execute
    from benchfw._run.checking import CheckDriver

    return execute(arguments.flags_of(args), CheckDriver, partial(_driven, args=args))


def _driven(driver: "CheckDriver", args: argparse.Namespace) -> Exit:
    from benchfw._cli.execute import driven
    from benchfw._reports.escape import plain

    status = driven(driver)
    commands = [plain(_command(case, rival, args)) for case, rival in driver.failing()]
    if commands and args.output == "table":
        heading = f"The smallest failing case{'s' if len(commands) > 1 else ''}:"
        emit("\n  ".join([f"\n{heading}", *commands]))
    for command in commands if args.output != "table" else ():
        notice(f"the smallest failing case: {command}")
    if status is Exit.OK and not any(r.check is Check.PASSED for r in driver.run.records):
        notice("no case has passed: all that ran are unchecked")
    return status
