"""An example of a benchfw plug-in."""
