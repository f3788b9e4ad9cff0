"""Records as JSON, for `--output=json` and for saved runs.

Saved runs must open for good. So a key never changes its name, a new key must be optional, and a
change to a key's meaning needs a new `VERSION`. `Case` declares the axes' keys and `Figures` those
of single numbers. Each kind of time has the keys of `_time_keys`. The rest are spelled out here.
"""

import json
import math
import operator
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

from benchfw._core.case import AXES, Case, masked_key
from benchfw._results.figures import FIGURES, Unit
from benchfw._results.json_values import (
    Fields,
    Kind,
    Malformed,
    amount,
    boolean,
    count,
    expected,
    integer,
    list_of,
    map_of,
    member,
    number,
    positive,
    text,
)
from benchfw._results.kinds import LOOP, TimeKind, kinds_of
from benchfw._results.records import (
    Bottleneck,
    Ceiling,
    Check,
    Comparison,
    Curve,
    Estimate,
    Judged,
    Part,
    Phase,
    ProfiledOp,
    Record,
    Replicate,
    RunInfo,
    Series,
    Status,
    Traffic,
    Verdict,
    Workload,
)

FORMAT = "benchfw-run"
VERSION = 1

_REQUIRED_AXES = ("engine", "mode", "device", "dtype")
#: Each is saved under its name. A file that lacks one was run at its default.
OPTIONAL_AXES = [name for name in AXES if name not in (*_REQUIRED_AXES, "threads")]
_DEEPEST_CONFIG = 40


def _config_value(value: Any, depth: int = 0) -> Any:
    if type(value) is list and depth < _DEEPEST_CONFIG:
        return tuple(_config_value(item, depth + 1) for item in value)
    if type(value) is dict and value.get("float") in ("inf", "-inf", "nan"):
        return float(value["float"])
    if type(value) in (list, dict):
        raise expected("numbers, words and short lists of them", value)
    return value


def _pair(value: Any) -> tuple[float, ...]:
    if len(pair := list_of(amount)(value)) not in (0, 2):
        raise expected("[low, high]", value)
    return pair


# Keys that are saved as the attributes of the same names are, each with what reads its value.
_Keys = dict[str, Kind[Any]]
_HEADER: _Keys = {"started": text, "label": text, "commit": text, "seed": integer}
_HEADER |= {"least_effect": amount, "planned": count, "build": text, "load_per_revision": boolean}
_HEADER["different_values"] = boolean
_CASE: _Keys = {"benchmark": text, "config": list_of(_config_value), "family": text}
_CASE |= {"parameters": list_of(text), **dict.fromkeys([*_REQUIRED_AXES, *OPTIONAL_AXES], text)}
_CASE |= {"changes": list_of(text), "origin": text}
_UNITS: dict[Unit, Kind[Any]] = {Unit.MICROSECONDS: amount, Unit.SHARE_OF_TIME: number}
_UNITS |= {Unit.NUMBER: amount, Unit.SHARE: amount, Unit.DECIBELS: number, Unit.COSINE: number}
_RECORD: _Keys = {
    "threads": count,
    "status": member(Status),
    "reason": text,
    "check": member(Check),
}
_RECORD |= {"flags": list_of(text), "notes": list_of(text), "checked_against": text, "source": text}
_RECORD |= {"arguments": text, "modules": list_of(text), "minor": boolean}
_RECORD |= {"commit": text, "tuned": list_of(text), "best": boolean, "timed": boolean}
_RECORD |= {"phase": member(Phase), "model_share_interval": _pair}
_RECORD |= {"best_exact": boolean, "code": list_of(text)}
_RECORD |= {"bottleneck": member(Bottleneck), "causes": list_of(text), "kernels": list_of(text)}
_RECORD["remedy"] = text
_RECORD |= {name: _UNITS.get(figure.unit, count) for name, figure in FIGURES.items()}
_REPLICATE: _Keys = {"round": count, "calls_per_block": count, "samples_us": list_of(positive)}
_REPLICATE |= {"faults_per_call": number, "system_share": number, "busy_share": number}
_REPLICATE_UNLESS_DEFAULT: _Keys = {"uneven": boolean, "warm_up_calls": count, "settled": boolean}
_REPLICATE_UNLESS_DEFAULT["faults_us"] = list_of(amount)
_PART: _Keys = {"shares": list_of(amount), "faults": amount, "weight_bytes": count}
_PROFILED_OP: _Keys = {"name": text, "shapes": text, "calls": amount, "us": amount}


