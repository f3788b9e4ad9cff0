"""A benchmark on one framework: its input values, its bound `forward`, and the prepared calls."""
