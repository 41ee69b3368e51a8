"""From pixels and a caption to fused features, through transformers' layers."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from skysift.models.grounding_dino.text import Caption

Run = Callable[..., Any]  # Calls its first argument with the others, perhaps saving memory.
_NEVER = -1e4  # Added to a logit that must get no attention.


class Pyramid(NamedTuple):
    """The layout of the image tokens, level after level."""

    centres: Tensor  # (tokens, 2), as shares of the picture's sides.
    levels: Tensor  # (tokens,)
    shapes: dict[str, Any]  # What deformable attention is told of them.


class Backbone(nn.Module):
    """Swin, run block by block."""

    def __init__(self, backbone: Any) -> None:
        super().__init__()
        self.embeddings, self.stages = backbone.swin.embeddings, backbone.swin.encoder.layers
        self.norms = backbone.hidden_states_norms

    def forward(self, pixels: Tensor, run: Run) -> list[Tensor]:
        x, (rows, columns) = self.embeddings(pixels)
        maps = []
        for number, stage in enumerate(self.stages, 1):
            for block in stage.blocks:
                x = run(block, x, (rows, columns), True)[0]
            if (name := f"stage{number}") in self.norms:
                normed = self.norms[name](x).reshape(-1, rows, columns, x.shape[2])
                maps.append(normed.permute(0, 3, 1, 2))
            if stage.downsample is not None:
                x = stage.downsample(x, (rows, columns))
                rows, columns = (rows + 1) // 2, (columns + 1) // 2
        return maps


class Encoder(nn.Module):
    """The projections of both backbones, and the feature enhancer."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.projections, self.text_projection = model.input_proj_vision, model.text_projection
        self.position, self.level_embed = model.backbone.position_embedding, model.level_embed
        self.layers = model.encoder.layers

    def forward(
        self, maps: list[Tensor], words: Caption, run: Run
    ) -> tuple[Tensor, Tensor, Pyramid]:
        """The image tokens, the text tokens, and where the first are."""
        levels = [project(x) for project, x in zip(self.projections, maps, strict=False)]
        for extra, project in enumerate(self.projections[len(maps) :]):
            levels.append(project(levels[-1] if extra else maps[-1]))
        places = [
            _by_cell(self.position(x, torch.ones_like(x[:1, 0], dtype=torch.float32))) + embedding
            for x, embedding in zip(levels, self.level_embed, strict=True)
        ]
        image, pyramid = torch.cat([_by_cell(x) for x in levels], 1), _pyramid(levels)
        text, context = self.text_projection(words.features), (words, pyramid, torch.cat(places, 1))
        for layer in self.layers:
            image, text = run(_enhance, layer, image, text, *context)
        return image, text, pyramid

    def text_alone(self, words: Caption) -> Tensor:
        """The text tokens as they would come out if no picture spoke to them."""
        text = self.text_projection(words.features)
        for layer in self.layers:
            text = _enhance_text(layer, layer.fusion_layer.layer_norm_text(text), words)
        return text


def _by_cell(x: Tensor) -> Tensor:
    return x.flatten(2).transpose(1, 2)


def _pyramid(levels: list[Tensor]) -> Pyramid:
    centres, numbers, sizes = [], [], []
    for number, level in enumerate(levels):
        rows, columns = (torch.arange(side, device=level.device) for side in level.shape[2:])
        sizes.append(torch.stack([rows[-1], columns[-1]]) + 1)
        y, x = torch.meshgrid(rows, columns, indexing="ij")
        centres.append((torch.stack([x, y], 2).flatten(0, 1) + 0.5) / sizes[-1][[1, 0]])
        numbers.append(torch.full_like(centres[-1][:, 0], number))
    shapes = {
        "spatial_shapes": torch.stack(sizes),
        "spatial_shapes_list": [tuple(level.shape[2:]) for level in levels],
    }
    return Pyramid(torch.cat(centres), torch.cat(numbers), shapes)


def _enhance(
    layer: Any, image: Tensor, text: Tensor, words: Caption, pyramid: Pyramid, places: Tensor
) -> tuple[Tensor, Tensor]:
    fusion = layer.fusion_layer
    image, text = fusion.layer_norm_vision(image), fusion.layer_norm_text(text)
    for_image, for_text = fuse(fusion.attn, image, text, padding_bias(words))
    image, text = image + fusion.vision_param * for_image, text + fusion.text_param * for_text
    references = pyramid.centres[None, :, None]
    image = layer.deformable_layer(image, None, places, references, **pyramid.shapes)[0]
    return image, _enhance_text(layer, text, words)


def _enhance_text(layer: Any, text: Tensor, words: Caption) -> Tensor:
    positions = layer.get_text_position_embeddings(text.float(), None, words.positions)
    bias = (~words.sees[:, None]).float() * _NEVER
    return layer.text_enhancer_layer(text, bias, positions)[0]


def padding_bias(words: Caption) -> Tensor:
    """(batch, 1, 1, tokens), to add to attention logits."""
    return (~words.real[:, None, None]).float() * _NEVER


def fuse(attention: Any, image: Tensor, text: Tensor, bias: Tensor) -> tuple[Tensor, Tensor]:
    """What image and text tokens learn from each other: transformers' layer, rearranged exactly.

    That one widens every image token fourfold, three times over. Here those projections are
    applied to the few text tokens instead.
    """
    heads, depth = attention.num_heads, attention.head_dim

    def by_head(x: Tensor) -> Tensor:
        return x.reshape(x.shape[0], -1, heads, depth).transpose(1, 2)

    def drop(x: Tensor) -> Tensor:
        return F.dropout(x, attention.dropout, attention.training)

    query, value = attention.vision_proj, attention.values_vision_proj
    keys = by_head(attention.text_proj(text)) * attention.scale
    probes = (keys @ query.weight.reshape(heads, depth, -1)).flatten(1, 2)
    offsets = (keys @ query.bias.reshape(heads, depth, 1)).flatten(1, 2)
    logits = probes @ image.transpose(1, 2) + offsets  # (batch, heads * text, image)
    split = logits.shape[0], heads, text.shape[1], -1

    weights = drop(logits.softmax(2))
    pooled = (weights @ image).reshape(split)
    for_text = pooled @ value.weight.reshape(heads, depth, -1).transpose(1, 2)
    for_text = for_text + weights.sum(2).reshape(split) * value.bias.reshape(heads, 1, depth)
    for_text = attention.out_text_proj(for_text.transpose(1, 2).flatten(2))

    out = attention.out_vision_proj
    answers = by_head(attention.values_text_proj(text)) @ out.weight.t().reshape(heads, depth, -1)
    weights = drop((logits.reshape(split) + bias.transpose(2, 3)).softmax(2)).flatten(1, 2)
    return weights.transpose(1, 2) @ answers.flatten(1, 2) + out.bias, for_text
