"""`--sample`, through real processors that are saved beside a config."""

import io
import json

import numpy as np
import pytest
from command import quick
from isolated import isolated
from PIL import Image
from scipy.io import wavfile

from benchfw import UsageError
from benchfw._protocol import Sample
from benchfw._sources import samples

TEXT = "a café\n\nb a b\n"


def folder_for(root, name, kind):
    (root / kind).mkdir()
    (root / kind / "config.json").write_text(
        json.dumps({"architectures": [name], "model_type": kind})
    )
    return root / kind


def written(write):
    write(file := io.BytesIO())
    return file.getvalue()


def what_samples_give(root):
    """In one process, since transformers takes seconds to import."""
    text, vision = folder_for(root, "BertModel", "bert"), folder_for(root, "ViTModel", "vit")
    speech = folder_for(root, "Wav2Vec2Model", "wav2vec2")
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "a", "b", "cafe"]
    (text / "vocab.txt").write_text("\n".join(words))
    settings = {"image_processor_type": "ViTImageProcessor", "size": {"height": 4, "width": 4}}
    (vision / "preprocessor_config.json").write_text(json.dumps(settings))
    settings = {"feature_extractor_type": "Wav2Vec2FeatureExtractor", "do_normalize": False}
    (speech / "preprocessor_config.json").write_text(json.dumps(settings))
    (speech / "vocab.json").write_text(json.dumps({"<pad>": 0}))
    picture = written(lambda file: Image.new("RGBA", (9, 7), "white").save(file, "PNG"))
    stereo = written(lambda file: wavfile.write(file, 8000, np.full((800, 2), 2**14, "int16")))
    given = {
        "text": (text, TEXT.encode(), None),
        "windows": (text, TEXT.replace("\n", "\r\n").encode("utf-16"), None),
        "three": (text, TEXT.encode(), 3),
        "one of many": (text, b"a b\na b\nb\nb a b a\n", 1),
        "no tokenizer": (folder_for(root, "T5Model", "t5"), TEXT.encode(), None),
        "empty": (text, b" \n", None),
        "picture for text": (text, picture, None),
        "picture": (vision, picture, 2),
        "cut picture": (vision, picture[:50], None),
        "speech": (speech, stereo, None),
        "text for speech": (speech, b"hello", None),
    }
    found = {}
    for name, (folder, content, batch) in given.items():
        try:
            inputs = samples.inputs(str(folder), Sample("file", content, batch))
            found[name] = {key: x.array() for key, x in inputs.judged.items()}
            found[name]["spare"] = [each["input_ids"].array().tolist() for each in inputs.spare]
        except UsageError as error:
            found[name] = str(error)
    return found


def test_text_pictures_and_speech_become_inputs(tmp_path):
    found = isolated(what_samples_give, tmp_path)
    for name in ("text", "windows"):
        assert found[name]["input_ids"].tolist() == [[2, 5, 7, 3, 0], [2, 6, 5, 6, 3]]
    assert found["text"]["attention_mask"].sum() == 9
    assert found["text"]["spare"] == found["three"]["spare"] == []
    assert found["one of many"]["spare"] == [[[2, 6, 3, 0]], [[2, 6, 5, 3]]]
    assert found["three"]["input_ids"].shape == (3, 5)
    assert found["picture"]["pixel_values"].shape == (2, 3, 4, 4)
    sound = found["speech"]["input_values"]
    assert sound.shape == (1, 1600) and sound[0, 800] == pytest.approx(0.5, abs=0.01)
    assert "no line of text" in found["empty"] and "is not text" in found["picture for text"]
    assert "no vocabulary" in found["no tokenizer"]
    assert "not a whole picture" in found["cut picture"]
    assert "not a WAV file" in found["text for speech"]


@pytest.mark.full
def test_an_encoder_decoder_reads_a_file_and_its_decoder_gets_the_same_batch(tmp_path):
    (tmp_path / "lines.txt").write_text("The house is small.\nIt rains.\n")
    flags = ["--sample", tmp_path / "lines.txt", "--ops=off"]
    (whole,) = quick("model", "hf:google-t5/t5-small", *flags).rows
    assert whole["status"] == "ok" and whole["config"][0] == 2 and "2x6 array" in whole["config"]
