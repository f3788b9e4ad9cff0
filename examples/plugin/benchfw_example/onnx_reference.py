"""The evaluator that comes with the `onnx` package, as a further runtime."""

import benchfw


@benchfw.register_engine
class OnnxReference(benchfw.OnnxEngine):
    name = "onnx-reference"
    packages = ("onnx.reference",)

    def load(self, path):
        from onnx.reference import ReferenceEvaluator

        return ReferenceEvaluator(path)

    def bind(self, loaded, inputs):
        # This is off the clock, and the arrays share the tensors' memory.
        arrays = {name: tensor.numpy() for name, tensor in inputs.items()}
        return lambda: loaded.run(None, arrays)
