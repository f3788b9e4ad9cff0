import pytest
from checkpoints import save_tiny_llama
from command import benchfw, quick
from isolated import isolated

import benchfw as package
from benchfw._sources.decoding import Decoder


@pytest.fixture(scope="module")
def llama(tmp_path_factory):
    folder = tmp_path_factory.mktemp("llama")
    facts = {"tie_word_embeddings": True, "max_position_embeddings": 16}
    save_tiny_llama(folder, prefix="model.", architectures=["LlamaForCausalLM"], **facts)
    return f"hf:{folder}"


def test_each_length_gets_its_prefill_and_its_checked_step(llama, tmp_path):
    saved = tmp_path / "run.jsonl"
    done = quick("model", llama, "--decode=4,12,16", "--set=batch=2", "--ops=off", "--save", saved)
    assert done.status == 0, done.stdout + done.stderr
    rows = {(row["phase"], row["config"][1]): row for row in done.rows}
    for length in (4, 12):
        prefill, step = rows["prefill", length], rows["decode", length]
        assert prefill["tokens_per_s"] == pytest.approx(2 * length / prefill["us"] * 1e6)
        assert step["tokens_per_s"] == pytest.approx(2 / step["us"] * 1e6)
        assert (step["check"], step["checked_against"]) == ("passed", "a pass without a cache")
        assert "growing-state" not in step["flags"]
    # Each further token has a key and a value of 8 floats. Restoring is not counted.
    more = rows["decode", 12]["bytes"]["sol"] - rows["decode", 4]["bytes"]["sol"]
    assert more == 2 * 8 * (2 * 8 * 4)
    assert "--decode can be at most 15" in rows["decode", 16]["reason"]
    table = " ".join(benchfw("report", saved).stdout.split())
    assert "tokens/s" in table and table.count("of weights and cache once") == 2


def test_a_step_in_a_lossy_precision_has_its_loss_and_reads_fewer_bytes(llama):
    rows = quick("model", llama, "--decode=4", "--ops=off", "--precision=int8-weights").rows
    native, lossy = (row for row in rows if row["phase"] == "decode")
    assert native["check"] == "passed" and lossy["check"] == "unchecked"
    assert 10 < lossy["snr_db"] < 60 and lossy["top1"] is not None
    assert lossy["bytes"]["sol"] < native["bytes"]["sol"]


@pytest.mark.full
def test_a_step_s_ops_are_ranked(llama):
    _, step, *ops = quick("model", llama, "--decode=5").rows
    assert {op["phase"] for op in ops} == {"decode"}
    assert sum(op["calls"] * op["pass_us"] for op in ops) == pytest.approx(step["us"])
    attention = next(op for op in ops if op["benchmark"].startswith("scaled_dot"))
    assert "query=1x2x1x4" in attention["arguments"] and "key=1x2x6x4" in attention["arguments"]


def tiny(kind):
    import torch
    import transformers

    torch.manual_seed(0)
    if kind == "t5":
        config = transformers.T5Config(vocab_size=32, d_model=8, d_kv=4, d_ff=16, num_layers=1)
        return transformers.T5ForConditionalGeneration(config).eval()
    sizes = {"vocab_size": 32, "hidden_size": 8, "intermediate_size": 16, "num_hidden_layers": 1}
    heads = {"num_attention_heads": 2, "num_key_value_heads": 2, "initializer_range": 0.5}
    config = transformers.MistralConfig(sliding_window=3, **sizes, **heads)
    return transformers.MistralForCausalLM(config).eval()


def steps_repeat():
    import torch

    found = []
    for kind in ("t5", "window"):
        decoder = Decoder(tiny(kind).requires_grad_(False))
        inputs = {"input_ids": torch.arange(6)[None]}
        inputs |= {"decoder_input_ids": torch.tensor([[0]])} if kind == "t5" else {}
        for _ in range(2):
            decoder.restore(inputs)
            found.append(torch.allclose(decoder.step(), decoder.step_without_cache(), atol=1e-4))
        found.append(torch.allclose(decoder.step(), decoder.step_without_cache(), atol=1e-4))
    return found


def test_the_cache_is_put_back_for_an_encoder_decoder_and_a_sliding_window():
    assert isolated(steps_repeat) == [True, True, False] * 2


def bytes_of_a_step_and_of_its_decoder():
    model = tiny("t5")
    step = package.model(model, decode=4, ops=False, budget=0)[1]
    return step.check, step.bytes["sol"], sum(w.nbytes for w in model.decoder.parameters())


@pytest.mark.full
def test_an_encoder_s_weights_are_no_part_of_a_step():
    check, read, decoder = isolated(bytes_of_a_step_and_of_its_decoder)
    # It reads a small cache, and not the weights that made the encoder's part of that.
    assert check == "passed" and 0.8 * decoder < read < 1.1 * decoder


def step_that_ignores_its_cache():
    def forget(module, args, kwargs):
        return args, {k: v for k, v in kwargs.items() if k not in ("cache", "past_key_values")}

    model = tiny("window")
    model.register_forward_pre_hook(forget, with_kwargs=True)
    step = package.model(model, decode=4, ops=False, budget=0)[1]
    return step.status, step.reason, step.tokens_per_s


def test_a_step_with_wrong_logits_is_a_mismatch():
    status, reason, tokens_per_s = isolated(step_that_ignores_its_cache)
    assert (status, tokens_per_s) == ("mismatch", None) and "a pass without a cache" in reason


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--decode=0"], "takes counts of tokens"),
        (["--decode=many"], "takes counts of tokens"),
        (["--decode=4", "--optimizer=sgd"], "give one of them"),
        (["--decode=4", "--input=input_ids=1,4:randint"], "takes no --input"),
        pytest.param(["--decode=4", "--mode=both"], "mode fwd only", marks=pytest.mark.full),
        pytest.param(["--decode=4", "--set=tokens=8"], "leave out --set", marks=pytest.mark.full),
    ],
)
def test_bad_input_gets_its_cause(llama, flags, cause):
    done = benchfw("model", llama, *flags)
    assert done.status == 2 and cause in done.stderr, done.stderr
