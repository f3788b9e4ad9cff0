"""`benchfw.evaluate`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from numpy.typing import NDArray

from benchfw._api.targets import driver_for
from benchfw._core import credentials
from benchfw._core.arrays import Stored, store
from benchfw._core.errors import UsageError
from benchfw._plan.grouping import plan
from benchfw._plan.request import DEFAULT_TIMEOUT
from benchfw._plan.values import sets_of
from benchfw._protocol import Failure, Given, Requests
from benchfw._results.records import Status
from benchfw.engines._engine import Engine


@dataclass(frozen=True, kw_only=True)
class Evaluation:
    """One call's values. bfloat16 comes as float32."""

    #: Every input by name, as the call saw it: rounded to the dtype, or drawn if it was not given.
    inputs: dict[str, NDArray[Any]]
    outputs: list[NDArray[Any]]
    #: By the input's name, and as `weights[i]` for a layer's. Empty in mode `fwd`.
    gradients: dict[str, NDArray[Any]]
    config: list[Any]


def evaluate(
    target: str | Callable[..., Any],
    inputs: Mapping[str, Any] | Sequence[Any] = (),
    *,
    cotangents: Sequence[Any] | None = None,
    config: Sequence[Any] | None = None,
    set: Mapping[str, Any] | None = None,
    engine: str | type[Engine] = "pt",
    mode: str = "both",
    dtype: Any = None,
    device: str = "cpu",
    opt: Mapping[str, Any] | None = None,
    timeout: float | None = DEFAULT_TIMEOUT,
) -> Evaluation:
    """Call a benchmark, a function or a layer once, in a fresh process, on these arrays.

    `inputs` go by name or by order. Gradients are those of the outputs' sum, unless `cotangents`
    has an array for each floating-point output. Without `config`, one that fits the inputs' shapes
    is used. Raises `UsageError` for what cannot run, and `RuntimeError` if the call fails.
    """
    given: dict[str | int, Stored] = {
        key: store(value, f"input {key}")
        for key, value in (inputs.items() if isinstance(inputs, Mapping) else _numbered(inputs))
    }
    seeds = (
        None if cotangents is None else [store(c, "a cotangent") for _, c in _numbered(cotangents)]
    )
    precisions = {array.dtype for array in given.values() if array.is_float}
    if dtype is None and len(precisions) == 1:
        dtype = precisions.pop()
    flags = {"engine": engine, "mode": mode, "dtype": dtype, "device": device, "timeout": timeout}
    flags |= {"config": None if config is None else [tuple(config)], "set": set, "opt": opt}
    own = None
    if not isinstance(target, str | type):
        own = {f"x{k}" if isinstance(k, int) else k: v.array() for k, v in given.items()} or None
    driver = driver_for([target], own, flags)
    tasks = [task for group in plan(driver.catalogue, driver.request) for task in group.tasks]
    if len(names := dict.fromkeys(task.case.benchmark for task in tasks)) > 1:
        raise UsageError(f"evaluate takes one benchmark, and {target!r} is {', '.join(names)}")
    if len({replace(task.case, config=(), parameters=()) for task in tasks}) > 1 or any(
        len(values) > 1 for values in sets_of(set).values()
    ):
        raise UsageError(
            "evaluate takes one engine, and one value of each axis, parameter and option"
        )
    configs = [task.case.config for task in tasks if config is None]
    try:
        with driver.host as host, host.worker_for(tasks[0]) as side:
            # The config that it opens at may be far larger than the one that the arrays fit.
            side.ask(Requests.open, replace(side.job, memory=None, dynamic_shapes=False))
            found = side.ask(Requests.evaluate, Given(given, seeds, configs))
    except Failure as failure:
        message = f"cannot evaluate {tasks[0].case.benchmark} on {tasks[0].case.engine}"
        if failure.status is not Status.SKIPPED:
            raise RuntimeError(credentials.hidden(f"{message}: {failure.reason}")) from None
        hint = '; use mode="fwd"' if "gradient" in failure.reason else ""
        raise UsageError(f"{message}: {failure.reason}{hint}") from None
    return Evaluation(
        inputs={name: stored.array() for name, stored in found.inputs.items()},
        outputs=[stored.array() for stored in found.outputs],
        gradients={name: stored.array() for name, stored in found.gradients.items()},
        config=list(found.config),
    )


def _numbered(values: Any) -> list[tuple[int, Any]]:
    """A lone array is one input, not a list of rows."""
    return list(enumerate(values if isinstance(values, list | tuple) else [values]))
