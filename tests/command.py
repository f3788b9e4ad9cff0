"""Runs benchfw as a user does."""

import io
import json
import os
import re
import subprocess
import sys
import textwrap
from contextlib import chdir, redirect_stderr, redirect_stdout
from dataclasses import dataclass

from benchfw._cli.main import main


@dataclass
class Outcome:
    status: int
    stdout: str
    stderr: str

    @property
    def rows(self):
        """The records of `--output=json`."""
        return [json.loads(line) for line in self.stdout.splitlines()]

    def by(self, key):
        return {row[key]: row for row in self.rows}


#: A slow machine may take long enough for a run to say how far it has come.
PROGRESS = re.compile(r"^benchfw: (?:\d+ of \d+ cases done )?after \d.*\n", re.MULTILINE)


def command(*arguments):
    return [sys.executable, "-m", "benchfw", *map(str, arguments)]


def _in_own_process(arguments, env):
    done = subprocess.run(
        command(*arguments), capture_output=True, text=True, env=os.environ | env, timeout=600
    )
    return done.returncode, done.stdout, done.stderr


def _in_this_process(arguments):
    with redirect_stdout(io.StringIO()) as out, redirect_stderr(io.StringIO()) as err:
        try:
            status = main(list(map(str, arguments)))
        except SystemExit as stop:  # --help and --version.
            status = stop.code
    if status == 130:  # It caught a Ctrl-C that was meant for pytest.
        raise KeyboardInterrupt
    return status, out.getvalue(), err.getvalue()


def benchfw(*arguments, cwd=".", env=None, own_process=False):
    """In this process, which has frameworks and ceilings at hand, unless `env` is given.

    Ask for `own_process` where the process itself is under test.
    """
    with chdir(cwd):
        status, out, err = (
            _in_own_process(arguments, env or {})
            if own_process or env
            else _in_this_process(arguments)
        )
    assert "Traceback" not in err or "--verbose" in arguments, err
    return Outcome(status, out, PROGRESS.sub("", err))


def quick(*arguments, **options):
    """One replicate of each case, as JSON."""
    return benchfw(*arguments, "--budget=0", "--output=json", **options)


def write(path, source):
    path.write_text(textwrap.dedent(source), encoding="utf-8")
    return path
