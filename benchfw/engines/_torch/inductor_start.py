"""What Inductor does once in each process before it compiles anything, a second or more.

Importing this does it in the template, for all of its workers. None of it runs an op.
"""

from contextlib import suppress

import torch._inductor.codecache
import torch._inductor.cpu_vec_isa
import torch.export._trace

import benchfw.engines._torch.inductor  # noqa: F401

# A digest of PyTorch's source, and a trial of each vector instruction set.
torch._inductor.codecache.torch_key()
torch._inductor.cpu_vec_isa.valid_vec_isa_list()
# Not every version or build has these: a digest of Triton, and what Dynamo imports as it traces.
with suppress(AttributeError):
    torch._inductor.codecache.triton_key()
with suppress(ImportError):
    import torch.distributed.tensor.experimental._func_map
