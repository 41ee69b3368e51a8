"""Grounding DINO: transformers' layers, without BERT, in a loop that can be trained and traced."""

import operator
from collections.abc import Mapping
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint
from transformers import AutoConfig, AutoModelForZeroShotObjectDetection
from transformers.image_utils import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD

from skysift.models.anatomy import Anatomy, Block, Scorer, promptable
from skysift.models.family import Network, Targets
from skysift.models.grounding_dino.decoder import Decoder, logit
from skysift.models.grounding_dino.encoder import Backbone, Encoder, Pyramid, Run
from skysift.models.grounding_dino.loss import LossOptions, detection_loss, noisy_copies
from skysift.models.grounding_dino.sampling import Sampling
from skysift.models.grounding_dino.text import Caption, caption, mean_by_prompt
from skysift.models.matching import Objects, corners


class GroundingDino(Network):
    """A prompt's score is the mean of its tokens' probabilities, as in MMDetection."""

    def __init__(self, config: dict[str, Any], detector: Any = None) -> None:
        super().__init__()
        if detector is None:
            described = AutoConfig.for_model(**config)
            detector = AutoModelForZeroShotObjectDetection.from_config(described)
        self.backbone = Backbone(detector.model.backbone.conv_encoder.model)
        self.encoder, self.decoder = Encoder(detector.model), Decoder(detector)
        for layer in self.encoder.layers:
            layer.deformable_layer.self_attn.attn = Sampling()
        for layer in self.decoder.layers:
            layer.encoder_attn.attn = Sampling()
        self.mean = nn.Buffer(torch.tensor(IMAGENET_DEFAULT_MEAN)[:, None, None], persistent=False)
        self.std = nn.Buffer(torch.tensor(IMAGENET_DEFAULT_STD)[:, None, None], persistent=False)

    def _encode(
        self, pixels: Tensor, text: Tensor, run: Run
    ) -> tuple[Tensor, Tensor, Caption, Pyramid]:
        words = caption(text.expand(pixels.shape[0], -1, -1))
        maps = self.backbone((pixels - self.mean) / self.std, run)
        image, fused, pyramid = self.encoder(maps, words, run)
        return image, fused, words, pyramid

    def forward(self, pixels: Tensor, text: Tensor) -> tuple[Tensor, Tensor]:
        encoded = self._encode(pixels, text, operator.call)
        *_, last = self.decoder.refine(self.decoder.proposals(*encoded).boxes, *encoded)
        with torch.autocast(pixels.device.type, enabled=False):
            scores = last.logits.sigmoid() @ mean_by_prompt(encoded[2], text.shape[1])
        x1, y1, x2, y2 = corners(last.boxes).unbind(2)
        height, width = pixels.shape[2:]
        boxes = torch.stack([x1 * width, y1 * height, x2 * width, y2 * height], 2)
        return boxes, logit(scores, 1e-7)

    def loss(
        self, pixels: Tensor, text: Tensor, targets: Targets, options: Mapping[str, Any]
    ) -> dict[str, Tensor]:
        chosen = LossOptions.model_validate(options)
        run: Run = partial(checkpoint, use_reentrant=False) if chosen.recompute else operator.call
        _, fused, words, _ = encoded = self._encode(pixels, text, run)
        objects = Objects.of(targets, pixels, words.owners, words.real)
        # A class is hinted at by its own text, which means the same in any list of prompts.
        labels = mean_by_prompt(words, text.shape[1]).transpose(1, 2) @ fused.detach()
        denoising = noisy_copies(objects, targets.classes, labels, chosen.denoising)
        proposals = self.decoder.proposals(*encoded)
        hints = None if denoising is None else denoising.hints
        layers = list(self.decoder.refine(proposals.boxes, *encoded, hints))
        return detection_loss(proposals, layers, objects, denoising, chosen)

    def anatomy(self) -> Anatomy:
        sites, layers, attentions = [], [], []
        for depth, stage in enumerate(self.backbone.stages):
            stride = self.backbone.embeddings.patch_size * 2**depth
            for block in stage.blocks:
                layer, width = block.attention, block.attention.o_proj.out_features
                sites += Block(block, block.drop_path).sites(width, stride)
                layers += [layer.q_proj, layer.v_proj]
                attentions.append(promptable(layer, width, layer.relative_position_bias))
        return Anatomy(
            backbone=[self.backbone],
            head=[self.decoder],
            sites=sites,
            projections=layers,
            attentions=attentions,
            scorers=[Scorer(self.decoder.select, 0)],
            selects=True,
            words=self._words,
        )

    def _words(self, rows: Tensor) -> Tensor:
        words = caption(rows[None])
        return mean_by_prompt(words, len(rows))[0].T @ self.encoder.text_alone(words)[0]
