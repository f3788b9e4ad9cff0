"""What JAX does on a GPU alone, as far as a CPU can show it."""

from isolated import isolated, outcome, session

import benchfw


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
