"""A Triton kernel against PyTorch's softmax. Without a GPU, set TRITON_INTERPRET=1.

benchfw --load examples/triton_softmax.py --device=cuda --mode=fwd --baseline impl=torch
"""

import torch
import triton
import triton.language as tl

import benchfw


@triton.jit
def softmax_rows(source, target, columns, BLOCK: tl.constexpr):
    at = tl.arange(0, BLOCK)
    start = tl.program_id(0) * columns
    x = tl.load(source + start + at, mask=at < columns, other=-float("inf"))
    powers = tl.exp(x - tl.max(x, 0))
    tl.store(target + start + at, powers / tl.sum(powers, 0), mask=at < columns)


def softmax(x):
    x = x.contiguous()
    y = torch.empty_like(x)
    rows, columns = x.shape
    softmax_rows[(rows,)](x, y, columns, BLOCK=triton.next_power_of_2(columns))
    return y


@benchfw.register_benchmark_class
class TritonSoftmax(benchfw.Benchmark):
    name, configs = "triton_softmax", [[4096, 4096, "torch"], [4096, 4096, "triton"]]

    def __init__(self, mode, device, dtype, M, N, impl):
        super().__init__(mode, device, dtype)
        self.x, self.impl = self.randn([M, N], requires_grad=self.requires_grad), impl

    def forward(self):
        return softmax(self.x) if self.impl == "triton" else torch.softmax(self.x, 1)

    def reference(self):
        return self.softmax(self.x, 1)

    def compute_workload(self):
        return 0  # It has no matrix products, so memory alone limits it.
