"""NumPy, as an engine and as the float64 reference."""
