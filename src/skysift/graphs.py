"""OpenVINO, as every part of Skysift opens it."""

import os
from functools import cache
from typing import Any

# Left to itself, OpenVINO computes in bfloat16 where it can, which blurs the boxes. This has it
# keep the types that the graph states.
OPTIONS = {"EXECUTION_MODE_HINT": "ACCURACY", "PERFORMANCE_HINT": "LATENCY"}


@cache
def core() -> Any:
    """Imported late and with its telemetry off, since importing it would send an event."""
    os.environ.setdefault("OPENVINO_TELEMETRY_OPTOUT", "1")
    import openvino

    return openvino.Core()


def compile_graph(graph: Any) -> Any:
    """An ONNX file, or what `core().read_model` gave, made ready for this CPU."""
    return core().compile_model(graph, "CPU", OPTIONS)
