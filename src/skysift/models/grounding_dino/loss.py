"""Grounding DINO's objective: matching at every stage, and contrastive denoising."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from pydantic import NonNegativeInt
from torch import Tensor

from skysift.models.grounding_dino.decoder import Guess, Hints
from skysift.models.matching import MatchingOptions, Objects, Pairs, centred, corners, set_loss

_RELABELLED = 0.25


class LossOptions(MatchingOptions):
    """A recipe's `[loss]` table."""

    denoising: NonNegativeInt = 100
    """The most noisy copies of a picture's objects to restore. As many are to be rejected."""
    recompute: bool = True
    """Save memory by running the backbone and the encoder again for the gradient."""


class Denoising(NamedTuple):
    hints: Hints
    pairs: Pairs
    present: Tensor  # (batch, hints): 0 where a picture has fewer objects than another.


def noisy_copies(objects: Objects, classes: Tensor, labels: Tensor, most: int) -> Denoising | None:
    """Groups of each object moved a little, and moved too far.

    `labels` (batch, prompts, width) is the content of a hint for each class.
    """
    device, batch = labels.device, len(labels)
    owned = [(objects.pictures == picture).nonzero()[:, 0] for picture in range(batch)]
    owned = [own[torch.randperm(len(own), device=device)[:most]] for own in owned]
    if not (count := max(map(len, owned))):
        return None
    groups = most // count
    table = torch.nn.utils.rnn.pad_sequence(owned, batch_first=True, padding_value=-1)
    chosen = table.repeat(1, 2 * groups)
    places = torch.arange(chosen.shape[1], device=device)
    far, present = places // count % 2, chosen >= 0

    boxes = objects.boxes[chosen]
    signs = torch.randint_like(boxes, 2) * 2 - 1
    shifts = signs * (torch.rand_like(boxes) + far[:, None]) * boxes[..., 2:].repeat(1, 1, 2) / 2
    boxes = centred((corners(boxes) + shifts).clamp(0, 1)).clamp(1e-3, 1 - 1e-3)
    redrawn = torch.rand(chosen.shape, device=device) < _RELABELLED
    named = torch.where(redrawn, torch.randint_like(chosen, labels.shape[1]), classes[chosen])
    content = labels[torch.arange(batch, device=device)[:, None], named]

    keep, near = present[..., None], present & (far == 0)
    hints = Hints(content * keep, torch.where(keep, boxes, 0.5), places // (2 * count))
    return Denoising(hints, (chosen[near], near.nonzero()[:, 1]), present)


def detection_loss(
    proposals: Guess,
    layers: Sequence[Guess],
    objects: Objects,
    denoising: Denoising | None,
    options: LossOptions,
) -> dict[str, Tensor]:
    """The last layer's terms by name, and the sum of each other kind."""
    hints = 0 if denoising is None else denoising.present.shape[1]
    *earlier, terms = (
        set_loss(boxes[:, hints:], logits[:, hints:], objects, options) for boxes, logits in layers
    )
    kinds = {"auxiliary": earlier, "encoder": [set_loss(*proposals, objects, options)]}
    kinds["denoising"] = [
        set_loss(boxes[:, :hints], logits[:, :hints], objects, options, *denoising[1:])
        for boxes, logits in layers
        if denoising is not None
    ]
    zero = proposals.boxes.new_zeros(())
    for kind, stages in kinds.items():
        terms[kind] = sum((term for stage in stages for term in stage.values()), zero)
    return terms
