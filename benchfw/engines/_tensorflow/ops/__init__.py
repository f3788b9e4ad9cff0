"""The portable ops in TensorFlow, with a file for each group in `_core/ops`."""

from benchfw._core.dtypes import dtype_name
from benchfw._core.errors import Unsupported
from benchfw._core.ops import SELDOM_FUSED
from benchfw._core.ops.torch_calls import taking_torch_calls
from benchfw.engines._tensorflow.ops.arithmetic import Arithmetic
from benchfw.engines._tensorflow.ops.images import Images
from benchfw.engines._tensorflow.ops.norms import Norms
from benchfw.engines._tensorflow.ops.pointwise import Pointwise
from benchfw.engines._tensorflow.ops.products import Products
from benchfw.engines._tensorflow.ops.reductions import Reductions
from benchfw.engines._tensorflow.ops.shapes import Shapes


@taking_torch_calls
class TensorFlowOps(Arithmetic, Pointwise, Reductions, Shapes, Products, Images, Norms):
    _title = "TensorFlow"
    _composed = SELDOM_FUSED | {"gelu", "silu", "dropout", "trunc", "logsumexp"}

    def _require_fused(self, op: str) -> None:
        super()._require_fused(op)
        if op == "batch_norm" and dtype_name(getattr(self, "dtype", "float32")) == "float64":
            raise Unsupported("TensorFlow has no fused batch_norm kernel for float64")
