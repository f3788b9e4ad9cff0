"""Compare two saved runs, case by case.

  benchfw compare main.jsonl branch.jsonl --fail-above=5%

Exit status: 0 passed; 1 a case fails or is gone; 2 wrong usage; 3 the gate tripped.
"""

import argparse
from collections.abc import Sequence

from benchfw._cli.exit_status import Exit
from benchfw._core.console import emit, notice
from benchfw._core.parsing import parse_percent
from benchfw._reports.culprits import culprits
from benchfw._reports.escape import plain
from benchfw._reports.text import changes
from benchfw._results import gate
from benchfw._results.compare import DRIFT, compare_runs
from benchfw._results.records import RunInfo
from benchfw._results.store import read_times

_MOST_NOTICES = 20


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("old", metavar="OLD", help="a file from --save or --output=json")
    parser.add_argument("new", metavar="NEW", help="the run to hold against it")
    parser.add_argument(
        "--fail-above",
        metavar="PERCENT",
        help="exit with 3 if a case is surely slower by more than this, or is no longer ok",
    )
    parser.add_argument(
        "--least-effect",
        metavar="PERCENT",
        default=f"{RunInfo.least_effect * 100:g}%",
        help="the least difference that is called faster or slower (default: %(default)s)",
    )
    parser.add_argument(
        "--drift",
        metavar="PERCENT",
        default=f"{DRIFT * 100:g}%",
        help="how far the same code may move between two runs (default: %(default)s)",
    )
    parser.add_argument("--output", choices=changes.OUTPUTS, default="table")


def main(args: argparse.Namespace) -> int:
    threshold = None if args.fail_above is None else parse_percent(args.fail_above, "--fail-above")
    least_effect = parse_percent(args.least_effect, "--least-effect")
    drift = parse_percent(args.drift, "--drift")
    comparison = compare_runs(read_times(args.old), read_times(args.new), least_effect, drift)
    if text := changes.render(comparison, args.output):
        emit(text)
    if args.output in ("csv", "json"):
        _tell("note", [*changes.differences(comparison), *culprits(comparison)])

    problems = gate.losses(comparison)
    if threshold is not None:
        if threshold < drift:
            limit, allowance = (f"{share * 100:g}%" for share in (threshold, drift))
            notice(
                f"two saved runs cannot show a slowdown as small as {limit}, since the machine may "
                f"drift by {allowance} between them; a paired run can, such as "
                f"`benchfw --load FILE --git main,. --fail-above={limit}`"
            )
        _tell("not counted", gate.possible_slowdowns(comparison, threshold))
        if problems := problems + gate.slowdowns(comparison, threshold):
            _tell("gate tripped", problems)
            return Exit.REGRESSION
    failures = sum(record.status.failed for record in comparison.new.records)
    if failures and not problems:
        problems = [f"{failures:,} of the new run's cases failed"]
    _tell("not a pass", problems)
    return Exit.FAILED if problems else Exit.OK


def _tell(kind: str, sentences: Sequence[str]) -> None:
    for sentence in sentences[:_MOST_NOTICES]:
        notice(f"{kind}: {plain(sentence)}")
    if len(sentences) > _MOST_NOTICES:
        notice(f"{kind}: and {len(sentences) - _MOST_NOTICES:,} more")
