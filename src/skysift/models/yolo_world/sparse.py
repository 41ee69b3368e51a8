"""The box branch of a folded head, computed only at the few cells whose score passes."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from skysift.models.yolo_world.blocks import Conv


def sides_at(branch: Iterable[nn.Module], x: Tensor, chosen: Tensor) -> Tensor:
    """What `branch` gives for one picture's features `x`, where the map `chosen` is true.

    The first layer is also needed at those cells' neighbours, and is computed once for each.
    """
    first, second, last = branch
    assert isinstance(first, Conv) and isinstance(second, Conv) and isinstance(last, nn.Conv2d)
    near = F.max_pool2d(chosen[None, None].float(), 3, 1, 1)[0, 0] > 0
    cells, inside = _neighbourhoods(near)
    hidden = _convolve(first, x[0].flatten(1)[:, cells].permute(1, 2, 0) * inside)
    row_of_cell = near.flatten().int().cumsum(0) - 1
    cells, inside = _neighbourhoods(chosen)
    hidden = _convolve(second, hidden[row_of_cell[cells]] * inside)
    return F.linear(hidden, last.weight.flatten(1), last.bias)


def _neighbourhoods(chosen: Tensor) -> tuple[Tensor, Tensor]:
    """(n, 9): the cells around each chosen one. (n, 9, 1): 0 for those beyond the map's edge."""
    rows, columns = chosen.shape
    places, steps = chosen.nonzero(), torch.arange(-1, 2, device=chosen.device)
    y, x = places[:, :1, None] + steps[:, None], places[:, 1:, None] + steps
    inside = (y >= 0) & (y < rows) & (x >= 0) & (x < columns)
    own = places[:, :1, None] * columns + places[:, 1:, None]
    return torch.where(inside, y * columns + x, own).flatten(1), inside.reshape(-1, 9, 1).float()


def _convolve(layer: Conv, patches: Tensor) -> Tensor:
    weight = layer.conv.weight.permute(0, 2, 3, 1).flatten(1)
    return layer.finish(F.linear(patches.flatten(1), weight, layer.conv.bias))
