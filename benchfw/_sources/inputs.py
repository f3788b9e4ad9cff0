"""The inputs of an expression or a function: `8,N:float16:rand:channels_last`, or a file."""

import hashlib
import itertools
import keyword
import math
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from benchfw._core import arrays, parsing
from benchfw._core.arrays import SPARSE_LAYOUTS, Stored
from benchfw._core.case import freeze, spell
from benchfw._core.dtypes import FLOATS, ITEMSIZE, dtype_name, roundoff
from benchfw._core.errors import UsageError, unknown
from benchfw._core.specs import Layout

#: Each distribution's arguments when none are given.
_DISTRIBUTIONS = {"randn": (0, 1), "rand": (0, 1), "randint": (0, 100), "mask": (0.5,)}
_USAGE = {
    "randn": "randn(MEAN,STD)",
    "rand": "rand(LOW,HIGH) with LOW < HIGH",
    "randint": "randint(LOW,HIGH) in whole numbers with LOW < HIGH",
    "mask": "mask(PROBABILITY) from 0 to 1",
}
_CALL = re.compile(r"(\w+)\s*(\(.*\))?")


@dataclass(frozen=True)
class Input:
    """One input in one case."""

    #: A shape, or values.
    source: tuple[int, ...] | Stored
    #: None follows the case.
    dtype: str | None = None
    distribution: str | None = None
    arguments: tuple[float, ...] = ()
    layout: Layout | None = None
    #: One of `SPARSE_LAYOUTS`, and the share of the elements that are stored.
    sparsity: tuple[str, float] | None = None


@dataclass(frozen=True)
class Pattern:
    """One input as it was typed. Extents, qualifiers and the whole source may be parameters."""

    name: str
    #: A shape, a file or values.
    source: tuple[int | str, ...] | str | Stored
    qualifiers: tuple[str, ...] = ()

    @property
    def dimensions(self) -> list[str]:
        """The names in its shape."""
        shape = self.source if isinstance(self.source, tuple) else ()
        return [extent for extent in shape if isinstance(extent, str)]

    @property
    def text(self) -> str:
        """What stands for it in a case's config."""
        source = self.source
        if isinstance(source, Stored):
            source = f"{spell(source.shape) or '()'} {source.sparse_layout or 'array'}"
        return ":".join([spell(source) or "()", *self.qualifiers])

    def mentions(self, parameter: str) -> bool:
        return parameter in self.dimensions or any(
            parameter in re.findall(r"\w+", text) for text in self.qualifiers
        )

    def resolve(self, values: Mapping[str, Any], files: dict[tuple[str, str], Stored]) -> Input:
        """The input at these values of the parameters. What it reads is kept in `files`."""
        try:
            found = Input(self._source(values, files))
            for text in self.qualifiers:
                found = _qualified(found, str(freeze(values.get(text, text))), values)
            return _completed(found)
        except UsageError as error:
            raise UsageError(f"input {self.name}: {error}") from None

    def _source(
        self, values: Mapping[str, Any], files: dict[tuple[str, str], Stored]
    ) -> tuple[int, ...] | Stored:
        source = self.source
        if isinstance(source, tuple) and len(source) == 1 and self.dimensions:
            whole = values.get(self.dimensions[0])
            if isinstance(whole, str):
                source = whole if arrays.is_file(whole) else _shape(whole)
            elif isinstance(whole, tuple | list):
                source = tuple(whole)
        if isinstance(source, str):
            if (self.name, source) not in files:
                files[self.name, source] = arrays.read(source, self.name)
            source = files[self.name, source]
        if isinstance(source, Stored):
            if not source.numel():
                raise UsageError(f"the array is empty: its shape is {source.shape}")
            return source
        shape = tuple(freeze(values.get(n, n)) if isinstance(n, str) else n for n in source)
        for written, extent in zip(source, shape, strict=True):
            if type(extent) is not int or extent < 1:
                given = spell(extent) if written == extent else f"{written}={spell(extent)}"
                raise UsageError(f"an extent is a positive whole number, not {given}")
        return shape


