"""A run in other tools' formats. Only a case that has a time is written."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace

from benchfw._core.case import without_home
from benchfw._core.errors import UsageError
from benchfw._reports.exports import json_formats, tf_test
from benchfw._reports.exports.entries import Entry, entries, has_time
from benchfw._results.records import Run, RunInfo


@dataclass(frozen=True)
class Format:
    write: Callable[[RunInfo, list[Entry]], bytes]
    needs_samples: bool = True
    binary: bool = False


FORMATS = {
    "pyperf": Format(json_formats.pyperf),
    "google-benchmark": Format(json_formats.google_benchmark),
    "github-action": Format(json_formats.github_action, needs_samples=False),
    "tf-test": Format(tf_test.benchmark_entries, binary=True),
}


def export(run: Run, name: str) -> bytes:
    """`run` in the format called `name`."""
    timed = entries(run)
    if not timed:
        # Every consumer refuses an empty list, with a worse message.
        raise UsageError(f"nothing to export: no case has a time ({left_out(run) or 'no cases'})")
    if FORMATS[name].needs_samples and not all(entry.record.replicates for entry in timed):
        raise UsageError(
            f"the {name} format needs raw samples, which --output=json leaves out; "
            "export a run that was written by --save"
        )
    label = run.info.label and without_home(run.info.label)
    return FORMATS[name].write(replace(run.info, label=label), timed)


def left_out(run: Run) -> str:
    """The cases that no export holds, such as "2 skipped, 1 timeout"."""
    counts = Counter(record.status for record in run.records if not has_time(record))
    return ", ".join(f"{count} {status}" for status, count in counts.items())
