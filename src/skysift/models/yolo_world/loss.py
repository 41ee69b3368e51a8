"""The objective of YOLO-World and AeroPinWorld (the paper's equations 4 to 11)."""

from typing import Literal

import torch
from pydantic import BaseModel, NonNegativeFloat
from torch import Tensor
from torch.nn import functional as F

from skysift.models.family import Targets
from skysift.models.yolo_world.assignment import assign, complete_iou, holds
from skysift.models.yolo_world.head import BINS, Prediction, decode


class LossOptions(BaseModel, extra="forbid"):
    """A recipe's `[loss]` table. The defaults are the paper's."""

    assignment: Literal["classic", "tiny"] = "classic"
    box: NonNegativeFloat = 7.5
    cls: NonNegativeFloat = 0.5
    dfl: NonNegativeFloat = 1.5


def detection_loss(
    prediction: Prediction, targets: Targets, options: LossOptions
) -> dict[str, Tensor]:
    """CIoU, binary cross-entropy and distribution focal loss, each with its gain."""
    objects, cells, scores = assign(prediction, targets, options.assignment == "tiny")
    pictures, boxes = targets.pictures[objects], targets.boxes[objects]
    total = scores.sum().clamp(min=1)

    wanted = torch.zeros_like(prediction.logits)
    wanted[pictures, cells, targets.classes[objects]] = scores
    counted = _labelled_cells(prediction, targets)
    counted[pictures, cells] = 1
    cls = F.binary_cross_entropy_with_logits(
        prediction.logits, wanted, counted[..., None], reduction="sum"
    )

    sides = prediction.sides[pictures, cells].float()
    centres, strides = prediction.centres[cells], prediction.strides[cells]
    box = (1 - complete_iou(decode(sides, centres, strides), boxes)) @ scores

    distances = torch.cat([centres - boxes[:, :2], boxes[:, 2:] - centres], 1) / strides
    distances = distances.clamp(0, BINS - 1.01)
    # Each of the two bins around the true distance is weighted by its nearness.
    nearness = (1 - (torch.arange(BINS, device=sides.device) - distances[..., None]).abs()).relu()
    dfl = -(nearness * sides.log_softmax(2)).sum(2).mean(1) @ scores

    terms = {"box": box * options.box, "cls": cls * options.cls, "dfl": dfl * options.dfl}
    return {name: term / total for name, term in terms.items()}


def _labelled_cells(prediction: Prediction, targets: Targets) -> Tensor:
    """(batch, cells): 0 inside an ignored region, otherwise 1."""
    counted = prediction.logits.new_ones(prediction.logits.shape[:2])
    regions, cells = holds(targets.ignored, prediction.centres).nonzero().unbind(1)
    counted[targets.ignored_pictures[regions], cells] = 0
    return counted
