"""The built-in benchmarks, one file per family. Importing this registers them all.

Each file uses the public API alone, so a copy of it runs under `--load`. Its docstring opens with
the line that `benchfw list` shows for its family.
"""

import importlib as _importlib
import pkgutil as _pkgutil

__all__: list[str] = []

_packages = {module.name: __name__ for module in _pkgutil.iter_modules(__path__)}
_packages["_conformance_ops"] = "benchfw"
for _module in sorted(_packages):
    _importlib.import_module(f"{_packages[_module]}.{_module}")
