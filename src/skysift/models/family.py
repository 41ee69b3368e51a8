"""What a family of networks provides. Tiling, training and export know nothing else of it."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from importlib import import_module
from typing import Any, Self

from torch import Tensor, nn

from skysift.errors import UsageError
from skysift.models.anatomy import Anatomy
from skysift.models.card import Card

# Imported on demand, since a family may need transformers.
FAMILIES = {
    "yolo_world": ("skysift.models.yolo_world.network", "YoloWorld"),
    "owl": ("skysift.models.owl.network", "Owl"),
    "grounding_dino": ("skysift.models.grounding_dino.network", "GroundingDino"),
}


@dataclass(frozen=True)
class Targets:
    """The labels of a batch, all pictures together. Boxes are x1, y1, x2, y2 in pixels."""

    boxes: Tensor
    classes: Tensor
    """The row of each box's prompt in the text given to its picture."""
    pictures: Tensor
    """The position in the batch of each box's picture."""
    ignored: Tensor
    """Regions where a detection is neither right nor wrong."""
    ignored_pictures: Tensor

    def to(self, device: Any) -> Self:
        return type(self)(**{name: value.to(device) for name, value in vars(self).items()})


class Network(nn.Module, ABC):
    """A detector that scores pixels against prompt embeddings. It is built from a card's config.

    `pixels` is (batch, 3, height, width), RGB from 0 to 1. `text` is (1, prompts, width) when the
    pictures share their prompts, and otherwise has a row for each picture.
    """

    replayable = False
    """`forward` never waits for the device or copies to it, so a CUDA graph can record it."""

    @abstractmethod
    def forward(self, pixels: Tensor, text: Tensor) -> tuple[Tensor, Tensor]:
        """Boxes (batch, n, 4) as x1, y1, x2, y2 in pixels, and logits (batch, n, prompts)."""

    def passing(self, pixels: Tensor, text: Tensor, floor: Tensor) -> tuple[Tensor, Tensor]:
        """`forward` on one picture, after `fold`. Rows with no logit at `floor` may be left out."""
        return self(pixels, text)

    @abstractmethod
    def loss(
        self, pixels: Tensor, text: Tensor, targets: Targets, options: Mapping[str, Any]
    ) -> dict[str, Tensor]:
        """Weighted terms whose sum is the loss of an average picture; `options` is `[loss]`."""

    def anatomy(self) -> Anatomy:
        """Where adapters go."""
        raise UsageError(f"a network of the kind {type(self).__name__} cannot be adapted")

    def fold(self) -> None:
        """Rearrange the weights for faster inference. The network cannot be trained afterwards."""


def as_input(tiles: Tensor) -> Tensor:
    """The `pixels` of a network, from uint8 (batch, height, width, 3)."""
    return tiles.permute(0, 3, 1, 2).float() / 255


def build_network(card: Card) -> Network:
    """The network that `card` describes, with random weights."""
    if card.family not in FAMILIES:
        raise UsageError(f"unknown model family {card.family!r}: a newer Skysift may have it")
    module, name = FAMILIES[card.family]
    network: Network = getattr(import_module(module), name)(**card.config)
    return network
