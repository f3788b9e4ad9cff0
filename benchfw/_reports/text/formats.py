"""A run in each form of `--output`."""

import csv
import io
from collections.abc import Container, Iterable, Mapping, Sequence
from typing import Any

from benchfw._core.case import SETTINGS, Case
from benchfw._core.errors import unknown
from benchfw._reports.axes import axes_of
from benchfw._reports.captions import LOSSY
from benchfw._reports.escape import csv_cell, plain
from benchfw._reports.numbers import decibels
from benchfw._reports.text import OUTPUTS
from benchfw._reports.text.remarks import outcome
from benchfw._results import codec
from benchfw._results.figures import FIGURES
from benchfw._results.flags import FLAGS
from benchfw._results.kinds import PREFIXES, REUSED
from benchfw._results.records import Check, Record, Run, Status
from benchfw._results.titles import ambiguous_axes, beyond_desc, title

#: The forms that can be printed a record at a time, by `line`.
STREAMED = ("json", "stdout")

#: Those that each kind of time has, after its prefix.
TIME_COLUMNS = (
    *("us", "us_low", "us_high", "sol", "algorithmic", "gflops", "limit_share"),
    *("ratio", "ratio_low", "ratio_high", "verdict"),
)
#: In the order that programs may rely on. Later axes and figures follow.
_FIRST_COLUMNS = (
    *("desc", "benchmark", "family", "engine", "mode", "device", "dtype", "config", "threads"),
    *("allocator", "cache", "status", "reason", "check", "us", "us_low", "us_high"),
    *("sol_bytes", "algorithmic_bytes", "sol", "algorithmic", "ceiling", "gflops"),
    *("limit", "limit_share", "flags", "page_fault_share", "notes"),
    *("ratio", "ratio_low", "ratio_high", "verdict", "break_even_calls"),
    *("first_call_us", "peak_memory_bytes", "recompiles", "host", "cpu"),
    *(REUSED.prefix + name for name in TIME_COLUMNS),
)
_LATER_KEYS = ("arguments", "modules", "minor", "commit", "tuned", "best", "assumed_intervals")
_INTERVALS = {"us": "interval_us", "ratio": "ratio_interval", "limit": "limit_interval"}
_OF_CHECKS = ("timed", "failing_config")
_EVERY_TIME = [prefix + name for prefix in PREFIXES for name in TIME_COLUMNS]
_OF_LIMITS = [prefix + name for prefix in PREFIXES for name in ("limit_low", "limit_high")]
_OF_COUNTS = ("flops", "traffic", "unknown_counts")
_OF_MODELS = ("phase", "model_share_low", "model_share_high")
_LATER_COLUMNS = (*_LATER_KEYS, *_EVERY_TIME, *_OF_CHECKS, *_OF_LIMITS, *_OF_COUNTS, *_OF_MODELS)
_OF_WHY = ("bottleneck", "causes", "kernels", "remedy")
CSV_COLUMNS = tuple(
    dict.fromkeys([*_FIRST_COLUMNS, *SETTINGS, *FIGURES, *_LATER_COLUMNS, "best_exact", *_OF_WHY])
)
#: The columns of the second release. A parameter with a later one's name keeps that column.
RESERVED = {*_FIRST_COLUMNS, *_EVERY_TIME, *_LATER_KEYS} - {"assumed_intervals"}
RESERVED |= {"device_us", "error", "tolerance", "calls", "model_share", "over_best"}


def render(run: Run, output: str) -> str:
    """The whole run, with no newline at the end."""
    if output in STREAMED:
        axes = ambiguous_axes(record.case for record in run.rows)
        return "\n".join(line(record, output, axes) for record in run.rows)
    if output == "csv":
        return as_csv(CSV_COLUMNS, [csv_row(record) for record in run.rows])
    if output not in OUTPUTS:
        raise unknown("output", output, OUTPUTS)
    from benchfw._reports.text.table import table

    return table(run, markdown=output == "markdown")


