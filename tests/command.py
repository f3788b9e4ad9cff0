"""Runs benchfw as a user does."""

import json
import os
import re
import subprocess
import sys
import textwrap
from dataclasses import dataclass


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
PROGRESS = re.compile(r"^benchfw: \d+ of \d+ cases done after .*\n", re.MULTILINE)


def command(*arguments):
    return [sys.executable, "-m", "benchfw", *map(str, arguments)]


def benchfw(*arguments, cwd=None, env=None, timeout=600):
    done = subprocess.run(
        command(*arguments),
        capture_output=True,
        text=True,
        cwd=cwd,
        env=os.environ | (env or {}),
        timeout=timeout,
    )
    assert "Traceback" not in done.stderr or "--verbose" in arguments, done.stderr
    return Outcome(done.returncode, done.stdout, PROGRESS.sub("", done.stderr))


def quick(*arguments, **options):
    """One replicate of each case, as JSON."""
    return benchfw("--budget=0", "--output=json", *arguments, **options)


def write(path, source):
    path.write_text(textwrap.dedent(source), encoding="utf-8")
    return path