def dumps(value: Any) -> str:
    """One line of strict JSON. It is ASCII, so no shell or code page can damage it."""
    try:
        return json.dumps(value, allow_nan=False, default=_from_numpy)
    except ValueError:
        lenient = json.dumps(value, default=_from_numpy)
        return json.dumps(json.loads(lenient, parse_constant=lambda _: None))


def _from_numpy(scalar: Any) -> Any:
    return scalar.item() if hasattr(scalar, "item") else str(scalar)


def _saved(value: object, keys: Mapping[str, Kind[Any]]) -> dict[str, Any]:
    return {key: list(v) if type(v := getattr(value, key)) is tuple else v for key in keys}


def encode_header(info: RunInfo) -> dict[str, Any]:
    return {"format": FORMAT, "version": VERSION, **_saved(info, _HEADER)}


def is_header(value: Any) -> bool:
    return type(value) is dict and value.get("format") == FORMAT


def decode_header(value: Any) -> RunInfo:
    fields = Fields(value)
    version = fields.need("version", count)
    if version > VERSION:
        raise Malformed(
            f"the run is in format version {version}, and this benchfw reads up to {VERSION}; "
            "upgrade benchfw"
        )
    if version < 1:
        raise Malformed("'version' must be at least 1")
    return RunInfo(**fields.present(_HEADER))


def _time_keys(record: Record) -> dict[str, Any]:
    """Rates are written for other programs; reading derives them again."""
    comparison = record.comparison
    ratio = comparison.ratio if comparison else None
    return {
        "us": record.us,
        "interval_us": _interval(record.time),
        "sol": record.sol,
        "algorithmic": record.algorithmic,
        "gflops": record.gflops,
        "limit_share": record.limit[1] if record.limit else None,
        "limit_interval": _interval(record.share),
        "limit_paired": bool(record.paired_share) if record.limit else None,
        "ratio": ratio.value if ratio else None,
        "ratio_interval": _interval(ratio),
        "verdict": comparison.verdict if comparison else None,
    }


def _assumed_intervals(record: Record) -> list[str]:
    """The keys of the intervals that are assumed, since too few processes ran to measure them."""
    keys = []
    for kind in kinds_of(record.case):
        own = record.by(kind)
        ratio = own.comparison.ratio if own.comparison else None
        for key, estimate in (
            ("interval_us", own.time),
            ("ratio_interval", ratio),
            ("limit_interval", own.paired_share),
        ):
            if estimate and estimate.assumed:
                keys.append(kind.prefix + key)
    return keys


def encode(record: Record, samples: bool = False) -> dict[str, Any]:
    case, comparison, machine = record.case, record.comparison, record.device_ceiling
    timed = {
        kind.prefix + key: value
        for kind in kinds_of(case)
        for key, value in _time_keys(record.by(kind)).items()
    }
    timed |= {
        # tensorexpr's name for `gflops`.
        "compute_workload": record.gflops,
        "limit": record.limit[0] if record.limit else None,
        "break_even_calls": comparison.break_even_calls if comparison else None,
    }
    encoded = {
        "desc": case.desc,
        **_saved(case, _CASE),
        "config": _encode_config(case.config),
        **_saved(record, _RECORD),
        **(timed if record.status is Status.OK else dict.fromkeys(timed)),
        "bytes": {"sol": record.workload.sol, "algorithmic": record.workload.algorithmic},
        "flops": record.workload.flops,
        "flops_by_dtype": dict(record.workload.flops_by_dtype),
        "unknown_counts": list(record.workload.unknown),
        "traffic": record.workload.traffic,
        "ceiling": record.ceiling,
        "assumed_intervals": _assumed_intervals(record) if record.status is Status.OK else [],
        "checked_config": _encode_config(record.checked_config),
        "failing_config": _encode_config(record.failing_config),
        "threads_requested": case.threads,
        "options": dict(case.options),
        "env": dict(case.env),
        "key": case.key,
        "comparison": (
            {"axis": comparison.axis, "baseline": comparison.baseline} if comparison else None
        ),
        "machine": _encode_ceiling(machine) if machine else None,
        "environment": {name: str(value) for name, value in record.environment.items()},
        "profile": [_saved(op, _PROFILED_OP) for op in record.profile],
    }
    if samples:
        encoded["replicates"] = [_encode_replicate(each) for each in record.replicates]
        for kind, series in record.others.items():
            encoded[f"{kind.prefix}replicates"] = list(map(_encode_replicate, series.replicates))
        if record.parts:
            encoded["parts"] = {name: _saved(part, _PART) for name, part in record.parts.items()}
    return encoded


