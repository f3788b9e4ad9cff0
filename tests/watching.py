"""Runs `--watch` in this process, and makes the next edit whenever it has begun to wait."""

import io
from contextlib import chdir, redirect_stderr, redirect_stdout, suppress
from unittest import mock

from command import Outcome

from benchfw._cli.main import main
from benchfw._run.watch import loop


class _Over(BaseException):
    pass


def watched(folder, arguments, *edits):
    """An outcome for the first run, and one for each edit: files by their names, or a function."""
    outcomes, waiting, usual = [], list(edits), loop.notice
    out, err = io.StringIO(), io.StringIO()

    def notice(text):
        usual(text)
        if not text.startswith("watching"):
            return
        outcomes.append(Outcome(None, out.getvalue(), err.getvalue()))
        for stream in (out, err):
            stream.seek(0)
            stream.truncate()
        if not waiting:
            raise _Over
        edit = waiting.pop(0)
        for name, content in edit() or () if callable(edit) else edit.items():
            (folder / name).write_text(content)

    with (
        chdir(folder),
        redirect_stdout(out),
        redirect_stderr(err),
        mock.patch.object(loop, "notice", notice),
        suppress(_Over),
    ):
        status = main([*map(str, arguments), "--watch"])
        raise AssertionError(f"it has ended with status {status}: {err.getvalue()}")
    return outcomes
