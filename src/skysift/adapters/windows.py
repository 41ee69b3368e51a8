"""Cutting a feature map into windows no larger than what an adapter was trained on.

Sizes are used only in arithmetic, never in a condition, so one traced graph takes every size.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F


class _Axis(NamedTuple):
    covered: Tensor  # (windows, side + 2 * margin): the cells of each window, in the padded map.
    origin: Tensor  # (length,): where each cell is when the windows are laid end to end.


def _axis(length: int, window: int, margin: int, device: torch.device) -> _Axis:
    count = (length + window - 1) // window
    side = (length + count - 1) // count
    starts = torch.arange(count, device=device) * side
    # The last window is moved back to end with the map, so none of them pools over padding.
    back = (starts + side - length).clamp(min=0)
    covered = (starts - back)[:, None] + torch.arange(side + 2 * margin, device=device)
    cells = torch.arange(length, device=device)
    return _Axis(covered, cells + back[cells // side])


class Windows:
    """The fewest windows of equal size that cover maps shaped as `like`."""

    def __init__(self, like: Tensor, window: int, margin: int) -> None:
        self._margin, self._axes = margin, []
        if torch.jit.is_tracing() or max(like.shape[1:3]) > window:
            self._axes = [_axis(length, window, margin, like.device) for length in like.shape[1:3]]

    def cut(self, x: Tensor) -> Tensor:
        """(batch * windows, rows, columns, channels), each with a margin of its neighbours."""
        x = F.pad(x, (0, 0, *[self._margin] * 4))
        if not self._axes:
            return x
        rows, columns = (axis.covered for axis in self._axes)
        x = x.index_select(1, rows.flatten()).index_select(2, columns.flatten())
        x = x.reshape(-1, *rows.shape, *columns.shape, x.shape[3])
        return x.transpose(2, 3).reshape(-1, rows.shape[1], columns.shape[1], x.shape[5])

    def inner(self, windows: Tensor) -> Tensor:
        """(batch * windows, cells, channels), without the margin."""
        inside = slice(self._margin, -self._margin)
        return windows[:, inside, inside].flatten(1, 2)

    def join(self, windows: Tensor) -> Tensor:
        """The whole map, from windows that have lost their margin."""
        if not self._axes:
            return windows
        rows, columns = self._axes
        down, across = rows.covered.shape[0], columns.covered.shape[0]
        _, height, width, channels = windows.shape
        x = windows.reshape(-1, down, across, height, width, channels).transpose(2, 3)
        x = x.reshape(-1, down * height, across * width, channels)
        return x.index_select(1, rows.origin).index_select(2, columns.origin)
