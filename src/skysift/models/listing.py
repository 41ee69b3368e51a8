"""Describing models to users."""

from pathlib import Path
from typing import Any

from skysift.models.bundle import Bundle
from skysift.models.catalogue import CATALOGUE, is_on_disk, open_model
from skysift.models.model import Model


def list_models() -> list[dict[str, Any]]:
    """The models that have names. Nothing is downloaded."""
    return [
        {
            "name": name,
            "summary": entry.summary,
            "download_mb": entry.megabytes,
            "licence": entry.licence,
            "on_disk": is_on_disk(name),
        }
        for name, entry in CATALOGUE.items()
    ]


def describe_model(source: str | Path) -> dict[str, Any]:
    """What one model is. `parameters` leaves out the text encoder."""
    model = open_model(source)
    card = model.card
    return {
        "name": model.name,
        "family": card.family,
        **{key: value for key, value in card.config.items() if not isinstance(value, dict)},
        "parameters": _parameters(model),
        "licence": card.licence,
        "checksum": model.checksum,
        "text_encoder": card.text_encoder,
        "open_vocabulary": not card.closed,
        "classes": card.classes,
        "aliases": card.aliases,
        "threshold": card.threshold,
        "nms_iou": card.nms_iou,
    }


def _parameters(model: Model) -> int:
    if isinstance(model, Bundle):
        return model.parameters
    return sum(weight.numel() for weight in model.load_network().parameters())
