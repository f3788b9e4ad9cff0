"""From the flags, which are also the arguments of `benchfw.run`, to what a run is given."""

import itertools
import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from numbers import Real
from typing import Any

from benchfw._core import parsing
from benchfw._core.axes import one_of
from benchfw._core.case import AXES, FLAG_OF, spell
from benchfw._core.credentials import masked
from benchfw._core.errors import UsageError
from benchfw._core.precisions import MOST_SNR, USUAL_MIN_SNR
from benchfw._plan.request import Options, Request, Settings
from benchfw._plan.values import listed, mapping, sets_of, several, texts_by_name
from benchfw._protocol import CheckSize

#: By each flag's name, with underscores. One that is absent or None has its default.
Flags = Mapping[str, Any]

JIT_MODES = ("trace", "none")
FUSER_SWITCHES = ("cpu-fusion", "cat-wo-conditionals")
FUSER_VALUES = (
    "cuda-fuser",
    "cuda-pointwise-loop-levels",
    "cuda-pointwise-block-count",
    "cuda-pointwise-block-size",
)


def request_of(flags: Flags) -> Request:
    env = texts_by_name(flags.get("env"), "env", several)
    request = Request(
        names=flags.get("names", ()),
        axes={name: listed(flags.get(FLAG_OF[name]), axis.split) for name, axis in AXES.items()},
        configs=_configs(flags.get("config")),
        sets=sets_of(flags.get("set")),
        options=texts_by_name(flags.get("opt"), "opt", listed),
        env={key: [masked(key, value) for value in values] for key, values in env.items()},
        baseline=_baseline(flags.get("baseline")),
        same_values=not flags.get("different_values"),
        best=tuple(dict.fromkeys(map(str, listed(flags.get("best"))))),
        min_snr=_min_snr(flags),
    )
    if "precision" in request.best and len(request.values("precision")) > 1:
        raise UsageError("--best would choose a precision whatever it loses; use --fastest")
    # Whatever else has several values, revisions are what is being compared.
    if len(revisions := request.values("revision")) > 1 and not request.baseline:
        request = replace(request, baseline=("revision", revisions[0]))
    return _with_tensorexpr(request, flags)


def _min_snr(flags: Flags) -> float | None:
    given = flags.get("min_snr")
    if not flags.get("fastest"):
        for name in ("min_snr", "script"):
            if flags.get(name) is not None:
                raise UsageError(f"--{name.replace('_', '-')} is for --fastest; give that too")
        return None
    for name in ("best", "baseline", "fail_above"):
        if flags.get(name) is not None:
            raise UsageError(
                "--fastest races each way to run a case against the case as it stands, so it takes "
                f"no --{name.replace('_', '-')}"
            )
    if given is None:
        return USUAL_MIN_SNR
    if isinstance(given, bool) or not (isinstance(given, Real) and abs(float(given)) <= MOST_SNR):
        raise UsageError(
            f"--min-snr is a number of dB up to {MOST_SNR:g}, such as 30; not {given!r}"
        )
    return float(given)


def settings_of(flags: Flags) -> Settings:
    plain = ("seed", "budget", "timeout", "verbose", "tolerance")
    given = {name: flags[name] for name in plain if flags.get(name) is not None}
    if flags.get("check") is not None:
        given["check"] = CheckSize(one_of("--check", list(CheckSize))(flags["check"]))
    least_effect, gate = _percent(flags, "least_effect"), _percent(flags, "fail_above")
    least_effect = Settings.least_effect if least_effect is None else least_effect
    return Settings(
        # A gate below the least effect could never trip.
        least_effect=least_effect if gate is None else min(least_effect, gate),
        gate=gate,
        dynamic_shapes=not flags.get("no_dynamic_shape"),
        graph=bool(flags.get("print_ir")),
        kernel=bool(flags.get("print_kernel")),
        profile=bool(flags.get("profile")),
        **given,
    )


def options_of(flags: Flags) -> Options:
    given = {f.name: flags[f.name] for f in fields(Options) if flags.get(f.name) is not None}
    given = {n: os.fspath(v) if isinstance(v, os.PathLike) else v for n, v in given.items()}
    given["load"] = [os.fspath(path) for path in several(flags.get("load"))]
    for name in ("build", "cluster", "save", "bug_report", "profile", "script"):
        if given.get(name) and not isinstance(given[name], str):
            raise UsageError(f"{name} takes text, not {given[name]!r}")
    if "label" in given:  # A saved run with any other label would not open.
        given["label"] = str(given["label"])
    given["fail_above"] = _percent(flags, "fail_above")
    return Options(**given)


def _percent(flags: Flags, name: str) -> float | None:
    value = flags.get(name)
    return (
        None if value is None else parsing.parse_percent(str(value), f"--{name}".replace("_", "-"))
    )


def _configs(given: Any) -> list[Sequence[Any]]:
    """One config, or a list of them."""
    if given is None or isinstance(given, str):
        return [] if given is None else [parsing.parse_config(given)]
    values = several(given)
    is_list = values and all(isinstance(v, list | tuple) for v in values)
    return list(map(tuple, values if is_list else [values]))


def _baseline(given: object) -> tuple[str, str] | None:
    if isinstance(given, str):
        given = parsing.parse_assignments([given], "--baseline")
    pairs = [(axis, spell(value)) for axis, value in mapping(given, "baseline").items()]
    if len(pairs) > 1:
        raise UsageError('baseline names one axis, as in {"engine": "pt"}')
    return pairs[0] if pairs else None


def _with_tensorexpr(request: Request, flags: Flags) -> Request:
    configs = list(request.configs)
    if text := flags.get("input_iter"):
        ranges = [parsing.parse_values(item) for item in listed(text)]
        parsing.check_count(math.prod(map(len, ranges)), "--input-iter")
        configs += itertools.product(*ranges)
    if one_of("--jit-mode", JIT_MODES)(flags.get("jit_mode") or "none") == "trace":
        engines = request.engines or ["pt"]
        request = request.along(engine=["pt-script" if name == "pt" else name for name in engines])
    given = {flag: flags.get(flag.replace("-", "_")) for flag in FUSER_SWITCHES + FUSER_VALUES}
    fuser = {flag: "on" for flag in FUSER_SWITCHES if given[flag]}
    fuser |= {flag: str(given[flag]) for flag in FUSER_VALUES if given[flag] is not None}
    return replace(request, configs=configs, fuser=fuser)
