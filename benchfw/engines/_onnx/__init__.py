"""Runtimes that take an ONNX file, and the export of PyTorch code for them."""
