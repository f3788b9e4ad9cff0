"""Find the first commit that made a benchmark slower, or its result wrong.

benchfw bisect v1.2 main --load bench.py
benchfw bisect v1.2 . softmax --load bench.py --mode=fwd --build make

Exit status: 0 a commit was found; 1 none was; 2 wrong usage.
"""

import argparse

from benchfw._cli import arguments
from benchfw._cli.exit_status import Exit
from benchfw._core.console import emit, notice
from benchfw._reports.text import bisection
from benchfw._results.bisection import Outcome, Step


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("good", metavar="GOOD", help="a revision that is fast and right")
    parser.add_argument("bad", metavar="BAD", help="a later one that is not; . is the working tree")
    arguments.add_names(parser)
    parser.usage = "%(prog)s GOOD BAD [NAME ...] [flags]"
    arguments.add_bisecting_flags(parser)
    parser.add_argument("--output", choices=bisection.OUTPUTS, default="table")


def main(args: argparse.Namespace) -> int:
    from benchfw._run.git.bisecting import Bisector
    from benchfw._run.processes.launcher import stop_signals_interrupt

    steps: list[Step] = []

    def report(step: Step) -> None:
        steps.append(step)
        if args.output == "json":
            emit(bisection.step_line(step))
        else:
            notice(bisection.progress(step))

    bisector = Bisector(args.good, args.bad, arguments.flags_of(args), report)
    with stop_signals_interrupt():
        finding = bisector.bisect()
    emit(bisection.render(bisector.case, steps, finding, args.output))
    return Exit.OK if finding.outcome in (Outcome.SLOWER, Outcome.WRONG) else Exit.FAILED
