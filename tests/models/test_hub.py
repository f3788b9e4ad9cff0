import json
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from command import benchfw, quick
from safetensors.numpy import save_file

MINI = "hf:sentence-transformers/all-MiniLM-L6-v2"
WORDS = "--input=input_ids=2,24:randint(0,20000)"


def save_tiny_llama(folder):
    """Written without transformers, whose models take seconds to import."""
    sizes = {"vocab_size": 32, "hidden_size": 8, "intermediate_size": 24}
    config = {"model_type": "llama", "num_hidden_layers": 1, "num_attention_heads": 2, **sizes}
    (folder / "config.json").write_text(json.dumps(config))
    layer = {f"self_attn.{name}_proj": (8, 8) for name in "qkvo"}
    layer |= {"mlp.gate_proj": (24, 8), "mlp.up_proj": (24, 8), "mlp.down_proj": (8, 24)}
    layer |= {"input_layernorm": (8,), "post_attention_layernorm": (8,)}
    shapes = {"embed_tokens": (32, 8), "norm": (8,)}
    shapes |= {f"layers.0.{name}": shape for name, shape in layer.items()}
    draw = np.random.default_rng(0).standard_normal
    weights = {f"{name}.weight": draw(shape, np.float32) for name, shape in shapes.items()}
    save_file(weights, folder / "model.safetensors", metadata={"format": "pt"})


def test_an_op_of_a_model_in_a_folder(tmp_path):
    save_tiny_llama(tmp_path)
    done = quick("model", f"hf:{tmp_path}", "--input=input_ids=2,4:randint(0,32)", "--op=silu")
    assert done.status == 0, done.stdout + done.stderr
    (row,) = done.rows
    assert row["check"] == "passed" and row["us"] > 0
    assert row["bytes"]["sol"] == 2 * (2 * 4 * 24) * 4  # In and out, at the folder's width.


@pytest.mark.full
def test_a_model_from_the_hub():
    done = quick("model", MINI, WORDS)
    assert done.status == 0, done.stdout + done.stderr
    whole, *ops = done.rows
    assert (whole["benchmark"], whole["family"], whole["status"]) == ("model", MINI[3:], "ok")
    up = next(row for row in ops if row["arguments"] == "2x24x384, 1536x384, 1536")
    assert (up["calls"], up["check"]) == (6, "passed")
    assert up["modules"] == [f"encoder.layer.{i}.intermediate.dense" for i in range(6)]


@pytest.mark.full
@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([MINI], "as in --input 'input_ids=4,256:randint(0,30522)'"),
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

    with ThreadingHTTPServer(("127.0.0.1", 0), Refusing) as hub:
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        env = {"HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}", "NO_PROXY": "*"}
        done = benchfw("model", MINI, WORDS, env=env | {"HF_HUB_CACHE": str(tmp_path)})
        hub.shutdown()
    assert done.status == 2 and f"the hub answered {status}" in done.stderr, done.stderr


def test_a_repositorys_own_code_is_not_run(tmp_path):
    config = {"model_type": "own", "auto_map": {"AutoConfig": "own.Config"}}
    (tmp_path / "config.json").write_text(json.dumps(config))
    (tmp_path / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    done = benchfw("model", f"hf:{tmp_path}", WORDS)
    assert done.status == 2 and "which benchfw does not run" in done.stderr, done.stderr
    assert not (tmp_path / "ran").exists()
