"""Portable ops against the call that each framework's own Keras or Flax layer makes.

Both sides get the same activations, and weights in the layout that they want. The ratio is that of
the kernels alone, in one paired run.
"""

import argparse
from typing import NamedTuple

from _measuring import benchfw, verdict

_MOST = 1.1


class Op(NamedTuple):
    portable: str
    tensorflow: str
    jax: str
    inputs: str


_NHWC = "dimension_numbers=('NHWC', 'HWIO', 'NHWC')"
_OPS = {
    "linear": Op(
        "ops.linear(x, w, b)",
        "tf.add(tf.matmul(x, k), b)",
        "jax.lax.dot_general(x, k, (((1,), (0,)), ((), ()))) + b",
        "x=64,4096 w=14336,4096 k=4096,14336 b=14336",
    ),
    "conv2d": Op(
        "ops.conv2d(x, w, b, padding=1, layout='NHWC')",
        "tf.add(tf.nn.convolution(x, k, 1, 'SAME'), b)",
        f"jax.lax.conv_general_dilated(x, k, (1, 1), 'SAME', {_NHWC}) + b",
        "x=8,7,7,512 w=512,512,3,3 k=3,3,512,512 b=512",
    ),
    "max_pool2d": Op(
        "ops.max_pool2d(x, 2, 2, layout='NHWC')",
        "tf.nn.max_pool(x, 2, 2, 'VALID')",
        "jax.lax.reduce_window(x, -math.inf, jax.lax.max, (1, 2, 2, 1), (1, 2, 2, 1), 'VALID')",
        "x=8,112,112,64",
    ),
    "softmax": Op("ops.softmax(x)", "tf.nn.softmax(x)", "jax.nn.softmax(x)", "x=2048,2048"),
    "embedding": Op(
        "ops.embedding(i, t)",
        "tf.gather(t, i)",
        "jnp.take(t, i, axis=0)",
        "i=8192:randint(0,32000):int32 t=32000,512",
    ),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ops", nargs="*", help=f"of {', '.join(_OPS)}; the default is all")
    parser.add_argument("--engine", default="tf,tf-xla,jax")
    args = parser.parse_args()
    for name in args.ops or _OPS:
        op = _OPS[name]
        flags = [f"--input={text}" for text in op.inputs.split()]
        flags += ["--different-values", "--check=off", "--allocator=reuse"]
        for engine in args.engine.split(","):
            native = op.jax if engine == "jax" else op.tensorflow
            (_, ours), _ = benchfw("expr", native, op.portable, f"--engine={engine}", *flags)
            ratio, (low, high) = ours["ratio"], ours["ratio_interval"]
            met = verdict(ratio <= _MOST)
            print(f"{name} on {engine}: {ratio:.2f} ({low:.2f}-{high:.2f}): {met}", flush=True)


if __name__ == "__main__":
    main()
