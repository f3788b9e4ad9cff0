"""Shows how far a run has come: as a bar on a terminal, and as a line now and then elsewhere."""

import threading
from collections.abc import Generator, Sequence
from contextlib import closing
from typing import Any, cast

from tqdm import tqdm

from benchfw._core.errors import Notify
from benchfw._results.records import Record
from benchfw._run.runner import Runner

#: Seconds until the first line, and between lines at most.
_FIRST_SECONDS, _MOST_SECONDS = 30.0, 300.0


def with_progress(runner: Runner, notify: Notify) -> Generator[Sequence[Record], None, None]:
    """Iterate over the runner. Close this iterator to end the run."""
    tqdm.monitor_interval = 0
    total, done, over = runner.info.planned, 0, threading.Event()

    def report() -> None:
        # A thread, because one group can take minutes.
        elapsed = 0.0
        while not over.wait(wait := min(max(elapsed / 4, _FIRST_SECONDS), _MOST_SECONDS)):
            elapsed += wait
            notify(f"{done:,} of {total:,} cases done after {tqdm.format_interval(elapsed)}")

    # disable=None: only on a terminal.
    bar = tqdm(total=total, unit="case", leave=False, disable=None, smoothing=0.05)
    if bar.disable:
        threading.Thread(target=report, daemon=True).start()
    try:
        with bar, closing(cast(Any, iter(runner))) as finished:
            for records in finished:
                yield records
                done += len(records)
                bar.update(len(records))
    finally:
        over.set()
