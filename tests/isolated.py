"""Runs test code in a new interpreter: TensorFlow's and JAX's settings last for a process."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import cloudpickle

from benchfw._core.case import Case, freeze
from benchfw._core.errors import Unsupported, explain
from benchfw._worker.messages import Job, Mismatch
from benchfw._worker.session import Session


def isolated(function, *arguments, env=None):
    """What `function(*arguments)` returns there. It is sent by value."""
    module = sys.modules.get(function.__module__)
    if module:
        cloudpickle.register_pickle_by_value(module)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "call")
        path.write_bytes(cloudpickle.dumps((function, arguments)))
        command = [sys.executable, __file__, str(path)]
        done = subprocess.run(command, capture_output=True, text=True, env=os.environ | (env or {}))
        assert done.returncode == 0, done.stderr[-6000:]
        return cloudpickle.loads(path.read_bytes())


def session(engine, benchmark, config=(), threads=1, **axes):
    """`benchmark` is a name or a class."""
    cls = None if isinstance(benchmark, str) else benchmark
    case = Case(cls.module() if cls else benchmark, freeze(config), engine=engine, **axes)
    return Session(Job(case, threads), cls)


def outcome(*case, **axes):
    """`passed`, or the status and its reason."""
    opened = None
    try:
        opened = session(*case, **axes)
        return str(opened.examine().checked.check)
    except Exception as raised:
        error = opened.framework.translate(raised) if opened else raised
        status = {Unsupported: "skipped", Mismatch: "mismatch"}.get(type(error), "error")
        return f"{status}: {explain(error) if status == 'error' else error}"


if __name__ == "__main__":
    file = Path(sys.argv[1])
    called, given = cloudpickle.loads(file.read_bytes())
    file.write_bytes(cloudpickle.dumps(called(*given)))
