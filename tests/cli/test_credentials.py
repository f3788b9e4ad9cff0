"""A credential given with --env reaches the worker, and nothing that is stored or shown."""

import json
import pickle
from dataclasses import replace

import pytest
from command import benchfw, quick, write
from factories import compared, failed, record, run
from own_code import run_script

from benchfw._core import credentials
from benchfw._core.case import Case
from benchfw._reports.comparisons import is_baseline
from benchfw._results.store import read_run, write_run

TOKEN, OTHER = "hf_QzXv81LmNop2RstUvw3XyZab", "hf_QzXv81LmNop2RstUvw3other"
GATED = """
    import os
    import benchfw

    TOKEN = os.environ["HF_TOKEN"]

    @benchfw.register_benchmark_class
    class Gated(benchfw.Benchmark):
        module = staticmethod(lambda: "gated")
        default_configs = staticmethod(lambda: [[]])

        def __init__(self, mode, device, dtype):
            super().__init__(mode, device, dtype)
            self.x = self.randn([8])

        def memory_workload(self):
            return {"sol": None, "algorithmic": None}

        def forward(self):
            if not TOKEN.endswith("XyZab"):
                raise PermissionError(f"{TOKEN} is refused")
            return self.x * 2
"""


def digest(value):
    return credentials.masked("HF_TOKEN", value)


def in_full(path):
    """Turns a saved run into one that holds its credentials in full."""
    text = path.read_text()
    path.write_text(text.replace(digest(TOKEN), TOKEN).replace(digest(OTHER), OTHER))
    assert TOKEN in path.read_text()


@pytest.mark.parametrize(
    "assignment",
    [
        *("HF_TOKEN=abc", "hf_token_2=abc", "AWS_SECRET_ACCESS_KEY=abc", "PGPASSWORD=1234"),
        *("OPENAI_API_KEY=abc", "DB_PASS=abc", "GH_PAT=abc", "PROXY=http://me:abc@127.0.0.1"),
    ],
)
def test_a_case_holds_a_credential_as_its_digest(assignment):
    name, value = assignment.split("=")
    case = pickle.loads(pickle.dumps(Case("a", env=((name, value),))))
    assert value not in repr(case) + case.key + str(case.axes())
    assert credentials.revealed(replace(case, mode="both").env) == {name: value}


@pytest.mark.parametrize(
    "assignment",
    [
        *("TOKENIZERS_PARALLELISM=maybe", "MAX_TOKENS=4096", "TOKEN_COUNT=4096", "AUTHOR=me"),
        *("FUSION_PASS=off", "NUM_KEY_VALUE_HEADS=128", "PYTHONPATH=a@b", "HF_TOKEN="),
    ],
)
def test_a_setting_stays_readable(assignment):
    name, value = assignment.split("=")
    assert Case("a", env=((name, value),)).axes()[name] == value


def test_the_digest_that_saved_runs_are_matched_by_never_changes():
    assert digest(TOKEN) == "digest:fd4aa0c56783" != digest(OTHER)


def test_a_message_that_cuts_a_credential_short_is_masked_too():
    stand_in = digest(TOKEN)
    for length in (20, 6):
        assert credentials.hidden(f"no: {TOKEN[:length]}...") == f"no: {stand_in}..."


@pytest.mark.parametrize(
    ("command", "shown"),
    [
        ("curl https://me:p%40ss-w0rd@127.0.0.1/x", "curl https://me:***@127.0.0.1/x"),
        ("git clone https://s3cr3t@127.0.0.1/x", "git clone https://***@127.0.0.1/x"),
        ("NPM_TOKEN=s3cr3t CC=clang make", "NPM_TOKEN=*** CC=clang make"),
        ("get --password 's3 cr3t' --api-key=k3y-k3y", "get --password '***' --api-key=***"),
        ("curl -H 'Authorization: Bearer s3cr3t'", "curl -H 'Authorization: Bearer ***'"),
        ("TOKEN=$MINE get https://me:$WORD@127.0.0.1", None),
        ("make -j 16 MAX_TOKENS=4096 --keep-going all", None),
    ],
)
def test_a_command_is_shown_without_its_credentials(command, shown):
    credentials.note_command(command)
    assert credentials.hidden(command) == (shown or command)


def test_inherited_words_and_paths_are_no_secrets(monkeypatch, tmp_path):
    monkeypatch.setenv("DB_PASSWORD", "test")
    monkeypatch.setenv("SSH_AUTH_SOCK", str(tmp_path))
    assert credentials.hidden(text := f"the latest test is in {tmp_path}") == text


