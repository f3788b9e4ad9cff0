"""Models that come without inputs: Hugging Face's, and Keras and ONNX files."""

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from benchfw._core.arrays import Stored
from benchfw._core.case import without_home
from benchfw._core.errors import BrokenCode, UsageError, unknown
from benchfw._plan import callers_code
from benchfw._plan.catalogue import Catalogue
from benchfw._plan.model_options import ModelOptions
from benchfw._plan.values import patterns_of
from benchfw._protocol import BenchmarkInfo, Failure, Method, P, Reply, Requests, Sample
from benchfw._reports.escape import plain
from benchfw._run import discovery
from benchfw._run.host import Host
from benchfw._sources import describe, hub, keras_files, onnx_files
from benchfw._sources.inputs import Pattern, dimensions_of, input_set
from benchfw._sources.pretrained import Pretrained

Sets = Mapping[str, Sequence[Any]]
#: One template imports these for all stages of the run.
_HUB, _KERAS = ("torch", *hub.IMPORTS), ("tensorflow", "keras")
_ONNX = ("torch", "onnx")


class SavedModels:
    """Adds one to the catalogue. `sets` are then the sizes that the run is to have."""

    def __init__(
        self,
        catalogue: Catalogue,
        place: discovery.Place,
        sets: Sets,
        options: ModelOptions,
        host: Host,
    ) -> None:
        self._catalogue, self._options, self._host = catalogue, options, host
        self._place, self.sets = place, sets
        #: The Hugging Face model that was given inputs, and their names.
        self._given: tuple[str, Sequence[str]] | None = None
        #: The inputs from `--sample` that did not fit into the batch.
        self._spare: tuple[Mapping[str, Stored], ...] = ()

    def from_hub(self, name: str, patterns: Sequence[Pattern]) -> BenchmarkInfo:
        if not name:
            raise UsageError(f"{hub.PREFIX} needs a model's name or folder after it")
        if patterns and (self._options.decode or self._options.sample):
            flag = "--decode" if self._options.decode else "--sample"
            raise UsageError(f"{flag} makes the model's inputs, so it takes no --input")
        path, is_usual = os.path.expanduser(name), not patterns
        if file := self._ask(_HUB, name, Requests.onnx_weights, path):
            return self._from_onnx(name, without_home(name), file, patterns, _HUB)
        if is_usual:
            patterns = patterns_of(self._ask(_HUB, name, Requests.usual_inputs, path))
        else:
            self._given = path, [each.name for each in patterns]
        if self._options.sample:
            patterns = self._sampled(name, self._options.sample, patterns)
        build = partial(hub.load, path, tuple(each.name for each in patterns))
        return self._add(name, _HUB, build, patterns, is_usual)

    def from_python(self, model: Any) -> BenchmarkInfo:
        """A model of transformers that the caller has loaded."""
        patterns = patterns_of(hub.inputs_of(type(model), model.config))
        title = model.name_or_path or type(model).__name__
        return self._add(title, _HUB, partial(Pretrained, model), patterns, True)

    def from_file(self, name: str, patterns: Sequence[Pattern]) -> BenchmarkInfo:
        """Add a Keras or an ONNX file."""
        path, is_usual = os.path.abspath(os.path.expanduser(name)), not patterns
        if onnx_files.is_one(name):
            self._place = replace(self._place, ops_allocator=None)  # No node runs alone.
            return self._from_onnx(name, Path(name).stem, path, patterns, _ONNX)
        build = partial(keras_files.load, path, describe.digest(_read(name)))
        if is_usual:
            patterns = patterns_of(self._ask(_KERAS, name, Requests.keras_inputs, path))
        return self._add(Path(name).stem, _KERAS, build, patterns, is_usual)

    def _from_onnx(
        self, name: str, title: str, path: str, given: Sequence[Pattern], imports: Sequence[str]
    ) -> BenchmarkInfo:
        """Each of `given` replaces the input of its name."""
        try:
            digest = onnx_files.digest(path)
        except OSError as error:
            raise UsageError(f"cannot read {name}: {error.strerror}") from None
        declared = self._ask(imports, name, Requests.onnx_inputs, path)
        if self._options.sample:
            given = [
                p
                for p in self._sampled(name, self._options.sample, ())
                if p.name in declared.patterns
            ]
        patterns = {each.name: each for each in patterns_of(declared.patterns)}
        if stray := [each.name for each in given if each.name not in patterns]:
            raise unknown("input", stray[0], patterns)
        patterns |= {each.name: each for each in given}
        dimensions = dimensions_of(patterns.values())
        if stray := [each for each in self.sets if each not in dimensions]:
            raise unknown("parameter", stray[0], dimensions)
        usual = {each: [declared.sizes[each]] for each in dimensions if each in declared.sizes}
        inputs = input_set([*patterns.values()], {**usual, **self.sets})
        inputs = replace(inputs, dtype=declared.dtype, spare=self._spare)
        return callers_code.add_onnx_file(self._catalogue, title, path, digest, inputs)

    def advice_on_inputs(self) -> str:
        """A Hugging Face model's own complaint about a missing input may name another one."""
        if self._given:
            name, given = self._given
            with suppress(BrokenCode):
                usual = self._ask(_HUB, name, Requests.usual_inputs, name)
                if missing := " and ".join(each for each in usual if each not in given):
                    return f"; it may lack {missing}, which it gets if no --input is given"
        return ""

    def _ask(
        self, imports: Sequence[str], name: str, method: Method[P, Reply], *a: P.args, **k: P.kwargs
    ) -> Reply:
        self._host.progress.stage(f"reading {plain(name)}")
        try:
            with discovery.worker_with(imports, self._host, self._place) as worker:
                return worker.request(method, *a, **k)(self._host.settings.timeout)
        except Failure as failure:
            raise BrokenCode(f"cannot run {without_home(name)}: {failure.reason}") from None

    def _sampled(self, name: str, file: str, usual: Sequence[Pattern]) -> list[Pattern]:
        """Inputs that the file does not give, such as a decoder's text, stay the usual ones."""
        batch, *others = self.sets.get("batch") or [None]
        if others or not (batch is None or (type(batch) is int and batch > 0)):
            raise UsageError("with --sample, batch is one whole number above 0")
        sample = Sample(file, _read(file), batch)
        made = self._ask(_HUB, name, Requests.sample_inputs, os.path.expanduser(name), sample)
        found, self._spare = made.judged, made.spare
        rest = [each for each in usual if each.name not in found]
        self.sets = {key: values for key, values in self.sets.items() if key != "batch"}
        if rest:
            self.sets = {**self.sets, "batch": next(iter(found.values())).shape[:1]}
        return [*(Pattern(key, array) for key, array in found.items()), *rest]

    def _add(
        self,
        name: str,
        imports: Sequence[str],
        build: Callable[[], Pretrained],
        patterns: Sequence[Pattern],
        is_usual: bool,
    ) -> BenchmarkInfo:
        dimensions, usual = dimensions_of(patterns), {}
        if self._options.decode:
            self.sets = _for_decoding(self.sets, dimensions, self._options.decode)
        if is_usual:
            usual = {each: [hub.USUAL_SIZES[each]] for each in dimensions}
            if stray := [each for each in self.sets if each not in dimensions]:
                raise unknown("parameter", stray[0], dimensions)
        inputs = replace(input_set(patterns, {**usual, **self.sets}), spare=self._spare)
        return callers_code.add_pretrained(
            self._catalogue, without_home(name), imports, build, inputs
        )


def _for_decoding(sets: Sets, dimensions: Sequence[str], counts: Sequence[int]) -> Sets:
    """An encoder that reads text gets the prompt, and its decoder starts from one token."""
    prompt = next((name for name in ("tokens", "output_tokens") if name in dimensions), None)
    if prompt is None:
        raise UsageError("--decode needs a model that generates text, and this one takes none")
    if prompt in sets:
        raise UsageError(f"--decode gives the values of {prompt}, so leave out --set {prompt}")
    start = {"output_tokens": [1]} if "output_tokens" in dimensions else {}
    return {**start, **sets, prompt: counts}


def _read(path: str) -> bytes:
    try:
        return Path(path).expanduser().read_bytes()
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
