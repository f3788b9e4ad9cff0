"""A model's benchmark as a step of training or of generating text, which ends its config."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from benchfw._results.records import Phase
from benchfw._sources import frameworks
from benchfw._sources.decoding import Decoder
from benchfw._sources.definitions import DefinedBenchmark
from benchfw._sources.training import OPTIMIZERS, Trainer
from benchfw.benchmark import Benchmark


def as_step(cls: type[Benchmark], step: str) -> type[Benchmark]:
    """`step` is one of `OPTIMIZERS`, or the phase `prefill` or `decode`."""
    if step in OPTIMIZERS:
        return _training(cls, step)
    return _prefill(cls) if step == Phase.PREFILL else _decoding(cls)


def _derived(
    cls: Any, set_up: Callable[[Any], None], forward: Callable[..., Any], **members: Any
) -> type[Benchmark]:
    def construct(self: Benchmark, *arguments: Any) -> None:
        cls.__init__(self, *arguments[:-1])
        set_up(self)

    # What the class says of its own pass does not hold for the step.
    for name in ("reference", "canonical_outputs", "memory_workload", "compute_workload"):
        members[name] = getattr(Benchmark, name)
    members |= {"__init__": construct, "__module__": cls.__module__, "framework": "torch"}
    return type(cls.__name__, (cls,), {"forward": wraps(cls.forward)(forward), **members})


def _training(cls: Any, optimizer: str) -> type[Benchmark]:
    def set_up(self: Any) -> None:
        held = [*frameworks.reached(vars(self)), *frameworks.reached(cls.forward, self)]
        self._trained_layers = list({id(x): x for x in held if frameworks.is_layer(x)}.values())
        self._training_step = Trainer(self._trained_layers, optimizer)

    def forward(self: Any, *inputs: Any) -> Any:
        return self._training_step.step(cls.forward, self, *inputs)

    def notes(self: Any) -> list[str]:
        return [*cls._notes(self), self._training_step.note]

    return _derived(
        cls,
        set_up,
        forward,
        _notes=notes,
        _takes_own_gradients=True,
        _why_eager_only="steps an optimiser",
    )


def _decoder_of(benchmark: DefinedBenchmark, new_tokens: int) -> Decoder:
    decoder = Decoder(benchmark._built)
    decoder.require_room(benchmark._inputs_by_name(), new_tokens)
    return decoder


def _prefill(cls: Any) -> type[Benchmark]:
    def set_up(self: Any) -> None:
        self._decoder = _decoder_of(self, new_tokens=0)
        self._tokens_per_call = self._decoder.prompt(self._inputs_by_name()).numel()

    def forward(self: Any) -> Any:
        return {"logits": self._decoder.prefill(self._inputs_by_name()).logits}

    return _derived(cls, set_up, forward)


def _decoding(cls: Any) -> type[Benchmark]:
    def set_up(self: Any) -> None:
        self._decoder = _decoder_of(self, new_tokens=1)
        self._tokens_per_call = self._decoder.prompt(self._inputs_by_name()).shape[0]

    def before_call(self: Any) -> None:
        self._decoder.restore(self._inputs_by_name())

    def forward(self: Any) -> Any:
        return {"logits": self._decoder.step()}

    def without_cache(self: Any) -> Any:
        return self._decoder.step_without_cache()

    return _derived(
        cls,
        set_up,
        forward,
        _before_timed_call=before_call,
        _without_cache=without_cache,
        _why_eager_only="keeps a cache from call to call",
    )
