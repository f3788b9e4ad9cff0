"""A call as the body of a `forward`: portable if that gives the model's own result.

It must do so on PyTorch, and on NumPy, which the case will be checked against.
"""

import operator
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch

from benchfw._capture import on_numpy, portable
from benchfw._capture.calls import (
    Call,
    Operand,
    Unwritable,
    is_plain,
    is_transformed,
    path_of,
    tensors_in,
)
from benchfw._capture.values import Values, values_of
from benchfw._core.ops import Ops
from benchfw._core.specs import Tensor
from benchfw.engines._torch.ops import TorchOps

_NEW_OUTPUT = "the model does this in place, and the replay writes a new tensor"


@dataclass(frozen=True)
class Input:
    name: str
    operand: Operand
    values: Values


@dataclass(frozen=True)
class Replay:
    """What it takes to make a call again in another process."""

    name: str
    #: For the reader: shapes and the other arguments.
    arguments: str
    inputs: Sequence[Input] = ()
    body: Sequence[str] = ()
    portable: bool = False
    has_gradient: bool = False
    note: str = ""
    #: Why it cannot be replayed, if so.
    obstacle: str | None = None


class StateBeforeCall:
    """Keeps what a call is about to change, so that it can be made again afterwards."""

    def __init__(self, call: Call) -> None:
        self._call, self._random = call, _random_state(call)
        # PyTorch chooses some kernels by `requires_grad`, and they round differently.
        self._before = [
            x.detach().requires_grad_(x.requires_grad) if is_plain(x) else x for x in call.tensors
        ]
        self._before = self._fresh()

    def _fresh(self) -> list[Tensor]:
        return [x.clone() if self._call.in_place else x for x in self._before]

    def replay(self, result: Any) -> Replay:
        call = self._call
        try:
            if odd := [x for x in call.tensors if not is_plain(x)]:
                raise Unwritable(f"an argument is no plain dense tensor but {_kind(odd[0])}")
            found = self._portable(result) or self._native(result)
        except Unwritable as obstacle:
            return Replay(call.name, self._described(*call.by_name()), obstacle=str(obstacle))
        outputs = tensors_in(result) or call.tensors[:1]
        wanted = any(each.operand.requires_grad for each in found.inputs)
        arguments = f"{found.arguments}, in place" if call.in_place else found.arguments
        gradient = wanted and any(y.requires_grad for y in outputs)
        return replace(found, arguments=arguments, has_gradient=gradient)

    def _described(self, args: Sequence[Any], kwargs: Any) -> str:
        operands = self._call.operands
        text = self._call.arguments(args, kwargs, lambda i: str(operands[i]), lenient=True)
        return text.replace("self.", "").replace("slice(None, None, None)", ":")

    def _inputs(self, names: dict[int, str]) -> list[Input]:
        operands = self._call.operands
        return [
            Input(name, operands[i], values_of(self._before[i].detach()))
            for i, name in names.items()
        ]

    def _portable(self, result: Any) -> Replay | None:
        call = self._call
        if not all(x.numel() for x in call.tensors) or not (found := portable.spelling(call)):
            return None
        places, names = {id(x): index for index, x in enumerate(call.tensors)}, dict[int, str]()
        for key, value in {**found.args, **found.kwargs}.items():
            for number, x in enumerate(tensors_in(value)):
                names.setdefault(places[id(x)], key if x is value else f"x{number}")
        args = list(found.args.values())
        written = call.arguments(args, found.kwargs, names.__getitem__, portable=True)
        code = f"{found.function}({written})"
        if not self._gives(code, names, result):
            return None
        note = _NEW_OUTPUT if call.in_place and not found.in_place else ""
        arguments = self._described((), {**found.args, **found.kwargs})
        return Replay(
            found.name, arguments, self._inputs(names), [f"return {code}"], True, note=note
        )

    def _gives(self, code: str, names: dict[int, str], result: Any) -> bool:
        def run(ops: Ops, inputs: Sequence[Tensor]) -> Any:
            vars(ops)["dtype"] = self._call.dtype
            scope = dict(zip(names.values(), inputs, strict=True))
            return eval(code, {"self": ops, "operator": operator} | scope)

        def inputs() -> list[Tensor]:
            tensors = self._fresh()
            return [tensors[index] for index in names]

        outputs, after = [y.detach() for y in tensors_in(result)], _random_state(self._call)
        draws = not all(map(torch.equal, self._random, after))
        try:
            _restore(self._random)
            pairs = zip(tensors_in(run(TorchOps(), inputs())), outputs, strict=True)
            if not all(_same(ours.detach(), theirs) for ours, theirs in pairs):
                return False
            return on_numpy.agrees(run, inputs(), outputs, draws)
        except Exception:  # The portable op does not take these arguments.
            return False
        finally:
            _restore(after)

    def _native(self, result: Any) -> Replay:
        call = self._call
        if (path := path_of(call.function)) is None:
            raise Unwritable("it is not one of PyTorch's own functions")
        names = {i: f"x{i}" for i, x in enumerate(call.tensors) if x.numel()}

        def name(index: int) -> str:
            x = call.tensors[index]
            like = {"dtype": x.dtype, "device": x.device}
            return names.get(index) or f"torch.empty({call.arguments([x.shape], like, str)})"

        code = f"{path}({call.arguments(call.args, call.kwargs, name)})"
        body = [f"return {code}"] if tensors_in(result) else [code, "return x0"]
        copies = call.in_place and any(operand.requires_grad for operand in call.operands)
        if copies:
            body.insert(0, "x0 = x0.clone()")
        if call.autocast:
            context = f'with torch.autocast(self.device.partition(":")[0], {call.autocast_dtype}):'
            body = [context, *(f"    {line}" for line in body)]
        arguments = self._described(*call.by_name())
        note = _NEW_OUTPUT if copies else ""
        return Replay(call.name, arguments, self._inputs(names), body, note=note)


def _kind(x: Tensor) -> str:
    if type(x) not in (torch.Tensor, torch.nn.Parameter):
        return f"a {type(x).__name__}"
    if is_transformed(x):
        return "one inside torch.vmap or another transform of torch.func"
    return "a nested one" if x.is_nested else f"{x.dtype} in the layout {x.layout}"


def _same(ours: Tensor, theirs: Tensor) -> bool:
    if (ours.shape, ours.dtype) != (theirs.shape, theirs.dtype):
        return False
    return torch.equal(ours, theirs) or torch.allclose(ours, theirs, equal_nan=True)


def _random_state(call: Call) -> list[Tensor]:
    """The state of the CPU's generator, and then of the GPU's if the call runs there."""
    if any(x.is_cuda for x in call.tensors):
        return [torch.get_rng_state(), torch.cuda.get_rng_state()]
    return [torch.get_rng_state()]


def _restore(state: Sequence[Tensor]) -> None:
    torch.set_rng_state(state[0])
    if len(state) > 1:
        torch.cuda.set_rng_state(state[1])