def line(record: Record, output: str, axes: Container[str] | None = None) -> str:
    """`axes` limits which further axes tensorexpr's line names."""
    if output == "json":
        return codec.dumps(codec.encode(record))
    if output != "stdout":
        raise unknown("streamed output", output, STREAMED)
    # Further axes go last, so that scripts that read tensorexpr's line from its start still work.
    return plain(f"{record.case.desc}: {_result(record)}{beyond_desc(record.case, axes)}")


def caveats(record: Record) -> list[str]:
    """What tensorexpr's line has no place for; `--output=stdout` sends these to stderr."""
    if record.status is not Status.OK:
        return []
    said = [f"{flag}: {FLAGS[flag]}" if flag in FLAGS else flag for flag in record.flags]
    for kind, series in record.others.items():
        said.append(f"the kernel alone, without {kind.leaves_out}: {series.time.value:.2f} us")
    if record.snr_db is not None:
        said.append(f"signal over error against the baseline: {decibels(record.snr_db)}")
    if record.case.is_lossy:
        said.append(f"lossy: {LOSSY}")
    elif record.check is Check.UNCHECKED:
        said.append("unchecked: no reference confirmed this result")
    said += [*record.notes, *record.causes, *(record.code if record.remedy else ())]
    return [plain(f"{title(record.case)}: {sentence}") for sentence in said]


def _result(record: Record) -> str:
    if record.status is not Status.OK or record.us is None:
        return outcome(record)
    parts = [f"{record.us:.2f} us"]
    if record.sol is not None:
        parts.append(f"SOL {record.sol:.2f} GB/s")
    if record.algorithmic is not None:
        parts.append(f"algorithmic {record.algorithmic:.2f} GB/s")
    if record.gflops is not None:
        parts.append(f"compute {record.gflops:.2f} Gops/s")
    if record.workload.sol is None:
        parts.append(f"{1e6 / record.us:.0f} calls/s")
    return ", ".join(parts)


def case_cells(case: Case, taken: Iterable[str]) -> dict[str, str]:
    """A CSV cell for each parameter, option and variable, under a name that is not `taken`."""
    reserved = {*taken} - ({*CSV_COLUMNS} - RESERVED)
    shown = {"benchmark", *SETTINGS} - ({"precision"} if case.has_own_precision else set())
    return {
        f"axis.{name}" if name in reserved else name: value
        for name, value in axes_of(case).items()
        if name not in shown
    }


def csv_row(record: Record) -> dict[str, Any]:
    keys = codec.encode(record)
    for prefix in PREFIXES:
        for name, interval in _INTERVALS.items():
            low, high = keys[prefix + interval] or (None, None)
            keys |= {f"{prefix}{name}_low": low, f"{prefix}{name}_high": high}
    keys["model_share_low"], keys["model_share_high"] = record.model_share_interval or (None, None)
    keys["sol_bytes"], keys["algorithmic_bytes"] = keys["bytes"].values()
    keys["config"] = codec.dumps(keys["config"])
    if record.failing_config is not None:
        keys["failing_config"] = codec.dumps(keys["failing_config"])
    for name in ("flags", "notes", "modules", "tuned", "assumed_intervals", "unknown_counts"):
        keys[name] = " ".join(keys[name])
    keys["causes"], keys["kernels"] = " ".join(record.causes), "; ".join(record.kernels)
    keys["host"], keys["cpu"] = record.environment.get("host"), record.environment.get("cpu")
    return {name: keys[name] for name in CSV_COLUMNS} | case_cells(record.case, CSV_COLUMNS)


def as_csv(columns: Sequence[str], rows: Sequence[Mapping[str, Any]]) -> str:
    """`columns`, then any others that the rows have."""
    names = list(dict.fromkeys([*columns, *(name for row in rows for name in row)]))
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(map(csv_cell, names))
    for row in rows:
        cells = (row.get(name) for name in names)
        writer.writerow(csv_cell(str(c)) if isinstance(c, str) else c for c in cells)
    return text.getvalue().removesuffix("\n")
