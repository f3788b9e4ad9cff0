"""`Record.source`: a digest of a benchmark's own code and, after a `+`, of what that imports."""


def source_digest(own: str, imported: str | None) -> str:
    return f"{own}+{imported}" if imported else own


def own_part(source: str) -> str:
    return source.partition("+")[0]


def same_source(first: str, second: str) -> bool:
    """Saved runs may have the first part alone, and are then held to that."""
    return all(a == b for a, b in zip(first.split("+"), second.split("+"), strict=False))
