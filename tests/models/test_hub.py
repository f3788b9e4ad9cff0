import json
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from checkpoints import save_tiny_llama
from command import benchfw, quick
from isolated import isolated

from benchfw import UsageError
from benchfw._sources import hub

MINI = "hf:sentence-transformers/all-MiniLM-L6-v2"
WORDS = "--input=input_ids=2,24:randint(0,20000)"


def test_an_op_of_a_model_in_a_folder(tmp_path):
    save_tiny_llama(tmp_path)
    done = quick("model", f"hf:{tmp_path}", "--set=batch=2", "--set=tokens=4", "--op=silu")
    assert done.status == 0, done.stdout + done.stderr
    (row,) = done.rows
    assert row["check"] == "passed" and row["us"] > 0
    assert row["bytes"]["sol"] == 2 * (2 * 4 * 24) * 4  # In and out, at the folder's width.


OWN_CLASS = {"auto_map": {"AutoModel": "own.Model"}}
#: Each kind of model's config, and the shapes of its inputs.
USUAL = [
    ("T5Model", "t5", {"input_ids": "batch,tokens", "decoder_input_ids": "batch,output_tokens"}),
    ("ResNetModel", "resnet", {"pixel_values": "batch,3,224,224"}),
    ("CLIPModel", "clip", {"input_ids": "batch,tokens", "pixel_values": "batch,3,224,224"}),
    ("Wav2Vec2ForCTC", "wav2vec2", {"input_values": "batch,samples"}),
    (
        "WhisperModel",
        "whisper",
        {"input_features": "batch,80,3000", "decoder_input_ids": "batch,output_tokens"},
    ),
]


def what_folders_give(root):
    """In one process, since transformers takes seconds to import."""
    found = {"usual": []}
    for name, kind, _ in USUAL:
        (root / "config.json").write_text(json.dumps({"architectures": [name], "model_type": kind}))
        usual = hub.usual_inputs(str(root))
        found["usual"].append({name: text.partition(":")[0] for name, text in usual.items()})
    folders = {
        "half": {"dtype": np.float16},
        "headless": {"architectures": ["LlamaForCausalLM"]},
        "also built in": {"architectures": ["LlamaModel"], **OWN_CLASS},
        "own name": {"architectures": ["OwnModel"], **OWN_CLASS},
        "own weights": {"architectures": ["LlamaModel"], "prefix": "own.", **OWN_CLASS},
    }
    for name, config in folders.items():
        (root / name).mkdir()
        save_tiny_llama(root / name, **config)
        try:
            found[name] = " ".join(hub.load(str(root / name), ()).notes("float32"))
        except UsageError as error:
            found[name] = str(error)
    return found


def test_models_get_usual_inputs_and_none_stands_in_for_another_unsaid(tmp_path):
    found = isolated(what_folders_give, tmp_path)
    assert found["usual"] == [shapes for _, _, shapes in USUAL]
    assert found["half"] == "its checkpoint is in float16, and it ran in float32"
    assert "lacks 1 of its weights, such as lm_head.weight" in found["headless"]
    assert found["also built in"] == ""
    assert all("which benchfw does not run" in found[name] for name in ("own name", "own weights"))


@pytest.mark.full
def test_a_row_says_that_its_checkpoint_has_another_dtype(tmp_path):
    save_tiny_llama(tmp_path, np.float16)
    whole = quick("model", f"hf:{tmp_path}", "--set=tokens=4").rows[0]
    assert "its checkpoint is in float16, and it ran in float32" in whole["notes"]


@pytest.mark.full
def test_a_model_from_the_hub():
    done = quick("model", MINI, WORDS)
    assert done.status == 0, done.stdout + done.stderr
    whole, *ops = done.rows
    assert (whole["benchmark"], whole["family"], whole["status"]) == ("model", MINI[3:], "ok")
    up = next(row for row in ops if row["arguments"] == "x=2x24x384, weight=1536x384, bias=1536")
    assert (up["calls"], up["check"]) == (6, "passed")
    assert up["modules"] == [f"encoder.layer.{i}.intermediate.dense" for i in range(6)]


@pytest.mark.full
@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([MINI, "--set=token=8"], "did you mean 'tokens'"),
        (["hf:google-t5/t5-small", WORDS], "it may lack decoder_input_ids"),
        ([MINI, "--input=input_id=2,8:randint"], "did you mean 'input_ids'"),
        ([MINI, "--input=input_ids=2,8:randint(40000,50000)"], "index out of range"),
        (["hf:/no/such/folder", WORDS], "no such folder"),
    ],
)
def test_bad_input_gets_its_cause(arguments, cause):
    done = benchfw("model", *arguments)
    assert done.status == 2 and cause in done.stderr, done.stderr


@pytest.mark.full
def test_no_network_is_named(tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        env = {"HF_ENDPOINT": f"http://127.0.0.1:{closed.getsockname()[1]}", "NO_PROXY": "*"}
        done = benchfw("model", MINI, WORDS, env=env | {"HF_HUB_CACHE": str(tmp_path)})
    assert done.status == 2 and "connect" in done.stderr, done.stderr


@pytest.mark.full
@pytest.mark.parametrize(
    ("status", "headers"), [(403, {}), (404, {"X-Error-Code": "RepoNotFound"})]
)
def test_a_name_that_the_hub_refuses_is_not_called_a_lost_connection(tmp_path, status, headers):
    class Refusing(BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.send_response(status)
            for header in headers.items():
                self.send_header(*header)
            self.end_headers()

        do_GET = do_HEAD

    with ThreadingHTTPServer(("127.0.0.1", 0), Refusing) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        env = {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "NO_PROXY": "*"}
        done = benchfw("model", MINI, WORDS, env=env | {"HF_HUB_CACHE": str(tmp_path)})
        server.shutdown()
    assert done.status == 2 and f"the hub answered {status}" in done.stderr, done.stderr


def test_a_repositorys_own_code_is_not_run(tmp_path):
    config = {"model_type": "own", "auto_map": {"AutoConfig": "own.Config"}}
    (tmp_path / "config.json").write_text(json.dumps(config))
    (tmp_path / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    done = benchfw("model", f"hf:{tmp_path}", WORDS)
    assert done.status == 2 and "which benchfw does not run" in done.stderr, done.stderr
    assert not (tmp_path / "ran").exists()
