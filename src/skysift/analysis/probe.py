"""Running a network in PyTorch, where hooks can listen to it."""

from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from skysift.adapters.network import Adapted
from skysift.boxes import area
from skysift.datasets.dataset import Sample
from skysift.models.adapted import join_base
from skysift.models.card import Sight
from skysift.models.catalogue import open_model
from skysift.models.family import as_input
from skysift.models.model import Model
from skysift.pipeline.settings import Settings
from skysift.pipeline.tiling import cut, plan
from skysift.runtime.eager import find_gpu


class Probe:
    """A private copy of a model's network, with low-rank updates merged and nothing folded."""

    def __init__(self, model: Model, device: str = "cpu") -> None:
        self._device = (None if device == "cpu" else find_gpu(device)) or torch.device("cpu")
        self.network = self.base = model.load_network()
        self.parameters = sum(weight.numel() for weight in self.network.parameters())
        if isinstance(self.network, Adapted):
            self.network.merge()
            self.base = self.network.base
        self.network.requires_grad_(False).to(self._device)

    @torch.no_grad()
    def run(self, pixels: np.ndarray, text: np.ndarray) -> Tensor:
        """The boxes (n, 4) for one uint8 tile."""
        tiles, rows = (torch.tensor(x, device=self._device)[None] for x in (pixels, text))
        return self.network(as_input(tiles), rows)[0][0]


def any_text(model: Model, prompts: int = 1) -> np.ndarray:
    """Embeddings for when the words do not matter. A stored one needs no text encoder."""
    return model.embed([next(iter(model.stored), "car")] * prompts)


def base_of(model: Model) -> Model:
    """The model that `model` was adapted from."""
    tried = []

    def note(place: str | Path) -> Model:
        tried.append(open_model(place))
        return tried[-1]

    join_base(model, note)
    return tried[-1]


@dataclass(frozen=True, eq=False)
class View:
    """One tile of a picture, as a network is fed it. Lengths are in the tile's pixels."""

    pixels: np.ndarray
    width: int
    """Without the padding on the right."""
    height: int
    boxes: np.ndarray
    """The objects centred in it, cut off at its edge."""


def view_of(sample: Sample, pixels: np.ndarray, sight: Sight, settings: Settings | None) -> View:
    """Of the finest tiles that `detect` would cut, the one with the most objects."""
    level = plan(pixels.shape[1], pixels.shape[0], sight, settings or Settings())[0]
    boxes = sample.boxes[~sample.crowd] * np.tile(np.divide(level.size, pixels.shape[1::-1]), 2)
    centres = (boxes[:, :2] + boxes[:, 2:]) / 2
    inside = [((w[:2] <= centres) & (centres < w[2:])).all(1) for w in level.windows]
    best = int(np.argmax([own.sum() for own in inside]))
    left, top, right, bottom = level.windows[best].tolist()
    boxes = (boxes[inside[best]] - [left, top] * 2).clip(0, [right - left, bottom - top] * 2)
    tile = next(islice(cut(pixels, level, sight.fill), best, None))
    return View(tile, right - left, bottom - top, boxes[area(boxes) > 0])
