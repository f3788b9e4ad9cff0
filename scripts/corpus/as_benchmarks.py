"""The corpus as a file for `--load`. The variable CORPUS names the framework.

CORPUS_KERNELS may list the kernels, since every worker would take seconds to register them all.

Each kernel is there twice. `hook.NAME` is a class with the NumPy reference as its hook, and
`rival.NAME.right` and `rival.NAME.other` are functions: the faulty twin, or the right one again.
"""

import importlib
import os
from collections.abc import Callable
from typing import Any

from kernel import Kernel

import benchfw

_FRAMEWORK = os.environ["CORPUS"]
_NAMES = os.environ.get("CORPUS_KERNELS", "").split()


def _input(benchmark: benchfw.Benchmark, text: str, N: int) -> Any:
    extents, *details = text.split(":")
    shape = [N if n == "N" else int(n) for n in extents.split(",") if n != "()"]
    kind, _, rest = next((d for d in details if "rand" in d or "mask" in d), "randn").partition("(")
    numbers = [float(number) for number in rest.rstrip(")").split(",") if number]
    if kind == "mask":
        return benchmark.rand_mask(shape, *numbers)
    first, last = numbers or (0, 1)
    if kind == "randint":
        dtype = next((detail for detail in details if "(" not in detail), "int64")
        return benchmark.randint(int(first), int(last), shape, dtype)
    if kind == "rand":
        return benchmark.rand(shape, requires_grad=True) * (last - first) + first
    return benchmark.randn(shape, requires_grad=True) * last + first


def _with_hook(kernel: Kernel, reference: Callable[..., Any]) -> None:
    twins = {"right": kernel.right, **({"wrong": kernel.wrong} if kernel.wrong else {})}

    class Hooked(benchfw.Benchmark):
        name, family = f"hook.{kernel.name}", f"hook_{kernel.mode}"
        framework, default_dtype = kernel.framework, kernel.dtype
        configs = tuple([twin, kernel.N] for twin in twins)

        def __init__(self, mode: str, device: str, dtype: str, twin: str, N: int) -> None:
            super().__init__(mode, device, dtype)
            self.twin, self.kernel = twin, twins[twin]
            self.inputs = [_input(self, text, N) for text in kernel.inputs.values()]

        def forward(self, *inputs: Any) -> Any:
            return self.kernel(*inputs)

        def reference(self) -> Any:
            return reference(*self.inputs)

        def small_config(self) -> list[Any] | None:
            return [self.twin, kernel.small] if kernel.small else None

    hooks: dict[str, Any] = {"tolerance": kernel.tolerance}
    if kernel.canonical:
        hooks["canonical_outputs"] = staticmethod(kernel.canonical)
    benchfw.register_benchmark_class(type("Hooked", (Hooked,), hooks))


def _as_rivals(kernel: Kernel) -> None:
    inputs = {
        name: text if "randint" in text or "mask" in text else f"{text}:{kernel.dtype}"
        for name, text in kernel.inputs.items()
    }
    for twin, function in (("right", kernel.right), ("other", kernel.wrong or kernel.right)):
        sets = {"N": kernel.N, "kernel": kernel.name}
        benchfw.register_function(inputs, set=sets, name=f"rival.{kernel.name}.{twin}")(function)


for _kernel in importlib.import_module(f"on_{_FRAMEWORK}").KERNELS:
    if _NAMES and _kernel.name not in _NAMES:
        continue
    if _kernel.reference:
        _with_hook(_kernel, _kernel.reference)
    _as_rivals(_kernel)
