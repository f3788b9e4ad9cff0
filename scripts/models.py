"""`benchfw model` on published models and a Keras net: its rows, their order, and its cost.

It downloads the models, and needs the `hf` and `tensorflow` extras, and `jax` for `engines`.
"""

import argparse
import tempfile
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from statistics import median
from typing import Any

from _measuring import benchfw, benchfw_in, python, unpacked, verdict

from benchfw._plan.grouping import Group
from benchfw._protocol import Requests, Role
from benchfw._results.model import OTHER_CODE, breakdowns
from benchfw._run.model import ModelDriver
from benchfw._run.side import Side

_MINI, _SMOL = "hf:sentence-transformers/all-MiniLM-L6-v2", "HuggingFaceTB/SmolLM2-135M-Instruct"
_WORDS = "input_ids=1,128:randint(0,20000)"
_TOKENS, _NEW_TOKENS, _TURNS = 128, 9, 15
_OTHER_ENGINES = ("tf-xla", "jax")
_KERAS = """
import sys, keras
from keras import layers
blocks = [
    layer
    for width in (32, 64, 128)
    for layer in (
        layers.Conv2D(width, 3, padding="same"), layers.BatchNormalization(), layers.ReLU(),
        layers.Conv2D(width, 3, strides=2, padding="same", activation="relu"),
    )
]
head = [layers.GlobalAveragePooling2D(), layers.Dense(10)]
keras.Sequential([keras.Input((128, 128, 3)), *blocks, *head]).save(sys.argv[1])
"""


@dataclass(frozen=True)
class Model:
    name: str
    flags: dict[str, Any] = field(default_factory=dict)
    #: For the second release, which has no usual inputs. None where it cannot run the model.
    inputs: Sequence[str] | None = None


def _models(folder: str) -> dict[str, Model]:
    return {
        "minilm": Model(_MINI, inputs=[_WORDS]),
        "resnet": Model("hf:microsoft/resnet-50", inputs=["pixel_values=1,3,224,224"]),
        "t5": Model(
            "hf:google-t5/t5-small", inputs=[_WORDS, "decoder_input_ids=1,32:randint(0,20000)"]
        ),
        "decode": Model(f"hf:{_SMOL}", {"decode": _TOKENS}),
        "train": Model(_MINI, {"optimizer": "adamw"}),
        "keras": Model(f"{folder}/net.keras", {"set": {"batch": 8}}),
    }


def _driver(model: Model) -> ModelDriver:
    return ModelDriver.named(model.name, [], {**model.flags, "stays_warm": True})


@contextmanager
def _worker(model: Model) -> Iterator[Side]:
    """A worker that has warmed up on the pass whose ops are ranked."""
    with closing(_driver(model)) as driver:
        task = next(task for group in driver._groups() for task in group.tasks if task.capture)
        with driver.host.worker_for(task) as side:
            side.open()
            side.ask(Requests.start_timer)
            side.block(3)
            yield side


def rows(model: Model) -> None:
    """The rows as they are clocked, not yet scaled to the pass, in turns with plain passes."""
    ratios = []
    with _worker(model) as side:
        assert side.task.capture and side.task.capture.outline
        for _ in range(_TURNS):
            before = side.block(1).us_per_call
            parts = side.ask(Requests.time_parts, side.task.capture.outline, False)
            plain_us = (before + side.block(1).us_per_call) / 2
            ratios.append(sum(part.seconds for part in parts.values()) * 1e6 / plain_us)
    ratio = median(ratios)
    print(f"  rows over a pass of {plain_us / 1e3:.0f} ms: {ratio:.2f}: ", end="")
    print(verdict(0.95 <= ratio <= 1.05))


def _without_times_alone(groups: Sequence[Group]) -> list[Group]:
    """Skip timing the ops alone, since their order does not depend on those times."""
    return [
        replace(group, tasks=tuple(replace(t, skip="not needed") for t in group.tasks))
        if group.tasks[0].role is Role.OP
        else group
        for group in groups
        if group.tasks[0].step != "prefill"
    ]


