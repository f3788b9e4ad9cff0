"""Benchmarks in the tensorexpr dialect that use the methods on `self` and no framework."""

import numpy as np

from . import benchmark, tensor_engine


class Rows(benchmark.Benchmark):
    """Keeps its inputs in `self.inputs`, has a string in its config and counts in elements."""

    def __init__(self, mode, device, dtype, height, width, finish):
        super().__init__(mode, device, dtype)
        self.height, self.width, self.finish = height, width, finish
        shape, gradient = [height, width], self.requires_grad
        self.left = self.randn(shape, device=self.device, dtype=self.dtype, requires_grad=gradient)
        self.right = self.rand(shape, device, dtype, gradient)
        self.inputs = [self.left, self.right]

    def forward(self, left, right):
        mixed = self.add(self.mul(self.relu(left), right), self.clamp(left, min=-0.5, max=0.5))
        if self.finish == "soft":
            return self.softmax(mixed, dim=-1, dtype=self.dtype)
        return self.tanh(mixed)

    def config(self):
        return [self.height, self.width, self.finish]

    @classmethod
    def module(cls):
        return "te_rows"

    @staticmethod
    def default_configs():
        return [[16, 24, "soft"], [16, 24, "hard"]]

    @staticmethod
    def input_iterable():
        return False

    def memory_workload(self):
        passes = 3 if self.mode == "fwd" else 6
        elements = self.height * self.width
        return {"sol": passes * elements, "algorithmic": 2 * passes * elements}


class Product(benchmark.Benchmark):
    """Keeps inputs in a list, has a reference and FLOPs, and counts 4 bytes whatever the dtype."""

    def __init__(self, mode, device, dtype, m, n):
        super().__init__(mode, device, dtype)
        self.m, self.n = m, n
        self.halves = [
            self.rand([m, n], device=device, dtype=dtype, requires_grad=self.requires_grad)
            for _ in range(2)
        ]
        self.other = self.rand([2 * n, m], device=device, requires_grad=self.requires_grad)

    def forward(self):
        return self.matmul(self.cat(self.halves, dim=1), self.other)

    def reference(self):
        return np.hstack([self.numpy(half) for half in self.halves]) @ self.numpy(self.other)

    def config(self):
        return [self.m, self.n]

    @staticmethod
    def module():
        return "te_product"

    @staticmethod
    def default_configs():
        return [[8, 12]]

    @staticmethod
    def input_iterable():
        return True

    def memory_workload(self):
        size = 4 * (4 * self.m * self.n + self.m**2) * (1 if self.mode == "fwd" else 2)
        return {"sol": size, "algorithmic": size}

    def compute_workload(self):
        return 4 * self.m**2 * self.n


class Image(benchmark.Benchmark):
    """A base whose subclasses take just `*args`, and put a value of their own first."""

    def __init__(self, kind, mode, device, dtype, channels, side):
        super().__init__(mode, device, dtype)
        self.kind, self.channels, self.side = kind, channels, side
        shape = [2, channels, side, side]
        self.image = self.nchw_rand(shape, device=device, requires_grad=self.requires_grad)
        self.mean = self.rand([channels], device=device)
        self.var = self.rand([channels], device=device)
        if kind == "conv":
            self.conv = self.conv2d_layer(channels, channels, 3, groups=2)
            self.to_device(self.conv, device)

    def forward(self):
        if self.kind == "conv":
            return self.max_pool2d(self.avg_pool2d(self.conv(self.image), 2, stride=1), 2, stride=2)
        y = self.batch_norm(self.image, self.mean, self.var, training=self.mode == "both")
        return self.instance_norm(y) + self.layer_norm(y, [self.side, self.side])

    def config(self):
        return [self.channels, self.side]

    @staticmethod
    def default_configs():
        return [[4, 10]]

    def is_supported(self):
        return tensor_engine.is_supported(self.instance_norm)

    def memory_workload(self):
        size = 2 * self.channels * self.side**2 * self.dtype_to_bytes()
        passes = 2 if self.mode == "fwd" else 4
        return {"sol": passes * size, "algorithmic": passes * size}


class Convolved(Image):
    def __init__(self, *args):
        super().__init__("conv", *args)

    @staticmethod
    def module():
        return "te_convolved"


class Normalised(Image):
    def __init__(self, *args):
        super().__init__("norms", *args)

    @staticmethod
    def module():
        return "te_normalised"


class Noisy(Product):
    """Random, with a reference that raises."""

    def forward(self):
        return self.sum(self.halves[0] * self.rand_like(self.halves[0]), [1])

    def reference(self):
        return self.numpy(self.never_set)

    @staticmethod
    def module():
        return "te_noisy"


class Spare(Rows):
    """Is handed an input that it never uses."""

    def forward(self, left, right):
        return self.tanh(left)

    @classmethod
    def module(cls):
        return "te_spare"

    def memory_workload(self):
        elements = self.height * self.width * (2 if self.mode == "fwd" else 4)
        return {"sol": elements, "algorithmic": elements}


class Changing(benchmark.DynamicShape, Rows):
    """Draws its shapes with the mix-in, and has no count for the backward pass."""

    def __init__(self, *args):
        benchmark.DynamicShape.__init__(self)
        Rows.__init__(self, *args)

    def instantiate_input(self):
        shape = self.rand_shape([self.height, self.width])
        self.inputs = [self.randn(shape, requires_grad=self.requires_grad) for _ in range(2)]

    @classmethod
    def module(cls):
        return "te_changing"

    def memory_workload(self):
        assert self.mode == "fwd"
        return super().memory_workload()


class Refusing(Product):
    def is_supported(self):
        return False

    @staticmethod
    def module():
        return "te_refusing"


for cls in (Rows, Product, Convolved, Normalised, Noisy, Spare, Changing, Refusing):
    benchmark.register_benchmark_class(cls)
