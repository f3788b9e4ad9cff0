"""Runs test code in a fresh process: TensorFlow's and JAX's settings last for a process."""

import inspect

from in_process import LocalWorker
from sharing import shared_worker

from benchfw._core.case import Case, freeze
from benchfw._core.errors import Unsupported, explain
from benchfw._protocol import Job, Mismatch
from benchfw._run.processes.launcher import Interpreter
from benchfw.engines._engine import ENGINES, FRAMEWORKS, modules_to_preload

_SECONDS = 1800


def isolated(function, *arguments):
    """What a test file's `function(*arguments)` returns there.

    If an argument names an engine or a framework, or the function imports one, the process is
    forked from a template that has imported it.
    """
    words = [word for word in arguments if isinstance(word, str)] + [*function.__code__.co_names]
    with shared_worker(Interpreter(modules=_imports(words))) as worker:
        worker.send(("call", (inspect.getfile(function), function.__name__, arguments), {}))
        error, result = worker.receive(_SECONDS)
    assert error is None, error
    return result


def _imports(words):
    """What a run imports ahead for the first engine or framework among the words."""
    for word in words:
        name = FRAMEWORKS[word].default_engine if word in FRAMEWORKS else word
        if engine := ENGINES.built_in.get(name):
            return FRAMEWORKS[engine.framework].adapter.partition(":")[0], *modules_to_preload(
                engine({})
            )
    return ()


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
        checked = opened.examine().checked
        return f"inexact: {checked.inexact}" if checked.inexact else str(checked.check)
    except Exception as raised:
        error = opened.framework.translate(raised) if opened else raised
        kinds = {Unsupported: "skipped", Mismatch: "mismatch"}
        status = next((name for kind, name in kinds.items() if isinstance(error, kind)), "error")
        return f"{status}: {explain(error) if status == 'error' else error}"
