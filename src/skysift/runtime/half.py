"""bfloat16 for the heavy part of a graph, on processors that compute it natively."""

from typing import Any

from skysift.graphs import core


def is_native() -> bool:
    """OpenVINO would choose it by itself only where it is."""
    return bool(core().get_property("CPU", "INFERENCE_PRECISION_HINT").get_type_name() == "bf16")


def halve(graph: Any, module: str) -> None:
    """Make what was traced inside `module` compute in bfloat16, and leave the rest in float32.

    Boxes and scores need more than its eight bits, so the whole graph cannot simply be switched.
    """
    from openvino import Type, opset13

    converted: dict[tuple[str, int], Any] = {}
    for node in graph.get_ordered_ops():
        wanted = Type.bf16 if f"/{module}/" in node.get_friendly_name() else Type.f32
        for port in node.inputs():
            source = port.get_source_output()
            kind = source.get_element_type()
            if kind != wanted and kind in (Type.f32, Type.bf16):
                key = source.get_node().get_name(), source.get_index()
                if key not in converted:
                    converted[key] = opset13.convert(source, wanted)
                port.replace_source_output(converted[key].output(0))
        node.validate_and_infer_types()
