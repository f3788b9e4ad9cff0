"""Two saved runs side by side, in each form of `benchfw compare --output`."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from statistics import geometric_mean
from typing import Any

from benchfw._core.case import SETTINGS
from benchfw._reports import captions, numbers
from benchfw._reports.answers.question import Answer, Question, sentences
from benchfw._reports.axes import by_host, circumstances
from benchfw._reports.culprits import culprits
from benchfw._reports.text import views
from benchfw._reports.text.document import Detail, Part, document
from benchfw._reports.text.formats import as_csv, case_cells
from benchfw._reports.text.grid import Column, Grid, fitted
from benchfw._reports.text.labels import label_columns
from benchfw._reports.text.remarks import remarks
from benchfw._results import codec
from benchfw._results.compare import Change, Fate, RunComparison
from benchfw._results.records import Check, Record, Run, Status, Verdict
from benchfw._results.sources import same_source

OUTPUTS = ("table", "markdown", "csv", "json")

_CASE_KEYS = ("desc", "benchmark", "engine", "mode", "device", "dtype", "config", "threads")
_MORE_CASE_KEYS = (*codec.OPTIONAL_AXES, "options", "env", "key")
#: Two measurements of one machine's ceiling agree to within this.
_CEILING_NOISE = 0.15
_MOST_LISTED = 5


def render(comparison: RunComparison, output: str) -> str:
    if output == "json":
        return "\n".join(codec.dumps(_keys(change)) for change in comparison.changes)
    if output == "csv":
        return as_csv(_CASE_KEYS, [_csv_row(change) for change in comparison.changes])
    return _table(comparison, markdown=output == "markdown")


def differences(comparison: RunComparison) -> list[str]:
    """What else changed between the runs, and so may explain a change in time."""
    facts: dict[str, dict[tuple[str, str], None]] = {}
    edited: dict[str, None] = {}
    for old, new in comparison.pairs:
        before, after = _circumstances(old), _circumstances(new)
        # A run that has not recorded what it inherited may have inherited anything.
        unknown = {"inherited"} - (before.keys() & after.keys())
        for name in before | after:
            if name not in unknown and before.get(name) != after.get(name):
                change = (before.get(name, "none"), after.get(name, "none"))
                facts.setdefault(name, {})[change] = None
        if old.device_ceiling and new.device_ceiling:
            rates = (old.device_ceiling.main_memory, new.device_ceiling.main_memory)
            if max(rates) > min(rates) * (1 + _CEILING_NOISE):
                was, now = (f"{numbers.significant(rate)} GB/s" for rate in rates)
                facts.setdefault("ceiling", {})[was, now] = None
        # An op's file follows from the model, down to the range of its values.
        if old.source and new.source and not same_source(old.source, new.source) and not new.calls:
            edited[new.case.benchmark] = None
    if (seeds := (comparison.old.info.seed, comparison.new.info.seed))[0] != seeds[1] and all(
        run.info.started for run in (comparison.old, comparison.new)
    ):
        facts["seed"] = {(str(seeds[0]), str(seeds[1])): None}
    lines = [
        f"{name} differs: {_listed([f'{was} -> {now}' for was, now in changes])}"
        for name, changes in facts.items()
    ]
    if edited:
        lines.append(f"The source code differs for {_listed(list(edited))}.")
    if facts.keys() & {"host", "cpu", "gpu"}:
        lines.append("The runs are from different machines; the allowance for drift is for one.")
    return lines


def _circumstances(record: Record) -> dict[str, str]:
    return {**circumstances(record), "threads": str(record.threads)}


def _listed(items: Sequence[str]) -> str:
    return numbers.first_few(items, _MOST_LISTED)


def _latest(change: Change) -> Record:
    record = change.new or change.old
    assert record
    return record


def _us(record: Record | None) -> float | None:
    return record.us if record and record.status is Status.OK else None


def _keys(change: Change) -> dict[str, Any]:
    record, ratio = _latest(change), change.ratio
    encoded = codec.encode(record)
    old_kernel, new_kernel = (r and _us(r.as_kernel()) for r in (change.old, change.new))
    # Where neither run takes page faults, the kernels' comparison is the plain one.
    kernel = change.kernel or (
        change if old_kernel and new_kernel else Change(change.case, None, None)
    )
    return {
        **{name: encoded[name] for name in _CASE_KEYS},
        "change": change.fate,
        "old_status": change.old and change.old.status,
        "new_status": change.new and change.new.status,
        "reason": change.new and change.new.reason,
        "check": change.new and change.new.check,
        "old_us": _us(change.old),
        "new_us": _us(change.new),
        "ratio": ratio and ratio.value,
        "ratio_interval": ratio and [ratio.low, ratio.high],
        "verdict": change.verdict,
        "flags": list(_flags(change)),
        **{name: encoded[name] for name in _MORE_CASE_KEYS},
        "old_kernel_us": old_kernel,
        "new_kernel_us": new_kernel,
        "kernel_ratio": kernel.ratio and kernel.ratio.value,
        "kernel_ratio_interval": kernel.ratio and [kernel.ratio.low, kernel.ratio.high],
        "kernel_verdict": kernel.verdict,
    }


def _csv_row(change: Change) -> dict[str, Any]:
    row: dict[str, Any] = {}
    for name, value in _keys(change).items():
        if name.endswith("_interval"):
            ratio = name.removesuffix("_interval")
            row[f"{ratio}_low"], row[f"{ratio}_high"] = value or (None, None)
        elif name not in _MORE_CASE_KEYS or name in SETTINGS:
            row[name] = value
    row["config"], row["flags"] = codec.dumps(row["config"]), " ".join(row["flags"])
    return row | case_cells(change.case, row)


def _flags(change: Change) -> tuple[str, ...]:
    """A flag on either side bears on the ratio."""
    sides = [record for record in (change.new, change.old) if record]
    return tuple(dict.fromkeys(flag for record in sides for flag in record.flags))


def _remarkable(change: Change) -> Record:
    """A stand-in that carries a row's flags, reason and notes."""
    notes = []
    for side, record in (("old", change.old), ("new", change.new)):
        if record and record.status is Status.OK and record.check is Check.UNCHECKED:
            notes.append(f"unchecked in the {side} run: no reference confirmed the result.")
    if len(notes) == 2:
        notes = ["unchecked in both runs: no reference confirmed the result."]
    faulting = [r for r in (change.new, change.old) if r and "page-faults" in r.flags]
    share = faulting[0].page_fault_share if faulting else None
    return replace(
        _latest(change), flags=_flags(change), notes=tuple(notes), page_fault_share=share
    )


