"""The JAX engine."""

from collections.abc import Sequence
from typing import Any

from benchfw._core.errors import install_hint
from benchfw._core.specs import Tensor
from benchfw.engines._engine import (
    FRAMEWORKS,
    GPU_OPTIONS,
    Engine,
    FrameworkInfo,
    Function,
    register_engine,
)

FRAMEWORKS["jax"] = FrameworkInfo("JAX", f"{__package__}.framework:Jax", "jax", install_hint("jax"))


def jax_jit(function: Function, inputs: Sequence[Tensor]) -> Function:
    import jax

    if jax.config.jax_disable_jit:
        raise RuntimeError("JAX_DISABLE_JIT is set, so jax.jit would run eagerly; unset it")
    return jax.jit(function)


@register_engine
class JaxJit(Engine):
    """Runs what XLA generates for `jax.jit`."""

    name = "jax"
    framework = "jax"
    option_values = GPU_OPTIONS
    compile = staticmethod(jax_jit)

    def _compilations(self, compiled: Any) -> int | None:
        return compiled._cache_size()

    def _graph(self, compiled: Any, arguments: Sequence[Tensor]) -> str | None:
        return str(compiled.trace(*arguments).jaxpr)

    def _kernel(self, compiled: Any, arguments: Sequence[Tensor]) -> str | None:
        return compiled.lower(*arguments).compile().as_text()
