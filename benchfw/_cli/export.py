"""Write a saved run in another tool's format. Cases that have no time are left out."""

import argparse
import gzip

from benchfw._cli.exit_status import Exit
from benchfw._core.console import emit, notice
from benchfw._core.errors import UsageError, unknown
from benchfw._core.files import check_output, write_output
from benchfw._reports.exports import FORMATS, export, left_out
from benchfw._results.store import read_times


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", help="a file written by --save")
    parser.add_argument("--format", required=True, help=", ".join(FORMATS))
    parser.add_argument("--to", metavar="FILE", help="the file to write (default: standard output)")


def main(args: argparse.Namespace) -> int:
    if args.format not in FORMATS:
        raise unknown("format", args.format, FORMATS)
    if args.to is not None:
        check_output(args.to, [args.run])
    elif FORMATS[args.format].binary:
        raise UsageError(f"the {args.format} format is binary; name a file with --to")
    run = read_times(args.run)
    content = export(run, args.format)
    if args.to is None:
        emit(content.decode().rstrip("\n"))
    else:
        # pyperf takes a file of this name to be compressed.
        packed = args.to.endswith(".gz")
        write_output(args.to, gzip.compress(content, mtime=0) if packed else content)
        notice(f"wrote {args.to}")
    if missing := left_out(run):
        notice(f"left out the cases that have no time: {missing}")
    if run.info.planned and len(run.records) < run.info.planned:
        notice(f"the run was cut short: it has {len(run.records)} of {run.info.planned} cases")
    return Exit.OK
