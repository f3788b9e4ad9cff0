"""Names and configs: which benchmarks to run, and at which constructor values."""

import itertools
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from benchfw._core.case import Case, freeze, spell
from benchfw._core.errors import Unsupported, UsageError, explain, unknown
from benchfw._core.parsing import parse_config, parse_value
from benchfw._plan.catalogue import Catalogue
from benchfw._plan.request import Request
from benchfw._protocol import BenchmarkInfo
from benchfw.benchmark import _REGISTRY

Config = tuple[Any, ...]

_SHAPE = re.compile(r"[0-9]+(x[0-9]+)+")
_FULL_CASE = re.compile(r"(.+?)_(fwd|both)_(cpu[0-9]*|(?:cuda|gpu)(?::[0-9]+)?)(?:_(.*))?")


@dataclass(frozen=True)
class Selected:
    """A benchmark, and the request as a full case's name has narrowed it."""

    info: BenchmarkInfo
    request: Request

    def _bases(self) -> list[Config]:
        return [freeze(config) for config in self.request.configs or self.info.configs]

    def _sets(self) -> dict[int, Sequence[Any]]:
        names, sets = self.info.parameters, self.request.sets
        return {names.index(name): values for name, values in sets.items() if name in names}

    def most_configs(self) -> int:
        """How many configs there are, without making them."""
        sets = self._sets()
        rests = {tuple(v for i, v in enumerate(base) if i not in sets) for base in self._bases()}
        return len(rests) * math.prod(len(values) for values in sets.values())

    def configs(self) -> list[Config]:
        info, sets = self.info, self._sets()
        required = len(info.parameters) - len(info.defaults)
        axis = self.request.baseline[0] if self.request.baseline else None
        needed = [*sets, *([info.parameters.index(axis)] if axis in info.parameters else [])]
        templates: dict[Config, None] = {}
        for base in self._bases():
            _require_length(info, base)
            filled = (
                *base,
                *info.defaults[len(base) - required : max(needed, default=0) + 1 - required],
            )
            if not needed or max(needed) < len(base):
                filled = base
            templates[tuple(None if i in sets else value for i, value in enumerate(filled))] = None
        found = []
        for template, chosen in itertools.product(templates, itertools.product(*sets.values())):
            changes = dict(zip(sets, map(freeze, chosen), strict=True))
            found.append(_typed(info, tuple(changes.get(i, v) for i, v in enumerate(template))))
        for config in found:
            _require_possible(info, config)
        return list(dict.fromkeys(found))


def _require_length(info: BenchmarkInfo, config: Config) -> None:
    most = len(info.parameters)
    least = most - len(info.defaults)
    if info.variadic or least <= len(config) <= most:
        return
    count = str(most) if least == most else f"{least} to {most}"
    raise UsageError(
        f"{info.name} takes {count} config values ({', '.join(info.parameters) or 'none'}), "
        f"but {','.join(map(spell, config)) or 'an empty config'} has {len(config)}"
    )


def _typed(info: BenchmarkInfo, config: Config) -> Config:
    """Read each value as its defaults are: `0` as a switch, `8x16` as a shape."""
    typed = list(config)
    for index, (name, value) in enumerate(zip(info.parameters, config, strict=False)):
        kinds = {type(default[index]) for default in info.configs if index < len(default)}
        if kinds == {bool} and value in (0, 1):
            typed[index] = bool(value)
        elif kinds == {bool}:
            raise UsageError(f"{info.name}'s {name} is true or false, not {spell(value)!r}")
        elif kinds and kinds <= {int, float} and isinstance(value, str):
            raise UsageError(f"{info.name}'s {name} is a number, not {value!r}")
        elif kinds == {tuple} and isinstance(value, str) and _SHAPE.fullmatch(value):
            typed[index] = parse_config(value)
    return tuple(typed)


def _require_possible(info: BenchmarkInfo, config: Config) -> None:
    """Only a constructor knows if a 0 is an extent or a padding. A user's is left to its worker."""
    if info.source:
        return
    odd = [
        f"{name}={spell(value)}"
        for index, (name, value) in enumerate(zip(info.parameters, config, strict=False))
        if _is_no_extent(value) and not any(value in c[index : index + 1] for c in info.configs)
    ]
    if odd:
        from benchfw._binding.program import Program

        try:
            Program(
                _REGISTRY.built_in[info.name], Case(info.name, config, dtype=info.default_dtype)
            )
        except Unsupported:
            pass  # Its row says so.
        except Exception as error:
            cause = explain(error)
            raise UsageError(f"{info.name} cannot run with {', '.join(odd)}: {cause}") from None


def _is_no_extent(value: Any) -> bool:
    if isinstance(value, tuple):
        return any(map(_is_no_extent, value))
    return type(value) is float or (type(value) is int and value < 1)


def _full_case(catalogue: Catalogue, name: str, request: Request) -> Selected | None:
    parts = _FULL_CASE.fullmatch(name)
    if parts is None:
        return None
    if parts[1] not in catalogue.benchmarks:
        raise unknown("benchmark", parts[1], catalogue.benchmarks)
    info, text = catalogue.benchmarks[parts[1]], parts[4] or ""
    # A value may hold an underscore itself.
    known = {"_".join(map(spell, config)): config for config in info.configs}
    config = known.get(text) or tuple(parse_value(item) for item in text.split("_") if item)
    return Selected(
        info, replace(request.along(mode=[parts[2]], device=[parts[3]]), configs=[config])
    )


def select(catalogue: Catalogue, request: Request) -> list[Selected]:
    if not request.names and not request.exact:
        if not catalogue.loaded:
            catalogue.require_loadable()
        names = catalogue.loaded or catalogue.benchmarks
        chosen = [Selected(catalogue.benchmarks[name], request) for name in names]
    else:
        chosen = [Selected(catalogue.benchmarks[name], request) for name in request.exact]
        for name in request.names:
            if found := catalogue.matching(name):
                chosen += [Selected(info, request) for info in found]
            elif case := _full_case(catalogue, name, request):
                chosen.append(case)
            else:
                catalogue.require_loadable()
                raise unknown("benchmark", name, catalogue.names())
    parameters = dict.fromkeys(name for item in chosen for name in item.info.parameters)
    for name in request.sets:
        if name not in parameters:
            raise unknown("parameter", name, parameters)
        takers = [item.info for item in chosen if name in item.info.parameters]
        if all(name in info.unread for info in takers):
            raise UsageError(
                f"{takers[0].name} sets {name} and never reads it, so no value would run"
            )
    return chosen
