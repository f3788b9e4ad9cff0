"""Imported by the templates that tests share, and by nothing else. See `sharing`."""

import importlib.util
import os
import sys
import traceback
from pathlib import Path

from benchfw._worker import main
from benchfw._worker.server import Server

_TESTS = os.getppid()
#: This template and those that are forked from it.
_TEMPLATES = {os.getpid()}


def _follow_the_test():
    """A worker starts in the folder where its run is, not where its template's first run was."""
    if os.getppid() in _TEMPLATES:
        os.chdir(f"/proc/{_TESTS}/cwd")


def _importing(modules, to_fork=False, usual=main._import):
    _TEMPLATES.add(os.getpid())
    usual(modules, to_fork)


def call(server, file, name, arguments):
    """The request behind `isolated`. Replies with a traceback, or None, and the result."""
    try:
        spec = importlib.util.spec_from_file_location(Path(file).stem, file)
        module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        return None, getattr(module, name)(*arguments)
    except BaseException:
        return traceback.format_exc(), None


Server.call, main._import = call, _importing
if sys.platform == "linux":  # Elsewhere nothing is forked.
    os.register_at_fork(after_in_child=_follow_the_test)
