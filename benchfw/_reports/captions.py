"""What is said once, above or below a table, instead of in every row."""

from collections.abc import Iterable, Mapping, Sequence

from benchfw._core.case import WORKING_TREE, is_implied, spell
from benchfw._reports.axes import describe, parameters_of, phrase
from benchfw._reports.comparisons import ratio_of
from benchfw._reports.escape import plain
from benchfw._reports.numbers import UNKNOWN, counted, significant
from benchfw._results.flags import CHANGE_NOT_TIMED
from benchfw._results.kinds import kinds_of
from benchfw._results.records import Check, Record, Run, Status, Traffic

_HARDWARE = ("cpu", "cores", "memory", "gpu", "os")
_MOST_LISTED = 4
_ASSUMED = (
    f"Where an interval is missing or reads {UNKNOWN}, too few processes ran to measure it; "
    "raise --budget."
)
ASSUMED_RATIO = f"{_ASSUMED} A verdict there rests on an assumed spread between processes."
LOSSY = "it rounds or quantises by design, so it is not checked; judge it by its loss"
_LOSS = (
    "SNR: signal over error in the worst output, against the baseline in its native precision; "
    "each 20 dB is a digit. cosine: the lowest of a row."
)


def about_run(run: Run) -> list[str]:
    info = run.info
    names = [info.label, info.commit and f"commit {short_commit(info.commit)}"]
    return [", ".join(filter(None, names))] if any(names) else []


def incomplete(run: Run) -> list[str]:
    count, planned = len(run.records), run.info.planned or 0
    if count >= planned:
        return []
    return [f"Incomplete: {count:,} of {counted(planned, 'case')} finished."]


def short_commit(commit: str, digits: int = 12) -> str:
    digest, dash, dirty = commit.partition("-")
    return digest[:digits] + dash + dirty


def shared_line(records: Sequence[Record], shared: Mapping[str, str]) -> list[str]:
    """The axes on which all rows agree."""
    axes = {name: value for name, value in shared.items() if not is_implied(name, value)}
    families = {record.case.family for record in records} - {"expr"}
    title = axes.pop("benchmark", families.pop() if len(families) == 1 else "")
    names = [name for name in parameters_of(records[0].case) if name in axes]
    config = " ".join(phrase(name, axes.pop(name)) for name in names)
    subject = " ".join(filter(None, [title, config]))
    line = ": ".join(filter(None, [subject, describe(axes)]))
    return [line] if line else []


def settings_line(shared: Mapping[str, str]) -> list[str]:
    line = describe({k: v for k, v in shared.items() if not is_implied(k, v)})
    return [line] if line else []


def machine_lines(records: Sequence[Record], name_host: bool = False) -> list[str]:
    """The hardware, the versions (per interpreter where those differ) and inherited settings."""
    facts = _facts(records)
    host, inherited = facts.pop("host", None), facts.pop("inherited", ["none"])
    hardware = {name: facts.pop(name) for name in _HARDWARE if name in facts}
    if cores := hardware.get("cores"):
        hardware["cores"] = ["1 core" if cores == ["1"] else f"{' or '.join(cores)} cores"]
    machine = ", ".join(" or ".join(values) for values in hardware.values())
    lines = [f"Host {host[0][:12]}: {machine}" if host and name_host else machine]
    pythons = {record.case.python: None for record in records}
    apart = [name for name in facts if len(facts[name]) > 1 and len(pythons) > 1]
    lines.append(_versions({name: facts[name] for name in facts if name not in apart}))
    for python in pythons if apart else ():
        own = _facts(record for record in records if record.case.python == python)
        if versions := _versions({name: own[name] for name in apart if name in own}):
            lines.append(f"python={python or 'default'}: {versions}")
    if inherited != ["none"]:
        lines.append(f"Inherited: {' or '.join(inherited)}")
    return [line for line in lines if line]


def revision_lines(records: Sequence[Record]) -> list[str]:
    commits = {r.case.revision: short_commit(r.commit) for r in records if r.commit}
    if not commits:
        return []
    said = (
        f"{name} is {'the working tree at ' if name == WORKING_TREE else ''}{commit}"
        for name, commit in commits.items()
    )
    lines = [plain(f"Revisions: {', '.join(said)}.")]
    if any(CHANGE_NOT_TIMED in record.flags for record in records):
        lines.append("The benchmark's own file differs between them. That change was not timed.")
    return lines


def _facts(records: Iterable[Record]) -> dict[str, list[str]]:
    facts: dict[str, dict[str, None]] = {}
    for record in records:
        for name, value in record.environment.items():
            facts.setdefault(name, {})[str(value)] = None
    return {name: list(values) for name, values in facts.items()}


