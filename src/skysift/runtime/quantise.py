"""INT8: measuring what a graph's layers are fed, and rewriting the graph to compute in bytes.

Only convolutions and products with stored weights are quantised. Boxes and logits are computed
from their outputs in float, so pixels and probabilities never share a scale.
"""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from skysift.graphs import compile_graph, core

Ranges = Mapping[str, Any]  # By layer, its input's (lowest, highest): numbers, or one per channel.

# The largest weight. A CPU without VNNI sums pairs of products in 16 bits, which overflow where
# the inputs are large bytes too: pixels and a transformer's tokens, but seldom what follows SiLU.
_FULL, _HALVED = 127, 63
# These only move values about, so they can work on bytes as well.
_MOVERS = {"Concat", "Split", "Slice", "Resize", "MaxPool", "Pad", "Identity"}


def measure_ranges(graph: onnx.ModelProto, tiles: Iterable[np.ndarray], text: np.ndarray) -> Ranges:
    """Run `tiles` (height, width, 3) through the float graph."""
    layers = _layers(graph.graph)
    tapped = core().read_model(graph.SerializeToString())
    tapped.add_outputs(sorted({node.input[0] for _, node in layers}))
    request = compile_graph(tapped).create_infer_request()
    seen: dict[str, list[np.ndarray]] = {key: [] for key, _ in layers}
    for tile in tiles:
        values = request.infer([tile[None], text], share_outputs=True)
        for key, node in layers:
            x = values[node.input[0]]
            x = x.ravel() if node.op_type == "Conv" else x.reshape(-1, x.shape[-1])
            seen[key].append(np.stack([x.min(0), x.max(0)]))
    # The mean of the tiles' extremes gives up the rarest values for finer steps. A transformer
    # depends on its rarest, so products keep them all.
    return {
        key: np.mean(ends, 0).tolist()
        if ends[0].ndim == 1
        else np.stack([np.min(ends, (0, 1)), np.max(ends, (0, 1))])
        for key, ends in seen.items()
    }


def quantise(graph: onnx.ModelProto, ranges: Ranges) -> None:
    """Put ONNX's quantise and dequantise pairs around each layer that `ranges` has."""
    editor = _Editor(graph.graph)
    fed: dict[str, list[float]] = {}
    for key, node in _layers(graph.graph):
        if key not in ranges:
            continue
        if node.op_type == "Conv":
            editor.round_weights(node, editor.weight(node), 0, _FULL if fed else _HALVED)
            fed[node.input[0]] = list(ranges[key])
        else:
            _quantise_product(editor, node, ranges[key])
    for tensor, (low, high) in _at_sources(graph.graph, fed).items():
        editor.round_output(tensor, low, high)
    editor.finish()


def _layers(graph: onnx.GraphProto) -> list[tuple[str, onnx.NodeProto]]:
    """The layers that pixels reach, by name. The others see prompts, which no sample covers."""
    stored = {weight.name: len(weight.dims) for weight in graph.initializer}
    reached, layers = {"pixels"}, []
    for node in graph.node:
        if node.op_type == "Shape" or reached.isdisjoint(node.input):
            continue
        reached.update(node.output)
        if node.op_type == "Conv" and stored.get(node.input[1]) == 4:
            layers.append((node.input[1], node))  # Its weight's name outlasts the exporter's own.
        elif node.op_type == "MatMul" and stored.get(node.input[1]) == 2:
            layers.append((node.name, node))
    return layers


def _quantise_product(editor: "_Editor", node: onnx.NodeProto, ends: np.ndarray) -> None:
    """SmoothQuant (Xiao et al. 2023): the few huge channels are shared out with the weights."""
    weight = editor.weight(node)
    reach = np.abs(ends).max(0).clip(1e-5)
    share = np.sqrt(reach / np.abs(weight).max(1).clip(1e-5)).astype(np.float32)
    smoothed = editor.before(node, "Mul", [node.input[0], editor.constant(1 / share)])
    editor.round_output(smoothed, (ends[0] / share).min(), (ends[1] / share).max())
    node.input[0] = smoothed
    editor.round_weights(node, weight * share[:, None], 1, _HALVED)


