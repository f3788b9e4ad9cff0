"""`benchfw.model`."""

import inspect
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from benchfw._api.results import Results
from benchfw._api.running import StrPath, Words, files_of, results_of, run
from benchfw._api.targets import add_engines, class_of, driver_flags
from benchfw._core.dtypes import dtype_name
from benchfw._core.errors import UsageError, unknown
from benchfw._plan import callers_code
from benchfw._plan.flags import Flags
from benchfw._plan.values import patterns_of
from benchfw._run.model import ModelDriver, refuse_hub_flags
from benchfw._sources import frameworks, hub
from benchfw._sources.functions import Slot, call_with
from benchfw._sources.inputs import Pattern, pattern


def model(
    model: StrPath | Callable[..., Any],
    inputs: Any = None,
    *,
    op: Words = None,
    write_ops: StrPath | None = None,
    ops: bool | str = True,
    decode: int | str | Sequence[int] | None = None,
    optimizer: str | None = None,
    sample: StrPath | None = None,
    **flags: Any,
) -> Results:
    """Time a PyTorch or Keras model and each of its distinct ops, ranked by their time in it.

    `model` is a `torch.nn.Module`, a Keras model or a function that calls one, a registered
    benchmark, or what `benchfw model` takes. `inputs` are example arguments: a tensor, a list or
    tuple by position, or a dictionary by name, which may also hold shapes. Those, and `flags`, are
    as in `benchfw.run`. The other arguments are the flags of `benchfw model`.
    """
    known = inspect.signature(run).parameters
    if stray := [name for name in flags if name not in known or name == "targets"]:
        raise unknown("argument", stray[0], known)
    flags |= {"op": op, "write_ops": write_ops, "ops": ops}
    flags |= {"decode": decode, "optimizer": optimizer, "sample": sample}
    named = [model, sample, *files_of(inputs)]
    return results_of(flags, partial(_driver_for, model, inputs), named)


def _driver_for(model: StrPath | Callable[..., Any], inputs: Any, flags: Flags) -> ModelDriver:
    flags = driver_flags(flags)
    if isinstance(model, str | os.PathLike):
        driver = ModelDriver.named(os.fspath(model), patterns_of(inputs), flags)
    elif inputs is None and hub.is_model(model):
        refuse_hub_flags({**flags, "decode": None})
        driver = ModelDriver(flags)
        driver.model = driver.saved.from_python(model)
        dtypes = driver.request.values("dtype") or [frameworks.dtype_of_weights(model)]
        driver.request = driver.request.along(dtype=dtypes)
    else:
        if flags["decode"] is not None and hub.is_model(model):
            raise UsageError("decode makes the model's inputs, so give none")
        refuse_hub_flags(flags)
        driver = ModelDriver(flags)
        if cls := class_of(model, inputs is None):
            name = callers_code.add_class(driver.catalogue, cls)
        else:
            name = _add_callable(driver, model, inputs)
        driver.model = driver.catalogue.benchmarks[name]
    add_engines(driver)
    return driver


def _add_callable(driver: ModelDriver, model: Any, inputs: Any) -> str:
    if isinstance(model, type) or not callable(model):
        raise UsageError(
            f"cannot run {model!r}; give a torch.nn.Module or a Keras model that has been "
            "constructed"
        )
    layers = list(filter(frameworks.is_layer, frameworks.reached(model)))
    if inputs is None:
        raise UsageError("a model needs example inputs, as in benchfw.model(net, [x])")
    name, patterns = getattr(model, "__name__", type(model).__name__), list[Pattern]()
    function = _taking_tensors(model, inputs, patterns)
    added = callers_code.add_rivals(driver.catalogue, driver.request, [(name, function)], patterns)
    weights = (w for layer in layers for w in getattr(layer, "parameters", list)())
    own = [dtype_name(w.dtype) for w in weights if w.is_floating_point()]
    dtypes = driver.request.values("dtype") or own[:1]
    driver.request = replace(added, exact=()).along(dtype=dtypes)
    return name


def _taking_tensors(model: Any, inputs: Any, patterns: list[Pattern]) -> Callable[..., Any]:
    """The model as a function of the tensors among its arguments, each added to `patterns`."""

    def hollow(value: Any, name: str, shapes: bool) -> Any:
        is_shape = type(value) is tuple and all(type(n) in (int, str) for n in value)
        if hasattr(value, "__array__") or (shapes and (is_shape or isinstance(value, str))):
            patterns.append(pattern(name, value))
            return Slot(len(patterns) - 1)
        if type(value) in (list, tuple):
            return type(value)(hollow(x, f"{name}_{i}", False) for i, x in enumerate(value))
        if isinstance(value, Mapping):
            return {k: hollow(x, f"{name}_{i}", False) for i, (k, x) in enumerate(value.items())}
        return value

    if isinstance(inputs, Mapping):
        return partial(call_with, model, (), {k: hollow(x, k, True) for k, x in inputs.items()})
    given = inputs if isinstance(inputs, list | tuple) else [inputs]
    return partial(call_with, model, [hollow(x, f"x{i}", False) for i, x in enumerate(given)], {})
