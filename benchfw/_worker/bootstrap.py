"""The script that every worker interpreter starts in.

It imports benchfw from where this file lies, so another interpreter needs no installation and sees
none of our other packages. Keep it valid on old Pythons: it has to tell them that they are too old.
"""

import importlib.util
import os
import sys
import traceback


def _import_from(name: str, folder: str) -> None:
    spec = importlib.util.spec_from_file_location(name, os.path.join(folder, "__init__.py"))
    assert spec is not None and spec.loader is not None
    sys.modules[name] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)


if __name__ == "__main__":
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("benchfw needs Python 3.11 or later, not " + sys.version.split()[0])
    here = os.path.dirname(os.path.realpath(__file__))
    sys.path[:] = [folder for folder in sys.path if os.path.realpath(folder) != here]
    _import_from("benchfw", os.path.dirname(here))
    if importlib.util.find_spec("cloudpickle") is None:
        _import_from("cloudpickle", sys.argv[1])
    from benchfw._worker.main import main

    # The user's code may parse the command line, and must not find ours there.
    arguments, sys.argv[1:] = sys.argv[2:], []
    # Never an orderly exit, which would wait for the frameworks' threads.
    try:
        main(*arguments)()
        os._exit(0)
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(1)
