"""A Hugging Face language model's prefill and its next token, called as `generate` calls them."""

import copy
import inspect
from collections.abc import Mapping
from typing import Any

from benchfw._core.errors import Unsupported, UsageError
from benchfw._core.specs import Tensor

#: What versions of transformers, and kinds of model, call the cache and the count of logits.
_CACHE = ("cache", "past_key_values", "cache_params")
_LOGITS_TO_KEEP = ("logits_to_keep", "num_logits_to_keep")
_POSITIONS = ("max_target_positions", "max_position_embeddings")
Inputs = Mapping[str, Tensor]


class Decoder:
    def __init__(self, model: Any) -> None:
        takes = inspect.signature(model.forward).parameters
        cache = next((name for name in _CACHE if name in takes), None)
        if not (cache and model.can_generate()):
            raise UsageError(
                f"--decode needs a model that generates text with a cache, which "
                f"{type(model).__name__} does not"
            )
        self._model, self._cache_name = model, cache
        self._last_only = {name: 1 for name in _LOGITS_TO_KEEP if name in takes}
        self._text = "decoder_input_ids" if model.config.is_encoder_decoder else "input_ids"
        #: The inputs that were prefilled, the cache that this left, and the step's other arguments.
        self._inputs: Inputs = {}
        self._filled: Any = None
        self._arguments: dict[str, Any] = {}
        self._cache: Any = None

    def prompt(self, inputs: Inputs) -> Tensor:
        """The tokens that the prefill reads."""
        return inputs["input_ids" if "input_ids" in inputs else self._text]

    def require_room(self, inputs: Inputs, new_tokens: int) -> None:
        config = self._model.config.get_text_config()
        limits = (getattr(config, name, None) for name in _POSITIONS)
        most, needed = next(filter(None, limits), None), inputs[self._text].shape[1] + new_tokens
        if most and needed > most:
            raise Unsupported(
                f"the model has {most:,} positions, so --decode can be at most {most - 1}"
            )

    def prefill(self, inputs: Inputs) -> Any:
        return self._model(**inputs, use_cache=True, **self._last_only)

    def restore(self, inputs: Inputs) -> None:
        """Have the next step find the cache as the prefill of these inputs leaves it."""
        if not (self._inputs and all(self._inputs[name].equal(x) for name, x in inputs.items())):
            self._fill(inputs)
        self._cache = None
        # Not `crop`, which a sliding window and a recurrent state do not allow.
        self._cache = copy.deepcopy(self._filled)

    def _fill(self, inputs: Inputs) -> None:
        result = self.prefill(inputs)
        self._inputs = {name: x.clone() for name, x in inputs.items()}
        self._filled = result[self._cache_name]
        self._arguments = {self._text: result.logits[:, -1:].argmax(-1), **self._last_only}
        if self._model.config.is_encoder_decoder:
            self._arguments["encoder_outputs"] = (result.encoder_last_hidden_state,)

    def step(self) -> Tensor:
        return self._model(
            **self._arguments, **{self._cache_name: self._cache}, use_cache=True
        ).logits

    def step_without_cache(self) -> Tensor:
        """The last step's logits, from a pass over all the tokens."""
        import torch

        text = torch.cat([self._inputs[self._text], self._arguments[self._text]], dim=1)
        inputs = {**self._inputs, self._text: text}
        return self._model(**inputs, use_cache=False, **self._last_only).logits[:, -1:]
