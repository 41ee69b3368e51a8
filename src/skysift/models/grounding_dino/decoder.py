"""From fused features to boxes: query selection, and transformers' decoder layers."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from transformers.models.grounding_dino.modeling_grounding_dino import (
    encode_sinusoidal_position_embedding,
)

from skysift.models.grounding_dino.encoder import Pyramid, padding_bias
from skysift.models.grounding_dino.text import Caption

_BORDER = 0.01  # A proposal this near to the picture's edge is void.
_FINEST_PROPOSAL = 0.05  # Its side doubles with each level.


class Guess(NamedTuple):
    """One stage's answer."""

    boxes: Tensor  # (batch, queries, 4): centre, width and height as shares of the sides.
    logits: Tensor  # (batch, queries, text tokens)


class Hints(NamedTuple):
    """Denoising queries, which go before the ordinary ones."""

    content: Tensor
    boxes: Tensor
    groups: Tensor  # (hints,): a hint sees the ordinary queries and its own group.


def logit(shares: Tensor, margin: float = 1e-5) -> Tensor:
    shares = shares.clamp(margin, 1 - margin)
    return torch.log(shares / (1 - shares))


class Likeness(nn.Module):
    """Logits of features against text tokens. MMDetection's have a scale and a bias."""

    def __init__(self, original: Any, width: int) -> None:
        super().__init__()
        self.bias = getattr(original, "bias", None)
        self.scale = width**-0.5

    def forward(self, features: Tensor, text: Tensor, owners: Tensor) -> tuple[Tensor]:
        """`owners` is for SemanticGate, which listens in."""
        with torch.autocast(features.device.type, enabled=False):
            products = features.float() @ text.float().transpose(1, 2)
        return (products if self.bias is None else products * self.scale + self.bias,)


class Decoder(nn.Module):
    """All that follows the encoder."""

    def __init__(self, detector: Any) -> None:
        super().__init__()
        model, self.width = detector.model, detector.config.d_model
        self.project, self.project_norm = model.enc_output, model.enc_output_norm
        self.propose = model.encoder_output_bbox_embed
        self.select = Likeness(model.encoder_output_class_embed, self.width)
        self.queries = model.query_position_embeddings
        self.layers, self.norm = model.decoder.layers, model.decoder.layer_norm
        self.place = model.decoder.reference_points_head
        # A shared head is held once, or it would be saved and averaged once for each layer.
        shared = detector.config.decoder_bbox_embed_share
        self.box_heads = detector.bbox_embed[:1] if shared else detector.bbox_embed
        self.class_heads = nn.ModuleList(Likeness(x, self.width) for x in detector.class_embed)

    def proposals(self, image: Tensor, text: Tensor, words: Caption, pyramid: Pyramid) -> Guess:
        """The image tokens that are most like some text token, best first."""
        sides = (_FINEST_PROPOSAL * 2**pyramid.levels)[:, None]
        anchors = torch.cat([pyramid.centres, sides, sides], 1)
        valid = ((anchors.amin(1) > _BORDER) & (anchors.amax(1) < 1 - _BORDER))[:, None].float()
        tokens = self.project_norm(self.project(image * valid))
        # A copy of the first token in place of padding leaves every maximum as it is.
        text = torch.where(words.real[:, :, None], text, text[:, :1])
        (logits,) = self.select(tokens, text, words.owners)
        count = self.queries.weight[: image.shape[1]].shape[0]
        best = logits.amax(2).topk(count, 1).indices
        tokens, logits = (
            x.gather(1, best[:, :, None].expand(-1, -1, x.shape[2])) for x in (tokens, logits)
        )
        anchors = (logit(anchors) * valid + 100 * (1 - valid))[best]
        return Guess((self.propose(tokens).float() + anchors).sigmoid(), logits)

    def refine(
        self,
        start: Tensor,
        image: Tensor,
        text: Tensor,
        words: Caption,
        pyramid: Pyramid,
        hints: Hints | None = None,
    ) -> Iterator[Guess]:
        """Each layer's answer, from the boxes `start`."""
        x = self.queries.weight[: start.shape[1]].expand(start.shape[0], -1, -1)
        boxes, unseen = start.detach(), None
        if hints is not None:
            groups = torch.cat([hints.groups, hints.groups.new_full((x.shape[1],), -1)])
            unseen = torch.where((groups >= 0) & (groups != groups[:, None]), -torch.inf, 0)
            x, boxes = torch.cat([hints.content, x], 1), torch.cat([hints.boxes, boxes], 1)
        for number, layer in enumerate(self.layers):
            fixed, move = boxes.detach(), self.box_heads[number % len(self.box_heads)]
            x = layer(
                x,
                self.place(encode_sinusoidal_position_embedding(fixed, self.width // 2)),
                fixed[:, :, None],
                vision_encoder_hidden_states=image,
                text_encoder_hidden_states=text,
                text_encoder_attention_mask=padding_bias(words),
                self_attn_mask=unseen,
                **pyramid.shapes,
            )[0]
            normed = self.norm(x)
            (logits,) = self.class_heads[number](normed, text, words.owners)
            # `boxes` is not detached, so this layer's loss also reaches the last one's move.
            yield Guess((move(normed).float() + logit(boxes)).sigmoid(), logits)
            boxes = (move(x).float() + logit(fixed)).sigmoid()
