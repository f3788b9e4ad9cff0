"""What JAX does on a GPU alone, as far as a CPU can show it."""

import re
import sys
from importlib.util import find_spec

import pytest
import simulated_gpu
from isolated import isolated, outcome, session

import benchfw
from benchfw._worker.device_clock import DeviceClock


class Attention(benchfw.Benchmark):
    name, configs = "grouped", [[16, 16]]

    def __init__(self, mode, device, dtype, queries, size):
        super().__init__(mode, device, dtype)
        self.q = self.randn([2, 4, queries, size], requires_grad=True)
        self.k, self.v = (self.randn([2, 2, 16, size], requires_grad=True) for _ in range(2))

    def forward(self):
        attend = self.scaled_dot_product_attention
        return attend(self.q, self.k, self.v, causal=True, scale=0.3, enable_gqa=True)


def attention():
    import jax

    from benchfw.engines._jax.ops import products

    asked, usual = [], jax.nn.dot_product_attention

    def attend(query, *others, implementation, **options):
        if query.shape[-1] % 8:
            raise NotImplementedError("The head dim must be a multiple of 8")
        asked.append(implementation)
        return usual(query, *others, **options)

    jax.nn.dot_product_attention = attend
    found = []
    for capability, dtype, config in [
        (9.0, "bfloat16", [16, 16]),
        (9.0, "bfloat16", [16, 12]),
        (9.0, "float32", [16, 16]),
        (7.5, "bfloat16", [16, 16]),
    ]:
        asked.clear()
        products._compute_capability = lambda capability=capability: capability
        found.append((outcome("jax", Attention, config, dtype=dtype), set(asked)))
    return found


def test_attention_asks_for_cudnn_where_that_has_a_kernel():
    assert isolated(attention) == [("passed", {"cudnn"}), *[("passed", set())] * 3]


def planned_bytes(engine):
    opened = session(engine, "copy", [256, 256])
    return opened.framework.device_memory_peak(opened.prepared.step)


def test_the_peak_is_that_of_the_call_s_own_buffers():
    assert isolated(planned_bytes, "jax") == 2 * 4 << 16


def device_times(engine, library, launches_inline=True, tells_stream=True):
    """Of a kernel that takes 2 µs warm and 12 cold."""
    card = simulated_gpu.install_jax(library, launches_inline)
    if not tells_stream:
        sys.modules["jax.experimental.buffer_callback"] = None
    framework = session(engine, "copy", [4, 4], device="cuda:0").framework
    clocks = [DeviceClock(framework.gpu, framework, cold) for cold in (False, True)]
    return [clock.us_per_call([lambda: card.xla_execution(2, 12)] * 16, 100) for clock in clocks]


def test_the_device_s_time_leaves_out_xla_s_host_callbacks(library):
    if not isolated(has_buffer_callbacks, "jax"):
        pytest.skip("this JAX does not tell its stream")
    assert isolated(device_times, "jax", library) == pytest.approx([2, 12], rel=0.001)


def has_buffer_callbacks(engine):
    return bool(find_spec("jax.experimental.buffer_callback"))


@pytest.mark.parametrize(("launches_inline", "tells_stream"), [(False, True), (True, False)])
def test_there_is_no_device_time_unless_events_can_stand_among_xla_s_launches(
    library, launches_inline, tells_stream
):
    assert isolated(device_times, "jax", library, launches_inline, tells_stream) == [None, None]


def stream_on_a_cpu(engine):
    return session(engine, "copy", [4, 4]).framework.stream()


def test_a_runtime_that_refuses_to_tell_its_stream_has_none():
    assert isolated(stream_on_a_cpu, "jax") is None


def contexts(engine, library, device):
    card = simulated_gpu.install_jax(library, cards=3)
    found = session(engine, "copy", [4, 4], device=device).framework.device
    return card.jax_contexts, found.local_hardware_id


def test_a_worker_opens_a_context_on_its_own_card_only(library):
    assert isolated(contexts, "jax", library, "cuda:1") == ({1}, 1)


def outcome_on_three_cards(engine, library, device):
    simulated_gpu.install_jax(library, cards=3)
    return outcome(engine, "copy", [4, 4], device=device)


def test_a_card_that_is_not_there_is_skipped(library):
    found = isolated(outcome_on_three_cards, "jax", library, "cuda:3")
    assert found == "skipped: no cuda:3: JAX sees 3 CUDA devices"


def products(engine, library, dtype, tf32, mode):
    """For each in what XLA gets: its operands' type, and whether TF32 is ruled out for it."""
    simulated_gpu.install_jax(library)
    axes = {"dtype": dtype, "mode": mode, "options": (("tf32", tf32),), "device": "cuda:0"}
    opened = session(engine, Products, [8, dtype == "float16"], **axes)
    step, framework = opened.prepared.step, opened.framework
    lines = step.compiled.lower(*step.arguments).as_text().splitlines()
    found = {
        (re.search(r"x(b?f\d+)>", line)[1], "HIGHEST" in line)
        for line in lines
        if "dot_general" in line
    }
    return found, framework.uses_tf32, len(framework.notes)


class Products(benchfw.Benchmark):
    name, configs = "products", [[8, False]]

    def __init__(self, mode, device, dtype, size, mixed):
        super().__init__(mode, device, dtype)
        self.x, self.mixed = self.randn([size, size], requires_grad=self.requires_grad), mixed

    def forward(self):
        y = self.matmul(self.x, self.x)
        return self.matmul(y.astype("float32"), y.astype("float32")) if self.mixed else y


@pytest.mark.parametrize(
    ("dtype", "tf32", "mode", "expected"),
    [
        ("bfloat16", "off", "both", ({("bf16", False)}, False, 0)),
        ("bfloat16", "off", "bwd", ({("bf16", False)}, False, 0)),
        ("float16", "off", "fwd", ({("f16", True), ("f32", True)}, False, 1)),
        ("float32", "off", "both", ({("f32", True)}, False, 0)),
        ("float32", "on", "fwd", ({("f32", False)}, True, 0)),
    ],
)
def test_the_precision_is_raised_only_where_tf32_could_be_used(
    library, dtype, tf32, mode, expected
):
    assert isolated(products, "jax", library, dtype, tf32, mode) == expected
