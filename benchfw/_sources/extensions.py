"""Gives each C++ extension that PyTorch builds on the fly a folder of its own.

PyTorch keeps a build under its name alone, so two rivals of one name would rebuild each other in
every process. It also marks a build with a file, which a stopped one leaves behind, and then waits
for that file forever.
"""

import functools
import hashlib
import inspect
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any

_MODULE = "torch.utils.cpp_extension"
#: These choose the compiler and its targets.
_VARIABLES = ("CC", "CXX", "CUDA_HOME", "PYTORCH_NVCC", "TORCH_CUDA_ARCH_LIST")
#: The folder of each build in this process, by its name and then by its arguments.
_folders: dict[str, dict[str, Path]] = {}


def separate_builds() -> None:
    """Patch PyTorch's builder. It is slow to import, so if need be that waits for its import."""
    if _MODULE in sys.modules:
        _wrap(sys.modules[_MODULE])
    else:
        sys.meta_path.insert(0, _Finder())


class _Finder:
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name == _MODULE else None
        if spec and spec.origin:
            spec.loader = _Loader(name, spec.origin)
        return spec


class _Loader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        _wrap(module)


def _wrap(module: ModuleType) -> None:
    for name in ("load", "load_inline"):
        setattr(module, name, _separated(module, getattr(module, name)))


def _separated(module: ModuleType, load: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(load)
    def separated(*args: Any, **keywords: Any) -> Any:
        given = dict(inspect.signature(load).bind(*args, **keywords).arguments)
        given["build_directory"] = given.get("build_directory") or str(_folder(module, given))
        with _building_in(Path(given["build_directory"])):
            return load(**given)

    return separated


def _folder(module: ModuleType, given: dict[str, Any]) -> Path:
    """The build's folder, by a digest of its arguments and its tools.

    `load_inline` has the code among those. `load` has only paths, but ninja notices when those
    files change.
    """
    name, arguments = given["name"], {k: v for k, v in given.items() if k != "verbose"}
    if sources := arguments.get("sources"):
        files = sources if isinstance(sources, list | tuple) else [sources]
        arguments["sources"] = [os.path.abspath(file) for file in files]
    earlier, key = _folders.setdefault(name, {}), repr(sorted(arguments.items()))
    if key not in earlier:
        # PyTorch renames each further extension of one name in a process, which is another build.
        tools = [sys.prefix, sys.modules["torch"].__version__, *map(os.environ.get, _VARIABLES)]
        build = (key, len(earlier), tools)
        digest = hashlib.sha256(repr(build).encode()).hexdigest()[:12]
        root = os.environ.get("TORCH_EXTENSIONS_DIR") or module.get_default_build_root()
        earlier[key] = Path(root, "benchfw", f"{name}-{digest}")
        earlier[key].mkdir(parents=True, exist_ok=True)
    return earlier[key]


@contextmanager
def _building_in(folder: Path) -> Iterator[None]:
    """Keeps other workers out, by a lock that the system releases however this process ends."""
    if sys.platform == "win32" or not folder.is_dir():
        yield
        return
    import fcntl

    unfinished = folder / ".benchfw-building"
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        if unfinished.exists():  # A stopped worker has left PyTorch's lock file behind.
            (folder / "lock").unlink(missing_ok=True)
        unfinished.touch()
        yield
    finally:
        unfinished.unlink(missing_ok=True)
        os.close(descriptor)
