"""A run or a comparison of runs as a table, Markdown, CSV or lines."""

OUTPUTS = ("table", "markdown", "csv", "json", "stdout")
