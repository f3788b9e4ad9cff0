"""Small models in KernelBench's form."""

import textwrap


def net(members, forward, inputs, sizes="", name="Model"):
    members, forward = (
        textwrap.indent(textwrap.dedent(code).strip(), " " * 8) for code in (members, forward)
    )
    tail = f"def get_inputs():\n    return [{inputs}]\n\ndef get_init_inputs():\n    return []\n"
    return (
        "import torch\nimport torch.nn as nn\nimport torch.nn.functional as F\n\n"
        f"{textwrap.dedent(sizes)}\n\n"
        f"class {name}(nn.Module):\n    def __init__(self):\n        super().__init__()\n"
        f"{members}\n\n    def forward(self, x):\n{forward}\n\n{tail if inputs else ''}"
    )


TRANSFORMER = net(
    """
    self.embed = nn.Embedding(50, 32)
    layer = nn.TransformerEncoderLayer(32, 2, 64, 0.0, "gelu", batch_first=True)
    self.encoder = nn.TransformerEncoder(layer, 2)
    """,
    "return self.encoder(self.embed(x))",
    "torch.randint(40, 50, (2, 24))",
)
CONVOLUTIONAL = net(
    """
    self.stem = nn.Conv2d(3, 8, 3, stride=2, padding=1)
    block = lambda: nn.Sequential(nn.Conv2d(8, 8, 3, padding=1), nn.BatchNorm2d(8), nn.ReLU(True))
    self.blocks = nn.ModuleList([block(), block()])
    """,
    """
    x = self.stem(x)
    for block in self.blocks:
        x = block(x) + x
    return F.max_pool2d(x, 2)
    """,
    "torch.randn(2, 3, side, side)",
    "side = 20",
)
RECURRENT = net(
    "self.lstm, self.cell = nn.LSTM(12, 20, batch_first=True), nn.Linear(20, 20)",
    """
    steps, state = self.lstm(x)[0], x.new_zeros(3, 20)
    for t in range(steps.shape[1]):
        state = torch.tanh(self.cell(state) + steps[:, t])
    return state
    """,
    "torch.randn(3, 5, 12)",
)
