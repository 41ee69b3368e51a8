"""OWL-ViT and OWLv2 as transformers stores them."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from skysift.models.card import Card, Sight

if TYPE_CHECKING:
    from skysift.models.family import Network

_THRESHOLDS = {"owlvit": 0.15, "owlv2": 0.2}
_DEFAULT_SIDE = 768  # A configuration leaves out the values that are transformers' defaults.


def describe(config: dict[str, Any], source: str, licence: str) -> Card:
    """The card for a `config.json`."""
    side = config.get("vision_config", {}).get("image_size", _DEFAULT_SIDE)
    return Card(
        family="owl",
        config={"config": config},
        text_encoder=source,
        # With one box for each patch, it finds small objects only when they are enlarged.
        sight=Sight(size=side, tile=side, overlap=side // 6, fixed=True, zoom=2.0, fill=128),
        licence=licence,
        threshold=_THRESHOLDS[config["model_type"]],
        nms_iou=0.5,
        template="an aerial photo of a {}",
        max_prompts=4096,
        half="vision" if config["model_type"] == "owlvit" else None,
    )


def load(folder: Path, card: Card) -> "Network":
    """The network with its weights."""
    from skysift.models.detectors import load_detector
    from skysift.models.owl.network import Owl

    return Owl(**card.config, detector=load_detector(folder)).eval()
