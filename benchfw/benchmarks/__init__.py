"""The built-in benchmarks, one internal module per family. Importing this registers them all.

A module's docstring opens with the line that `benchfw list` shows for its family.
"""

import importlib as _importlib
import pkgutil as _pkgutil

__all__: list[str] = []

for _module in _pkgutil.iter_modules(__path__):
    _importlib.import_module(f"{__name__}.{_module.name}")
