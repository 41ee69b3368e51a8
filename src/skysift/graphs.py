"""OpenVINO, as every part of Skysift opens it."""

import os
from functools import cache
from typing import Any

# Left to itself, OpenVINO computes in bfloat16 where it can, which blurs the boxes.
_OPTIONS = {"INFERENCE_PRECISION_HINT": "f32", "PERFORMANCE_HINT": "LATENCY"}


@cache
def core() -> Any:
    """Imported late and with its telemetry off, since importing it would send an event."""
    os.environ.setdefault("OPENVINO_TELEMETRY_OPTOUT", "1")
    import openvino

    return openvino.Core()


def request_for(graph: Any) -> Any:
    """Something to call `infer` on, for a graph that `core().read_model` gave."""
    return core().compile_model(graph, "CPU", _OPTIONS).create_infer_request()
