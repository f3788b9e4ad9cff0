"""Has a worker take the user's code from an unpacked revision, never from the checkout."""

import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from hashlib import sha256
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import spec_from_file_location
from pathlib import Path
from types import ModuleType

from benchfw._core.errors import UsageError
from benchfw._protocol import Source, Tree

#: git sets these for a hook. If the hook runs benchfw, they would point any git command at the
#: hook's repository.
_OF_REPOSITORY = (
    *("GIT_DIR", "GIT_COMMON_DIR", "GIT_WORK_TREE", "GIT_IMPLICIT_WORK_TREE", "GIT_PREFIX"),
    *("GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_ALTERNATE_OBJECT_DIRECTORIES"),
)
_tree: Tree | None = None
#: What was read or loaded by its path, and which of that were shared libraries.
_opened: set[str] = set()
_libraries: set[str] = set()


class _Redirect:
    """Redirects to the revision any module found in the checkout, as by an editable install."""

    def __init__(self, tree: Tree) -> None:
        self._tree = tree

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        others = (f for f in sys.meta_path if f is not self and hasattr(f, "find_spec"))
        spec = next(filter(None, (f.find_spec(name, path, target) for f in others)), None)
        if spec is None or not spec.origin or not spec.has_location:
            return spec
        if (moved := Path(self._tree.moved(spec.origin))) == Path(spec.origin):
            return spec
        if moved.suffix == ".py" and moved.is_file():
            return spec_from_file_location(name, moved)
        folder = moved.parent.parent if spec.submodule_search_locations else moved.parent
        if found := PathFinder.find_spec(name, [str(folder)]):
            return found
        raise ModuleNotFoundError(f"this revision has no module named {name!r}", name=name)


def _watch(event: str, arguments: tuple[object, ...]) -> None:
    if event in ("open", "ctypes.dlopen") and isinstance(arguments[0], str | os.PathLike):
        (_opened if event == "open" else _libraries).add(os.path.abspath(arguments[0]))


def note_opened_files() -> None:
    """Record opened files for `digest` and `opened`.

    That slows some calls down, so most timed processes go without.
    """
    sys.addaudithook(_watch)


def opened() -> set[str]:
    return _opened | _libraries


def enter(tree: Tree | None) -> None:
    global _tree
    if tree is None or _tree is not None:
        return
    _tree, cwd = tree, tree.moved(os.getcwd())
    os.makedirs(cwd, exist_ok=True)
    os.chdir(cwd)
    # Before installed packages, one of which may be a copy of the project.
    roots = dict.fromkeys([cwd, tree.folder] if cwd.startswith(tree.folder) else [tree.folder])
    own = [folder for root in roots for folder in (os.path.join(root, "src"), root)]
    given = [tree.moved(folder) for folder in sys.path]
    library = given.index(os.path.dirname(os.__file__))
    installed = (i for i, folder in enumerate(given) if folder.endswith("-packages"))
    place = next((i for i in installed if i > library), len(given))
    sys.path[:] = [*given[:place], *own, *given[place:]]
    sys.meta_path.insert(0, _Redirect(tree))
    for name in _OF_REPOSITORY:
        os.environ.pop(name, None)
    # So that the builds of its extensions go when its folder does.
    os.environ["TORCH_EXTENSIONS_DIR"] = f"{tree.folder}.extensions"


def without_repository(variables: Mapping[str, str], tree: Tree) -> dict[str, str]:
    """Variables for a command in the tree, with which git cannot find the user's repository."""
    kept = {name: value for name, value in variables.items() if name not in _OF_REPOSITORY}
    # The temporary folder may lie inside the checkout.
    return kept | {"GIT_CEILING_DIRECTORIES": os.path.dirname(tree.folder)}


def own_path(path: str) -> str:
    """A loaded file in the revision, where that is asked for."""
    if not (_tree and _tree.has_own_copies) or (own := moved(path)) == path:
        return path
    if not os.path.isfile(own):
        raise UsageError(f"this revision has no {os.path.relpath(own, _tree.folder)}")
    return own


def own_copy(source: Source) -> Source:
    """With the content of `own_path`."""
    if (path := own_path(source.name)) == source.name:
        return source
    problem = own_copy(source.problem) if source.problem else None
    return replace(source, content=Path(path).read_bytes(), problem=problem)


def moved(path: str) -> str:
    return _tree.moved(path) if _tree else path


def has(path: str) -> bool:
    """Whether this file is one of the revision's."""
    return _tree is not None and Path(path).is_relative_to(_tree.folder)


def _code_files() -> Iterator[str]:
    yield from _libraries
    for module in list(sys.modules.values()):
        if isinstance(module, ModuleType) and isinstance(file := vars(module).get("__file__"), str):
            yield file


def digest(benchmark_files: Sequence[str]) -> str:
    """A digest of the revision's files that this process has used.

    Raises `UsageError` if it used none, or took code from the checkout.
    """
    assert _tree is not None
    code = set(_code_files())
    if stray := next((file for file in sorted(code) if moved(file) != file), None):
        name = os.path.relpath(os.path.realpath(stray), _tree.checkout)
        raise UsageError(f"it took {name} from the checkout, so every revision would time that")
    shared, found = set() if _tree.has_own_copies else set(map(moved, benchmark_files)), {}
    for file in map(Path, sorted((code | _opened) - shared)):
        if file.is_relative_to(_tree.folder) and "__pycache__" not in file.parts:
            with suppress(OSError):
                found[str(file.relative_to(_tree.folder))] = sha256(file.read_bytes()).digest()
    if not found:
        raise UsageError(
            "it uses no file of the repository besides its own, so every revision would time the "
            "same code; add --load-per-revision, or import the kernel from the project, and if "
            "its package is not at the top or in src, add --env PYTHONPATH=FOLDER"
        )
    return sha256(repr(found).encode()).hexdigest()
