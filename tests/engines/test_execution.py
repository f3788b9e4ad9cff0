"""How the engines run a call: whole, finished, on the threads asked for, and compiled."""

import json
import os

import numpy as np
import psutil
import pytest
from in_process import benchmark
from isolated import isolated, outcome, session

from benchfw import Benchmark
from benchfw.engines._engine import ENGINES, compiles

CACHE = "TORCHINDUCTOR_CACHE_DIR"


class Product(Benchmark):
    def __init__(self, mode, device, dtype, n):
        super().__init__(mode, device, dtype)
        self.x = self.randn([n, n], requires_grad=True)
        self.w = self.randn([n, n], requires_grad=True)

    @staticmethod
    def module():
        return "product"

    @staticmethod
    def default_configs():
        return [[8]]

    def forward(self):
        return self.tanh(self.matmul(self.x, self.w)), self.x * 2


class Changing(Product):
    def dynamic_configs(self):
        return [[n] for n in range(4, 14)]

    def forward(self):
        return self.x + self.w


class Unchanged(Product):
    def forward(self):
        return self.reshape(self.x, [-1])


def with_fault(engine, fault):
    """The outcome on a real engine whose function was spoilt before it was compiled."""

    class Faulty(ENGINES.get(engine)):
        def compile(self, function, inputs):
            return super().compile(fault(function, inputs), inputs)

    ENGINES.added["faulty"] = Faulty
    return outcome("faulty", Product, [8])


def folds_an_input(function, examples):
    constant = examples[1] + 0  # TorchScript would recognise the example itself as an input.
    return lambda x, w: function(x, constant)


def drops_a_result(function, examples):
    return lambda x, w: function(x, w)[:1]


def diagnose(engine):
    found = session(engine, Product, [64], mode="both").diagnose(True, True, 3)
    events = json.loads(found.trace)["traceEvents"]
    return found.graph, found.kernel, found.ops, [e["name"] for e in events if "dur" in e]


def observe(engine):
    seen = {"diagnosis": diagnose(engine), "children": psutil.Process().children(recursive=True)}
    seen["children"] = [child.cmdline() for child in seen["children"]]
    seen["cuda"] = outcome(engine, Product, [8], device="cuda:63")
    if compiles(ENGINES.get(engine)):
        seen["folded"] = with_fault(engine, folds_an_input)
        seen["dropped"] = with_fault(engine, drops_a_result)
    return seen


#: Each engine, with a word from its graph, its kernel and its profile.
WORDS = {
    "pt": (None, None, "aten::mm"),
    "pt-script": ("aten::tanh", "aten::tanh", "aten::mm"),
    "pt-compile": ("torch.tanh", "cpp_fused", "aten::mm"),
    "tf": (None, None, "MatMul"),
    "tf-async": (None, None, "MatMul"),
    "tf-graph": ("TanhGrad[float32]", "_Retval", "MatMul"),
    "tf-xla": ("TanhGrad[float32]", "HloModule", "fusion"),
    "jax": ("dot_general", "HloModule", "fusion"),
}


def observe_all(framework):
    return {name: observe(name) for name in WORDS if ENGINES.get(name).framework == framework}


@pytest.mark.parametrize(
    "framework", [pytest.param("torch", marks=pytest.mark.full), "tensorflow", "jax"]
)
def test_engines_show_their_work_and_their_faults_are_noticed(framework):
    observed = isolated(observe_all, framework)
    assert observed
    for engine, seen in observed.items():
        check_observations(engine, seen)


def check_observations(engine, seen):
    graph, kernel, ops, events = seen["diagnosis"]
    in_graph, in_kernel, in_profile = WORDS[engine]
    assert in_graph in graph if in_graph else graph is None
    assert in_kernel in kernel if in_kernel else kernel is None
    assert any(in_profile in op.name for op in ops), ops
    assert any(op.shapes.startswith("64x64, 64x64") and op.calls >= 1 for op in ops), ops
    assert all(op.calls == round(op.calls) for op in ops if op.shapes), ops
    assert any(in_profile in event for event in events)
    assert list(ops) == sorted(ops, key=lambda op: -op.us)
    assert seen["children"] == []
    assert seen["cuda"].startswith("skipped: no cuda:63")
    if in_graph:
        assert seen["folded"].startswith("mismatch: output 0 is off in")
        assert seen["dropped"].startswith("mismatch")