def _interval(estimate: Estimate | None) -> list[float] | None:
    return [estimate.low, estimate.high] if estimate else None


def _encode_config(value: Any) -> Any:
    if isinstance(value, tuple | list):
        return [_encode_config(item) for item in value]
    # JSON has no infinity, yet `clamp(max=inf)` is a fair config.
    return {"float": str(value)} if isinstance(value, float) and not math.isfinite(value) else value


def _encode_ceiling(ceiling: Ceiling) -> dict[str, Any]:
    others = {kind: list(map(list, curve)) for kind, curve in ceiling.other_curves.items()}
    return {
        "curve": [list(point) for point in ceiling.curve],
        "gflops": dict(ceiling.gflops),
        "cache_bytes": ceiling.cache_bytes,
        **({"other_curves": others} if others else {}),
    }


def _encode_replicate(replicate: Replicate) -> dict[str, Any]:
    rare = _REPLICATE_UNLESS_DEFAULT.items()
    own = {key: kind for key, kind in rare if getattr(replicate, key) != getattr(Replicate, key)}
    return _saved(replicate, _REPLICATE | own)


def decode(value: Any) -> Record:
    """The record that `encode` wrote. Raises `Malformed`."""
    fields = Fields(value)
    case = _case(fields)
    plain = fields.present(_RECORD, required=["status"])
    ok = plain["status"] is Status.OK
    time = _estimate(fields, "us", "interval_us") if ok else None
    if ok and ((time is None) == plain.get("timed", True) or plain.get("check") is Check.FAILED):
        raise Malformed("an ok case must have a time in 'us' and no failed 'check'")
    sol, algorithmic = fields.get("bytes", _traffic) or (None, None)
    kinds = [kind for kind in kinds_of(case) if kind is not LOOP]
    return Record(
        case=case,
        checked_config=fields.get("checked_config", list_of(_config_value)),
        failing_config=fields.get("failing_config", list_of(_config_value)),
        replicates=fields.get("replicates", list_of(_replicate)) or (),
        time=time,
        paired_share=_paired_share(fields, LOOP),
        others={kind: own for kind in kinds if time and (own := _series(fields, kind, time))},
        workload=Workload(
            sol,
            algorithmic,
            fields.get("flops", amount),
            fields.get("flops_by_dtype", map_of(positive)) or {},
            fields.get("unknown_counts", list_of(text)) or (),
            fields.get("traffic", member(Traffic)) or Traffic.COPY,
        ),
        device_ceiling=fields.get("machine", _ceiling),
        comparison=_comparison(fields, kinds, timed=time is not None),
        environment=fields.get("environment", map_of(text)) or {},
        profile=fields.get("profile", list_of(_profiled_op)) or (),
        parts=fields.get("parts", map_of(_part)) or {},
        **plain,
    )


def _case(fields: Fields) -> Case:
    return Case(
        **fields.present(_CASE, required=("benchmark", "config", *_REQUIRED_AXES)),
        threads=fields.get("threads_requested", count),
        options=tuple((fields.get("options", map_of(text)) or {}).items()),
        env=tuple((fields.get("env", map_of(text)) or {}).items()),
    )


def _traffic(value: Any) -> tuple[int | None, int | None]:
    fields = Fields(value)
    return fields.get("sol", _bytes), fields.get("algorithmic", _bytes)


def _bytes(value: Any) -> int:
    return value if type(value) is int and count(value) else round(amount(value))


