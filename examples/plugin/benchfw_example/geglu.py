"""The GEGLU activation, from the example plug-in."""

import benchfw


@benchfw.register_benchmark_class
class GeGlu(benchfw.Benchmark):
    name = "geglu"
    family = "example"
    configs = [[1024, 3072]]

    def __init__(self, mode, device, dtype, tokens, width):
        super().__init__(mode, device, dtype)
        self.gate = self.randn([tokens, width], requires_grad=True)
        self.up = self.randn([tokens, width], requires_grad=True)

    def small_config(self):
        return [32, 96]

    def forward(self):
        return self.gelu(self.gate) * self.up
