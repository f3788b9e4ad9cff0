"""A Hugging Face model, by its name or from a folder."""

import inspect
import os
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from typing import Any, TypeVar

from benchfw._core.dtypes import dtype_name
from benchfw._core.errors import UsageError, install_hint, unknown
from benchfw._sources.pretrained import Pretrained

PREFIX = "hf:"
#: The default sizes of the dimensions that `usual_inputs` names. Speech is five seconds at 16 kHz.
USUAL_SIZES = {"batch": 1, "tokens": 128, "output_tokens": 32, "samples": 80_000}
#: What every model needs, and what takes most of the time to import.
IMPORTS = ("transformers.modeling_utils", "transformers.models.auto.modeling_auto")
_REFUSALS = (401, 403, 404)
_OWN_CODE = (
    "it needs code from its repository, which benchfw does not run; if you trust that code, load "
    "the model in a file of your own and give that file"
)
T = TypeVar("T")


def is_model(value: object) -> bool:
    return any(cls.__name__ == "PreTrainedModel" for cls in type(value).__mro__)


@cache
def load(name: str, inputs: tuple[str, ...]) -> Pretrained:
    """The model, if it takes inputs of these names."""
    found = _fetched(name, partial(_pretrained, name))
    known = _parameters(type(found.model))
    if stray := [name for name in inputs if name not in known]:
        raise unknown("input", stray[0], known)
    return found


def usual_inputs(name: str) -> dict[str, str]:
    """The model's default inputs, as `--input` takes them. No weight is read for this."""
    config = _fetched(name, partial(_config, name))
    return inputs_of(_class_of(config), config)


def processor(name: str) -> tuple[Any, list[str]]:
    """What turns text, pictures or speech into the model's inputs, and the inputs that it takes."""

    def fetch(**options: bool) -> Any:
        import transformers

        found = transformers.AutoProcessor.from_pretrained(name, **options)
        # Without its files, as when only the weights are cached, it reads every word as unknown.
        if isinstance(found, transformers.PreTrainedTokenizerBase):
            words = found.get_vocab().keys() - {*found.all_special_tokens}
            if not any(map(str.isalnum, words)):
                raise ValueError("its tokenizer has no vocabulary; the files for that are missing")
        return found

    return _fetched(name, fetch), _parameters(_class_of(_fetched(name, partial(_config, name))))


def inputs_of(cls: Any, config: Any) -> dict[str, str]:
    """The default inputs of a class of transformers, with that config."""
    text, vision = config.get_text_config(), getattr(config, "vision_config", None)
    names = [cls.main_input_name]
    if vision and not cls.can_generate():  # It compares a text with a picture.
        names = ["input_ids", "pixel_values"]
    if config.is_encoder_decoder:
        names.append("decoder_input_ids")
    encoder = getattr(config, "encoder", vision or config)
    side = getattr(encoder, "image_size", 224)
    height, width = (side, side) if isinstance(side, int) else side
    words = f"randint(0,{getattr(text, 'vocab_size', 1000)})"
    usual = {
        "input_ids": f"batch,tokens:{words}",
        "decoder_input_ids": f"batch,output_tokens:{words}",
        "pixel_values": f"batch,{getattr(encoder, 'num_channels', 3)},{height},{width}",
    }
    if hasattr(config, "conv_stride"):  # It reads a waveform.
        usual["input_values"] = "batch,samples"
    if hasattr(config, "num_mel_bins") and hasattr(config, "max_source_positions"):
        # Whisper takes this many frames and no other number.
        usual["input_features"] = f"batch,{config.num_mel_bins},{2 * config.max_source_positions}"
    names = [name for name in names if name in _parameters(cls)]
    if not names or names[0] not in usual:
        raise UsageError(f"it needs inputs, as in --input {cls.main_input_name}=SHAPE")
    return {name: usual[name] for name in names}


def _fetched(name: str, fetch: Callable[..., T]) -> T:
    try:
        import transformers
    except ImportError:
        raise UsageError(f"hf: needs transformers; {install_hint('hf')}") from None
    transformers.utils.logging.disable_progress_bar()
    # Every process of a run must get the same weights, and should not ask the hub again.
    with suppress(OSError, ValueError):
        return fetch(trust_remote_code=False, local_files_only=True)
    try:
        return fetch(trust_remote_code=False)
    except UsageError:
        raise
    except (OSError, ValueError) as error:
        raise UsageError(_cause(name, error)) from None


def _config(name: str, **options: bool) -> Any:
    import transformers

    config = transformers.AutoConfig.from_pretrained(name, **options)
    if hasattr(config, "use_cache"):  # A pass starts afresh, and returns only tensors.
        config.use_cache = False
    return config


def _class_of(config: Any) -> Any:
    """The class that the model was saved as, which has the head that `AutoModel` leaves out."""
    import transformers

    if saved := getattr(transformers, (config.architectures or [""])[0], None):
        return saved
    if config.architectures and hasattr(config, "auto_map"):
        raise UsageError(_OWN_CODE)
    if type(config) not in transformers.MODEL_MAPPING:
        raise UsageError(f"transformers has no model for its {type(config).__name__}")
    found = transformers.MODEL_MAPPING[type(config)]
    return found[0] if isinstance(found, tuple) else found


def _pretrained(name: str, **options: bool) -> Pretrained:
    config = _config(name, **options)
    model, loading = _class_of(config).from_pretrained(
        name, config=config, torch_dtype="auto", output_loading_info=True, **options
    )
    missing = sorted(loading["missing_keys"])
    # Its own class may have the name of one that transformers has, and other weights.
    if missing and loading["unexpected_keys"] and hasattr(config, "auto_map"):
        raise UsageError(_OWN_CODE)
    place = os.path.abspath(name) if os.path.isdir(name) else name
    cls = f"transformers.{type(model).__name__}"
    no_cache = ", use_cache=False" if hasattr(config, "use_cache") else ""
    code = f"import transformers\nmodel = {cls}.from_pretrained({place!r}{no_cache})"
    return Pretrained(model, dtype_name(model.dtype), missing, code)


def _parameters(cls: Any) -> list[str]:
    _, *parameters = inspect.signature(cls.forward).parameters.values()
    return [p.name for p in parameters if p.kind is not p.VAR_KEYWORD]


def _cause(name: str, error: Exception) -> str:
    text = " ".join(str(error).split())
    if "trust_remote_code" in text:
        return _OWN_CODE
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
