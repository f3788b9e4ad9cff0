"""A training step of a PyTorch model: its pass, a loss, the backward pass and the optimiser."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

from benchfw._core.errors import UsageError
from benchfw._core.specs import Tensor
from benchfw.engines._framework import flatten

#: The values of `--optimizer`, each with its class in `torch.optim`.
OPTIMIZERS = {"sgd": "SGD", "adamw": "AdamW"}
#: So small that the weights stay what they are, however many steps are timed.
_LEARNING_RATE = 1e-6


class Trainer:
    def __init__(self, layers: Sequence[Any], optimizer: str) -> None:
        self._layers, self._name = layers, OPTIMIZERS[optimizer]
        self._loss_name = ""
        self._labels: dict[tuple[int, ...], Tensor] = {}
        for layer in layers:
            layer.train()

    @property
    def note(self) -> str:
        return f"a step of {self._name} in training mode, whose loss is {self._loss_name}"

    @cached_property
    def _optimizer(self) -> Any:
        """Made in the first step, when the weights have their device and dtype."""
        import torch

        weights = {id(w): w for layer in self._layers for w in layer.parameters()}
        if not (trained := [w for w in weights.values() if w.requires_grad]):
            raise UsageError("it has no weights to train")
        return getattr(torch.optim, self._name)(trained, lr=_LEARNING_RATE)

    def step(self, forward: Callable[..., Any], *arguments: Any) -> Tensor:
        import torch

        self._optimizer.zero_grad()
        with torch.enable_grad():  # A file made from an inference script may have turned it off.
            loss = self._loss(forward(*arguments))
            loss.backward()
        self._optimizer.step()
        return loss.detach()

    def _loss(self, result: Any) -> Tensor:
        import torch

        named = result if isinstance(result, dict) else {}
        outputs = [y for y in flatten(named.get("loss", result)) if torch.is_tensor(y)]
        outputs = [y for y in outputs if y.requires_grad]
        if not outputs:
            raise UsageError("no output depends on a weight, so there is nothing to train")
        if len(outputs) == 1 and outputs[0].ndim == 0:
            self._loss_name = "the model's own"
            return outputs[0]
        if "logits" in named:
            self._loss_name = "the cross-entropy of the logits against random labels"
            logits = named["logits"].flatten(0, -2)
            return torch.nn.functional.cross_entropy(logits, self._labels_for(logits))
        self._loss_name = "the mean square of the outputs"
        return sum(y.square().mean() for y in outputs)

    def _labels_for(self, logits: Tensor) -> Tensor:
        import torch

        rows, classes = shape = tuple(logits.shape)
        if shape not in self._labels:
            self._labels[shape] = torch.randint(classes, (rows,), device=logits.device)
        return self._labels[shape]
