"""Small benchmarks made on the spot, examined in this process."""

from benchfw import Benchmark
from benchfw._binding.open_case import OpenCase
from benchfw._core.case import Case
from benchfw._protocol import Job, Source, SourceKind
from benchfw._sources.definitions import define
from benchfw._sources.inputs import input_set, pattern
from benchfw._worker.server import Server

#: Marks a job's benchmark as a user's own.
_USERS = Source(SourceKind.FILE, "planted.py", b"")


class LocalWorker(Server):
    """A worker's server in this process, with its case open. `cls` stands in for the job's."""

    def __init__(self, job, cls=None):
        self._opened = OpenCase(job, cls)
        self.framework, self.program = self._opened.framework, self._opened.program

    @property
    def prepared(self):
        return self._opened.prepared


def benchmark(forward, inputs="x", make="randn", **hooks):
    """A class whose config is the shape of each of its inputs."""

    def __init__(self, mode, device, dtype, *shape):
        Benchmark.__init__(self, mode, device, dtype)
        for name in inputs:
            setattr(self, name, getattr(self, make)(shape, requires_grad=self.requires_grad))

    members = {
        "__init__": __init__,
        "__module__": forward.__module__,
        "module": staticmethod(lambda: "planted"),
        "default_configs": staticmethod(lambda: [[32, 64]]),
        "forward": forward,
    }
    return type("Planted", (Benchmark,), members | hooks)


def session(cls, config=(32, 64), memory=None, check=None, **axes):
    case = Case("planted", config, **axes)
    return LocalWorker(Job(case, benchmark_source=_USERS, memory=memory, check=check), cls)


def examined(code, inputs, **axes):
    """An expression or a function."""
    patterns = [pattern(name, given) for name, given in inputs.items()]
    cls = define(code, "counted", input_set(patterns, {})).benchmark_class()
    return session(cls, cls.default_configs()[0], **axes).examine()


def examine(cls, config=(32, 64), **axes):
    return session(cls, config, **axes).examine()
