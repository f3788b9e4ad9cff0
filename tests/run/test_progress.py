"""What a run shows while it goes on, and what Ctrl-C keeps of that."""

import io
import sys
import threading

import pytest
from command import quick
from factories import record

import benchfw as package
from benchfw._results.store import read_run
from benchfw._run import progress
from benchfw._run.progress import Progress


class Terminal(io.StringIO):
    def isatty(self):
        return True


def test_a_long_run_in_a_pipe_says_how_far_it_has_come(monkeypatch):
    said, heard, shown = [], threading.Event(), Progress()

    def notify(line):
        if "round 3" in line:
            said.append(line)
            heard.set()

    monkeypatch.setattr(progress, "_FIRST_SECONDS", 0.01)
    monkeypatch.setattr(progress, "notify", notify)
    with shown.shown(2):
        shown.finish([record()])
        shown.stage("round 3", [case := record().case])
        assert heard.wait(30)
    assert said[0].startswith("1 of 2 cases done after 00:0")
    assert said[0].endswith(f"; round 3: {case.name} on {case.engine}")


def test_a_terminal_gets_each_stage_and_the_rows_before_they_are_finished(monkeypatch):
    monkeypatch.setattr(sys, "stderr", screen := Terminal())
    package.run("x + x", "x * 2", inputs={"x": (8,)}, engine="pt-script", budget=0.01)
    text = screen.getvalue()
    stages = ["importing: x + x, x * 2", "checking", "compiling: x * 2", "round 1", "round 2"]
    places = [text.index(stage) for stage in stages]
    assert places == sorted(places)
    after_one_round = text[places[-2] : places[-1]]
    assert "x * 2" in after_one_round and "s ?" in after_one_round and "passed" in after_one_round
    assert not text.rpartition("passed")[2].replace("\x1b[A", "").strip()


@pytest.fixture
def interrupted_in_round_2(monkeypatch):
    usual = Progress.stage

    def stage(self, name, cases=()):
        if name == "round 2":
            raise KeyboardInterrupt
        usual(self, name, cases)

    monkeypatch.setattr(Progress, "stage", stage)


def test_ctrl_c_keeps_the_rows_so_far_and_saves_none_of_them(interrupted_in_round_2, tmp_path):
    with pytest.raises(KeyboardInterrupt) as caught:
        package.run("x + x", "x * 2", inputs={"x": (8,)}, save=tmp_path / "run.jsonl")
    first, second = caught.value.results
    assert first.us and second.ratio and "interrupted" in second.notes[-1]
    assert not read_run(tmp_path / "run.jsonl").records


def test_a_pipe_gets_no_rows_or_stages_from_a_short_run():
    assert quick("expr", "x + 1", "--input=x=3").stderr == ""
