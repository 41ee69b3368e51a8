"""Skysift's checkpoint: one safetensors file whose header holds the model's card."""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from safetensors import SafetensorError, safe_open

from skysift.errors import UsageError
from skysift.files import replacing
from skysift.models.card import Card
from skysift.shapes import check_shape, damage_in

if TYPE_CHECKING:
    from torch import Tensor

FORMAT_VERSION = 1
FILE_NAME = "model.safetensors"  # What makes a folder a model.
_HEADER = "skysift"
_EMBEDDINGS = "class_embeddings"
_LARGEST_SIDE = 16_384


def read_card(path: Path) -> Card:
    """The card of a checkpoint, read without its weights."""
    try:
        with safe_open(path, "numpy") as file:
            text = (file.metadata() or {}).get(_HEADER)
            if text is None:
                raise UsageError(f"{path} holds tensors, but is not a Skysift checkpoint")
            with damage_in(path):
                header = json.loads(text)
                if (version := header["format"]) > FORMAT_VERSION:
                    raise UsageError(f"{path} has format {version}: it needs a newer Skysift")
                card = parse_card(header["card"])
                if file.get_slice(_EMBEDDINGS).get_shape()[0] != len(card.classes):
                    raise ValueError("its classes and their embeddings differ in number")
    except SafetensorError as error:
        raise UsageError(f"{path} is damaged or is not a checkpoint: {error}") from error
    return card


def parse_card(content: Any) -> Card:
    """A stored card. One that a search could not use raises what `damage_in` explains."""
    check_shape(content, Card)
    card = Card.from_dict(content)
    sight = card.sight
    sides = sight.size, sight.tile, sight.smallest or sight.size
    rules = {
        "threshold": 0 <= card.threshold <= 1,
        "nms_iou": 0 <= card.nms_iou <= 1,
        "max_prompts": card.max_prompts > 0,
        "template": re.fullmatch(r"[^{}]*\{\}[^{}]*", card.template),
        "sight": all(16 <= side <= _LARGEST_SIDE for side in sides)
        and sight.overlap >= 0
        and 0 < sight.zoom <= 16,
    }
    if wrong := [key for key, holds in rules.items() if not holds]:
        raise ValueError(f"{wrong[0]} cannot be {getattr(card, wrong[0])!r}")
    return card


def read_embeddings(path: Path) -> np.ndarray:
    """One row for each of the card's classes."""
    with safe_open(path, "numpy") as file:
        embeddings: np.ndarray = file.get_tensor(_EMBEDDINGS)
    return embeddings


def read_weights(path: Path) -> dict[str, "Tensor"]:
    """The network's state, in the precision it was stored in."""
    from safetensors.torch import load_file

    return {name: value for name, value in load_file(path).items() if name != _EMBEDDINGS}


def write_checkpoint(
    path: Path,
    card: Card,
    weights: Mapping[str, "Tensor"],
    embeddings: np.ndarray,
    *,
    half: bool = False,
) -> None:
    """Store a model. `half` halves its size; vectors stay whole, as statistics can overflow."""
    import torch

    tensors = {
        name: value.half() if half and value.ndim > 1 and value.is_floating_point() else value
        for name, value in weights.items()
    }
    tensors[_EMBEDDINGS] = torch.tensor(embeddings, dtype=torch.float32)
    header = {"format": FORMAT_VERSION, "card": card.to_dict()}
    write_tensors(path, tensors, {_HEADER: json.dumps(header)})


def write_tensors(path: Path, tensors: Mapping[str, "Tensor"], header: dict[str, str]) -> None:
    """Write a safetensors file atomically. A full disk raises a plain OSError."""
    from safetensors.torch import save

    packed = {name: value.detach().cpu().contiguous() for name, value in tensors.items()}
    with replacing(path) as scratch:
        scratch.write_bytes(save(packed, header))
