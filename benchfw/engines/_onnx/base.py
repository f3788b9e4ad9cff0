"""What an engine says to run ONNX files."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

from benchfw._core.errors import Unsupported
from benchfw._core.specs import Tensor
from benchfw.engines._engine import Engine, Function
from benchfw.engines._script_lines import Line
from benchfw.engines._torch.info import DYNAMO

#: What it takes to export PyTorch code.
EXPORTER_PACKAGES = ("onnx", "onnxscript")
CANNOT_EXPORT = "it cannot be exported to ONNX"


class Node(NamedTuple):
    """A step of the graph that a runtime executes, and its time in one call."""

    name: str
    #: Such as `Conv`. Empty for the time between nodes.
    kind: str
    #: The runtime's own name for the code that ran.
    kernel: str
    #: The shapes of its inputs.
    shapes: Sequence[Sequence[int | str]]
    us: float


class Converter(NamedTuple):
    """A runtime's own way from an ONNX file to one in a lossy precision."""

    #: Standalone. It takes both files' paths and, if it `calibrates`, a list of inputs by name.
    convert: Function
    suffix: str = ".onnx"
    calibrates: bool = False


class OnnxEngine(Engine):
    """A runtime for ONNX files. Set `name` and `packages`, and override `load` and `bind`.

    benchfw exports each case from PyTorch, forward only and with its weights as constants.
    """

    framework = "torch"
    #: The runtime's modules. They are imported ahead, and each row has their versions.
    packages: ClassVar[Sequence[str]] = ()
    #: The case's: "cpu" or "cuda:N", a dtype's name, and a count. They are set before `load`,
    #: which may set `threads` to the count in effect.
    device: str
    dtype: str
    threads: int

    _runs_onnx = True
    #: The extra that installs it.
    _extra: ClassVar[str | None] = None
    #: Patterns for the parts of its errors that tell a user nothing.
    _boilerplate: ClassVar[Sequence[str]] = ()

    def __init__(self, options: Mapping[str, str]) -> None:
        super().__init__(options)
        #: Sentences for the row, which `load` may add to.
        self.notes: list[str] = []

    def runs_on(self, device: str) -> bool:
        """Whether it can run there. Elsewhere its cases are skipped."""
        return device == "cpu"

    def load(self, path: str) -> Any:
        """Compile the file. If this raises, the case is skipped with that reason."""
        raise NotImplementedError(f"{type(self).__name__} must define load(path)")

    def bind(self, loaded: Any, inputs: Mapping[str, Tensor]) -> Callable[[], Sequence[Any]]:
        """Return the call to time, which gives the outputs as tensors or NumPy arrays.

        `inputs` are contiguous PyTorch tensors on the device, by their names in the file.
        """
        raise NotImplementedError(f"{type(self).__name__} must define bind(loaded, inputs)")

    def optimised_graph(self, path: str) -> str | None:
        """The graph as the runtime executes it, for `--print-kernel`."""
        return None

    def profile(
        self, path: str, inputs: Mapping[str, Tensor], calls: int
    ) -> Sequence[tuple[str, str, str, Sequence[Sequence[int | str]], float]] | None:
        """Each node's name, kind, kernel, input shapes and mean µs over that many warm calls."""
        return None

    def _quantiser(self) -> Sequence[str]:
        """The modules from the extra `quantize` that its precision needs."""
        return ()

    def _converter(self, native: Callable[[], str]) -> Converter | None:
        """What converts the file to its precision, if needed. `native()` is the original's path."""
        return None

    def _lowered_share(self, native: str, path: str, loaded: Any) -> tuple[float, str]:
        """`share` and `why` of `Lowered`, for the file at `path`, which was made from `native`."""
        raise NotImplementedError

    def _values_of(
        self, path: str, names: Collection[str], inputs: Mapping[str, Any]
    ) -> Mapping[str, Any]:
        """Those of the graph's tensors that have these names. All are NumPy arrays."""
        return {}

    def _lines(self, path: str) -> list[Line]:
        """`load` and `bind`, for a script that has the variables `path` and `named`."""
        raise Unsupported(f"the {self.name} engine is not one of benchfw's own")

    def _adapter(self) -> str:
        return f"{__package__}.framework:Exported"

    def _preload(self) -> Sequence[str]:
        return [*DYNAMO, f"{__package__}.export", *self.packages]

    def _notes(self, on_gpu: bool) -> Sequence[str]:
        return self.notes
