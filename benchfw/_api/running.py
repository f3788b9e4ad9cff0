"""`benchfw.run`."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any, TypeAlias

from benchfw._api.results import Results
from benchfw._api.targets import driver_for
from benchfw._core.console import notice
from benchfw._core.errors import UsageError
from benchfw._core.interrupts import interrupted_once
from benchfw._plan.flags import Flags
from benchfw._plan.request import DEFAULT_TIMEOUT
from benchfw._protocol import BenchmarkInfo, EngineInfo, SourceKind
from benchfw._reports.escape import plain
from benchfw._results import gate
from benchfw._run.driver import Driver
from benchfw._run.watch.loop import Watch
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
    timeout: float | None = DEFAULT_TIMEOUT,
    seed: int = 0,
    save: StrPath | None = None,
    bug_report: StrPath | None = None,
    cluster: str | None = None,
    verbose: bool = False,
    load: StrPath | Iterable[StrPath] | None = None,
    least_effect: str | float = "3%",
    fail_above: str | float | None = None,
    dry_run: bool = False,
    output: str | None = None,
    resume: bool = False,
    overwrite: bool = False,
    label: str | None = None,
    print_ir: bool = False,
    print_kernel: bool = False,
    profile: StrPath | None = None,
    input_iter: str | None = None,
    jit_mode: str = "none",
    no_dynamic_shape: bool = False,
    cpu_fusion: bool = False,
    cat_wo_conditionals: bool = False,
    cuda_fuser: str | None = None,
    cuda_pointwise_loop_levels: int | None = None,
    cuda_pointwise_block_count: int | None = None,
    cuda_pointwise_block_size: int | None = None,
    check: str | None = None,
    tolerance: float | None = None,
    git: Words = None,
    build: str | None = None,
    best: Words = None,
    load_per_revision: bool = False,
    watch: bool = False,
    precision: Words = None,
    fastest: bool = False,
    min_snr: float | None = None,
    script: StrPath | None = None,
    why: bool = False,
) -> Results:
    """Check and time benchmarks, each case in fresh processes.

    A target is a name or a `Benchmark` class or, with `inputs`, a function, a layer or an
    expression; a dictionary gives those names. `inputs` maps each name to a shape, to text as
    `--input` takes it, or to an array. The other arguments are the flags of the same names, and an
    axis takes one value or a list.

    A case that fails is a row, not an exception, unless `fail_above` is given: a regression or a
    failed case then raises `AssertionError`. That, and the `KeyboardInterrupt` after Ctrl-C, have
    what was finished as their `results`. With `watch`, it prints each run until Ctrl-C.
    """
    flags = dict(locals())
    __tracebackhide__ = True  # pytest then shows the caller's line, and the table.
    return results_of(flags, partial(driver_for, targets, inputs), files_of(inputs))


def files_of(inputs: object) -> list[object]:
    """Whatever of them may name a file."""
    return list(inputs.values()) if isinstance(inputs, Mapping) else []


def results_of(flags: Flags, make: Callable[[Flags], Driver], named: Sequence[object]) -> Results:
    """`make` gives the driver for some flags, and `named` may have files that it reads."""
    __tracebackhide__ = True
    if flags.get("watch"):
        return _watched({**flags, "output": flags.get("output") or "table"}, make, named)
    driver = make(flags)
    with interrupted_once():
        return _results_of(driver)


def _watched(flags: Flags, make: Callable[[Flags], Driver], named: Sequence[object]) -> Results:
    def drive(driver: Driver) -> Results:
        catalogue = driver.catalogue
        code: list[BenchmarkInfo | EngineInfo] = [*catalogue.engines.values()]
        code += [info for info in catalogue.benchmarks.values() if info.family != "expr"]
        for info in code:
            if info.source and info.source.kind is SourceKind.PICKLE:
                raise UsageError(
                    f"no save changes {info.name}, which this process holds; to watch it, register "
                    "it in a file and give that as `load`"
                )
        for regression in driver.drive():
            notice(regression)
        return Results(driver.run)

    watch = Watch(flags, make, drive, named)
    try:
        return watch.until_interrupted()
    except KeyboardInterrupt as interrupt:
        vars(interrupt)["results"] = Results(watch.run)
        raise


def _results_of(driver: Driver) -> Results:
    __tracebackhide__ = True
    try:
        problems = driver.drive()
        if driver.options.fail_above is not None and not driver.options.dry_run:
            problems = problems or list(map(plain, gate.failures(driver.run.records)))
        if problems:
            error = AssertionError("\n".join([*problems, "", repr(Results(driver.run))]))
            vars(error)["results"] = Results(driver.run)
            raise error
    except KeyboardInterrupt as interrupt:
        # Returning instead would keep a script's loop going.
        vars(interrupt)["results"] = results = Results(driver.run)
        if results and not driver.options.output:
            notice(f"interrupted; the exception's `results` holds these rows\n{results}")
        raise
    return Results(driver.run)
