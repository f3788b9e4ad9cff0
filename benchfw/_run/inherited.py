"""The variables that workers inherit, as far as they are known to change timing."""

import re
import shlex
from collections.abc import Mapping
from fnmatch import translate

from benchfw._core.case import without_home
from benchfw._core.credentials import is_credential

_PATTERNS = (
    # Allocators.
    *("MALLOC_*", "GLIBC_TUNABLES", "LD_PRELOAD", "DYLD_INSERT_LIBRARIES", "TCMALLOC_*"),
    *("MIMALLOC_*", "PYTHONMALLOC", "NUMPY_MADVISE_HUGEPAGE", "THP_MEM_ALLOC_ENABLE"),
    # Thread pools and CPU kernels.
    *("OMP_*", "GOMP_*", "KMP_*", "MKL_*", "OPENBLAS_*", "BLIS_*", "VECLIB_*", "ONEDNN_*"),
    *("DNNL_*", "NPY_*_CPU_FEATURES", "ATEN_CPU_CAPABILITY"),
    # Frameworks and compilers.
    *("PYTORCH_JIT", "PYTORCH_TENSOREXPR*", "TORCHDYNAMO_DISABLE", "TORCH_COMPILE_DISABLE"),
    *("TORCHINDUCTOR_*", "XLA_FLAGS", "TF_XLA_FLAGS", "TF_ENABLE_ONEDNN_OPTS", "TF_NUM_*"),
    *("TF_DETERMINISTIC_OPS", "JAX_DISABLE_JIT", "JAX_DEFAULT_MATMUL_PRECISION", "JAX_CPU_*"),
    # GPUs.
    *("CUDA_LAUNCH_BLOCKING", "CUDA_MODULE_LOADING", "CUDA_DEVICE_MAX_CONNECTIONS"),
    *("CUDA_MPS_ACTIVE_THREAD_PERCENTAGE", "CUBLAS_WORKSPACE_CONFIG", "CUBLASLT_WORKSPACE_SIZE"),
    *("NVIDIA_TF32_OVERRIDE", "TORCH_ALLOW_TF32_*", "TORCH_CUDNN_*", "PYTORCH_*ALLOC_CONF"),
    *("PYTORCH_NO_CUDA_MEMORY_CACHING", "TF_GPU_*", "TF_CUDNN_*", "XLA_PYTHON_CLIENT_*"),
)
_CHANGES_TIMING = re.compile("|".join(map(translate, _PATTERNS)))
#: Left out: paths, and variables that libraries set in the caller's process on import.
_INCIDENTAL = re.compile(r".*_(DIR|HOME|PATH|ROOT)|KMP_(DUPLICATE_LIB_OK|INIT_AT_FORK)")


def inherited(environment: Mapping[str, str]) -> str:
    """Those variables as `NAME=value` words that are quoted for a shell, or `none`."""
    settings = [
        f"{name}={without_home(value)}"
        for name, value in sorted(environment.items())
        if _CHANGES_TIMING.match(name)
        and not _INCIDENTAL.fullmatch(name)
        and not is_credential(name, value)
    ]
    return shlex.join(settings) or "none"
