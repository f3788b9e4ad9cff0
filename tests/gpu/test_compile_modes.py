"""`--opt mode=`, and what CUDA graphs do to a call's outputs."""

import pytest
import torch
from command import benchfw, quick
from in_process import benchmark, examine
from isolated import isolated, session

from benchfw import Engine
from benchfw._protocol import Mismatch
from benchfw.engines._engine import ENGINES


class Overwritten(torch.Tensor):
    @classmethod
    def __torch_function__(cls, *_):
        raise RuntimeError("accessing tensor output of CUDAGraphs that has been overwritten")


@pytest.fixture
def replayed(monkeypatch):
    """Like PyTorch's CUDA graph trees: the same output buffers, which earlier results lose."""

    def examined(writes):
        class Replayed(Engine):
            name, framework = "replayed", "torch"

            def compile(self, function, inputs):
                buffers, results, seen = [y.numpy() for y in function(*inputs)], [], [None]

                def replay(*inputs):
                    for earlier in results:
                        earlier.__class__ = Overwritten
                    if writes or seen[0] is not inputs[0]:
                        for buffer, y in zip(buffers, function(*inputs), strict=True):
                            buffer[...], seen[0] = y.numpy(), inputs[0]
                    results[:] = map(torch.from_numpy, buffers)
                    return tuple(results)

                return replay

        monkeypatch.setitem(ENGINES.added, "replayed", Replayed)
        return examine(benchmark(lambda self: (self.x * 2, self.x + 1)), engine="replayed")

    return examined


def test_outputs_that_the_next_call_takes_away_pass_the_guards(replayed):
    found = replayed(writes=True)
    assert (found.checked.check, found.flags) == ("passed", ())


def test_a_buffer_that_is_not_written_again_is_still_caught(replayed):
    with pytest.raises(Mismatch, match="not computed afresh"):
        replayed(writes=False)


def settings_under(engine, modes):
    import torch._inductor.compile_fx

    seen = []

    def compile_fx(graph, inputs, config_patches):
        seen.append(config_patches)
        return graph

    torch._inductor.compile_fx.compile_fx = compile_fx
    found = {}
    for mode in modes:
        opened = session(engine, "softmax", [4, 8], options=(("mode", mode),))
        notes = opened.examine().notes
        found[mode] = seen[-1], opened.framework.warm_up_calls, notes
    return found


def test_each_mode_reaches_inductor():
    modes = list(ENGINES.get("pt-compile").option_values["mode"])
    found = isolated(settings_under, "pt-compile", modes)
    for mode, graphs, tuned in zip(modes, [0, 1, 1, 0], [0, 0, 1, 1], strict=True):
        settings, calls, notes = found[mode]
        assert settings.get("triton.cudagraphs", False) == graphs
        assert settings.get("max_autotune", False) == tuned
        assert (calls, len(notes)) == ((3, 1) if graphs else (1, 0))


@pytest.mark.parametrize("baseline", [[], ["--baseline", "mode=reduce-overhead"]])
def test_the_option_and_the_case_each_keep_their_mode(baseline):
    case = ["softmax", "--config=4,8", "--engine=pt-compile", "--dry-run", "--output=json"]
    rows = benchfw(*case, "--opt", "mode=default,reduce-overhead", *baseline).rows
    order = ["reduce-overhead", "default"] if baseline else ["default", "reduce-overhead"]
    found = [(row["axes"]["mode"], row["axes"]["opt.mode"]) for row in rows]
    assert found == [(mode, option) for mode in ("fwd", "both") for option in order]


@pytest.mark.full
def test_every_mode_compiles_and_passes():
    modes = ",".join(ENGINES.get("pt-compile").option_values["mode"])
    case = ["swish", "--config=4,8", "--engine=pt-compile", "--mode=both"]
    rows = quick(*case, "--opt", f"mode={modes}").rows
    assert [(row["status"], row["check"]) for row in rows] == [("ok", "passed")] * 4
    assert {row["comparison"]["axis"] for row in rows} == {"opt.mode"}
