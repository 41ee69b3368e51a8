"""OWL-ViT and OWLv2: the vision side of transformers' detectors."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor
from transformers import AutoConfig, AutoModelForZeroShotObjectDetection
from transformers.image_transforms import center_to_corners_format
from transformers.image_utils import OPENAI_CLIP_MEAN, OPENAI_CLIP_STD

from skysift.errors import UsageError
from skysift.models.family import Network, Targets


class Owl(Network):
    """One box for each patch of a square picture of the size it was trained on."""

    def __init__(self, config: dict[str, Any], detector: Any = None) -> None:
        super().__init__()
        if detector is None:
            described = AutoConfig.for_model(**config)
            detector = AutoModelForZeroShotObjectDetection.from_config(described)
        self.vision = getattr(detector, config["model_type"]).vision_model
        self.norm = detector.layer_norm
        self.class_head = detector.class_head
        self.box_head = detector.box_head
        self.box_bias: Tensor = torch.nn.Buffer(detector.box_bias, persistent=False)
        self.mean = torch.nn.Buffer(torch.tensor(OPENAI_CLIP_MEAN)[:, None, None], persistent=False)
        self.std = torch.nn.Buffer(torch.tensor(OPENAI_CLIP_STD)[:, None, None], persistent=False)

    def patches(self, pixels: Tensor) -> Tensor:
        """(batch, patches, width): each patch's features, scaled by those of the whole picture."""
        tokens = self.vision(pixel_values=(pixels - self.mean) / self.std).last_hidden_state
        tokens = self.vision.post_layernorm(tokens)
        return self.norm(tokens[:, 1:] * tokens[:, :1])

    def forward(self, pixels: Tensor, text: Tensor) -> tuple[Tensor, Tensor]:
        patches = self.patches(pixels)
        logits, _ = self.class_head(patches, text, None)
        boxes = torch.sigmoid(self.box_head(patches).float() + self.box_bias)
        return center_to_corners_format(boxes) * pixels.shape[-1], logits.float()

    def loss(
        self, pixels: Tensor, text: Tensor, targets: Targets, options: Mapping[str, Any]
    ) -> dict[str, Tensor]:
        raise UsageError("OWL models cannot be trained")
