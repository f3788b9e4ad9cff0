"""A Hugging Face repository whose only weights are ONNX files."""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from benchfw._core.errors import UsageError, explain
from benchfw._sources import onnx_files

#: Beside the whole model, a repository often has quantised copies of it.
_USUAL_NAME = "model.onnx"
_USUAL_FILES = (
    *("model.safetensors", "model.safetensors.index.json"),
    *("pytorch_model.bin", "pytorch_model.bin.index.json"),
    *(_USUAL_NAME, f"onnx/{_USUAL_NAME}"),
)
_MOST_NAMED = 6


def only_weights(name: str) -> str | None:
    """Download the ONNX file and return its path.

    None if there is no such file, if there are other weights, or if the hub does not answer.
    """
    if os.path.isdir(name):
        own = _chosen(_files_in(name))
        return os.path.abspath(os.path.join(name, own)) if own else None
    try:
        import huggingface_hub as hub
    except ImportError:
        return None
    files: Sequence[str] = []
    with suppress(ValueError):  # The name is not valid.
        files = [f for f in _USUAL_FILES if isinstance(hub.try_to_load_from_cache(name, f), str)]
    # A PyTorch model that has been downloaded needs no network.
    if not _has_other_weights(files):
        with suppress(Exception):  # Loading it as any other model says what is wrong.
            files = hub.list_repo_files(name)
    if (own := _chosen(files)) is None:
        return None
    hub.utils.disable_progress_bars()
    try:
        # Its external data has its name and a further suffix.
        paths = {file: hub.hf_hub_download(name, file) for file in files if file.startswith(own)}
    except Exception as error:
        raise UsageError(f"cannot download {own}: {explain(error, 160)}") from None
    return str(paths[own])


def _files_in(folder: str) -> list[str]:
    return [path.relative_to(folder).as_posix() for path in Path(folder).rglob("*")]


def _has_other_weights(files: Sequence[str]) -> bool:
    return any(file.endswith((".safetensors", ".bin", ".index.json")) for file in files)


def _chosen(files: Sequence[str]) -> str | None:
    graphs = sorted(filter(onnx_files.is_one, files))
    if not graphs or _has_other_weights(files):
        return None
    usual = [file for file in graphs if os.path.basename(file) == _USUAL_NAME]
    if len(usual or graphs) > 1:
        names = ", ".join((usual or graphs)[:_MOST_NAMED])
        raise UsageError(f"it has several ONNX files, such as {names}; download one and give that")
    return (usual or graphs)[0]
