"""Show saved runs: as a page, as a chart, or as the table again.

  benchfw report run.jsonl --to report.html
  benchfw report main.jsonl branch.jsonl --to change.png

Several runs are put in the order that they started, and give a history.
"""

import argparse
import importlib.util
from collections.abc import Sequence
from pathlib import Path

from benchfw._cli.exit_status import Exit
from benchfw._core.console import emit, notice
from benchfw._core.errors import UsageError, install_hint
from benchfw._core.files import check_output, write_output
from benchfw._reports import escape
from benchfw._reports.text import OUTPUTS, formats
from benchfw._results.records import Run
from benchfw._results.store import read_run, read_times

#: What each kind of file is made with.
_PACKAGES = {"html": ("jinja2", "plotly"), "png": ("matplotlib",), "svg": ("matplotlib",)}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "runs", metavar="RUN", nargs="+", help="a file from --save or --output=json"
    )
    parser.add_argument(
        "--to", metavar="FILE", help="FILE.html for a page; .png or .svg for the main chart"
    )
    parser.add_argument(
        "--output", choices=OUTPUTS, help="the form to print, without --to (default: table)"
    )


def main(args: argparse.Namespace) -> int:
    if args.to is None:
        _print(args.runs, args.output or "table")
    elif args.output:
        raise UsageError("--output is for printing and --to for a file; give one of them")
    else:
        _write(args.runs, args.to)
    return Exit.OK


def _print(paths: Sequence[str], output: str) -> None:
    if output == "csv" and len(paths) > 1:
        raise UsageError("--output=csv has no column that tells runs apart; give one run")
    runs: list[Run] = [read_run(path) for path in paths]
    for index, (path, run) in enumerate(zip(paths, runs, strict=True)):
        if len(runs) > 1 and output in ("table", "markdown"):
            name = Path(path).name
            heading = (
                f"### {escape.markdown(name)}\n"
                if output == "markdown"
                else f"== {escape.plain(name)}"
            )
            emit(f"\n{heading}" if index else heading)
        if rendered := formats.render(run, output):
            emit(rendered)
        if output == "stdout":
            for record in run.rows:
                for caveat in formats.caveats(record):
                    notice(caveat)


def _write(paths: Sequence[str], to: str) -> None:
    from benchfw._reports.charts.image import render_image
    from benchfw._reports.charts.main_chart import main_chart
    from benchfw._reports.charts.scene import Scene
    from benchfw._reports.html.page import render_page

    check_output(to, paths)
    kind = Path(to).suffix.lower().removeprefix(".")
    if kind not in _PACKAGES:
        raise UsageError(f"cannot tell what to write to {to}: end its name in .html, .png or .svg")
    if missing := [name for name in _PACKAGES[kind] if importlib.util.find_spec(name) is None]:
        raise UsageError(
            f"a .{kind} report needs {' and '.join(missing)}; {install_hint('report')}"
        )
    # The file's name alone: its folder may hold the user's.
    scene = Scene([(Path(path).name, read_times(path)) for path in paths])
    write_output(
        to, render_page(scene) if kind == "html" else render_image(main_chart(scene), kind)
    )
    notice(f"wrote {to}")