@dataclass(frozen=True)
class InputSet:
    """The inputs and parameters that compared expressions or functions share."""

    patterns: tuple[Pattern, ...]
    #: Each parameter's values.
    sets: Mapping[str, Sequence[Any]]
    #: What was read for each input and file, so that it travels along.
    files: dict[tuple[str, str], Stored] = field(default_factory=dict)
    dtype: str = "float32"
    #: Other values of the given inputs, by their names, to calibrate a quantiser on.
    spare: tuple[Mapping[str, Stored], ...] = ()

    @property
    def names(self) -> list[str]:
        return [pattern.name for pattern in self.patterns]

    @property
    def given(self) -> list[Stored]:
        """The arrays that came as values or in files."""
        sources = [*(pattern.source for pattern in self.patterns), *self.files.values()]
        return [source for source in sources if isinstance(source, Stored)]

    def configs(self) -> list[tuple[Any, ...]]:
        """The parameters' values, then the inputs, so that another shape is another case."""
        texts = [pattern.text for pattern in self.patterns]
        return [(*values, *texts) for values in itertools.product(*self.sets.values())]

    def resolve(self, config: Sequence[Any]) -> dict[str, Input]:
        values = dict(zip(self.sets, config, strict=False))
        given = dict(zip(self.names, config[len(self.sets) :], strict=False))
        found = {}
        for own in self.patterns:
            text = given.get(own.name, own.text)
            used = own if text == own.text else pattern(own.name, text)
            found[own.name] = used.resolve(values, self.files)
        return found

    def digest(self) -> str:
        """The same for sets that give the same inputs."""
        found = hashlib.sha256(repr((self.patterns, self.sets)).encode())
        for stored in self.given:
            for part in (stored, *stored.indices):
                found.update(part.content)
        return found.hexdigest()[:12]


def input_set(patterns: Sequence[Pattern], sets: Mapping[str, Sequence[Any]]) -> InputSet:
    """Reads the files, and raises `UsageError` if any config gives an impossible input."""
    for name, values in sets.items():
        _require_name(name, "a parameter")
        if any(pattern.name == name for pattern in patterns):
            raise UsageError(f"{name} names both an input and a parameter")
        if not values:
            raise UsageError(f"the parameter {name} has no values")
    dimensions = dimensions_of(patterns)
    if unset := [name for name in dimensions if name not in sets]:
        raise UsageError(
            f"the dimension {unset[0]} has no value; add --set {unset[0]}=VALUES "
            f'(in Python, set={{"{unset[0]}": [...]}})'
        )
    parsing.check_count(math.prod(map(len, sets.values())), "this request")
    inputs = InputSet(tuple(patterns), {name: sets[name] for name in [*dimensions, *sets]})
    fixed: set[str] = set()
    given: set[str] = set()
    follows = False
    for config in inputs.configs():
        for found in inputs.resolve(config).values():
            fixed |= {found.dtype} if found.dtype else set()
            follows |= found.dtype is None
            if found.dtype is None and isinstance(found.source, Stored):
                given.add(found.source.dtype)
    # Arrays keep their precision, and a case is labelled with the one that it really runs in.
    # Indices and masks decide only where there is nothing else.
    usual = given if follows else set(filter(roundoff, fixed)) or fixed - {"bool"}
    return replace(inputs, dtype=usual.pop()) if len(usual) == 1 else inputs


def dimensions_of(patterns: Iterable[Pattern]) -> list[str]:
    """The named dimensions, in the order in which they first appear."""
    return list(dict.fromkeys(name for pattern in patterns for name in pattern.dimensions))


def _require_name(name: object, kind: str) -> None:
    if not isinstance(name, str) or not name.isidentifier() or keyword.iskeyword(name):
        raise UsageError(f"{name!r} cannot name {kind}; use a Python name such as x")
    if name == "ops" or name.startswith("_"):
        raise UsageError(f"{name!r} is reserved, so it cannot name {kind}")


def pattern(name: str, given: object) -> Pattern:
    """From text, a path, a shape, an array or a tensor."""
    _require_name(name, "an input")
    if isinstance(given, os.PathLike):
        return Pattern(name, os.fspath(given))
    if isinstance(given, int | tuple | list):
        return Pattern(name, freeze((given,) if isinstance(given, int) else given))
    if not isinstance(given, str):
        return Pattern(name, arrays.store(given, f"input {name}"))
    if file := re.fullmatch(r"(?is)(.+\.np[yz])((?::[^:]*)*)", given.strip()):
        path, qualifiers = file[1], file[2].split(":")[1:]
        if qualifiers and (held := arrays.keys(path)):
            if qualifiers[0] in held:
                path += f":{qualifiers.pop(0)}"
            elif len(held) > 1 and name not in held:
                raise UsageError(f"{path}: {unknown('array', qualifiers[0], held)}")
        return Pattern(name, path, tuple(qualifiers))
    shape, *qualifiers = (part.strip() for part in given.split(":"))
    if not shape:
        raise UsageError(f"input {name} needs a shape such as 8,32, or an .npy file")
    try:
        return Pattern(name, _shape(shape), tuple(qualifiers))
    except UsageError as error:
        raise UsageError(f"input {name}: {error}") from None


