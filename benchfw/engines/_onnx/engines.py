"""The engines for ONNX files."""

from benchfw.engines._engine import register_engine
from benchfw.engines._onnx.on_onnxruntime import OnnxRuntime
from benchfw.engines._onnx.on_openvino import OpenVino

#: The first that is installed runs an ONNX file unless another is asked for.
RUNTIMES = [register_engine(OnnxRuntime), register_engine(OpenVino)]
