import json
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from command import benchfw, quick

MINI = "hf:sentence-transformers/all-MiniLM-L6-v2"
WORDS = "--input=input_ids=2,24:randint(0,20000)"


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
