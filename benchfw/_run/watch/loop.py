"""Runs, waits for a save, and runs again. A save during a run starts that anew."""

import os
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Generic, TypeVar

from benchfw._core import arrays, credentials
from benchfw._core.case import LAST_RIGHT
from benchfw._core.console import OutputLost, notice
from benchfw._core.errors import BrokenCode, UsageError
from benchfw._core.scratch import scratch_folder
from benchfw._plan.flags import Flags, options_of, request_of, settings_of
from benchfw._plan.grouping import Group, Task, Way
from benchfw._protocol import Role, UsedFiles
from benchfw._reports.escape import plain
from benchfw._reports.numbers import counted, first_few
from benchfw._results.records import Record, Run, RunInfo
from benchfw._run.driver import Driver
from benchfw._run.git.building import Build
from benchfw._run.processes.launcher import Cancelled, Launcher, launch_context
from benchfw._run.watch import files
from benchfw._run.watch.versions import Versions, comes_from_files

D = TypeVar("D", bound=Driver)
T = TypeVar("T")
_REFUSED = (
    *("resume", "cluster", "dry_run", "write_ops"),
    *("bug_report", "profile", "print_ir", "print_kernel", "why"),
)
_MOST_NAMED = 3
#: A run spends at most this share of its time on looking at a build's source files.
_LOOKING_SHARE = 0.002


class _OnSave(threading.Event):
    """Cancels a run as soon as a file that it uses has been saved."""

    def __init__(self, used: files.Watched, sources: files.Watched) -> None:
        super().__init__()
        self._used, self._sources, self._next_look = used, sources, 0.0

    def is_set(self) -> bool:
        # A project may have thousands of source files, and a block may be being timed.
        if (start := time.monotonic()) >= self._next_look:
            if self._sources.saved():
                return True
            self._next_look = start + (time.monotonic() - start) / _LOOKING_SHARE
        return bool(self._used.saved())


