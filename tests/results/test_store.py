import errno
import json
import os
import stat
from dataclasses import replace

import pytest
from factories import INFO, compared, failed, record, run
from hypothesis import given, settings
from hypothesis import strategies as st

from benchfw._core.errors import UsageError
from benchfw._reports.text import changes, formats
from benchfw._results import store
from benchfw._results.compare import compare_runs
from benchfw._results.records import RunInfo
from benchfw._results.store import RunWriter, read_run, write_run

RECORDS = compared([record(count=2), record(9.0, count=2, engine="tf"), failed(engine="jax")])
RUN = run(RECORDS, label="café")
seeded = settings(derandomize=True, deadline=None, database=None, max_examples=150)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("saved") / "run.jsonl"
    write_run(path, RUN)
    return path.read_text()


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    return tmp_path_factory.mktemp("scratch") / "run.jsonl"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "my rün.jsonl"


def values(content):
    return [json.loads(line) for line in content.splitlines()]


FORMS = {
    "plain": str.encode,
    "bom": lambda s: s.encode("utf-8-sig"),
    "crlf": lambda s: s.replace("\n", "\r\n").encode(),
    "blank lines": lambda s: ("\n" + s.replace("\n", "\n \n")).encode(),
    "no last newline": lambda s: s.rstrip().encode(),
    "powershell": lambda s: s.replace("\n", "\r\n").encode("utf-16"),
    "utf-16 without bom": lambda s: s.encode("utf-16-be"),
    "jq": lambda s: "\n".join(json.dumps(v, indent=2) for v in values(s)).encode(),
    "jq -s": lambda s: json.dumps(values(s), indent=2, ensure_ascii=False).encode(),
    "jq -sc": lambda s: json.dumps(values(s)).encode(),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_run(form, saved, path):
    path.write_bytes(FORMS[form](saved))
    assert read_run(path) == RUN
    path.write_bytes(FORMS[form](formats.render(RUN, "json") + "\n"))
    assert read_run(path).info == RunInfo()
    assert read_run(path).records == tuple(replace(r, replicates=()) for r in RECORDS)


def test_home_expands(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    write_run("~/run.jsonl", RUN)
    assert read_run("~/run.jsonl") == read_run(tmp_path / "run.jsonl") == RUN


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (b"\n\n", "is empty"),
        (b"desc,us\na,1\n", "not a benchfw run.*line 1"),
        (b'{"benchmarks": []}', "not a benchfw run"),
        (b"[1, 2]", "not a benchfw run"),
        (b"\x89PNG\r\n\x1a\n\xff", "not text"),
        (b"[" * 100_000, "nested too deeply"),
        (b'{"format": "benchfw-run", "version": 2}\n', "version 2.*upgrade benchfw"),
        (b'{"format": "benchfw-run", "version": "1"}\n', "'version' must be"),
        (b'{"format": "benchfw-run", "version": 1}\n7\n', "line 2: the value must be an object"),
        (b'{"format": "benchfw-run", "version": 1}\n' * 2, "line 2: a second run"),
    ],
    ids=range(11),
)
def test_a_file_that_is_no_run_names_the_cause(content, cause, path):
    path.write_bytes(content)
    with pytest.raises(UsageError, match=cause):
        read_run(path)


def test_missing_file_and_folder(path):
    with pytest.raises(UsageError, match="No such file"):
        read_run(path)
    with pytest.raises(UsageError, match="is a folder"):
        read_run(path.parent)


@pytest.mark.parametrize("index", [1, 3])
def test_damage_in_a_whole_line_is_refused(index, saved, path):
    lines = saved.splitlines()
    lines[index] = lines[index][:50]
    path.write_text("\n".join(lines) + "\n")
    with pytest.raises(UsageError, match=f"line {index + 1}: damaged"):
        read_run(path)


def test_limits(saved, path, monkeypatch):
    with path.open("wb") as file:
        file.truncate(store.MAX_FILE_BYTES + 1)
    with pytest.raises(UsageError, match="the limit for a run is 2 GiB"):
        read_run(path)
    path.write_text(saved)
    monkeypatch.setattr(store, "MAX_CASES", 2)
    with pytest.raises(UsageError, match="more than 2 cases"):
        read_run(path)
    monkeypatch.setattr(store, "MAX_LINE_BYTES", 500)
    with pytest.raises(UsageError, match="has a line of over"):
        read_run(path)


@seeded
@given(data=st.data())
def test_a_kill_at_any_byte_keeps_every_finished_case(data, saved, scratch):
    end = data.draw(st.integers(saved.index("\n") + 1, len(saved)))
    scratch.write_text(saved[:end])
    assert read_run(scratch).records == RUN.records[: saved[: end + 1].count("\n") - 1]