def sine_with(engine, value, slope):
    """A framework's own kernel with a custom backward pass. It is right if both factors are 1."""
    if engine == "tf":
        from tensorflow import cos, custom_gradient, sin
    else:
        from jax import custom_gradient
        from jax.numpy import cos, sin

    @custom_gradient
    def sine(x):
        return sin(x) * value, lambda cotangent: cotangent * cos(x) * slope

    return benchmark(
        lambda self: sine(self.x),
        reference=lambda self: np.sin(self.x),
        framework=ENGINES.get(engine).framework,
    )


def outcomes_of_sines(engine, dtype):
    kernels = [sine_with(engine, *factors) for factors in [(1, 1), (1.1, 1.1), (1, 1.1)]]
    return [outcome(engine, kernel, [64], mode="both", dtype=dtype) for kernel in kernels]


@pytest.mark.parametrize(("engine", "dtype"), [("tf", "float16"), ("jax", "bfloat16")])
def test_a_wrong_kernel_is_told_from_the_rounding_of_half_precision(engine, dtype):
    right, wrong_value, wrong_gradient = isolated(outcomes_of_sines, engine, dtype)
    assert right == "passed"
    assert wrong_value.startswith("mismatch: the output is off in")
    assert wrong_gradient.startswith("mismatch: the gradient of x")


def jax_facts():
    import jax

    prepared = session("jax", Product, [768], mode="both").prepared
    ready = [all(y.is_ready() for y in jax.tree.leaves(prepared.calls[0]())) for _ in range(3)]
    # The same call without benchfw's sync, to show that is_ready can tell the difference.
    step = prepared.step
    bare = [jax.tree.leaves(step.compiled(*step.arguments))[0].is_ready() for _ in range(10)]
    pool = [name for name in thread_names() if "XLAEigen" in name]

    class Widened(Product):
        def forward(self):
            return self.cast(self.x, "float64")

    wide = session("jax", Widened, [8]).prepared.calls[0]().dtype.name
    session("jax", Product, [8]).check()
    x64 = jax.config.jax_enable_x64
    session("jax", Product, [8], env=((CACHE, "own"),)).framework.cache_compiled_code("ours", False)
    return all(ready), all(bare), len(pool), wide, x64, jax.config.jax_compilation_cache_dir


def thread_names():
    names = []
    for task in os.listdir("/proc/self/task"):
        with open(f"/proc/self/task/{task}/comm") as file:
            names.append(file.read().strip())
    return names


def test_jax_finishes_each_call_on_one_thread_and_widens_only_on_demand():
    assert isolated(jax_facts) == (True, False, 1, "float64", False, "ours")


def tensorflow_facts():
    import keras
    import tensorflow as tf
    import tf_keras

    facts = {}
    opened = session("tf-async", Product, [768])
    call = opened.prepared.calls[0]
    nan = tf.constant([float("nan")])
    for _ in range(10):
        call()
    # A queued op fails only once it runs, so the error shows who waited for it.
    tf.raw_ops.CheckNumerics(tensor=nan, message="the last op")
    with pytest.raises(tf.errors.InvalidArgumentError, match="the last op"):
        opened.framework.wait(None)
    facts["threads"] = tf.config.threading.get_intra_op_parallelism_threads()
    facts["view"] = session("tf", Unchanged, [8]).examine().flags
    facts["computed"] = session("tf", Product, [8]).examine().flags
    facts["copies"] = [
        session(engine, "copy", [48, 128]).examine().flags for engine in ("tf-graph", "tf-xla")
    ]
    changing = session("tf-graph", Changing, [13])
    facts["retraces"] = [
        call() for call in changing.prepared.calls
    ] and changing.prepared.recompiles

    class Doubled(Product):
        def forward(self):
            return self.x * 1.0 * 1.0 + self.w

    for switch in ("on", "off"):
        graph = session("tf-graph", Doubled, [8], options=(("grappler", switch),))
        facts[switch] = graph.diagnose(False, True, 0).kernel.count("= Mul[")

    for package in (keras, tf_keras):

        class Own(Product):
            def __init__(self, mode, device, dtype, n, layers=package.layers):
                super().__init__(mode, device, dtype, n)
                self.layer = layers.Dense(3)

            def forward(self):
                return self.layer(self.x + self.w)

        for engine in ("tf", "tf-xla"):
            prepared = session(engine, Own, [8], mode="both").prepared
            gradients = prepared.on_host(prepared.calls[0]()).gradients
            facts[package.__name__, engine] = [g.shape for g in gradients]

    class NoKernel(Product):
        def forward(self):
            return tf.linalg.cholesky(self.x)

    class Broken(Product):
        def forward(self):
            return self.reshape(self.x, [7])

    facts["no kernel"] = outcome("tf", NoKernel, [8], dtype="bfloat16")
    facts["broken"] = outcome("tf", Broken, [8])
    addons = session("tf", "instance_norm_3d", [2, 4, 512, "addons"], dtype="float16", mode="both")
    facts["addons"] = addons.examine().notes, type(addons.prepared.bound.layers[0].layer).__module__
    return facts


