"""The portable ops in JAX, with a file for each group in `_core/ops`."""

from benchfw._core.ops import SELDOM_FUSED
from benchfw._core.ops.torch_calls import taking_torch_calls
from benchfw.engines._jax.ops.arithmetic import Arithmetic
from benchfw.engines._jax.ops.images import Images
from benchfw.engines._jax.ops.norms import Norms
from benchfw.engines._jax.ops.pointwise import Pointwise
from benchfw.engines._jax.ops.products import Products
from benchfw.engines._jax.ops.reductions import Reductions
from benchfw.engines._jax.ops.shapes import Shapes


@taking_torch_calls
class JaxOps(Arithmetic, Pointwise, Reductions, Shapes, Products, Images, Norms):
    _title = "JAX"
    # XLA makes one loop of an element-wise op such as gelu, but several of each of these.
    _composed = SELDOM_FUSED | {"batch_norm", "cross_entropy", "softmax", "log_softmax"}
    _composed |= {"logsumexp", "interpolate"}
