"""The core of deformable attention, laid out for speed and for little memory."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F


class Sampling(nn.Module):
    """Takes the place of transformers' module, and is called as that is.

    That one stacks all levels' samples, sixteen for each query, before it weighs them. Here each
    level is summed at once, with the queries innermost so that the arithmetic vectorises.
    """

    def forward(
        self,
        value: Tensor,  # (batch, cells, heads, depth)
        _: Tensor,
        shapes: list[tuple[int, int]],
        __: Any,
        places: Tensor,  # (batch, queries, heads, levels, points, 2), as shares of the sides.
        weights: Tensor,  # (batch, queries, heads, levels, points)
        ___: int,
    ) -> Tensor:
        batch, depth = value.shape[0], value.shape[3]
        maps = value.permute(0, 2, 3, 1).flatten(0, 1).split([h * w for h, w in shapes], 2)
        grids = (2 * places - 1).permute(3, 0, 2, 4, 1, 5).flatten(1, 2)
        weights = weights.permute(3, 0, 2, 4, 1).flatten(1, 2)
        sums = []
        for level, shape in enumerate(shapes):
            cells = maps[level].reshape(-1, depth, *shape)
            samples = F.grid_sample(cells, grids[level], align_corners=False)
            sums.append(torch.sum(samples * weights[level][:, None], 2))
        return sum(sums[1:], sums[0]).reshape(batch, -1, places.shape[1]).transpose(1, 2)
