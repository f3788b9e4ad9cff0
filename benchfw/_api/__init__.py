"""The Python entry points that `benchfw` offers."""
