"""A Hugging Face model, by its name or from a folder."""

import inspect
import os
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from typing import Any

from benchfw._core.errors import UsageError, install_hint, unknown

PREFIX = "hf:"
_REFUSALS = (401, 403, 404)


@cache
def load(name: str, inputs: tuple[str, ...]) -> Any:
    """The model, if it takes inputs of these names."""
    try:
        import transformers
    except ImportError:
        raise UsageError(f"hf: needs transformers; {install_hint('hf')}") from None
    transformers.utils.logging.disable_progress_bar()
    # Every process of a run must get the same weights, and should not ask the hub again.
    with suppress(OSError, ValueError):
        return _loaded(name, inputs, local_files_only=True)
    try:
        return _loaded(name, inputs)
    except UsageError:
        raise
    except (OSError, ValueError) as error:
        raise UsageError(_cause(name, error)) from None


def _loaded(name: str, inputs: Sequence[str], **options: bool) -> Any:
    import transformers

    options |= {"trust_remote_code": False}
    config = transformers.AutoConfig.from_pretrained(name, **options)
    if hasattr(config, "use_cache"):  # A pass starts afresh, and returns only tensors.
        config.use_cache = False
    # The class that it was saved as has its head, which `AutoModel` leaves out.
    saved = getattr(transformers, (config.architectures or [""])[0], None)
    model = (saved or transformers.AutoModel).from_pretrained(name, config=config, **options)
    _require_inputs(model, inputs)
    return model


def _require_inputs(model: Any, inputs: Sequence[str]) -> None:
    parameters = inspect.signature(model.forward).parameters.values()
    known = [p.name for p in parameters if p.kind is not p.VAR_KEYWORD]
    if stray := [name for name in inputs if name not in known]:
        raise unknown("input", stray[0], known)
    if not inputs:
        main = model.main_input_name
        words = f"4,256:randint(0,{getattr(model.config, 'vocab_size', 1000)})"
        shape = {"input_ids": words, "pixel_values": "4,3,224,224"}.get(main, "SHAPE")
        raise UsageError(f"it needs inputs, as in --input '{main}={shape}'")


def _cause(name: str, error: Exception) -> str:
    text = " ".join(str(error).split())
    if "trust_remote_code" in text:
        return (
            "it needs code from its repository, which benchfw does not run; if you trust that "
            "code, load the model in a file of your own and give that file"
        )
    if os.path.isabs(name) and not os.path.isdir(name):
        return "there is no such folder"
    if (status := _hub_status(error)) in _REFUSALS:
        return (
            f"the hub answered {status}: it has no such model, or does not give it to you; "
            "check the name, and HF_TOKEN for a private or gated model"
        )
    return text


def _hub_status(error: BaseException | None) -> int | None:
    """The HTTP status behind an error. transformers words a 403 as a lost connection."""
    if error is None:
        return None
    response = getattr(error, "response", None)
    return getattr(response, "status_code", None) or _hub_status(error.__cause__)
