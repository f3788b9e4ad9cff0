"""`benchfw.run`."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any, TypeAlias

from benchfw._api.results import Results
from benchfw._api.targets import engine_names, notify, prepare
from benchfw._api.values import mapping, numbers, sets_of, several, words
from benchfw._core import parsing
from benchfw._core.case import spell
from benchfw._core.errors import UsageError
from benchfw._plan.grouping import plan
from benchfw._plan.request import DEFAULT_TIMEOUT, Request, Settings
from benchfw._run import bug_report as _bug_report
from benchfw._run.driver import Destination, Runner
from benchfw._run.progress import with_progress
from benchfw.engines._engine import Engine

Target: TypeAlias = str | Callable[..., Any]
Words: TypeAlias = str | Iterable[str] | None
StrPath: TypeAlias = str | os.PathLike[str]


def run(
    *targets: Target | Mapping[str, Target],
    inputs: Mapping[str, Any] | None = None,
    set: Mapping[str, Any] | None = None,
    config: Sequence[Any] | None = None,
    engine: str | type[Engine] | Iterable[str | type[Engine]] | None = None,
    mode: Words = None,
    dtype: Any = None,
    device: Words = None,
    threads: int | Iterable[int] | None = None,
    allocator: Words = None,
    cache: Words = None,
    opt: Mapping[str, Any] | None = None,
    env: Mapping[str, Any] | None = None,
    python: StrPath | Iterable[StrPath] | None = None,
    baseline: Mapping[str, Any] | None = None,
    different_values: bool = False,
    budget: float | None = None,
    timeout: float = DEFAULT_TIMEOUT,
    seed: int = 0,
    save: StrPath | None = None,
    bug_report: StrPath | None = None,
    cluster: str | None = None,
    verbose: bool = False,
) -> Results:
    """Check and time benchmarks, each case in fresh processes.

    A target is a name or a `Benchmark` class or, with `inputs`, a function, a layer or an
    expression; a dictionary gives those names. `inputs` maps each name to a shape, to text as
    `--input` takes it, or to an array. The other arguments are the flags of the same names, and an
    axis takes one value or a list.

    A case that fails is a row, not an exception. After Ctrl-C, the `KeyboardInterrupt` has what
    was finished as its `results`.
    """
    request = Request(
        engines=engine_names(engine),
        modes=words(mode),
        dtypes=words(dtype) if isinstance(dtype, str) else several(dtype),
        devices=words(device),
        threads=numbers(threads),
        configs=_configs(config),
        sets=sets_of(set),
        allocators=words(allocator),
        caches=words(cache),
        options={key: words(values) for key, values in mapping(opt, "opt").items()},
        env={key: list(map(str, several(v))) for key, v in mapping(env, "env").items()},
        pythons=words(python),
        baseline=_baseline(baseline),
        same_values=not different_values,
    )
    settings = Settings(seed=seed, budget=budget, timeout=timeout, verbose=verbose)
    catalogue, request = prepare(targets, inputs, request, settings)
    groups = plan(catalogue, request)
    if bug_report is not None:
        _bug_report.check_path(bug_report, [save] if save else [])
    destination = None if save is None else Destination(Path(save).expanduser())
    if destination and destination.path.is_file():
        raise UsageError(f"{save} already exists; remove it or name another file")
    runner = Runner(catalogue, groups, settings, notify, destination=destination, cluster=cluster)
    try:
        with closing(with_progress(runner, notify)) as finished:
            deque(finished, maxlen=0)
        if bug_report is not None:
            _bug_report.write(bug_report, groups, runner.run, settings, notify)
    except KeyboardInterrupt as interrupt:
        # Returning instead would keep a script's loop going.
        vars(interrupt)["results"] = results = Results(runner.run)
        if results:
            notify(f"interrupted; the exception's `results` holds these rows\n{results}")
        raise
    return Results(runner.run)


def _configs(given: Any) -> list[Sequence[Any]]:
    """One config, or a list of them."""
    if given is None or isinstance(given, str):
        return [] if given is None else [parsing.parse_config(given)]
    values = several(given)
    return values if values and all(isinstance(v, list | tuple) for v in values) else [values]


def _baseline(given: object) -> tuple[str, str] | None:
    if isinstance(given, str):
        given = parsing.parse_assignments([given], "baseline")
    pairs = [(axis, spell(value)) for axis, value in mapping(given, "baseline").items()]
    if len(pairs) > 1:
        raise UsageError('baseline names one axis, as in {"engine": "pt"}')
    return pairs[0] if pairs else None