def opens_or_is_refused(path):
    try:
        opened = read_run(path)
        comparison = compare_runs(RUN, opened)
    except UsageError:
        return
    for output in formats.OUTPUTS:
        assert formats.render(opened, output).replace("\n", "").isprintable()
    assert changes.render(comparison, "table")


@seeded
@given(data=st.data(), noise=st.binary(max_size=4))
def test_damaged_bytes_never_cause_a_traceback(data, noise, saved, scratch):
    at = data.draw(st.integers(0, len(saved)))
    scratch.write_bytes(saved[:at].encode() + noise + saved[at + 2 :].encode())
    opens_or_is_refused(scratch)


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places(value[key])


ANYTHING = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner),
    max_leaves=3,
)


@seeded
@given(data=st.data(), value=ANYTHING)
def test_any_value_in_any_place_never_causes_a_traceback(data, value, saved, scratch):
    lines = values(saved)
    found = list(places(lines))
    holder, key = found[data.draw(st.integers(0, len(found) - 1))]
    holder[key] = value
    scratch.write_text("".join(json.dumps(line) + "\n" for line in lines))
    opens_or_is_refused(scratch)


def test_the_file_opens_at_every_step_and_leaves_nothing_else(path):
    with RunWriter.create(path, INFO) as writer:
        assert read_run(path).records == ()
        writer.append(RECORDS[:2])
        assert read_run(path).records == RUN.records[:2]
    with RunWriter.resume(path, RUN.info, RECORDS[:1]) as writer:
        assert read_run(path).records == RUN.records[:1]
        writer.append(RECORDS[1:])
    assert read_run(path) == RUN
    assert list(path.parent.iterdir()) == [path]


def test_an_earlier_file_is_only_replaced_when_asked(path):
    path.write_text("precious")
    path.chmod(0o600)
    with pytest.raises(UsageError, match=r"--resume.*--overwrite"):
        RunWriter.create(path, INFO)
    with pytest.raises(UsageError, match="overwrite=True"):
        write_run(path, RUN)
    assert path.read_text() == "precious"
    write_run(path, RUN, overwrite=True)
    assert read_run(path) == RUN
    assert stat.S_IMODE(path.stat().st_mode) == 0o600


def test_an_empty_file_behind_a_link_is_filled(path):
    target = path.with_name("target")
    target.touch()
    path.symlink_to(target)
    write_run(path, RUN)
    assert path.is_symlink()
    assert read_run(target) == RUN


def test_a_file_system_without_hard_links(path, monkeypatch):
    def link(*_):
        raise PermissionError

    monkeypatch.setattr(os, "link", link)
    write_run(path, RUN)
    assert read_run(path) == RUN


def test_unwritable_paths_fail_at_once(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "file").touch()
    for name, cause in [
        (tmp_path, "it is a folder"),
        (tmp_path / "no" / "run", "there is no folder"),
        (tmp_path / "file" / "run", "there is no folder"),
        (tmp_path / "pipe", "not a regular file"),
        ("", "needs a file name"),
    ]:
        with pytest.raises(UsageError, match=cause):
            RunWriter.create(name, INFO, overwrite=True)


def test_a_second_writer_is_refused_while_the_first_is_at_work(path):
    with RunWriter.create(path, INFO) as writer:
        with pytest.raises(UsageError, match="another run is saving"):
            RunWriter.resume(path, INFO, [])
        with pytest.raises(UsageError, match="another run is saving"):
            RunWriter.create(path, INFO, overwrite=True)
        writer.append(RECORDS)
    assert read_run(path).records == RUN.records


def disk_full(*_):
    raise OSError(errno.ENOSPC, "No space left on device")


def test_a_full_disk_keeps_what_was_saved(path, monkeypatch):
    write = os.write

    def write_part(descriptor, data):
        monkeypatch.setattr(os, "write", disk_full)
        return write(descriptor, data[:-20])

    with RunWriter.create(path, INFO) as writer:
        writer.append(RECORDS[:1])
        monkeypatch.setattr(os, "write", write_part)
        with pytest.raises(UsageError, match="the disk is full"):
            writer.append(RECORDS[1:])
        monkeypatch.undo()
        assert read_run(path).records == RUN.records[:1]
        writer.append(RECORDS[1:])
    assert read_run(path).records == RUN.records


def test_a_failed_rewrite_keeps_the_earlier_file(path, monkeypatch):
    write_run(path, RUN)
    monkeypatch.setattr(os, "fsync", disk_full)
    with pytest.raises(UsageError, match="the disk is full"):
        RunWriter.resume(path, INFO, RECORDS[:1])
    assert read_run(path) == RUN
    assert list(path.parent.iterdir()) == [path]