def test_tensorflow():
    facts = isolated(tensorflow_facts)
    assert facts["threads"] == 1
    assert "view" in facts["view"] and "view" not in facts["computed"]
    assert facts["copies"] == [(), ()]
    assert facts["retraces"] == 9
    assert (facts["on"], facts["off"]) == (0, 2)
    for package in ("keras", "tf_keras"):
        for engine in ("tf", "tf-xla"):
            assert facts[package, engine] == [(8, 8), (8, 8), (8, 3), (3,)]
    assert facts["no kernel"] == "skipped: TensorFlow has no bfloat16 Cholesky on the CPU"
    assert facts["broken"].startswith("error")
    notes, module = facts["addons"]
    assert "tensorflow-addons computed in float32" in notes[0]
    assert module.startswith("tensorflow_addons.")


def torch_facts():
    import torch

    class NoKernel(Product):
        def forward(self):
            return torch.linalg.cholesky(self.x)

    class Viewed(Changing):  # Views need no C++ compiler, which keeps nine compilations quick.
        def forward(self):
            return self.x.T

    facts = {"no kernel": outcome("pt", NoKernel, [8], dtype="float16")}
    facts["threads"] = [
        session("pt", Product, [8], threads) and torch.get_num_threads() for threads in (2, 1)
    ]
    for dynamic in ("auto", "on", "off"):
        opened = session("pt-compile", Viewed, [13], options=(("dynamic", dynamic),))
        try:
            facts[dynamic] = [
                call() for call in opened.prepared.calls
            ] and opened.prepared.recompiles
        except Exception as error:
            facts[dynamic] = repr(opened.framework.translate(error))
    torch._dynamo.config.disable = True
    facts["disabled"] = outcome("pt-compile", Product, [8])
    switches = {"cuda-fuser": "nvf", "cuda-pointwise-block-size": "64", "cat-wo-conditionals": "on"}
    facts["notes"] = (
        session("pt-script", Product, [8], options=(*switches.items(),)).examine().notes
    )
    facts["block size"] = torch._C._jit_get_te_cuda_pointwise_block_size()
    os.environ[CACHE] = "user's"
    for where, env in [("case's cache", ((CACHE, "user's"),)), ("inherited cache", ())]:
        session("pt", Product, [8], env=env).framework.cache_compiled_code("private", False)
        facts[where] = os.environ[CACHE]
    return facts


def test_pytorch():
    facts = isolated(torch_facts)
    assert facts["no kernel"].startswith("skipped: PyTorch has no cholesky")
    assert facts["threads"] == [2, 1]
    assert (facts["auto"], facts["on"]) == (1, 0)
    assert facts["off"].startswith("RuntimeError") and "recompile limit (8)" in facts["off"]
    assert facts["disabled"].startswith("error") and "would run eagerly" in facts["disabled"]
    (note,) = facts["notes"]
    assert note.startswith("--cuda-fuser=nvf was not applied")
    assert facts["block size"] == 64
    assert (facts["case's cache"], facts["inherited cache"]) == ("user's", "private")


def test_a_missing_kernel_is_a_skip_under_older_pytorch_too():
    error = RuntimeError("\"cholesky_cpu\" not implemented for 'Half'")
    found = session("pt", Product, [8]).framework.translate(error)
    assert repr(found) == "Unsupported('PyTorch has no cholesky_cpu kernel for Half')"
