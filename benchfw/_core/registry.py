"""Benchmarks and engines by name."""

from typing import Generic, TypeVar

from benchfw._core.errors import UsageError, unknown

T = TypeVar("T", bound=type)
_BUILT_IN = ("benchfw.benchmarks.", "benchfw.engines.", "benchfw._conformance_ops")


class Registry(Generic[T]):
    """Classes by name. Built-ins are kept apart, so a user's class can stand in for one."""

    def __init__(self, kind: str) -> None:
        self.kind = kind
        self.built_in: dict[str, T] = {}
        self.added: dict[str, T] = {}

    def add(self, name: str, cls: T) -> None:
        ours = cls.__module__.startswith(_BUILT_IN)
        table = self.built_in if ours else self.added
        other = table.get(name)
        if other is not None and not _redefines(cls, other):
            raise UsageError(
                f"the {self.kind} name {name!r} is registered twice, by {other.__name__} and by "
                f"{cls.__name__}; give one of them another name"
            )
        table[name] = cls

    def all(self) -> dict[str, T]:
        return self.built_in | self.added

    def get(self, name: str) -> T:
        found = self.added.get(name) or self.built_in.get(name)
        if found is None:
            raise unknown(self.kind, name, self.all())
        return found


def _redefines(new: type, old: type) -> bool:
    """Whether `new` is `old`'s notebook cell run again, which is no clash."""
    return new.__module__ == old.__module__ == "__main__" and new.__qualname__ == old.__qualname__