def _shape(text: str) -> tuple[int | str, ...]:
    if re.search(r"[/\\]|\.[A-Za-z]{2}", text):
        raise UsageError(f"{text} is neither a shape nor an .npy or .npz file")
    return parsing.parse_shape(text)


def _qualified(found: Input, text: str, values: Mapping[str, Any]) -> Input:
    call = _CALL.fullmatch(text.strip().replace("channels-last", "channels_last"))
    changes: dict[str, Any]
    if call and call[1] in _DISTRIBUTIONS:
        changes = {"distribution": call[1], "arguments": _arguments(call[1], call[2], values)}
    elif call and call[1] in SPARSE_LAYOUTS:
        changes = {"sparsity": (call[1], _density(call[1], call[2], values))}
    elif call and call[0] in list(Layout):
        changes = {"layout": Layout(call[0])}
    else:
        try:
            changes = {"dtype": dtype_name(text)}
        except UsageError:
            known = [*FLOATS, *_DISTRIBUTIONS, *Layout, *SPARSE_LAYOUTS, *ITEMSIZE]
            raise unknown("dtype, distribution or layout", text, known) from None
    kind = next(iter(changes))
    if getattr(found, kind) is not None:
        raise UsageError(f"it has two {kind}s, {getattr(found, kind)} and {text}")
    return replace(found, **changes)


def _arguments(distribution: str, text: str | None, values: Mapping[str, Any]) -> tuple[float, ...]:
    usual = _DISTRIBUTIONS[distribution]
    given = tuple(values.get(item, item) for item in parsing.parse_config(text or "")) or usual
    kinds = (int,) if distribution == "randint" else (int, float)
    if distribution == "randint" and len(given) == 1:
        given = (0, *given)
    valid = len(given) == len(usual) and all(type(number) in kinds for number in given)
    if valid and distribution != "randn":
        valid = 0 <= given[0] <= 1 if distribution == "mask" else given[0] < given[1]
    if not valid:
        raise UsageError(f"write {_USAGE[distribution]}, not {distribution}{text}")
    return given


def _density(layout: str, text: str | None, values: Mapping[str, Any]) -> float:
    given = [values.get(item, item) for item in parsing.parse_config(text or "")]
    if len(given) != 1 or type(given[0]) not in (int, float) or not 0 < given[0] <= 1:
        raise UsageError(f"write {layout}(DENSITY) above 0 and up to 1, not {layout}{text or ''}")
    return float(given[0])


def _completed(found: Input) -> Input:
    """With the dtype and the distribution that each implies for the other."""
    source, dtype = found.source, found.dtype
    rank = len(source.shape if isinstance(source, Stored) else source)
    (found.layout or Layout.CONTIGUOUS).order(rank)
    if found.sparsity and (rank != 2 or found.layout or isinstance(source, Stored)):
        raise UsageError(f"{found.sparsity[0]} needs a shape of two extents, and no other layout")
    if isinstance(source, Stored):
        if found.distribution:
            raise UsageError(f"its values are given, so it cannot be {found.distribution}")
        return replace(found, dtype=dtype or (None if source.is_float else source.dtype))
    whole = dtype is not None and "int" in dtype
    distribution = found.distribution or (
        "mask" if dtype == "bool" else "randint" if whole else "randn"
    )
    arguments = found.arguments or _DISTRIBUTIONS[distribution]
    if (whole or dtype == "bool") and distribution in ("rand", "randn"):
        raise UsageError(f"{distribution} draws fractions, which {dtype} cannot hold")
    if dtype and whole and distribution == "randint":
        span = 256 ** ITEMSIZE[dtype]
        least = 0 if dtype.startswith("u") else -span // 2
        if arguments[0] < least or arguments[1] > least + span:
            raise UsageError(f"{dtype} cannot hold randint({arguments[0]},{arguments[1]})")
    dtype = dtype or {"randint": "int64", "mask": "bool"}.get(distribution)
    return replace(found, dtype=dtype, distribution=distribution, arguments=arguments)
