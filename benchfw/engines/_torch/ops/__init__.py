"""The portable ops in PyTorch, with a file for each group in `_core/ops`."""

from benchfw._core.ops.torch_calls import taking_torch_calls
from benchfw.engines._torch.ops.arithmetic import Arithmetic
from benchfw.engines._torch.ops.images import Images
from benchfw.engines._torch.ops.norms import Norms
from benchfw.engines._torch.ops.pointwise import Pointwise
from benchfw.engines._torch.ops.products import Products
from benchfw.engines._torch.ops.reductions import Reductions
from benchfw.engines._torch.ops.shapes import Shapes


@taking_torch_calls
class TorchOps(Arithmetic, Pointwise, Reductions, Shapes, Products, Images, Norms):
    _title = "PyTorch"
    _composed = frozenset({"logsumexp"})
