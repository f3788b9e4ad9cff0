"""Chooses the rows of a finished run that `--why` explains, and explains them one by one."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

from benchfw._core.scratch import scratch_folder
from benchfw._plan.catalogue import Catalogue
from benchfw._plan.changes import Change, Remedy, Subject, Trial
from benchfw._plan.grouping import Task
from benchfw._plan.remedies import REMEDIES
from benchfw._protocol import Failure, Requests
from benchfw._results.model import Breakdown, Op, breakdowns
from benchfw._results.records import Bottleneck, Record, Run
from benchfw._run.host import Host
from benchfw._run.measuring import Measurer
from benchfw._run.why.causes import Causes
from benchfw._run.why.trials import Trials, with_cache
from benchfw.engines._engine import FRAMEWORKS

#: How many of a model's ops are explained, and the least share of the pass that each could save.
_MOST_OPS, _LEAST_GAIN = 3, 0.03
Wanted = Callable[[Remedy, Change], bool]
#: A row with its causes, and the rows of the remedies that were tried on it.
Explained = tuple[Record, Sequence[Record]]


def _possible_gain_us(op: Op) -> float:
    """The time that an op would save at its limit. If that is unknown, all of its time."""
    return op.to_win_us if op.limit_share else op.us


def _slow_ops(model: Breakdown) -> list[Record]:
    ops = sorted(model.timed, key=_possible_gain_us, reverse=True)[:_MOST_OPS]
    return [op.own for op in ops if _possible_gain_us(op) >= _LEAST_GAIN * (model.whole.us or 0)]


def _only_remedy(subject: Subject) -> tuple[str, str] | None:
    """A remedy's name and the reason, if one cause must be removed before others can be judged."""
    record = subject.record
    if record.has_too_many_threads:
        return (
            "threads",
            "Waiting for a core would blur any other remedy; for those, set --threads.",
        )
    if record.bottleneck is not Bottleneck.PAGE_FAULTS:
        return None
    if record.as_kernel().is_near_limit:
        return "allocator", "Without page faults it is near its limit."
    if subject.is_long and record.kernel:
        return (
            "allocator",
            "Page faults would blur any other remedy; for those, add --allocator=reuse.",
        )
    return None


class Explainer:
    def __init__(self, catalogue: Catalogue, tasks: Mapping[str, Task], host: Host) -> None:
        """`tasks` are the run's, by their keys."""
        self._catalogue, self._tasks, self._host = catalogue, tasks, host
        self._measurer = Measurer(host)

    def each(self, run: Run) -> Iterator[Explained]:
        """Rows that a resumed run has explained already are left as they are."""
        models, trials = breakdowns(run.records), list(run.trials)
        of_models = {record.case.key for model in models for record in model.records}
        for record in run.records:
            if record.case.key not in of_models and (record.best is not False or record.best_exact):
                yield from self._explained(record, _any)
        for model in models:
            ops = _slow_ops(model)
            for op in ops:
                for found in self._explained(op, lambda remedy, _: not remedy.needs_pass):
                    trials += found[1]
                    yield found
            yield from self._explained(model.whole, _won_by(ops, trials) if ops else _any)

    def _explained(self, record: Record, is_wanted: Wanted) -> Iterator[Explained]:
        if record.bottleneck or not record.time:
            return
        planned = self._tasks[record.case.key]
        with scratch_folder() as folder:
            task = with_cache(replace(planned, rival=None, facts={}, capture=None), folder)
            imports = (*task.imports, *FRAMEWORKS[task.engine.framework].profiler_modules)
            self._host.make_room()
            self._host.progress.stage("profiling", [task.case])
            try:
                with self._host.worker_for(replace(task, imports=imports)) as side:
                    side.ask(Requests.open, side.job)
                    evidence = side.ask(Requests.evidence)
            except Failure as failure:
                self._host.notify(f"cannot explain {record.case.desc}: {failure.reason}")
                return
            record = Causes(task, record, evidence).explained()
            subject = Subject(task, record, evidence, self._catalogue)
            remedies = [] if record.needs_no_remedy else REMEDIES
            if only := _only_remedy(subject):
                remedies = [remedy for remedy in remedies if remedy.name == only[0]]
                record = replace(record, causes=(*record.causes, only[1]))
            trials = [
                Trial(subject, {remedy.name: change})
                for remedy in remedies
                for change in remedy.changes(subject)
                if is_wanted(remedy, change)
            ]
            rows = Trials(subject, self._measurer, self._host, folder).records(trials)
        yield record, rows


def _any(remedy: Remedy, change: Change) -> bool:
    return True


def _won_by(ops: Sequence[Record], trials: Sequence[Record]) -> Wanted:
    """Selects for a whole pass the changes that helped its ops, and those meant for passes."""
    keys = {op.case.key for op in ops}
    own = (r for r in trials if r.comparison and r.comparison.baseline in keys and r.helps)
    words = {word for record in own for word in record.case.changes}
    return lambda remedy, change: remedy.needs_pass or (change.suits_pass and change.words in words)