LEAKING = """
    import os, urllib.parse, benchfw

    register = benchfw.register_function({"x": "8"})
    KEPT = os.environ["HF_TOKEN"]

    @register
    def quiet(x):
        return x * (2 if KEPT else 1)

    @register
    def leak(x):
        word = urllib.parse.urlsplit(os.environ["DB_URL"]).password
        raise RuntimeError(f"no login with {word} and {KEPT} at {os.path.expanduser('~')}/data")
"""


def test_no_output_has_a_urls_password_an_inherited_token_or_the_home(tmp_path):
    saved, report, page = (tmp_path / name for name in ("run.jsonl", "report.md", "page.html"))
    env = {"HF_TOKEN": TOKEN, "HOME": str(tmp_path / "someones_home")}
    flags = ["--env=DB_URL=postgres://me:hunter2pass@db.invalid/x", "--engine=numpy", "--mode=fwd"]
    flags += ["--budget=0", "--save", saved, "--bug-report", report]
    done = benchfw("--load", write(tmp_path / "leak.py", LEAKING), *flags, env=env)
    assert read_run(saved).records[1].reason.endswith("no login with *** and *** at ~/data")
    assert benchfw("report", saved, "--to", page).status == 0
    assert "os.environ['HF_TOKEN']" in report.read_text()
    texts = [done.stdout, done.stderr, *(file.read_text() for file in (saved, report, page))]
    assert not any(word in text for word in ("hunter2", "hf_Q", "someones_home") for text in texts)


def test_the_worker_gets_the_value_and_all_else_its_digest(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    saved, report = tmp_path / "run.jsonl", tmp_path / "report.md"
    arguments = ["--load", write(tmp_path / "gated.py", GATED), "--engine=numpy", "--mode=fwd"]
    arguments += [f"--env=HF_TOKEN={OTHER},{TOKEN}", f"--baseline=HF_TOKEN={TOKEN}"]
    done = quick(*arguments, "--save", saved, "--bug-report", report)
    accepted, refused = done.rows
    assert (accepted["status"], accepted["env"]) == ("ok", {"HF_TOKEN": digest(TOKEN)})
    assert f"{digest(OTHER)} is refused" in refused["reason"]
    assert "hf_Q" not in done.stdout + done.stderr + saved.read_text() + report.read_text()

    with pytest.raises(AssertionError, match="HF_TOKEN is not set"):
        run_script(report, tmp_path)
    with monkeypatch.context() as patch:
        patch.setenv("HF_TOKEN", TOKEN)
        assert len(run_script(report, tmp_path)) == 1

    in_full(saved)
    assert "2 of 2 cases are done" in quick(*arguments, "--save", saved, "--resume").stderr
    assert "hf_Q" not in saved.read_text()


def test_a_file_that_quotes_it_on_import_is_masked(tmp_path):
    file = write(tmp_path / "bad.py", "import os\nraise ValueError(os.environ['HF_TOKEN'])")
    done = benchfw("--load", file, f"--env=HF_TOKEN={TOKEN}")
    assert f"ValueError: {digest(TOKEN)}" in done.stderr


@pytest.mark.full
def test_the_command_for_a_failing_case_takes_it_from_the_shell(tmp_path):
    file = write(tmp_path / "gated.py", GATED.replace("return self.x * 2", "os.abort()"))
    done = benchfw(
        "check", "--load", file, "--engine=numpy", "--mode=fwd", f"--env=HF_TOKEN={TOKEN}"
    )
    assert done.stdout.endswith(' --env=HF_TOKEN="$HF_TOKEN"\n') and TOKEN not in done.stdout


def test_a_run_that_holds_it_in_full_is_masked_and_still_matches(tmp_path):
    sides = [record(env=(("HF_TOKEN", value),)) for value in (TOKEN, OTHER)]
    broken = failed(reason=f"{TOKEN} is refused", engine="jax", env=sides[0].case.env)
    for name in ("old", "new"):
        write_run(tmp_path / name, run([*compared(sides, "HF_TOKEN"), broken]))
    in_full(old := tmp_path / "old")
    first, second, _ = read_run(old).records
    assert is_baseline(first) and second.comparison.baseline == first.case.key

    commands = [["report", old, f"--output={form}"] for form in ("table", "csv", "json")]
    commands += [["export", old, "--format=pyperf"], ["compare", old, old, "--output=json"]]
    for command in commands:
        done = benchfw(*command)
        assert digest(TOKEN) in done.stdout and "hf_Q" not in done.stdout + done.stderr
    changes = benchfw("compare", old, tmp_path / "new", "--output=json").stdout.splitlines()
    assert [json.loads(line)["change"] for line in changes] == ["compared", "compared", "untimed"]
