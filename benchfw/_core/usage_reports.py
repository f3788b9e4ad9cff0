"""ONNX Runtime and OpenVINO report their use over the network, from their import on."""

import os
import sys


def switch_off() -> None:
    """For this process. It must come before those imports."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    # OpenVINO takes a stub if this package cannot be imported.
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
