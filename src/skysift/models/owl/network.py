"""OWL-ViT and OWLv2: the vision side of transformers' detectors."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor
from transformers import AttentionInterface, AutoConfig, AutoModelForZeroShotObjectDetection
from transformers.image_utils import OPENAI_CLIP_MEAN, OPENAI_CLIP_STD
from transformers.integrations.sdpa_attention import sdpa_attention_forward

from skysift.models.anatomy import Anatomy, Block, Scorer, promptable
from skysift.models.family import Network, Targets
from skysift.models.matching import MatchingOptions, Objects, corners, set_loss

_FEW_TOKENS = 1024  # Whose attention maps are small enough to keep for the gradient.


def _attend(
    layer: Any, query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, **options: Any
) -> tuple[Tensor, None]:
    """On a CPU, PyTorch's fused attention gains nothing from bfloat16, and plain products do."""
    plain = query.is_cpu and query.dtype == torch.bfloat16 and query.shape[2] <= _FEW_TOKENS
    if not plain or mask is not None or options["dropout"]:
        return sdpa_attention_forward(layer, query, key, value, mask, **options)
    weights = (query * options["scaling"] @ key.transpose(2, 3)).softmax(3)
    return (weights @ value).transpose(1, 2), None


AttentionInterface.register("skysift", _attend)


class Owl(Network):
    """One box for each patch of a square picture of the size it was trained on."""

    def __init__(self, config: dict[str, Any], detector: Any = None) -> None:
        super().__init__()
        if detector is None:
            described = AutoConfig.for_model(**config)
            detector = AutoModelForZeroShotObjectDetection.from_config(described)
        self.vision = getattr(detector, config["model_type"]).vision_model
        self.vision.config._attn_implementation = "skysift"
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

    def predict(self, pixels: Tensor, text: Tensor) -> tuple[Tensor, Tensor]:
        """Each patch's box as centre, width and height in shares of the side, and its logits."""
        patches = self.patches(pixels)
        # A logit is a cosine times a large scale, which half precision would blur.
        with torch.autocast(pixels.device.type, enabled=False):
            logits, _ = self.class_head(patches.float(), text, None)
            return torch.sigmoid(self.box_head(patches.float()) + self.box_bias), logits

    def forward(self, pixels: Tensor, text: Tensor) -> tuple[Tensor, Tensor]:
        boxes, logits = self.predict(pixels, text)
        return corners(boxes) * pixels.shape[-1], logits

    def loss(
        self, pixels: Tensor, text: Tensor, targets: Targets, options: Mapping[str, Any]
    ) -> dict[str, Tensor]:
        prompts = torch.arange(text.shape[1], device=text.device)[None]
        objects = Objects.of(targets, pixels, prompts, torch.ones_like(prompts))
        boxes, logits = self.predict(pixels, text)
        return set_loss(boxes, logits, objects, MatchingOptions.model_validate(options))

    def anatomy(self) -> Anatomy:
        config, layers = self.vision.config, self.vision.encoder.layers
        width, side = config.hidden_size, config.image_size // config.patch_size
        blocks = [Block(layer, layer.self_attn, (side, side), leading=1) for layer in layers]
        attentions = [layer.self_attn for layer in layers]
        return Anatomy(
            backbone=[self.vision],
            head=[self.norm, self.class_head, self.box_head],
            sites=[site for block in blocks for site in block.sites(width, config.patch_size)],
            projections=[part for layer in attentions for part in (layer.q_proj, layer.v_proj)],
            attentions=[promptable(layer, width) for layer in attentions],
            scorers=[Scorer(self.class_head, 0)],
        )
