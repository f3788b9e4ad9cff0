"""PyTorch and JAX on the simulated card of gpu/driver.c. Tensors stay on the host."""

import ctypes
import os
import subprocess
import threading
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace

#: The framework's own stream, and another.
OWN, SIDE = 0, 1


def build(folder, *flags):
    """Returns the folder, for LD_LIBRARY_PATH."""
    source = Path(__file__).parent / "gpu" / "driver.c"
    command = ["g++", "-x", "c", "-shared", "-fPIC", *flags, source, "-o", folder / "libcuda.so.1"]
    subprocess.run(command, check=True)
    (folder / "libnvidia-ml.so.1").symlink_to("libcuda.so.1")
    return folder


class Card:
    def __init__(self, library="libcuda.so.1"):
        self.driver = ctypes.CDLL(library)
        self.driver.sim_now.restype = ctypes.c_double

    def seconds(self):
        return self.driver.sim_now() / 1e6

    def kernel(self, us, cold_us=None, stream=OWN):
        times = map(ctypes.c_double, (us, cold_us or us))
        self.driver.sim_kernel(ctypes.c_void_p(stream), *times)

    def xla_execution(self, us, cold_us=None):
        """After each, XLA has the driver call the host back, on a stream of its own."""
        self.kernel(us, cold_us)
        self.driver.sim_callback(ctypes.c_void_p(SIDE), ctypes.c_void_p(OWN), ctypes.c_double(100))

    def host_work(self, us):
        self.driver.sim_host_work(ctypes.c_double(us))

    def wait(self, stream=OWN):
        self.driver.sim_wait(ctypes.c_void_p(stream))


def install(card, patch=setattr):
    """Makes `cuda:0` that card, for this process's PyTorch and timers."""
    import torch

    from benchfw._worker import device_clock, timer
    from benchfw.engines._torch.framework import Torch
    from benchfw.engines._torch.ops import TorchOps

    def start(self, setup, engine, usual=Torch.__init__):
        usual(self, setup, engine)
        self.device = torch.device("cpu")

    def negate(x, usual=torch.Tensor.__neg__):
        card.kernel(2 * x.nbytes / 2e6)  # Two thirds of the driver's own rate.
        return usual(x)

    def multiply(ops, x, y):
        rate = 400e6 if torch.backends.cuda.matmul.allow_tf32 else 50e6
        card.kernel(2 * x.numel() * y.shape[1] / rate)
        return x @ y

    calls = {
        "is_available": lambda: True,
        "device_count": lambda: 1,
        "set_device": lambda device: None,
        "get_device_name": lambda device: "Simulated",
        "current_stream": lambda device: SimpleNamespace(cuda_stream=OWN),
        "synchronize": lambda device: card.driver.cuCtxSynchronize(),
        "max_memory_allocated": lambda device: card.peak,
        "reset_peak_memory_stats": lambda device: setattr(card, "peak", 1 << 20),
    }
    card.peak = 1 << 30  # What autotuning has left.
    for name, call in calls.items():
        patch(torch.cuda, name, call)
    patch(Torch, "__init__", start)
    patch(torch.Tensor, "__neg__", negate)
    patch(TorchOps, "matmul", multiply)
    for module in (timer, device_clock):
        patch(module, "perf_counter", card.seconds)


def install_jax(library, launches_inline=True, cards=1):
    """Makes that driver's cards JAX's, for the rest of this process. Returns the card."""
    import jax

    from benchfw._core import cuda
    from benchfw._worker import device_clock

    def devices(backend=None, usual=jax.devices):
        """Like XLA's client, it opens a context on each card that it is allowed."""
        allowed = jax.config.read("jax_cuda_visible_devices")
        found = [
            device
            for device in usual("cpu")
            if allowed == "all" or str(device.local_hardware_id) in allowed.split(",")
        ]
        card.jax_contexts |= {device.local_hardware_id for device in found}
        return found

    def buffer_callback(callback, result):
        def execute():
            arguments = SimpleNamespace(stream=OWN), None
            if launches_inline:
                callback(*arguments)
            else:
                (thread := threading.Thread(target=callback, args=arguments)).start()
                thread.join()
            return jax.numpy.zeros(result.shape, result.dtype)

        return execute

    os.environ["SIM_CARDS"] = str(cards)
    jax.config.update("jax_num_cpu_devices", cards)
    card = Card(library)
    card.jax_contexts = set()
    cuda._LIBRARY, device_clock.perf_counter, jax.devices = library, card.seconds, devices
    with suppress(ImportError):
        import_module("jax.experimental.buffer_callback").buffer_callback = buffer_callback
    return card