def top(model: Model) -> None:
    leaders = []
    for _ in range(10):
        driver = _driver(model)
        driver.adapt = _without_times_alone
        driver.drive()
        (found,) = breakdowns(driver.run.records)
        leaders.append([op.own.case.benchmark for op in found.leaders])
    ((usual, first),) = Counter(names[0] for names in leaders).most_common(1)
    agree, ties = sum(usual in names for names in leaders), sum(len(n) > 1 for n in leaders)
    print(f"  {usual} is first in {first} of 10, or tied in {agree}; {ties} state a tie: ", end="")
    print(verdict(agree >= 9))


def generate(model: Model) -> None:
    """`generate`'s time from one token to the next, in turns with our step."""
    if "decode" not in model.flags:
        return
    import torch
    import transformers

    class Clock(transformers.StoppingCriteria):
        def __call__(self, input_ids: Any, scores: Any, **_: Any) -> Any:
            times.append(time.perf_counter())
            return torch.zeros(1, dtype=torch.bool)

    own = transformers.AutoModelForCausalLM.from_pretrained(_SMOL).float()
    prompt, ratios = torch.randint(20000, (1, _TOKENS)), []
    counts = {"min_new_tokens": _NEW_TOKENS, "max_new_tokens": _NEW_TOKENS}
    with _worker(model) as side:
        for _ in range(_TURNS):
            times: list[float] = []
            own.generate(prompt, do_sample=False, stopping_criteria=[Clock()], **counts)
            per_token_us = (times[-1] - times[0]) / (len(times) - 1) * 1e6
            time.sleep(0.3)  # Its threads go on spinning for a while.
            ratios.append(side.block(len(times) - 1, 1).us_per_call / per_token_us)
            time.sleep(0.3)
    ratio = median(ratios)
    print(f"  a step over generate's {per_token_us / 1e3:.0f} ms a token: {ratio:.2f}: ", end="")
    print(verdict(0.85 <= ratio <= 1.1))


def command(model: Model) -> None:
    if model.inputs is None:
        return
    arguments = ["model", model.name, *(f"--input={each}" for each in model.inputs)]
    with unpacked("6bd3e94") as release:
        then = benchfw_in(release, *arguments)[1]
    now = benchfw(*arguments)[1]
    print(f"  the command: {now:.0f} s against {then:.0f} s, {now / then:.2f}: ", end="")
    print(verdict(now <= 0.4 * then))


def engines(model: Model) -> None:
    if model.inputs is None:
        return
    flags = [f"--engine=pt,{','.join(_OTHER_ENGINES)}", "--budget=0"]
    (_, *ops), _ = benchfw("model", model.name, *flags)
    for engine in _OTHER_ENGINES:
        own = [
            o for o in ops if o["engine"] == engine and not o["benchmark"].startswith(OTHER_CODE)
        ]
        checked = sum(op["model_share"] for op in own if op["us"] and op["check"] == "passed")
        share = checked / sum(op["model_share"] for op in own)
        print(f"  {engine} runs {share:.1%} of the ops' time, checked: {verdict(share >= 0.95)}")


def main() -> None:
    tests = {test.__name__: test for test in (rows, top, generate, command, engines)}
    with tempfile.TemporaryDirectory() as folder:
        models = _models(folder)
        parser = argparse.ArgumentParser(description=__doc__)
        parser.add_argument("--models", nargs="+", default=list(models), choices=list(models))
        parser.add_argument("--tests", nargs="+", default=list(tests), choices=list(tests))
        args = parser.parse_args()
        if "keras" in args.models:
            python("-c", _KERAS, models["keras"].name)
        for name in args.models:
            print(name, flush=True)
            if models[name].inputs:  # The download is no part of any time.
                benchfw("model", models[name].name, "--ops=off", "--dry-run")
            for test in args.tests:
                tests[test](models[name])


if __name__ == "__main__":
    main()
