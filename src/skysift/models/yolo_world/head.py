"""The detection head of one pyramid level."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from skysift.models.yolo_world.blocks import Conv, batch_norm

BINS = 16  # Each side's distance is a distribution over this many strides.


class Prediction(NamedTuple):
    """The heads' output for every cell of the pyramid."""

    sides: Tensor  # (batch, cells, 4, BINS): logits of the left, top, right and bottom distance.
    logits: Tensor  # (batch, cells, prompts)
    centres: Tensor  # (cells, 2) in pixels.
    strides: Tensor  # (cells, 1)


def decode(sides: Tensor, centres: Tensor, strides: Tensor) -> Tensor:
    """Boxes in pixels: each side lies at its expected distance from the cell's centre."""
    bins = torch.arange(BINS, device=sides.device, dtype=torch.float32)
    distances = (sides.float().softmax(-1) * bins).sum(-1) * strides
    return torch.cat([centres - distances[..., :2], centres + distances[..., 2:]], -1)


class Head(nn.Module):
    """Per cell: four distance distributions, and a logit for each prompt."""

    def __init__(self, inputs: int, box_width: int, class_width: int, text_width: int) -> None:
        super().__init__()
        self.box = nn.Sequential(
            Conv(inputs, box_width, 3),
            Conv(box_width, box_width, 3),
            nn.Conv2d(box_width, 4 * BINS, 1),
        )
        self.region = nn.Sequential(Conv(inputs, class_width, 3), Conv(class_width, class_width, 3))
        self.embed = nn.Conv2d(class_width, text_width, 1)
        self.norm = batch_norm(text_width)
        self.logit_scale = nn.Parameter(torch.tensor(-0.5))
        self.bias = nn.Parameter(torch.tensor(-6.0))  # A prior of one cell in 400.
        # Start with boxes a few cells wide. Flat bins mean 15 cells, far from any small object.
        with torch.no_grad():
            self.box.get_parameter("2.bias").copy_(-0.5 * torch.arange(BINS).repeat(4))

    def forward(
        self, x: Tensor, text: Tensor, *, boxes: bool = True
    ) -> tuple[Tensor | None, Tensor]:
        """Bin logits (batch, cells, 4 * BINS) and prompt logits (batch, cells, prompts)."""
        sides = _by_cell(self.box(x)) if boxes else None
        return sides, self.score(_by_cell(self.region(x)), text)

    def score(self, regions: Tensor, text: Tensor) -> Tensor:
        """Compare regions with prompts without ever forming the wide embedding of a cell.

        The embedding, its batch norm and the product with the text are all linear, so they fold
        into one small matrix per vocabulary.
        """
        with torch.autocast(regions.device.type, enabled=False):
            weight = self.embed.weight.movedim(1, -1).flatten(1)  # As it lies in memory.
            if self.norm.training:
                regions = regions.float()
            mean, variance = self._statistics(regions, weight)
            gain = self.norm.weight * torch.rsqrt(variance + self.norm.eps)
            shift = self.norm.bias + gain * (self.embed.get_parameter("bias") - mean)
            text = text * self.logit_scale.exp()
            matrix = text @ (gain[:, None] * weight)
            offset = text @ shift + self.bias
            return regions.to(matrix.dtype) @ matrix.transpose(1, 2) + offset[:, None]

    def _statistics(self, regions: Tensor, weight: Tensor) -> tuple[Tensor, Tensor]:
        """The embedding's mean and variance; in training, from the regions' covariance."""
        norm = self.norm
        assert norm.running_mean is not None and norm.running_var is not None
        if not norm.training:
            return norm.running_mean, norm.running_var
        cells = regions.flatten(0, 1)
        count, centre = len(cells), cells.mean(0)
        cells = cells - centre
        mean = weight @ centre + self.embed.get_parameter("bias")
        variance = (weight @ (cells.T @ cells / count) * weight).sum(1)
        with torch.no_grad():
            assert norm.momentum is not None
            norm.running_mean.lerp_(mean, norm.momentum)
            norm.running_var.lerp_(variance * count / max(count - 1, 1), norm.momentum)
        return mean, variance


def _by_cell(x: Tensor) -> Tensor:
    if torch.jit.is_tracing():  # An engine folds this form into the product that follows.
        return x.flatten(2).transpose(1, 2)
    return x.permute(0, 2, 3, 1).flatten(1, 2)