def _estimate(fields: Fields, key: str, interval_key: str) -> Estimate | None:
    value = fields.get(key, positive)
    if value is None:
        return None
    interval = fields.need(interval_key, list_of(positive))
    if len(interval) != 2 or not interval[0] <= value <= interval[1]:
        raise Malformed(f"{interval_key!r} {expected(f'[low, high] around {value:g}', interval)}")
    assumed = fields.get("assumed_intervals", list_of(text))
    if assumed is None:  # An older file. Only with one process is the interval known to be assumed.
        is_single = len(fields.get("replicates", list_of(lambda each: each)) or ()) == 1
        return Estimate(value, interval[0], interval[1], is_single)
    return Estimate(value, interval[0], interval[1], interval_key in assumed)


def _series(fields: Fields, kind: TimeKind, loop: Estimate) -> Series | None:
    time = _estimate(fields, f"{kind.prefix}us", f"{kind.prefix}interval_us")
    replicates = fields.get(f"{kind.prefix}replicates", list_of(_replicate)) or ()
    # Without a measurement of its own, a kind's keys repeat the loop's.
    if not (time and (replicates or time != loop)):
        return None
    return Series(time, replicates, _paired_share(fields, kind))


def _paired_share(fields: Fields, kind: TimeKind) -> Estimate | None:
    if not fields.get(f"{kind.prefix}limit_paired", boolean):
        return None
    return _estimate(fields, f"{kind.prefix}limit_share", f"{kind.prefix}limit_interval")


def _judged(fields: Fields, kind: TimeKind) -> Judged | None:
    ratio = _estimate(fields, f"{kind.prefix}ratio", f"{kind.prefix}ratio_interval")
    verdict = fields.get(f"{kind.prefix}verdict", member(Verdict))
    return Judged(ratio, verdict) if ratio else None


def _comparison(fields: Fields, kinds: Sequence[TimeKind], timed: bool) -> Comparison | None:
    place = fields.get("comparison", Fields)
    if place is None:
        return None
    axis, baseline = place.need("axis", text), text(masked_key(place.need("baseline", text)))
    if not timed:
        return Comparison(axis, baseline)
    return Comparison(
        axis,
        baseline,
        _estimate(fields, "ratio", "ratio_interval"),
        fields.get("verdict", member(Verdict)),
        fields.get("break_even_calls", count),
        {kind: judged for kind in kinds if (judged := _judged(fields, kind))},
    )


def _replicate(value: Any) -> Replicate:
    required = ("samples_us", "round", "calls_per_block")
    found = Replicate(**Fields(value).present(_REPLICATE | _REPLICATE_UNLESS_DEFAULT, required))
    if not found.samples_us:
        raise Malformed("'samples_us' is empty")
    parts, samples = found.faults_us, found.samples_us
    if parts and (len(parts) != len(samples) or any(map(operator.ge, parts, samples))):
        raise Malformed("'faults_us' must have a part of each of 'samples_us'")
    return found


def _part(value: Any) -> Part:
    found = Part(**Fields(value).present(_PART, required=["shares"]))
    if not found.shares:
        raise Malformed("'shares' is empty")
    return found


def _profiled_op(value: Any) -> ProfiledOp:
    return ProfiledOp(**Fields(value).present(_PROFILED_OP, required=_PROFILED_OP))


def _point(value: Any) -> tuple[int, float]:
    if type(value) is not list or len(value) != 2 or count(value[0]) == 0:
        raise expected("pairs of bytes and GB/s", value)
    return int(value[0]), positive(value[1])


def _curve(value: Any) -> Curve:
    curve = list_of(_point)(value)
    if not curve or any(float(a[0]) >= float(b[0]) for a, b in pairwise(curve)):
        raise Malformed("must have points of rising size")
    return curve


def _ceiling(value: Any) -> Ceiling:
    fields = Fields(value)
    others = fields.get("other_curves", map_of(_curve)) or {}
    return Ceiling(
        fields.need("curve", _curve),
        fields.get("gflops", map_of(amount)) or {},
        fields.get("cache_bytes", count) or 0,
        {member(Traffic)(kind): curve for kind, curve in others.items()},
    )
