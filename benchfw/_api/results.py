"""What `benchfw.run` returns."""

import html
import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any, Literal, overload

from benchfw._core.errors import install_hint
from benchfw._results import codec
from benchfw._results.figures import Figures
from benchfw._results.kinds import PREFIXES
from benchfw._results.records import Record, Run

if TYPE_CHECKING:
    import pandas


@dataclass(frozen=True, kw_only=True)
class _Keys:
    desc: str
    benchmark: str
    engine: str
    mode: str
    device: str
    dtype: str
    config: list[Any]
    threads: int | None
    #: Every axis by name, as text: parameters, options and variables too.
    axes: Mapping[str, str]
    status: Literal["ok", "skipped", "mismatch", "error", "crashed", "timeout"]
    reason: str | None
    check: Literal["passed", "failed", "unchecked"]
    #: Time per call in µs, and its `[low, high]`.
    us: float | None
    interval_us: list[float] | None
    #: Bytes per call, under "sol" and "algorithmic".
    bytes: Mapping[str, int | None]
    #: GB/s.
    sol: float | None
    algorithmic: float | None
    ceiling: float | None
    flags: list[str]
    notes: list[str]
    #: Time over the baseline's time.
    ratio: float | None
    verdict: Literal["faster", "slower", "same", "unclear"] | None
    break_even_calls: int | None
    ratio_interval: list[float] | None = None
    #: Per call, and the share that the case reaches of its limit, "memory" or "compute".
    flops: float | None = None
    limit: Literal["memory", "compute"] | None = None
    limit_share: float | None = None
    limit_interval: list[float] | None = None
    limit_paired: bool | None = None
    #: The same figures without page faults.
    kernel_us: float | None = None
    kernel_interval_us: list[float] | None = None
    kernel_sol: float | None = None
    kernel_algorithmic: float | None = None
    kernel_gflops: float | None = None
    kernel_limit_share: float | None = None
    kernel_limit_interval: list[float] | None = None
    kernel_limit_paired: bool | None = None
    kernel_ratio: float | None = None
    kernel_ratio_interval: list[float] | None = None
    kernel_verdict: Literal["faster", "slower", "same", "unclear"] | None = None
    #: The names of those intervals that too few processes ran to measure.
    assumed_intervals: Sequence[str] = ()
    #: Of a model's op: its shapes and other arguments, the modules that call it, and whether it is
    #: too small to be measured.
    arguments: str | None = None
    modules: Sequence[str] = ()
    minor: bool = False
    phase: Literal["prefill", "decode", "forward", "backward", "optimizer"] | None = None
    #: `[low, high]`, or empty where too few processes ran to measure it.
    model_share_interval: Sequence[float] = ()
    #: Under `git`: the revision as it was given, and its commit.
    revision: str | None = None
    commit: str | None = None
    #: Under `best`: the axes that were raced, and whether this row won.
    tuned: Sequence[str] = ()
    best: bool | None = None
    #: Under `fastest`: whether it is the fastest with the same results, and a winner's key lines.
    best_exact: bool | None = None
    code: Sequence[str] = ()
    precision: str = "native"
    #: Under `why`, of a case as given: what bounds it, sentences on why, and what has run.
    bottleneck: (
        Literal["memory", "compute", "calls", "page-faults", "threads", "kernels"] | None
    ) = None
    causes: Sequence[str] = ()
    kernels: Sequence[str] = ()
    #: Of a row that `why` has tried. Its `ratio` is against the case as given, and `code` is how.
    remedy: str | None = None
    changes: Sequence[str] = ()
    #: Under `profile`: the slowest ops, each with its "name", "shapes", "calls" and "us".
    profile: Sequence[Mapping[str, Any]] = ()
    #: False for a row of `check`, which also has the smallest config at which it is wrong.
    timed: bool = True
    failing_config: list[Any] | None = None


@dataclass(frozen=True, kw_only=True)
class Result(Figures, _Keys):
    """One case. The attributes are keys of `--output=json`, and None where they do not apply."""


def _result(record: Record) -> Result:
    keys = json.loads(codec.dumps(codec.encode(record))) | {"axes": record.case.axes()}
    return Result(**{field.name: keys[field.name] for field in fields(Result)})


class Results(Sequence[Result]):
    """A `Result` for each case. It prints as the table."""

    def __init__(self, _run: Run) -> None:
        self._run = _run
        self._rows = [_result(record) for record in _run.rows]

    def __len__(self) -> int:
        return len(self._rows)

    @overload
    def __getitem__(self, index: int) -> Result: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[Result]: ...
    def __getitem__(self, index: int | slice) -> Result | Sequence[Result]:
        return self._rows[index]

    def __repr__(self) -> str:
        from benchfw._reports.text.formats import render

        return render(self._run, "table")

    def _repr_html_(self) -> str:
        return f'<pre style="white-space: pre; overflow-x: auto">{html.escape(repr(self))}</pre>'

    def _repr_markdown_(self) -> str:
        from benchfw._reports.text.formats import render

        return render(self._run, "markdown")

    def save(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write the file that `--save` writes, for `benchfw report`, `compare` and `export`."""
        from benchfw._results.store import write_run

        write_run(path, self._run, overwrite)

    def to_pandas(self) -> "pandas.DataFrame":
        """A row for each case, with the columns of `--output=csv`."""
        try:
            import pandas
        except ImportError:
            raise ImportError(f"to_pandas needs pandas; {install_hint('pandas')}") from None
        from benchfw._reports.text.formats import CSV_COLUMNS, RESERVED, TIME_COLUMNS, csv_row

        rows = []
        for record, result in zip(self._run.rows, self._rows, strict=True):
            row = {k: str(v) if isinstance(v, str) else v for k, v in csv_row(record).items()}
            row["config"] = record.case.config
            # Parameters as numbers, so that they sort and plot as such.
            for name, value in zip(record.case.parameters, result.config, strict=False):
                for column in (name, f"axis.{name}", f"config.{name}"):
                    if column in row and column not in RESERVED:
                        row[column] = tuple(value) if isinstance(value, list) else value
            rows.append(row)
        frame = pandas.DataFrame(rows, columns=None if rows else CSV_COLUMNS)
        timed = [prefix + name for prefix in PREFIXES for name in TIME_COLUMNS if name != "verdict"]
        return frame.astype(dict.fromkeys([*timed, "ceiling"], float))
