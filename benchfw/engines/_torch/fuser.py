"""tensorexpr's switches for TorchScript's fusers."""

from collections.abc import Mapping

import torch

_OFF = ("", "0", "false", "off", "no")
_POINTWISE = ("loop-levels", "block-count", "block-size")
#: Each value of `cuda-fuser`, as the functions of `torch._C` to call and their arguments.
_CUDA_FUSERS: Mapping[str, Mapping[str, bool]] = {
    "te": {"_jit_set_texpr_fuser_enabled": True, "_jit_override_can_fuse_on_gpu": True},
    "old": {
        "_jit_set_profiling_executor": False,
        "_jit_set_texpr_fuser_enabled": False,
        "_jit_override_can_fuse_on_gpu": True,
    },
    "none": {"_jit_set_texpr_fuser_enabled": False, "_jit_override_can_fuse_on_gpu": False},
}


def torch_set_fuser(options: Mapping[str, str]) -> list[str]:
    """Apply the switches in `options`. Return a sentence for each that this PyTorch lacks."""
    return [
        f"--{switch}={value} was not applied: PyTorch {torch.__version__} {lack}"
        for switch, value in options.items()
        if (lack := torch_set_switch(switch, value))
    ]


def torch_set_switch(switch: str, value: str) -> str | None:
    on = value.lower() not in _OFF
    calls: Mapping[str, int] | None = {}
    if switch == "cpu-fusion":
        if on and not torch._C._llvm_enabled():
            return "was built without LLVM, so TorchScript fuses nothing on a CPU"
        calls = {"_jit_override_can_fuse_on_cpu": on}
    elif switch == "cat-wo-conditionals":
        calls = {"_jit_cat_wo_conditionals": on}
    elif switch == "cuda-fuser":
        calls = _CUDA_FUSERS.get(value)
    elif switch.removeprefix("cuda-pointwise-") in _POINTWISE:
        calls = {f"_jit_set_te_{switch.replace('-', '_')}": int(value)}
    if calls is None or not all(hasattr(torch._C, name) for name in calls):
        return "does not have it"
    for name, argument in calls.items():
        getattr(torch._C, name)(argument)
    return None
