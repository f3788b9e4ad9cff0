"""Temporary folders: those of killed runs are removed, and a full one is named."""

import errno
import os
import shutil
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace

import pytest
from command import quick, write
from planted import FAULTY, eventually, faulty, notes, running

from benchfw._core.errors import UsageError, explain
from benchfw._core.scratch import scratch_folder

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="flock and /dev/full")


@pytest.fixture
def temporary(tmp_path, monkeypatch):
    (folder := tmp_path / "temporary").mkdir()
    monkeypatch.setenv("TMPDIR", str(folder))
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    return folder


@pytest.mark.full
@pytest.mark.parametrize("verb", [["check"]], ids=str)
def test_a_killed_runs_folder_is_removed_by_the_next_and_no_other_is(tmp_path, temporary, verb):
    (users := temporary / "benchfw-results").mkdir()
    arguments = [word for word in faulty(tmp_path, "gate") if word != "--budget=0"]
    with running(*verb, *arguments) as run:
        eventually(lambda: notes(tmp_path, "waiting"))
        (theirs,) = set(temporary.iterdir()) - {users}
        with scratch_folder():
            assert theirs.exists()
        run.kill()
    assert theirs.exists()
    with scratch_folder() as ours:
        assert set(temporary.iterdir()) == {users, Path(ours)}
    assert list(temporary.iterdir()) == [users]


def test_a_folder_that_cannot_be_made_is_a_sentence_with_its_place(temporary, monkeypatch):
    def full(path, *_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), path)

    monkeypatch.setattr(os, "mkdir", full)
    said = f"No space left on device; the temporary folder {temporary} has .* set TMPDIR"
    with pytest.raises(UsageError, match=said), scratch_folder():
        pass


def test_a_case_that_runs_out_of_room_names_the_folder_and_is_tried_again(tmp_path):
    arguments = faulty(tmp_path, "raise")
    fill = 'os.write(os.open("/dev/full", os.O_WRONLY), b"x")'
    write(tmp_path / "faulty.py", FAULTY.replace('raise RuntimeError("planted")', fill))
    arguments += ["--save", tmp_path / "run.jsonl", "--resume"]
    (row,) = quick(*arguments).rows
    assert "0 of 1 cases are done" in quick(*arguments).stderr
    assert f"on device; the temporary folder {tempfile.gettempdir()} has" in row["reason"]


@pytest.mark.parametrize("free", [0, 2**30])
def test_a_short_write_is_put_down_to_the_folder_only_if_that_is_full(temporary, monkeypatch, free):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=free))
    assert (str(temporary) in explain(OSError("64 requested and 8 written"))) == (free == 0)
    assert explain(ValueError("other")) == "ValueError: other"
