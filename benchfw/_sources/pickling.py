"""Pickles the caller's code for a worker, wherever it was defined."""

import io
import marshal
import sys
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from importlib.machinery import PathFinder
from types import CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle

from benchfw._core.errors import UsageError, explain, is_users_file
from benchfw._protocol import Source, SourceKind
from benchfw._sources import frameworks, loading, triton_kernels


class _Pickler(cloudpickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        # cloudpickle drops the file's name, which error messages and bug reports need.
        if isinstance(value, CodeType):
            return marshal.loads, (marshal.dumps(value, 2),)  # Later formats are not repeatable.
        # PyTorch leaves a tensor's gradient behind, and an optimiser needs it.
        torch = sys.modules.get("torch")
        if torch and isinstance(value, torch.Tensor) and value.is_leaf and value.grad is not None:
            rebuild, arguments = value.__reduce_ex__(5)
            return rebuild, arguments, [value.grad], None, None, loading.set_gradient
        keras = sys.modules.get("keras")
        if keras and isinstance(value, keras.layers.Layer):
            # Keras saves a class as its name, which a worker knows only for Keras's own.
            classes = map(type, value._flatten_layers())
            own = (cls for cls in classes if not cls.__module__.startswith("keras."))
            if named := {keras.saving.get_registered_name(cls): cls for cls in own}:
                return loading.keras_layer, (named, *value.__reduce__())
        if triton_kernels.is_kernel(value):
            return triton_kernels.reduction(value)
        return super().reducer_override(value)


class _NamelessPickler(_Pickler):
    """Drops the module's name from functions' globals, or `torch.compile` would look there."""

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, FunctionType):
            self.globals_ref.setdefault(id(value.__globals__), {"__package__": None})
        return super().reducer_override(value)


def _dumps(value: object, for_script: bool) -> bytes:
    buffer = io.BytesIO()
    (_NamelessPickler if for_script else _Pickler)(buffer, protocol=5).dump(value)
    return buffer.getvalue()


def source_of(name: str, code: object, definition: object = None, revised: bool = False) -> Source:
    """What has a worker register `code`: a class, or the function, if any, of `definition`.

    With `revised`, only the calling files' code travels, and a revision has the rest.
    """
    content = None if code is None else pickled(code, name, revised)
    loader = partial(loading.register_pickled, sys.version_info[:2], content, definition)
    files = _calling_files(code) if revised else ()
    return Source(SourceKind.PICKLE, name, pickled(loader, name), pickled_files=files)


def _calling_modules() -> list[ModuleType]:
    calling = {frame.f_globals.get("__name__") for frame, _ in traceback.walk_stack(None)}
    return [m for m in list(sys.modules.values()) if _is_users_module(m) and m.__name__ in calling]


def _calling_files(code: object) -> tuple[str, ...]:
    """The files on the call stack that define a part of `code`."""
    named = {getattr(value, "__module__", None) for value in frameworks.reached(code)}
    return tuple({str(m.__file__): None for m in _calling_modules() if m.__name__ in named})


def pickled(value: object, name: str, revised: bool = False, for_script: bool = False) -> bytes:
    own = _calling_modules() if revised else [*filter(_is_users_module, [*sys.modules.values()])]
    lost = [module for module in own if revised or not _is_importable(module)]
    kinds = [v if isinstance(v, type) else type(v) for v in frameworks.reached(value)]
    named = {getattr(value, "__module__", None), *(c.__module__ for k in kinds for c in k.__mro__)}
    # By value, a worker needs neither the file nor to run it again. But a module's own state may
    # not pickle, and then importing it is the way.
    with suppress(Exception), _by_value({*lost, *(m for m in own if m.__name__ in named)}):
        return _dumps(value, for_script)
    try:
        with _by_value(lost):
            return _dumps(value, for_script)
    except Exception as error:
        raise UsageError(
            f"cannot send {name} to a worker process ({explain(error)}); make what cannot be "
            "pickled inside it, or put it in a file and use --load"
        ) from None


def _is_users_module(module: object) -> bool:
    file = vars(module).get("__file__") if type(module) is ModuleType else None
    return isinstance(file, str) and file.endswith(".py") and is_users_file(file)


def _is_importable(module: ModuleType) -> bool:
    """Whether a plain import finds it. A test runner loads modules from other places too."""
    top = module.__name__.partition(".")[0]
    finders: list[Any] = [PathFinder, *(f for f in sys.meta_path if "editable" in repr(f).lower())]
    return any(finder.find_spec(top, None) for finder in finders)


@contextmanager
def _by_value(modules: Iterable[ModuleType]) -> Iterator[None]:
    before = cloudpickle.list_registry_pickle_by_value()
    # A set, because `sys.modules` may hold one twice, as multiprocessing does `__main__`.
    added = {m for m in modules if m.__name__ not in before and sys.modules.get(m.__name__) is m}
    for module in added:
        cloudpickle.register_pickle_by_value(module)
    try:
        yield
    finally:
        for module in added:
            cloudpickle.unregister_pickle_by_value(module)
