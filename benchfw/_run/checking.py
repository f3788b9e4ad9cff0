"""A run of `benchfw check`: the groups of a plain run, each case only checked."""

from dataclasses import replace

from benchfw._core.case import Case
from benchfw._core.errors import UsageError
from benchfw._plan.flags import Flags
from benchfw._plan.grouping import Group, Way
from benchfw._run.driver import Driver

_LOSSY = "it is lossy by design, so no result is the right one; a timed run shows its loss"


class CheckDriver(Driver):
    def __init__(self, flags: Flags) -> None:
        if flags.get("check") == "off":
            raise UsageError("`benchfw check` does nothing but check, so --check cannot be off")
        if flags.get("output") == "stdout":
            raise UsageError("--output=stdout is a line of times, and `benchfw check` has none")
        super().__init__(flags)
        #: Each case's rival, by the case's key.
        self._rivals: dict[str, Case] = {}

    def _groups(self) -> list[Group]:
        self.catalogue.require_loadable()
        tasks = [task for group in super()._groups() for task in group.tasks]
        self._rivals = {task.case.key: task.rival.case for task in tasks if task.rival}
        tasks = [replace(t, skip=t.skip or _LOSSY) if t.case.is_lossy else t for t in tasks]
        return [Group((task,), way=Way.CHECKED) for task in tasks]

    def failing(self) -> list[tuple[Case, Case | None]]:
        """After `drive`: each smallest failing case, with its rival if it has one."""
        return [
            (replace(record.case, config=config), self._rivals.get(record.case.key))
            for record in self.run.records
            if (config := record.failing_config) is not None
        ]
