"""The set-matching loss of DETR-like detectors, shared by OWL and Grounding DINO.

Boxes here are centre, width and height, as shares of the picture's sides.
"""

from dataclasses import dataclass
from typing import Literal, Self

import torch
from pydantic import BaseModel, NonNegativeFloat
from scipy.optimize import linear_sum_assignment
from torch import Tensor
from torch.nn import functional as F

from skysift.models.family import Targets

_ALPHA, _GAMMA = 0.25, 2  # Of the focal loss.
_CLASS_COST, _L1_COST, _GIOU_COST = 2, 5, 2

Pairs = tuple[Tensor, Tensor]  # For each match, the object and the query of its picture.


class MatchingOptions(BaseModel, extra="forbid"):
    """A recipe's `[loss]` table. The defaults are MMDetection's for Grounding DINO."""

    cls: NonNegativeFloat = 1.0
    l1: NonNegativeFloat = 5.0
    giou: NonNegativeFloat = 2.0
    scores: Literal["focal", "overlap"] = "focal"
    """`overlap` is cross-entropy towards each match's GIoU, so that a better box ranks higher."""


@dataclass(frozen=True)
class Objects:
    """The labels of a batch, in the terms of a network's logits."""

    boxes: Tensor
    wanted: Tensor
    """(objects, columns): 1 in each column of the logits that names the object."""
    pictures: Tensor
    counted: Tensor
    """(batch, columns): 0 where a column is only padding."""
    ignored: Tensor
    """As corners."""
    ignored_pictures: Tensor

    @classmethod
    def of(cls, targets: Targets, pixels: Tensor, prompts: Tensor, counted: Tensor) -> Self:
        """`prompts` (batch or 1, columns) has the prompt that each column stands for."""
        sides = targets.boxes.new_tensor([pixels.shape[3], pixels.shape[2]] * 2)
        prompts, counted = prompts.expand(len(pixels), -1), counted.expand(len(pixels), -1)
        wanted = (prompts[targets.pictures] == targets.classes[:, None]).float()
        boxes, ignored = centred(targets.boxes / sides), targets.ignored / sides
        return cls(boxes, wanted, targets.pictures, counted, ignored, targets.ignored_pictures)


def corners(boxes: Tensor) -> Tensor:
    centre, half = boxes[..., :2], boxes[..., 2:] / 2
    return torch.cat([centre - half, centre + half], -1)


def centred(boxes: Tensor) -> Tensor:
    low, high = boxes[..., :2], boxes[..., 2:]
    return torch.cat([(low + high) / 2, high - low], -1)


def generalised_iou(first: Tensor, second: Tensor) -> Tensor:
    """Pair by pair; it broadcasts."""
    areas = first[..., 2:].prod(-1) + second[..., 2:].prod(-1)
    first, second = corners(first), corners(second)
    inner, outer = torch.minimum(first, second), torch.maximum(first, second)
    shared = (inner[..., 2:] - outer[..., :2]).relu().prod(-1)
    hull = (outer[..., 2:] - inner[..., :2]).prod(-1).clamp(min=1e-12)
    union = (areas - shared).clamp(min=1e-12)
    return shared / union - (hull - union) / hull


def focal(logits: Tensor) -> tuple[Tensor, Tensor]:
    """The focal loss of each logit if it should be on, and if it should be off."""
    chance = logits.sigmoid()
    on = -_ALPHA * (1 - chance) ** _GAMMA * F.logsigmoid(logits)
    return on, -(1 - _ALPHA) * chance**_GAMMA * F.logsigmoid(-logits)


@torch.no_grad()
def match(boxes: Tensor, logits: Tensor, objects: Objects) -> Pairs:
    """The cheapest pairing in each picture. Objects beyond the number of queries get none."""
    on, off = focal(logits)
    chosen, queries = [], []
    for picture, own_boxes in enumerate(boxes):
        own = (objects.pictures == picture).nonzero()[:, 0]
        truth, wanted = objects.boxes[own, None], objects.wanted[own]
        others = objects.counted[picture].float() - wanted
        cost = (
            _CLASS_COST * (wanted @ on[picture].T + others @ off[picture].T)
            + _L1_COST * (truth - own_boxes).abs().sum(2)
            - _GIOU_COST * generalised_iou(truth, own_boxes)
        )
        # A diverged network is for the trainer to report, from its loss.
        rows, columns = linear_sum_assignment(cost.nan_to_num().cpu().numpy())
        chosen.append(own[rows])
        queries.append(own.new_tensor(columns))
    return torch.cat(chosen), torch.cat(queries)


def set_loss(
    boxes: Tensor,
    logits: Tensor,
    objects: Objects,
    options: MatchingOptions,
    pairs: Pairs | None = None,
    present: Tensor | None = None,
) -> dict[str, Tensor]:
    """Class, L1 and GIoU loss for each matched object.

    `pairs` replaces the matching, and `present` (batch, queries) is 0 for padding queries.
    """
    with torch.autocast(boxes.device.type, enabled=False):
        boxes, logits = boxes.float(), logits.float()
        chosen, queries = pairs or match(boxes, logits, objects)
        pictures, truth = objects.pictures[chosen], objects.boxes[chosen]
        wanted = torch.zeros_like(logits)
        wanted[pictures, queries] = objects.wanted[chosen]
        judged = _outside_ignored(boxes, objects) if present is None else present.float()
        judged[pictures, queries] = 1
        weights, found = judged[..., None] * objects.counted[:, None], boxes[pictures, queries]
        overlaps = generalised_iou(found, truth)
        if options.scores == "overlap":
            wanted[pictures, queries] *= overlaps.detach().relu()[:, None]
            each = F.binary_cross_entropy_with_logits(logits, wanted, reduction="none")
        else:
            on, off = focal(logits)
            each = torch.lerp(off, on, wanted)
        terms = {
            "cls": options.cls * (each * weights).sum(),
            "l1": options.l1 * (found - truth).abs().sum(),
            "giou": options.giou * (1 - overlaps).sum(),
        }
        return {name: term / max(len(chosen), 1) for name, term in terms.items()}


def _outside_ignored(boxes: Tensor, objects: Objects) -> Tensor:
    """(batch, queries): 0 for a box centred in an ignored region, otherwise 1."""
    centres, regions = boxes[objects.ignored_pictures, :, :2], objects.ignored[:, None]
    inside = ((centres >= regions[..., :2]) & (centres <= regions[..., 2:])).all(2)
    region, query = inside.nonzero().unbind(1)
    outside = boxes.new_ones(boxes.shape[:2])
    outside[objects.ignored_pictures[region], query] = 0
    return outside