def _at_sources(graph: onnx.GraphProto, fed: dict[str, list[float]]) -> dict[str, list[float]]:
    """Move each range up to where the values are computed, so that the engine rounds them there.

    Tensors that meet in a concatenation must share one range.
    """
    makers = {output: node for node in graph.node for output in node.output}

    def sources(tensor: str) -> set[str]:
        node = makers.get(tensor)
        if node is None or node.op_type not in _MOVERS:
            return {tensor}
        return set().union(
            *map(sources, node.input if node.op_type == "Concat" else node.input[:1])
        )

    groups: list[tuple[set[str], list[float]]] = []
    for tensor, ends in fed.items():
        own = sources(tensor)
        for other in [group for group in groups if group[0] & own]:
            groups.remove(other)
            own, ends = own | other[0], ends + other[1]
        groups.append((own, ends))
    return {tensor: [min(ends), max(ends)] for own, ends in groups for tensor in sorted(own)}


class _Editor:
    """Collects new nodes, and puts them in their places at the end."""

    def __init__(self, graph: onnx.GraphProto) -> None:
        self._graph = graph
        self._stored = {weight.name: weight for weight in graph.initializer}
        self._before: dict[str, list[onnx.NodeProto]] = {}
        self._rounded: dict[str, tuple[str, str]] = {}
        self._count = 0

    def weight(self, node: onnx.NodeProto) -> np.ndarray:
        weight: np.ndarray = numpy_helper.to_array(self._stored[node.input[1]])
        return weight

    def constant(self, value: np.ndarray) -> str:
        name = self._name()
        self._graph.initializer.append(numpy_helper.from_array(value, name))
        return name

    def before(self, node: onnx.NodeProto, kind: str, inputs: list[str], **options: Any) -> str:
        """Add a node ahead of `node`, and return the name of its output."""
        name = self._name()
        new = helper.make_node(kind, inputs, [name], name, **options)
        self._before.setdefault(node.output[0], []).append(new)
        return name

    def round_weights(self, node: onnx.NodeProto, weight: np.ndarray, axis: int, top: int) -> None:
        others = tuple(index for index in range(weight.ndim) if index != axis)
        step = (np.abs(weight).max(others, keepdims=True) / top).clip(1e-12).astype(np.float32)
        parts = np.round(weight / step).astype(np.int8), step.ravel(), np.zeros(step.size, np.int8)
        inputs = [self.constant(part) for part in parts]
        node.input[1] = self.before(node, "DequantizeLinear", inputs, axis=axis)

    def round_output(self, tensor: str, low: float, high: float) -> None:
        low = min(low, 0)
        step = max((max(high, 0) - low) / 255, 1e-12)
        scale, zero = np.array(step, np.float32), np.array(round(-low / step), np.uint8)
        self._rounded[tensor] = self.constant(scale), self.constant(zero)

    def finish(self) -> None:
        graph, nodes = self._graph, []
        for old in graph.node:
            for node in (*self._before.get(old.output[0], ()), old):
                nodes.append(node)
                for index, tensor in enumerate(node.output):
                    if how := self._rounded.get(tensor):
                        exact, small = self._name(), self._name()
                        node.output[index] = exact
                        nodes.append(helper.make_node("QuantizeLinear", [exact, *how], [small]))
                        nodes.append(helper.make_node("DequantizeLinear", [small, *how], [tensor]))
        del graph.node[:]
        graph.node.extend(nodes)
        used = {name for node in nodes for name in node.input}
        for index in reversed(range(len(graph.initializer))):
            if graph.initializer[index].name not in used:
                del graph.initializer[index]

    def _name(self) -> str:
        self._count += 1
        return f"int8_{self._count}"
