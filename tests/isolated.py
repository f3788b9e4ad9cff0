"""Runs test code in a new interpreter: TensorFlow's and JAX's settings last for a process."""

import importlib.util
import inspect
import pickle
import subprocess
import sys
import tempfile
from pathlib import Path

from in_process import LocalWorker

from benchfw._core.case import Case, freeze
from benchfw._core.errors import Unsupported, explain
from benchfw._protocol import Job, Mismatch


def isolated(function, *arguments):
    """What a test file's `function(*arguments)` returns there."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "call")
        path.write_bytes(pickle.dumps((inspect.getfile(function), function.__name__, arguments)))
        done = subprocess.run([sys.executable, __file__, path], capture_output=True, text=True)
        assert done.returncode == 0, done.stderr[-6000:]
        return pickle.loads(path.read_bytes())


def session(engine, benchmark, config=(), threads=1, **axes):
    """`benchmark` is a name or a class."""
    cls = None if isinstance(benchmark, str) else benchmark
    case = Case(cls.module() if cls else benchmark, freeze(config), engine=engine, **axes)
    return LocalWorker(Job(case, threads), cls)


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
    source, name, given = pickle.loads(file.read_bytes())
    spec = importlib.util.spec_from_file_location(Path(source).stem, source)
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    file.write_bytes(pickle.dumps(getattr(module, name)(*given)))
