"""The Mish activation. Run it with: benchfw --load examples/mish.py"""

import benchfw


@benchfw.register_benchmark_class
class Mish(benchfw.Benchmark):
    name = "mish"
    configs = [[1000], [10_000_000]]

    def __init__(self, mode, device, dtype, N):
        super().__init__(mode, device, dtype)
        self.x = self.randn([N], requires_grad=True)

    def forward(self):
        return self.x * self.tanh(self.softplus(self.x))
