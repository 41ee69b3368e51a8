"""Skysift's checkpoint: one safetensors file whose header holds the model's card."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from safetensors import SafetensorError, safe_open

from skysift.errors import UsageError
from skysift.files import replacing
from skysift.models.card import Card

if TYPE_CHECKING:
    from torch import Tensor

FORMAT_VERSION = 1
FILE_NAME = "model.safetensors"  # What makes a folder a model.
_HEADER = "skysift"
_EMBEDDINGS = "class_embeddings"


def read_card(path: Path) -> Card:
    """The card of a checkpoint, read without its weights."""
    try:
        with safe_open(path, "numpy") as file:
            header = json.loads((file.metadata() or {})[_HEADER])
        if header["format"] > FORMAT_VERSION:
            raise UsageError(f"{path} has format {header['format']}: it needs a newer Skysift")
        return Card.from_dict(header["card"])
    except (SafetensorError, json.JSONDecodeError) as error:
        raise UsageError(f"{path} is damaged or is not a checkpoint: {error}") from error
    except (KeyError, TypeError) as error:
        raise UsageError(f"{path} holds tensors, but is not a Skysift checkpoint") from error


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
