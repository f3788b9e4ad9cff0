"""The formats of pyperf, Google Benchmark and github-action-benchmark."""

import json
from collections.abc import Mapping
from datetime import datetime

from benchfw._core.version import VERSION
from benchfw._reports.exports.entries import Entry
from benchfw._results.records import RunInfo

#: pyperf's own names for what the environment holds.
_PYPERF_NAMES = {
    "cpu": "cpu_model_name",
    "cores": "cpu_count",
    "os": "platform",
    "python": "python_version",
}


def _dump(document: object) -> bytes:
    return json.dumps(document, indent=1, allow_nan=False).encode() + b"\n"


def _pyperf_metadata(values: Mapping[str, object]) -> dict[str, object]:
    """pyperf refuses a value that is empty or has a line break."""
    lines = {k: " ".join(v.split()) if isinstance(v, str) else v for k, v in values.items()}
    return {name: value for name, value in lines.items() if value not in (None, "")}


def pyperf(info: RunInfo, entries: list[Entry]) -> bytes:
    benchmarks = []
    for entry in entries:
        environment = {_PYPERF_NAMES.get(k, k): v for k, v in entry.environment.items()}
        # pyperf displays `loops`; the values are already per call.
        runs = [
            {"metadata": {"loops": calls}, "values": [us / 1e6]}
            for calls, us in zip(entry.calls, entry.process_us, strict=True)
        ]
        metadata = {**_pyperf_metadata(environment | entry.facts), "name": entry.name}
        benchmarks.append({"metadata": metadata, "runs": runs})
    shared = {"unit": "second", "label": info.label, "commit_id": info.commit, "date": _date(info)}
    return _dump({"version": "1.0", "metadata": _pyperf_metadata(shared), "benchmarks": benchmarks})


def _date(info: RunInfo) -> str | None:
    """pyperf reads a date that has no time zone."""
    try:
        return datetime.fromisoformat(info.started).strftime("%Y-%m-%d %H:%M:%S")
    except ValueError:
        return None


def google_benchmark(info: RunInfo, entries: list[Entry]) -> bytes:
    """Without aggregate rows: compare.py pairs rows by position, and the counts of two runs
    differ, so it would set one's mean against the other's repetition."""
    rows = []
    for index, entry in enumerate(entries):
        record = entry.record
        for repetition, (calls, us) in enumerate(zip(entry.calls, entry.process_us, strict=True)):
            row: dict[str, object] = {
                "name": entry.name,
                "family_index": index,
                "per_family_instance_index": 0,
                "run_name": entry.name,
                "run_type": "iteration",
                "repetitions": len(record.replicates),
                "repetition_index": repetition,
                # The threads that make calls, not those that a kernel uses.
                "threads": 1,
                "iterations": calls,
                # compare.py prints whole units, and passes over a row that has no cpu_time.
                "real_time": us * 1e3,
                "cpu_time": us * 1e3,
                "time_unit": "ns",
            }
            if record.sol and record.workload.sol:
                row["bytes_per_second"] = record.workload.sol / us * 1e6
            if record.flags:
                row["label"] = ",".join(record.flags)
            rows.append(row)
    first, *others = (entry.environment for entry in entries)
    context = {
        **{k: v for k, v in first.items() if all(other.get(k) == v for other in others)},
        "date": info.started,
        "executable": f"benchfw {VERSION}",
        "json_schema_version": 1,
        "label": info.label,
        "commit": info.commit,
        "note": "cpu_time repeats real_time: only wall time is measured",
    }
    return _dump({"context": {k: v for k, v in context.items() if v}, "benchmarks": rows})


def github_action(info: RunInfo, entries: list[Entry]) -> bytes:
    """Always in µs: the action divides one run's value by another's, whatever their units."""
    rows = []
    for entry in entries:
        time = entry.time
        reach = max(time.high - time.value, time.value - time.low)
        interval = {"interval_us": f"{time.low:.4g} to {time.high:.4g}"}
        facts = {**({} if time.assumed else interval), **entry.facts}
        facts |= {k: v for k, v in entry.environment.items() if k in ("cpu", "gpu")}
        lines = (f"{k}: {v:.4g}" if isinstance(v, float) else f"{k}: {v}" for k, v in facts.items())
        rows.append(
            {
                "name": entry.name,
                "unit": "us",
                "value": float(f"{time.value:.6g}"),
                "range": "" if time.assumed else f"± {float(f'{reach:.2g}'):g}",
                "extra": "\n".join(lines),
            }
        )
    return _dump(rows)
