"""Synthetic records, for tests that need results but no framework."""

import math
import random
from dataclasses import fields, replace

from benchfw._core.case import Case
from benchfw._results.kinds import kernel_kind
from benchfw._results.records import (
    Ceiling,
    Check,
    Comparison,
    Judged,
    Record,
    Replicate,
    Run,
    RunInfo,
    Series,
    Status,
    Workload,
)
from benchfw._results.statistics import estimate_ratio, estimate_time, verdict

ENGINES = ("pt", "pt-script", "pt-compile", "tf", "tf-async", "tf-graph", "tf-xla", "jax", "numpy")
CEILING = Ceiling(((2**15, 160.0), (2**22, 90.0), (2**28, 40.0)), {"float32": 200.0}, 2**25)
ENVIRONMENT = {
    "cpu": "AMD EPYC 9B14",
    "cores": "2",
    "memory": "24 GiB",
    "os": "Linux 6.8",
    "python": "3.11.9",
    "benchfw": "0.1.0",
    "numpy": "2.3.1",
    "torch": "2.13.0",
    "host": "3fa2c81d",
}
INFO = RunInfo(started="2026-01-05T10:00:00+00:00")

_CASE = Case("layernorm", (128, 32, 128, 128), ("N", "C", "H", "W"), "normalization")
_CASE_FIELDS = {field.name for field in fields(Case)}


def replicates(us, count=8, noise=0.0, seed=0):
    """`count` processes, whose times differ from `us` by a lognormal bias of `noise`."""
    rng = random.Random(seed)
    times = [us * math.exp(rng.gauss(0, noise)) for _ in range(count)]
    return tuple(Replicate(i, 10, (t * 0.99, t, t * 1.02)) for i, t in enumerate(times))


def record(us=50_000.0, *, count=8, noise=0.0, seed=0, **changes):
    """An ok, checked record. `changes` are fields of `Case` or of `Record`.

    `threads` is the case's; the count in effect follows it and is otherwise 2.
    """
    case = replace(_CASE, **{k: changes.pop(k) for k in _CASE_FIELDS & changes.keys()})
    samples = replicates(us, count, noise, seed)
    made = Record(
        case,
        Status.OK,
        check=Check.PASSED,
        checked_against="NumPy in float64",
        threads=case.threads or 2,
        replicates=samples,
        time=estimate_time(samples),
        workload=Workload(2**29, 3 * 2**28),
        first_call_us=us * 1.2,
        device_ceiling=CEILING,
        environment=ENVIRONMENT,
        source="9c1f",
    )
    return replace(made, **changes)


def faulting(us, kernel_us, **changes):
    """A record whose kernel had to be measured apart."""
    kernel = record(kernel_us, **changes)
    faults = {"flags": ("page-faults",), "page_fault_share": 1 - kernel_us / us}
    return record(
        us,
        others={kernel_kind(kernel.case): Series(kernel.time, kernel.replicates)},
        **faults | changes,
    )


def failed(status=Status.ERROR, reason="RuntimeError: boom", **changes):
    """A record that is not ok, and so has no time."""
    check = Check.FAILED if status is Status.MISMATCH else Check.UNCHECKED
    blank = {"replicates": (), "time": None, "first_call_us": None, "checked_against": None}
    return record(**{"status": status, "reason": reason, "check": check} | blank | changes)


def compared(records, axis="engine", least_effect=0.03):
    """`records` as one comparison along `axis`, with the first as its baseline."""
    baseline, *others = records
    result = [replace(baseline, comparison=Comparison(axis, baseline.case.key))]
    for other in others:
        ratio = estimate_ratio(other.replicates, baseline.replicates)
        outcome = verdict(ratio, least_effect) if ratio else None
        kernel = estimate_ratio(other.as_kernel().replicates, baseline.as_kernel().replicates)
        others = {}
        if kernel:
            others[kernel_kind(other.case)] = Judged(kernel, verdict(kernel, least_effect))
        comparison = Comparison(axis, baseline.case.key, ratio, outcome, None, others)
        result.append(replace(other, comparison=comparison))
    return result


def run(records, **info):
    return Run(replace(INFO, **{"planned": len(records)} | info), tuple(records))