class Watch(Generic[D, T]):
    """`make` gives a driver for some flags, and `drive` runs that and shows its outcome."""

    def __init__(
        self,
        flags: Flags,
        make: Callable[[Flags], D],
        drive: Callable[[D], T],
        named: Iterable[object] = (),
    ) -> None:
        """`named` may have further files that the run reads, such as those of its inputs."""
        options, settings = options_of(flags), settings_of(flags)
        for name in (name for name in _REFUSED if flags.get(name)):
            raise UsageError(f"--watch takes no --{name.replace('_', '-')}")
        self._make, self._drive = make, drive
        #: With `--git`, revisions are compared in place of saves, and each is built in its own
        #: folder.
        self._has_revisions = bool(request_of(flags).values("revision"))
        self._flags, self._build = {**flags, "stays_warm": True}, None
        if options.build and not self._has_revisions:
            credentials.note_command(options.build)
            self._build = Build(options.build, settings.timeout, notice, settings.verbose)
            self._flags["build"] = None
        texts = [os.fspath(each) for each in named if isinstance(each, str | os.PathLike)]
        given = [*options.load, *filter(os.path.isfile, map(arrays.path_of, texts))]
        self._given = [str(Path(path).expanduser().resolve()) for path in given]
        self._used, self._sources = files.Watched(), files.Watched()
        self._modules: set[str] = set()
        self._launcher: Launcher | None = None
        #: The latest run that has any row.
        self.run = Run(RunInfo(), ())

    def until_interrupted(self) -> T:
        """It returns only if there is nothing to watch, after one run."""
        if not (self._given or self._build or self._has_revisions):
            outcome = self._drive(self._make(self._flags))
            notice("there is nothing to watch, since no file is loaded")
            return outcome
        with scratch_folder() as folder:
            self._versions, is_first = Versions(folder), True
            while True:
                has_failed = self._run_once(is_first)
                saved, is_first = self._await_saves(has_failed), False
                files.forget_bytecode(saved)
                names = sorted(map(os.path.basename, saved))
                notice(plain(f"saved: {first_few(names, _MOST_NAMED)}"))

    @property
    def _roots(self) -> set[str]:
        """The folders of the user's project."""
        return {os.getcwd(), *map(os.path.dirname, self._given)}

    def _source_files(self) -> Iterator[str]:
        is_needed = self._build or self._has_revisions
        return files.files_in(self._roots if is_needed else (), files.SOURCES)

    def _run_once(self, is_first: bool) -> bool:
        """Returns whether something failed."""
        self._sources.begin(self._source_files())
        try:
            self._used.begin([*self._given, *self._modules])
            if self._build:
                self._build.run_here()
                # The run is yet to load what has been written meanwhile, so that is no save.
                files.forget_bytecode(self._used.saved())
                self._used.begin([*self._given, *self._modules])
            with (
                suppress(Cancelled),
                launch_context(_OnSave(self._used, self._sources), os.environ),
            ):
                return self._measure()
        except UsageError as error:
            # Editing a file cannot mend a wrong flag, so stop.
            if isinstance(error, OutputLost) or (is_first and not isinstance(error, BrokenCode)):
                raise
            notice(f"error: {error}")
            return True
        return False

    def _measure(self) -> bool:
        driver, tasks = self._make(self._flags), dict[str, Task]()
        if driver.host.launcher is not self._launcher:  # Packages may have been installed.
            self._versions.forget()
        self._launcher = driver.host.launcher

        def adapted(groups: Sequence[Group]) -> list[Group]:
            tasks.update((task.case.key, task) for group in groups for task in group.tasks)
            return [self._adapted(group, driver.request.same_values) for group in groups]

        driver.adapt = adapted
        try:
            driver.catalogue.require_loadable()
            self._drive(driver)
        finally:
            driver.close()
            self.run = driver.run if driver.run.records else self.run
            if driver.run.info.started and driver.options.save:  # The file is ours now.
                self._flags["overwrite"] = True
        records = driver.run.records
        if any(LAST_RIGHT in (record.reason or "") for record in records):
            notice("if its values are meant to change, start the command anew")
        timed = (r for r in records if r.time and r.case.revision != LAST_RIGHT)
        if not self._has_revisions:
            right = ((tasks[replace(r.case, revision=None).key], r) for r in timed)
            self._keep([(task, record) for task, record in right if comes_from_files(task)])
        return any(record.status.failed for record in records)

    def _adapted(self, group: Group, same_values: bool) -> Group:
        def adapted(task: Task) -> Task:
            if task.role is Role.OP:
                return task
            previous = self._versions.previous(task) if group.way is Way.TIMED else None
            return replace(
                task,
                previous=replace(previous, capture=None) if previous else None,
                rival=task.rival or (previous if same_values else None),
                tries_hard_inputs=comes_from_files(task) and not task.role,
                on_files=None if self._has_revisions else self._note,
            )

        return replace(group, tasks=tuple(map(adapted, group.tasks)))

    def _note(self, used: UsedFiles) -> None:
        self._modules.update(used.modules)
        others = (path for path in used.others if not self._used.is_recent(path))
        self._used.add([*used.modules, *filter(self._is_in_project, others)])

    def _is_in_project(self, path: str) -> bool:
        inner = (Path(path).relative_to(r) for r in self._roots if Path(path).is_relative_to(r))
        is_inside = any(not any(p.startswith((".", "__")) for p in each.parts) for each in inner)
        return is_inside or files.is_one_of(path, files.LIBRARIES)

    def _keep(self, right: Sequence[tuple[Task, Record]]) -> None:
        if not right:
            return
        paths, cwd = list(self._used.paths), Path.cwd()
        folders = [os.path.dirname(path) for path in (*self._given, *self._modules)]
        if any(Path(path).is_relative_to(cwd) for path in paths):
            folders.append(str(cwd))
        try:
            copy = self._versions.copy(os.path.commonpath(folders), paths)
        except (OSError, ValueError) as error:
            notice(f"cannot keep this version to compare the next one with: {error}")
        else:
            self._versions.keep([] if self._used.saved() else right, copy)

    def _await_saves(self, has_failed: bool) -> set[str]:
        def candidates() -> Iterator[str]:
            """Code that fails does not get to say which files it would use."""
            kinds = files.SOURCES | files.LIBRARIES
            return files.files_in(self._roots if has_failed else (), kinds)

        self._used.add(candidates())
        self._sources.add(self._source_files(), are_new=True)
        if not (saved := self._used.saved() | self._sources.saved()):
            count = len({*self._used.paths, *self._sources.paths})
            notice(f"watching {counted(count, 'file')}; Ctrl-C ends")
        return files.await_saves(
            saved,
            lambda: self._used.touched(candidates()) | self._sources.touched(self._source_files()),
        )
