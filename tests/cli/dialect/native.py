"""Benchmarks in the tensorexpr dialect that call PyTorch directly."""

import benchmark
import numpy as np
import torch


class Native(benchmark.Benchmark):
    def __init__(self, mode, device, dtype, n):
        super().__init__(mode, device, dtype)
        self.n = n
        self.inputs = [
            self.randn([n, 8], device=device, dtype=dtype, requires_grad=self.requires_grad)
        ]

    def config(self):
        return [self.n]

    @staticmethod
    def default_configs():
        return [[32]]

    def memory_workload(self):
        size = sum(x.numel() * x.element_size() for x in self.inputs)
        size *= 2 if self.mode == "fwd" else 4
        return {"sol": size, "algorithmic": size}


class Tabled(Native):
    """A template: a table sets its function and its name."""

    def forward(self, x):
        return self.__class__.in_torch(x)

    def reference(self):
        return self.__class__.in_numpy(self.numpy(self.inputs[0]))

    @classmethod
    def module(cls):
        return "te_" + cls.label


for label, in_torch, in_numpy in [
    ("atan", lambda x: torch.atan(x), np.arctan),
    ("wrong", lambda x: torch.sinh(x), np.cosh),
]:
    generated = type("Tabled_" + label, (Tabled,), {})
    generated.label, generated.in_torch, generated.in_numpy = label, in_torch, in_numpy
    benchmark.register_benchmark_class(generated)


class Floor(Native):
    """Makes a real tensor in its constructor, and its reference runs `forward` itself."""

    def __init__(self, *args):
        super().__init__(*args)
        self.floor = torch.full([8], 0.25, device=self.device, dtype=self.dtype) - 0.5

    def forward(self, x):
        return torch.max(x, self.floor)

    def reference(self):
        return self.numpy(self.forward(*self.inputs))

    @staticmethod
    def module():
        return "te_floor"


class Methods(Native):
    """Never names torch, but calls methods that only its tensors have."""

    def forward(self, x):
        left, right = x.chunk(2, 1)
        return left.unsqueeze(0).exp(), right.sigmoid()

    @staticmethod
    def module():
        return "te_methods"


benchmark.register_benchmark_class(Floor)
benchmark.register_benchmark_class(Methods)
