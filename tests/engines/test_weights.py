"""TensorFlow and JAX hold weights in their own layout, and nobody else sees it."""

import pytest
from isolated import isolated, session

from benchfw import Benchmark


class Weighted(Benchmark):
    name, configs = "weighted", [["linear"]]

    def __init__(self, mode, device, dtype, kind):
        super().__init__(mode, device, dtype)
        windows = {"linear": [], "tied": [], "conv1d": [3], "depthwise": [2], "conv3d": [3, 2, 1]}
        extents = windows.get(kind, [3, 2])
        channels = 4 if kind == "conv_transpose2d" else 3
        self.kind, self.layer = kind, self.conv2d_layer(3, 5, 2) if kind == "layer" else None
        self.x = self.randn([2, channels, *[5] * len(extents)], requires_grad=True)
        self.weight = self.randn([4, 3, *extents], requires_grad=True)
        self.taps = self.randn([3, 1, 2], requires_grad=True)

    def forward(self):
        if self.kind == "tied":
            return self.linear(self.x, self.weight) @ self.weight
        if self.kind == "depthwise":
            return self.conv1d(self.x, self.taps, groups=3)
        if self.kind == "layer":
            return self.layer(self.x)
        return getattr(self, self.kind)(self.x, self.weight) * self.weight.shape[0]


def held(engine, kinds):
    """For each kind: its check, the shapes of the weights held as kernels, and any conversion."""
    found = {}
    for kind in kinds:
        worker = session(engine, Weighted, (kind,), mode="both")
        examined = worker.examine()
        shapes = [tuple(worker.prepared.feeds[0].inputs[i].shape) for i in examined.kernels]
        noted = any("converted" in note for note in examined.notes)
        found[kind] = str(examined.checked.check), shapes, noted
    return found


KERNELS = {"linear": (3, 4), "conv2d": (3, 2, 3, 4), "layer": (2, 2, 3, 5), "depthwise": (2, 1, 3)}
MORE = {"conv1d": (3, 3, 4), "conv3d": (3, 2, 1, 3, 4), "conv_transpose2d": (3, 2, 3, 4)}


@pytest.mark.parametrize(
    ("engine", "kernels"),
    [
        ("tf", KERNELS | MORE),
        pytest.param("jax", KERNELS, marks=pytest.mark.full),
        pytest.param("jax", {"conv1d": MORE["conv1d"]}, marks=pytest.mark.full),
        pytest.param("tf-xla", KERNELS | MORE, marks=pytest.mark.full),
    ],
)
def test_a_weight_is_a_kernel_unless_it_has_other_uses(engine, kernels):
    expected = {kind: ("passed", [shape], False) for kind, shape in kernels.items()}
    assert isolated(held, engine, [*kernels, "tied"]) == expected | {"tied": ("passed", [], True)}


class Viewed(Benchmark):
    name, configs = "viewed", [[]]

    def __init__(self, mode, device, dtype):
        super().__init__(mode, device, dtype)
        self.x = self.randn([3, 4]).strided(16, 2)
        self.y = self.randn([3, 4], layout="transposed").strided()

    def forward(self):
        return self.x * self.y


def views(engine):
    worker = session(engine, Viewed, ())
    examined, inputs = worker.examine(), worker.prepared.feeds[0].inputs
    strides = [x.stride() for x in inputs] if engine == "pt" else examined.notes
    return str(examined.checked.check), strides


@pytest.mark.parametrize("engine", ["pt", "tf", "jax", "numpy"])
def test_a_view_keeps_its_strides_on_pytorch_and_is_dense_elsewhere(engine):
    note = ("an input that is a strided view on PyTorch is contiguous here",)
    assert isolated(views, engine) == ("passed", [(16, 2), (1, 3)] if engine == "pt" else note)


def batch_norm_notes(engine):
    configs = [(2, 4, 4, 4, "fused", layout) for layout in ("NHWC", "NCHW")]
    return [session(engine, "batchnorm_train", config).examine().notes for config in configs]


def test_a_layout_that_tensorflow_must_transpose_is_noted():
    channels_last, channels_first = isolated(batch_norm_notes, "tf")
    assert channels_last == () and "transposing" in channels_first[0]
