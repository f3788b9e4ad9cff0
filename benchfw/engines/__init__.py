"""Per framework: its ops, and its ways of executing them. Internal; see `benchfw.Engine`.

Importing this package registers the built-in engines and imports no framework.
"""

import importlib as _importlib

for _name in ("torch", "tensorflow", "jax", "numpy", "onnx"):
    _importlib.import_module(f"{__name__}._{_name}.engines")

__all__: list[str] = []
