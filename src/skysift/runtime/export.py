"""A network as an ONNX graph that takes uint8 tiles and prompt embeddings."""

import warnings
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from skysift.models.family import Network, as_input
from skysift.models.model import Model

_OPSET = 18
_EXAMPLE_SHAPE = (96, 128)


class _Graph(nn.Module):
    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network

    def forward(self, pixels: Tensor, text: Tensor) -> tuple[Tensor, Tensor]:
        return self.network(as_input(pixels), text[None])


def export_graph(model: Model, text: np.ndarray, path: Path) -> None:
    """Write the folded network. `text` is any prompts' embeddings; the graph takes any number."""
    network, sight = model.load_network(), model.card.sight
    network.fold()
    shape = (sight.tile, sight.tile) if sight.fixed else _EXAMPLE_SHAPE
    free = {"pixels": {} if sight.fixed else {1: "height", 2: "width"}, "text": {0: "prompts"}}
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        # Tracing takes a few seconds where the newer exporter takes a minute, on first use.
        torch.onnx.export(
            _Graph(network).eval(),
            (torch.zeros(1, *shape, 3, dtype=torch.uint8), torch.tensor(text[[0, 0]])),
            str(path),
            input_names=["pixels", "text"],
            output_names=["boxes", "logits"],
            dynamic_axes=free,
            opset_version=_OPSET,
            dynamo=False,
        )