def _table(comparison: RunComparison, markdown: bool) -> str:
    changes = [c for c in comparison.changes if not all(r.minor for r in (c.old, c.new) if r)]
    above = [_about("old", comparison.old), _about("new", comparison.new)]
    if not changes:
        return document([above], markdown)
    records = [_remarkable(change) for change in changes]
    shared, labels = label_columns(records)
    above += captions.shared_line(records, shared)
    for host in (hosts := by_host(comparison.new.records)):
        above += captions.machine_lines(host, name_host=len(hosts) > 1)
    figures = _figures(changes)
    flags, lines = remarks(records, has_warnings=False)
    roomy, crowded = Grid(labels, [*figures, flags]), Grid(labels, figures, trailer=flags)
    grids = [fitted([roomy, *list(roomy.narrowings())[:-1], crowded], markdown)]
    if kernels := comparison.kernels:
        title = views.kernel_alone(_latest(change) for change in kernels)
        frame = Grid(labels, (), title=title).only([bool(c.kernel) for c in changes])
        grids.append(fitted([replace(frame, figures=_figures(kernels))], markdown))
    question = Question("Changes", [_answer(comparison, changes)])
    parts: list[Part] = [above, *grids, lines, Detail(_method_lines(comparison))]
    return document(parts, markdown, [question], _warnings(comparison))


def _about(side: str, run: Run) -> str:
    started = run.info.started[:16].replace("T", " ")
    facts = [numbers.counted(len(run.records), "case"), started and f"{started} UTC"]
    return f"{side}: " + ", ".join(
        filter(None, [*facts, *captions.about_run(run), *captions.incomplete(run)])
    )


def _figures(changes: Sequence[Change]) -> list[Column]:
    show = numbers.durations(us for c in changes for r in (c.old, c.new) if (us := _us(r)))

    def time(record: Record | None) -> str:
        us = _us(record)
        return show(us) if us else str(record.status) if record else "-"

    def column(header: str, cell: Callable[[Change], object], right: bool = True) -> Column:
        return Column(header, [str(cell(change) or "") for change in changes], right)

    return [
        column("old", lambda c: time(c.old)),
        column("new", lambda c: time(c.new)),
        column("ratio", lambda c: c.ratio and f"{numbers.factor(c.ratio.value)}x"),
        column("interval", lambda c: c.ratio and numbers.span(c.ratio)),
        column("verdict", lambda c: c.verdict or c.fate, right=False),
    ]


def _counts(changes: Sequence[Change]) -> str:
    counts = Counter(str(change.verdict or change.fate) for change in changes)
    order = [Verdict.SLOWER, Verdict.FASTER, Verdict.SAME, Verdict.UNCLEAR, *Fate]
    return ", ".join(f"{counts[word]:,} {word}" for word in order if counts[word])


def _answer(comparison: RunComparison, shown: Sequence[Change]) -> Answer:
    kernels = f"The kernel alone: {_counts(comparison.kernels)}." if comparison.kernels else ""
    text = sentences(_mean(comparison), kernels)
    return Answer("New against old", _counts(shown), text, list(culprits(comparison)))


def _mean(comparison: RunComparison) -> str:
    ratios = [change.ratio.value for change in comparison.changes if change.ratio]
    # Ratios from different machines are not pooled.
    if not ratios or any(len(by_host(side)) > 1 for side in zip(*comparison.pairs, strict=True)):
        return ""
    said = f"The new run takes {numbers.factor(geometric_mean(ratios))}x the time of the old"
    return f"{said}, as a geometric mean over {len(ratios):,} cases." if ratios[1:] else f"{said}."


def _warnings(comparison: RunComparison) -> list[str]:
    changes = (*comparison.changes, *comparison.kernels)
    is_assumed = any(change.ratio and change.ratio.assumed for change in changes)
    return [*differences(comparison), *([captions.ASSUMED_RATIO] if is_assumed else [])]


def _method_lines(comparison: RunComparison) -> list[str]:
    lines = []
    if any(c.verdict is Verdict.SAME for c in (*comparison.changes, *comparison.kernels)):
        lines.append(captions.same_between_runs(comparison.least_effect))
    if comparison.pairs:
        drift = f"{comparison.drift * 100:g}%"
        busy = ", twice that where busy" if any(c.busy for c in comparison.changes) else ""
        lines.append(f"Intervals allow for {drift} drift between the runs (--drift){busy}.")
    return lines
