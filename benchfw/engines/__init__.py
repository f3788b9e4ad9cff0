"""Per framework: its ops, and its ways of executing them. Internal; see `benchfw.Engine`.

Importing this package registers the built-in engines and imports no framework.
"""

from benchfw.engines import _torch_engines, _tf_engines, _jax_engines, _numpy_engines  # noqa: F401, I001

__all__: list[str] = []
