"""What all exports share: a case's name, and the facts that go beside its time."""

import json
import re
from dataclasses import dataclass

from benchfw._core.case import Case, without_home
from benchfw._core.errors import UsageError
from benchfw._results.records import Estimate, Record, Run, Status

_WORD = re.compile(r"[\w.:+-]+", re.ASCII)
_LIKE_A_LITERAL = re.compile(r"[-+.\d].*|None|True|False|inf|nan")


@dataclass(frozen=True)
class Entry:
    name: str
    record: Record
    time: Estimate

    @property
    def calls(self) -> list[int]:
        """The timed calls of each process."""
        return [r.calls_per_block * len(r.samples_us) for r in self.record.replicates]

    @property
    def process_us(self) -> list[float]:
        """Each process's time per call.

        Blocks of one process share its bias, so a consumer's test must not count them as
        independent: it would call most pairs of identical runs different.
        """
        return [r.us for r in self.record.replicates]

    @property
    def environment(self) -> dict[str, str]:
        return {name: without_home(value) for name, value in self.record.environment.items()}

    @property
    def facts(self) -> dict[str, float | str]:
        record = self.record
        facts = {
            "sol_gb_per_s": record.sol,
            "algorithmic_gb_per_s": record.algorithmic,
            "ceiling_gb_per_s": record.ceiling,
            "gflop_per_s": record.gflops,
            "threads": record.threads,
            "check": str(record.check),
            "flags": ",".join(record.flags),
        }
        return {name: value for name, value in facts.items() if value}


def has_time(record: Record) -> bool:
    return record.status is Status.OK and record.time is not None


def entries(run: Run) -> list[Entry]:
    found: dict[str, Entry] = {}
    for record in run.records:
        if record.status is Status.OK and record.time:
            name = stable_name(record.case)
            if name in found:
                raise UsageError(f"the run holds {name} twice; export one run at a time")
            found[name] = Entry(name, record, record.time)
    return list(found.values())


def stable_name(case: Case) -> str:
    """One line that depends on this case alone, and that no other case has.

    `Case.desc` will not do: it lacks the dtype and the options, and its underscores are ambiguous.
    """
    parts = [_text(case.benchmark)]
    if case.config:
        parts.append(",".join(map(_value, case.config)))
    leading = ("engine", "mode", "dtype", "device")
    parts += (_text(getattr(case, axis)) for axis in leading)
    for axis, value in case.unusual().items():
        if axis not in leading:
            parts.append(f"{axis}={_text(str(value))}")
    for kind, pairs in (("opt", case.options), ("env", case.env)):
        parts += (f"{kind}:{_text(key)}={_text(value)}" for key, value in sorted(pairs))
    return "/".join(parts)


def _text(text: str) -> str:
    if _WORD.fullmatch(text := without_home(text)):
        return text
    # github-action-benchmark puts a name, as it is, between backticks in a Markdown table.
    return json.dumps(text).replace("`", r"\u0060").replace("|", r"\u007c")


def _value(value: object) -> str:
    if isinstance(value, tuple):
        return f"({','.join(map(_value, value))})"
    if isinstance(value, str):
        bare = _text(value)
        return f'"{bare}"' if _LIKE_A_LITERAL.fullmatch(bare) else bare
    return repr(value)
