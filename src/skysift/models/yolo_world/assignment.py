"""Task-aligned assignment: which cells answer for which object, and how confidently."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from skysift.models.family import Targets
from skysift.models.yolo_world.head import Prediction, decode

_CELLS_PER_OBJECT = 10
_EPSILON = 1e-7
# For tiny objects. A side above the finest stride always holds a cell centre, and a margin
# around both boxes keeps a one-pixel error from costing most of their overlap.
_TINY_REACH = 12.0
_TINY_MARGIN = 2.0


class Assignment(NamedTuple):
    """One entry for each cell that has an object."""

    objects: Tensor
    cells: Tensor
    scores: Tensor  # The score that the cell should give its object's class.


def complete_iou(first: Tensor, second: Tensor) -> Tensor:
    """CIoU (Zheng et al. 2020) of (n, 4) boxes, pair by pair."""
    (low1, high1), (low2, high2) = first.split(2, 1), second.split(2, 1)
    size1, size2 = high1 - low1, high2 - low2
    shared = (torch.minimum(high1, high2) - torch.maximum(low1, low2)).clamp(min=0)
    overlap, area1, area2 = (size[:, 0] * size[:, 1] for size in (shared, size1, size2))
    iou = overlap / (area1 + area2 - overlap + _EPSILON)
    diagonal = (torch.maximum(high1, high2) - torch.minimum(low1, low2)).square().sum(1)
    offset = ((low1 + high1 - low2 - high2) / 2).square().sum(1)
    slope1, slope2 = (torch.atan(size[:, 0] / (size[:, 1] + _EPSILON)) for size in (size1, size2))
    shape = (2 / math.pi * (slope1 - slope2)).square()
    trade_off = (shape / (1 - iou + shape + _EPSILON)).detach()
    return iou - offset / (diagonal + _EPSILON) - trade_off * shape


def holds(boxes: Tensor, points: Tensor) -> Tensor:
    """(boxes, points): whether the point lies strictly inside the box."""
    x, y = points.T.contiguous()
    left, top, right, bottom = boxes[:, :, None].unbind(1)
    return (x > left) & (x < right) & (y > top) & (y < bottom)


@torch.no_grad()
def assign(prediction: Prediction, targets: Targets, tiny: bool) -> Assignment:
    """Give each object the cells inside it whose score and box already fit it best.

    Only the pairs of an object and a cell within it are ever computed.
    """
    boxes, cell_count = targets.boxes, len(prediction.centres)
    reach = boxes
    if tiny:
        missing = (_TINY_REACH - (boxes[:, 2:] - boxes[:, :2])).clamp(min=0) / 2
        reach = boxes + torch.cat([-missing, missing], 1)
    objects, cells = holds(reach, prediction.centres).nonzero().unbind(1)
    pictures = targets.pictures[objects]
    guesses = decode(
        prediction.sides[pictures, cells], prediction.centres[cells], prediction.strides[cells]
    )
    margin = boxes.new_tensor([-1, -1, 1, 1]) * (_TINY_MARGIN if tiny else 0)
    overlap = complete_iou(boxes[objects] + margin, guesses + margin).clamp(min=0)
    score = prediction.logits[pictures, cells, targets.classes[objects]].sigmoid()
    fit = score.sqrt() * overlap**6

    chosen = _rank_within(objects, fit) < _CELLS_PER_OBJECT
    # A cell that several objects chose goes to the one that its box overlaps most.
    places = pictures * cell_count + cells
    claims = torch.bincount(places[chosen], minlength=len(prediction.logits) * cell_count)
    kept = torch.where(claims[places] > 1, _rank_within(places, overlap) == 0, chosen)
    objects, cells, fit, overlap = objects[kept], cells[kept], fit[kept], overlap[kept]

    best_fit, best_overlap = (
        values.new_zeros(len(boxes)).scatter_reduce(0, objects, values, "amax")[objects]
        for values in (fit, overlap)
    )
    return Assignment(objects, cells, fit * best_overlap / (best_fit + 1e-9))


def _rank_within(groups: Tensor, values: Tensor) -> Tensor:
    """The place of each value among those of its group, 0 for the largest."""
    order = values.argsort(descending=True, stable=True)
    ordered, regroup = groups[order].sort(stable=True)
    places = torch.arange(len(groups), device=groups.device) - torch.searchsorted(ordered, ordered)
    return torch.empty_like(places).scatter_(0, order[regroup], places)
