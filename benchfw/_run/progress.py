"""Shows what a run is doing: on a terminal with its rows so far, elsewhere in occasional lines."""

import shutil
import sys
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

from tqdm import tqdm

from benchfw._core.case import Case
from benchfw._core.console import notice
from benchfw._reports.text import live
from benchfw._results.records import Record

#: Seconds until the first line, and between lines at most.
_FIRST_SECONDS, _MOST_SECONDS = 30.0, 300.0
_BAR = "{n_fmt}/{total_fmt} cases, {elapsed} | {desc}"


def notify(message: str) -> None:
    """A notice that stays above whatever progress is shown."""
    with tqdm.external_write_mode(file=sys.stderr):
        notice(message)


class Progress:
    """Is told of each stage and each row. It shows them only within `shown`.

    A terminal is drawn on between timed blocks, never by a thread beside them.
    """

    def __init__(self) -> None:
        self._stage = "starting"
        self._total = 0
        self._finished: list[Record] = []
        #: The rows of the group that is being measured, by their keys, as of its latest round.
        self.unfinished: dict[str, Record] = {}
        #: On a terminal: the stage's line, and then one for each row.
        self._lines: list[tqdm[Any]] = []

    @contextmanager
    def shown(self, total: int = 0) -> Iterator[None]:
        """`total` is the number of cases, once that is known."""
        tqdm.monitor_interval = 0
        self._total, over = total, threading.Event()
        with ExitStack() as stack:
            stack.callback(over.set)
            stack.callback(self._keep_lines, 0)
            if sys.stderr and sys.stderr.isatty():
                self._lines = [_line(_BAR if total else "{desc}", total)]
            else:
                threading.Thread(target=self._report, args=[over], daemon=True).start()
            yield

    def stage(self, name: str, cases: Sequence[Case] = ()) -> None:
        self._stage = f"{name}: {live.subject(cases)}" if cases else name
        if self._lines:
            self._lines[0].n = len(self._finished)
            self._lines[0].set_description_str(self._stage)

    def refine(self, records: Iterable[Record]) -> None:
        self.unfinished |= {record.case.key: record for record in records}
        self._draw_rows()

    def finish(self, records: Sequence[Record]) -> None:
        self._finished += records
        self.unfinished = {}
        self._draw_rows()

    def _draw_rows(self) -> None:
        if not self._lines:
            return
        # tqdm keeps the screen's last lines for itself.
        room = max(shutil.get_terminal_size().lines - 4, 1)
        records = [*self._finished[-room:], *self.unfinished.values()]
        rows = live.rows(records[-room:])
        self._keep_lines(1 + len(rows))
        self._lines += [_line("{desc}") for _ in range(1 + len(rows) - len(self._lines))]
        for line, row in zip(self._lines[1:], rows, strict=True):
            line.set_description_str(row)

    def _keep_lines(self, count: int) -> None:
        while len(self._lines) > count:
            self._lines.pop().close()

    def _report(self, over: threading.Event) -> None:
        """In a thread, because one stage can take minutes."""
        elapsed = 0.0
        while not over.wait(wait := min(max(elapsed / 4, _FIRST_SECONDS), _MOST_SECONDS)):
            elapsed += wait
            done = f"{len(self._finished):,} of {self._total:,} cases done " if self._total else ""
            notify(f"{done}after {tqdm.format_interval(elapsed)}; {self._stage}")


def _line(form: str, total: int = 0) -> "tqdm[Any]":
    return tqdm(total=total or None, bar_format=form, leave=False, dynamic_ncols=True)
