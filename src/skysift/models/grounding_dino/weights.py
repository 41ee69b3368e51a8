"""Grounding DINO as transformers stores it."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

from skysift.errors import UsageError
from skysift.models.card import Card, Sight

if TYPE_CHECKING:
    from skysift.models.family import Network

# MMDetection's regularisation, which transformers' configurations do not carry over.
_TRAINING = {"dropout": 0.0, "fusion_dropout": 0.1, "fusion_droppath": 0.0}
_DROP_PATH = 0.2


def _corrected(config: dict[str, Any]) -> dict[str, Any]:
    backbone = config.get("backbone_config") or {}
    if backbone.get("model_type") != "swin" or not config.get("two_stage", True):
        raise UsageError("Skysift reads only the two-stage Grounding DINO with a Swin backbone")
    config = config | _TRAINING | {"backbone_config": backbone | {"drop_path_rate": _DROP_PATH}}
    if config["model_type"] == "mm-grounding-dino":
        # Left to its defaults, transformers gives every layer the first one's heads.
        config |= {"decoder_bbox_embed_share": False, "decoder_cls_embed_share": False}
    return config


def describe(config: dict[str, Any], source: str, licence: str) -> Card:
    """The card for a `config.json`."""
    return Card(
        family="grounding_dino",
        config={"config": _corrected(config)},
        text_encoder=source,
        sight=Sight(size=1333, tile=1344, overlap=128, smallest=1056),
        licence=licence,
        threshold=0.3,
        nms_iou=0.8,  # It is trained to give no twins, but tiles overlap.
        template="{} .",
        max_prompts=64,  # About the 256 tokens that it was trained on.
    )


def read_detector(folder: Path) -> Any:
    """transformers' model, with its text encoder."""
    from transformers import AutoConfig

    from skysift.models.detectors import load_detector

    config = _corrected(json.loads((folder / "config.json").read_bytes()))
    return load_detector(folder, config=AutoConfig.for_model(**config))


def load(folder: Path, card: Card) -> "Network":
    """The network with its weights."""
    from skysift.models.grounding_dino.network import GroundingDino

    return GroundingDino(**card.config, detector=read_detector(folder)).eval()
