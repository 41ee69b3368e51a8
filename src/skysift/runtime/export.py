"""A network as an ONNX graph that takes uint8 tiles and prompt embeddings."""

import warnings
from pathlib import Path

import numpy as np
import onnx
import torch
from torch import Tensor, nn

from skysift.models.family import Network, as_input
from skysift.models.model import Model
from skysift.runtime.quantise import Ranges, quantise

_OPSET = 18
_EXAMPLE_SHAPE = (96, 128)


class _Graph(nn.Module):
    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network

    def forward(
        self, pixels: Tensor, text: Tensor, floor: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        if floor is None:
            return self.network(as_input(pixels), text[None])
        return self.network.passing(as_input(pixels), text[None], floor)


class _TextGraph(nn.Module):
    def __init__(self, encoder: nn.Module) -> None:
        super().__init__()
        self.encoder = encoder

    def forward(self, ids: Tensor) -> Tensor:
        return self.encoder(ids, torch.ones_like(ids))


def export_graph(
    model: Model,
    text: np.ndarray,
    path: Path,
    ranges: Ranges | None = None,
    *,
    sparse: bool = False,
) -> None:
    """Write the folded network, in INT8 if given `ranges`.

    `text` is any prompts' embeddings: the graph takes any number of others. If `sparse`, a
    network that can skip weak rows gets a third input: the lowest logit that matters.
    """
    network, sight = model.load_network(), model.card.sight
    network.fold()
    shape = (sight.tile, sight.tile) if sight.fixed else _EXAMPLE_SHAPE
    inputs = {
        "pixels": torch.zeros(1, *shape, 3, dtype=torch.uint8),
        "text": torch.tensor(text[[0, 0]]),
    }
    inputs |= {"floor": torch.tensor([-torch.inf])} if sparse else {}
    free = {"pixels": {} if sight.fixed else {1: "height", 2: "width"}, "text": {0: "prompts"}}
    _trace(_Graph(network), inputs, ["boxes", "logits"], free, path)
    if ranges:
        graph = onnx.load(path)
        quantise(graph, ranges)
        onnx.save(graph, path)


def export_text_encoder(name: str, graph: Path, tokenizer_file: Path) -> int:
    """Write the graph from one sentence's token ids to its row. Gives the most tokens it reads."""
    from skysift.models.text import load_encoder

    tokenizer, encoder, limit = load_encoder(name)
    inputs = {"ids": tokenizer("a car .", return_tensors="pt").input_ids}
    _trace(_TextGraph(encoder.cpu()), inputs, ["embedding"], {"ids": {1: "tokens"}}, graph)
    tokenizer_file.write_bytes(tokenizer.backend_tokenizer.to_str().encode())
    return min(limit, getattr(encoder, "most_tokens", limit))


def _trace(
    module: nn.Module,
    inputs: dict[str, Tensor],
    outputs: list[str],
    free: dict[str, dict[int, str]],
    path: Path,
) -> None:
    """Write any module as ONNX. `free` names the axes of the inputs that may have any length."""
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        # Tracing takes a few seconds where the newer exporter takes a minute, on first use.
        torch.onnx.export(
            module.eval(),
            tuple(inputs.values()),
            str(path),
            input_names=list(inputs),
            output_names=outputs,
            dynamic_axes=free,
            opset_version=_OPSET,
            dynamo=False,
        )