def _versions(facts: Mapping[str, Sequence[str]]) -> str:
    names = sorted(facts, key=lambda name: (name != "python", name))
    return ", ".join(f"{name} {' or '.join(facts[name])}" for name in names)


def ceiling_lines(records: Sequence[Record]) -> list[str]:
    """One line per device and thread count whose ceiling a row is held against."""
    places: dict[tuple[str, int | None], list[Record]] = {}
    for record in records:
        if record.device_ceiling and record.limit:
            places.setdefault((record.case.device, record.threads), []).append(record)
    lines = []
    for (device, threads), held in places.items():
        where = f" on {device}" if device != "cpu" else ""
        if device == "cpu" and threads and len(places) > 1:
            where = f" at {counted(threads, 'thread')}"
        lines.append(f"Ceiling{where}: {_ceiling_text(held)}")
    return lines


def _ceiling_text(records: Sequence[Record]) -> str:
    """The highest figures of the run, of the kinds that its rows are held against."""
    pairs = [(r, r.device_ceiling) for r in records if r.device_ceiling]
    memory = max(ceiling.main_memory for _, ceiling in pairs)
    parts = [f"{significant(memory)} GB/s from main memory"]
    cached = max(ceiling.of(r.workload.traffic).curve[0][1] for r, ceiling in pairs)
    for traffic, doing in ((Traffic.READ, "reading"), (Traffic.UPDATE, "updating in place")):
        rates = [c.of(traffic).main_memory for r, c in pairs if r.workload.traffic is traffic]
        if max(rates, default=0) > memory:
            parts.append(f"{significant(max(rates))} {doing}")
    if cached > memory:
        parts.append(f"up to {significant(cached)} from cache")
    peaks: dict[str, float] = {}
    for record, ceiling in (pair for pair in pairs if pair[0].gflops):
        usual = record.case.dtype if record.case.dtype in ceiling.gflops else "float32"
        for dtype in record.workload.flops_by_dtype or [usual]:
            peaks[dtype] = max(peaks.get(dtype, 0), ceiling.gflops.get(dtype, 0))
    flops = [f"{significant(rate)} GFLOP/s in {dtype}" for dtype, rate in peaks.items() if rate]
    return "; ".join([", ".join(parts), *flops])


def check_lines(records: Sequence[Record]) -> list[str]:
    references: dict[str | None, list[Record]] = {}
    timed = [record for record in records if record.status is Status.OK]
    for record in timed:
        if record.check is Check.PASSED:
            references.setdefault(record.checked_against, []).append(record)
    lines = []
    for reference, checked in references.items():
        start = f"{counted(len(checked), 'row')} checked" if len(references) > 1 else "Checked"
        smaller = [",".join(map(spell, r.checked_config)) for r in checked if r.checked_config]
        configs = list(dict.fromkeys(smaller))
        against = f" against {reference}" if reference else ""
        if len(configs) == 1 and len(smaller) == len(checked):
            lines.append(f"{start} at config {configs[0]}{against}.")
        elif configs:
            listed = "; ".join(configs[:_MOST_LISTED])
            if len(configs) > _MOST_LISTED:
                listed += "; ..."
            lines.append(f"{start}{against}, {len(smaller):,} at a smaller config ({listed}).")
        elif reference:
            lines.append(f"{start}{against}.")
    unchecked = [r for r in timed if r.check is Check.UNCHECKED and not r.case.is_lossy]
    for reference in dict.fromkeys(r.checked_against for r in unchecked if r.checked_against):
        lines.append(f"unchecked: outputs agree with {reference}, but see what is not confirmed.")
    if not all(record.checked_against for record in unchecked):
        lines.append("unchecked: no reference confirmed these results, so they may be wrong.")
    return lines


def loss_lines(records: Sequence[Record]) -> list[str]:
    lines = [f"lossy: {LOSSY}."] if any(r.case.is_lossy and r.time for r in records) else []
    if any(record.snr_db is not None for record in records):
        has_logits = any(record.top1 is not None for record in records)
        lines.append(
            _LOSS + (" top1: the rows of logits that agree on their largest." if has_logits else "")
        )
    return lines


def assumed_lines(records: Iterable[Record]) -> list[str]:
    """Explains the mark that stands for an interval which was not measured."""
    views = [record.by(kind) for record in records for kind in kinds_of(record.case)]
    if any(ratio.assumed for view in views if (ratio := ratio_of(view))):
        return [ASSUMED_RATIO]
    return [_ASSUMED] if any(view.time.assumed for view in views if view.time) else []


def same_between_runs(least_effect: float) -> str:
    """Runs that did not take turns cannot rule a change out, as a paired run does."""
    within = f"{least_effect * 100:g}%"
    return f"same: measured within {within}; a change inside the interval may be hidden."
