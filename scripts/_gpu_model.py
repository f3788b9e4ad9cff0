"""The model that `gpu-check` breaks into its ops and races, in KernelBench's form."""

from typing import Any

import torch

batch, width = 256, 256


class Model(torch.nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.up, self.down = torch.nn.Linear(width, 4 * width), torch.nn.Linear(4 * width, width)

    def forward(self, x: Any) -> Any:
        return x + self.down(torch.nn.functional.gelu(self.up(x)))


def get_inputs() -> list[Any]:
    return [torch.randn(batch, width)]


def get_init_inputs() -> list[int]:
    return [width]
