"""The NumPy engine."""

from benchfw.engines._engine import Engine, register_engine


@register_engine
class NumPyEager(Engine):
    name = "numpy"
    framework = "numpy"
