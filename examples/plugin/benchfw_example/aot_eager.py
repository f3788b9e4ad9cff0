"""`torch.compile` with a backend that captures both passes and runs PyTorch's own kernels."""

import benchfw


@benchfw.register_engine
class AotEager(benchfw.Engine):
    name = "pt-aot-eager"
    framework = "torch"

    def compile(self, function, inputs):
        # Imported here, because benchfw imports this module even to list benchmarks.
        import torch

        # With fullgraph, what cannot be captured is an error and never runs eagerly in silence.
        return torch.compile(function, backend="aot_eager", fullgraph=True)
