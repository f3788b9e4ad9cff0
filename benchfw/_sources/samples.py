"""`--sample`: lines of text, a picture or speech, through a Hugging Face model's own processor."""

import io
import mimetypes
from functools import partial
from itertools import cycle, islice
from typing import Any

from benchfw._core.arrays import store
from benchfw._core.errors import UsageError, install_hint
from benchfw._protocol import Sample, SampleInputs
from benchfw._sources import files, hub

#: Without `--set batch`, a batch has all of a file's lines up to this many.
MOST_LINES = 32
_MOST_SPARE_BATCHES = 16


def inputs(name: str, sample: Sample) -> SampleInputs:
    usual, (processor, takes) = hub.usual_inputs(name), hub.processor(name)
    is_picture = (mimetypes.guess_type(sample.name)[0] or "").startswith("image/")
    if "input_ids" in usual and not (is_picture and "pixel_values" in usual):
        batches = _text(getattr(processor, "tokenizer", processor), sample)
    elif "pixel_values" in usual:
        batches = [_picture(getattr(processor, "image_processor", processor), sample)]
    else:
        batches = [_speech(getattr(processor, "feature_extractor", processor), sample)]
    judged, *spare = ({k: store(x, k) for k, x in each.items() if k in takes} for each in batches)
    return SampleInputs(judged, tuple(spare))


def _text(tokenizer: Any, sample: Sample) -> list[Any]:
    """The batch that is timed, and then batches like it of the lines that it leaves."""
    text = files.decode(sample.content)
    if "\0" in text:
        raise UsageError(f"{sample.name} is not text, and this model reads lines of text")
    if not (lines := list(filter(None, map(str.strip, text.split("\n"))))):
        raise UsageError(f"{sample.name} has no line of text")
    batch = list(islice(cycle(lines), sample.batch or min(len(lines), MOST_LINES)))
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    encode = partial(tokenizer, truncation=True, return_tensors="pt")
    first, size = encode(batch, padding=True), len(batch)
    rest = [line for line in dict.fromkeys(lines) if line not in batch]
    parts = (rest[start : start + size] for start in range(0, len(rest), size))
    filled = (list(islice(cycle(part), size)) for part in islice(parts, _MOST_SPARE_BATCHES))
    length = first["input_ids"].shape[1]
    return [first, *(encode(each, padding="max_length", max_length=length) for each in filled)]


def _picture(processor: Any, sample: Sample) -> Any:
    try:
        from PIL import Image, ImageOps
    except ImportError:
        raise UsageError(f"a picture needs Pillow; {install_hint('hf')}") from None
    try:
        picture = ImageOps.exif_transpose(Image.open(io.BytesIO(sample.content))).convert("RGB")
    except OSError:
        raise UsageError(f"{sample.name} is not a whole picture, which this model reads") from None
    return processor(images=[picture] * (sample.batch or 1), return_tensors="pt")


def _speech(extractor: Any, sample: Sample) -> Any:
    import numpy as np
    from scipy.io import wavfile
    from scipy.signal import resample_poly

    try:
        rate, recorded = wavfile.read(io.BytesIO(sample.content))
    except Exception:  # A damaged header gives errors of several kinds.
        raise UsageError(f"{sample.name} is not a WAV file, and this model reads speech") from None
    if not len(recorded):
        raise UsageError(f"{sample.name} has no sound")
    sound = recorded.reshape(len(recorded), -1).mean(axis=1)
    if recorded.dtype.kind in "iu":
        span = np.iinfo(recorded.dtype)
        sound = np.interp(sound, [span.min, span.max + 1], [-1, 1])
    wanted = extractor.sampling_rate
    batch = [resample_poly(sound, wanted, rate).astype("float32")] * (sample.batch or 1)
    return extractor(batch, sampling_rate=wanted, return_tensors="pt")
