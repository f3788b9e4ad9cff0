"""The lines are as oneDNN 3.12 and MKL 2024 print them, less some of their fields."""

import pytest

from benchfw.engines._kernels import kernel_of, logged_in
from benchfw.engines._profiles import OpTime

LOG = """\
onednn_verbose,v1,info,cpu,isa:Intel AVX2
onednn_verbose,v1,primitive,info,template:operation,engine,primitive,implementation,exec_time
onednn_verbose,v1,primitive,exec,cpu,reorder,jit:blk,undef,,8x64x56x56,2.5
onednn_verbose,v1,primitive,exec,cpu,convolution,ref:any,forward_training,g64mb8,4
onednn_verbose,v1,primitive,exec,cpu,reorder,jit:blk,undef,,8x64x54x54,5e-01
MKL_VERBOSE oneMKL 2024.0 for Intel(R) 64 architecture {processors}, Lnx 2.45GHz lp64
MKL_VERBOSE SGEMM(N,N,256,256,256,0x7ffe31edf690,256) 1.5ms CNR:OFF Dyn:1
"""


@pytest.mark.parametrize(
    ("processors", "product"),
    [
        ("Intel(R) Architecture processors", "MKL SGEMM"),
        ("Intel(R) Advanced Vector Extensions 2 (Intel(R) AVX2) enabled", "MKL SGEMM (AVX2)"),
    ],
)
def test_a_librarys_kernels_add_up_by_name(processors, product):
    found = logged_in(LOG.format(processors=processors))
    assert [(k.name, k.calls, k.us, k.is_copy, k.is_fallback) for k in found] == [
        ("oneDNN reorder jit:blk", 2, 3000, True, False),
        ("oneDNN convolution ref:any", 1, 4000, False, True),
        (product, 1, 1500, False, False),
    ]


@pytest.mark.parametrize(
    ("name", "is_copy", "is_fallback"),
    [
        ("aten::copy_", True, False),
        ("Cast", True, False),
        ("wrapped_convert", True, False),
        ("aten::_slow_conv2d_forward", False, True),
        ("Reduce ref_any_f32", False, True),
        ("aten::copysign", False, False),
        ("aten::reflection_pad2d", False, False),
        ("ConvTranspose", False, False),
    ],
)
def test_copies_and_fallbacks_are_known_by_their_names(name, is_copy, is_fallback):
    kernel = kernel_of(OpTime(name, "", 1, 1))
    assert (kernel.is_copy, kernel.is_fallback) == (is_copy, is_fallback)
