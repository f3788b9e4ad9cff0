"""Each runtime's own means of converting a graph to a lossy precision. All are standalone.

They convert the weights of products and leave tables alone, as torchao does.
"""

from collections.abc import Mapping, Sequence
from functools import partial
from types import SimpleNamespace
from typing import Any

Samples = Sequence[Mapping[str, Any]]


def ort_float16(path: str, target: str) -> None:
    import onnx
    from onnxruntime.transformers.float16 import convert_float_to_float16

    graph = convert_float_to_float16(onnx.load(path), keep_io_types=True)
    onnx.save(graph, target, save_as_external_data=True)


def ort_int8_dynamic(path: str, target: str, reduce_range: bool) -> None:
    import onnx
    from onnxruntime.quantization import quantize_dynamic

    graph = onnx.load(path)
    # It transposes weights, and would then trip over their recorded shapes.
    del graph.graph.value_info[:]
    quantize_dynamic(
        graph,
        target,
        ["MatMul", "Gemm", "Attention", "LSTM"],
        per_channel=True,
        reduce_range=reduce_range,
        use_external_data_format=True,
    )


def ort_int8_static(path: str, target: str, samples: Samples, reduce_range: bool) -> None:
    import onnx
    from onnxruntime.quantization import QuantType, quantize_static

    reader = SimpleNamespace(get_next=partial(next, iter(samples), None))
    quantize_static(
        onnx.load(path),
        target,
        reader,
        per_channel=True,
        reduce_range=reduce_range,
        activation_type=QuantType.QUInt8,
        use_external_data_format=True,
    )


def ort_int8_weights(path: str, target: str) -> None:
    import onnx
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    quantiser = MatMulNBitsQuantizer(onnx.load(path), bits=8, is_symmetric=True)
    del quantiser.model.graph().value_info[:]
    quantiser.model.replace_gemm_with_matmul()
    quantiser.process()
    quantiser.model.save_model_to_file(target, True)


def nncf_int8(path: str, target: str, samples: Samples, kind: str | None) -> None:
    import nncf
    import openvino

    graph = nncf.quantize(
        openvino.Core().read_model(path),
        nncf.Dataset(samples),
        subset_size=len(samples),
        model_type=kind,
        ignored_scope=nncf.IgnoredScope(types=["Gather"], validate=False),
    )
    openvino.save_model(graph, target, compress_to_fp16=False)


def nncf_int8_weights(path: str, target: str) -> None:
    import nncf
    import openvino

    tables = nncf.IgnoredScope(types=["Gather"], validate=False)
    graph = nncf.compress_weights(openvino.Core().read_model(path), ignored_scope=tables)
    openvino.save_model(graph, target, compress_to_fp16=False)
