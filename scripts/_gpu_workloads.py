"""What `gpu-check` times both with benchfw and without it. As a script, it does the latter."""

import json
import sys
import time
from collections.abc import Callable
from functools import partial
from statistics import median
from typing import Any

import torch

import benchfw

OPS: dict[str, Callable[[Any, Any], Any]] = {
    "add": torch.add,
    "softmax": lambda x, y: torch.softmax(x, 1),
    "matmul": torch.matmul,
}
#: An op, and the side of its square inputs.
CONFIGS = [["add", 2048], ["add", 4096], ["add", 8192], ["softmax", 4096], ["matmul", 1024]]


@benchfw.register_benchmark_class
class AgainstDoBench(benchfw.Benchmark):
    name, configs, framework = "against_do_bench", CONFIGS, "torch"

    def __init__(self, mode: str, device: str, dtype: str, op: str, N: int) -> None:
        super().__init__(mode, device, dtype)
        self.op, self.x, self.y = OPS[op], self.randn([N, N]), self.randn([N, N])

    def forward(self) -> Any:
        return self.op(self.x, self.y)


@benchfw.register_benchmark_class
class OnAStream(benchfw.Benchmark):
    """On a side stream, nothing makes the current one wait for the work."""

    name, configs = "on_a_stream", [["current", 1 << 25], ["side", 1 << 25]]

    def __init__(self, mode: str, device: str, dtype: str, stream: str, N: int) -> None:
        super().__init__(mode, device, dtype)
        self.x = self.randn([N])
        self.stream = torch.cuda.Stream(device) if stream == "side" else None

    def forward(self) -> Any:
        with torch.cuda.stream(self.stream):
            return torch.neg(self.x)


@benchfw.register_benchmark_class
class ManyKernels(benchfw.Benchmark):
    """Sixteen calls of the longer one are more than the driver can queue."""

    name, configs, framework = "many_kernels", [[8], [200]], "torch"

    def __init__(self, mode: str, device: str, dtype: str, kernels: int) -> None:
        super().__init__(mode, device, dtype)
        self.x, self.kernels = self.randn([1024]), kernels

    def forward(self) -> Any:
        y = self.x
        for _ in range(self.kernels):
            y = torch.neg(y)
        return y


def _host_us(call: Callable[[], Any], device: str, calls: int) -> float:
    start = time.perf_counter()
    for _ in range(calls):
        call()
    if device != "cpu":
        torch.cuda.synchronize()
    return (time.perf_counter() - start) / calls * 1e6


def _their_us(op: str, side: int, device: str) -> float:
    call = partial(OPS[op], *(torch.randn(side, side, device=device) for _ in range(2)))
    if device == "cpu":
        return median(_host_us(call, device, 1) for _ in range(200))
    from triton.testing import do_bench

    return do_bench(call, return_mode="median") * 1e3


def _copy_rate(device: str) -> float:
    source = torch.ones(1 << 28, device=device)
    copy = partial(torch.empty_like(source).copy_, source)
    calls = 1 if device == "cpu" else 20
    return 2 * source.nbytes / min(_host_us(copy, device, calls) for _ in range(4)) / 1e3


if __name__ == "__main__":
    device, configs = sys.argv[1], json.loads(sys.argv[2])
    if device != "cpu":
        torch.cuda.set_device(torch.device(device).index or 0)
    times = [_their_us(op, side, device) for op, side in configs]
    print(json.dumps({"us": times, "copy": _copy_rate(device)}))
