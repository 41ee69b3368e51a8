"""Deciding which views of a picture a model gets, and cutting them out."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np

from skysift.errors import UsageError
from skysift.models.card import Sight
from skysift.pipeline.settings import Settings

_GRID = 32  # A convolutional network takes multiples of its coarsest stride.
_COARSER = 4  # The step from one level to the next.
_SMALLEST_IN_COARSE = 32  # Pixels. Anything smaller was seen better one level down.
_TILES_ACROSS = 4  # Enlarging stops where a picture would need more fixed tiles than this.


@dataclass(frozen=True, eq=False)
class Level:
    """The picture at one scale, cut into windows of equal size. Lengths are in its own pixels."""

    scale: float
    size: tuple[int, int]
    """The width and height of the whole picture at this scale."""
    windows: np.ndarray
    """(n, 4) x1, y1, x2, y2."""
    shape: tuple[int, int]
    """The width and height that each window is padded to."""
    overlap: int
    smallest: int
    """Boxes with no side this long are left to a finer level."""
    spare: tuple[int, int] = (0, 0)
    """What neighbouring windows share beyond `overlap`, across and down."""


def plan(width: int, height: int, sight: Sight, settings: Settings) -> list[Level]:
    """The levels to search, finest first: tiles for small objects, coarse views for large ones."""
    if sight.fixed and settings.size not in (None, sight.tile):
        raise UsageError(f"this model takes a size of {sight.tile} only; choose a tile instead")
    long_side = max(width, height)
    scale, tile = _finest(long_side, sight, settings)
    levels = [_level(width, height, scale, tile, sight, 0)]
    # Even in one piece, a large picture can hold objects beyond the network's field of view.
    too_large = settings.tile == "auto" and long_side * scale > 2 * max(sight.size, sight.smallest)
    while len(levels[-1].windows) > 1 or (too_large and len(levels) == 1):
        scale = max(scale / _COARSER, min(tile, sight.size) / long_side)
        levels.append(_level(width, height, scale, tile, sight, _SMALLEST_IN_COARSE))
    return levels


def cut(pixels: np.ndarray, level: Level, fill: int) -> Iterator[np.ndarray]:
    """The pixels of each window, padded on the right and below."""
    shrinking = level.scale < 1
    for left, top, right, bottom in level.windows.tolist():
        size = (right - left, bottom - top)
        if level.scale > 1 and len(level.windows) > 1:
            # Enlarged window by window, so that memory does not grow with the zoom.
            x, y = level.size[0] / pixels.shape[1], level.size[1] / pixels.shape[0]
            back = np.array([[1 / x, 0, (left + 0.5) / x - 0.5], [0, 1 / y, (top + 0.5) / y - 0.5]])
            flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
            tile = cv2.warpAffine(pixels, back, size, flags=flags, borderMode=cv2.BORDER_REPLICATE)
        else:
            if pixels.shape[1::-1] != level.size:
                method = cv2.INTER_AREA if shrinking else cv2.INTER_LINEAR
                pixels = cv2.resize(pixels, level.size, interpolation=method)
            tile = pixels[top:bottom, left:right]
        columns, rows = level.shape[0] - size[0], level.shape[1] - size[1]
        yield cv2.copyMakeBorder(tile, 0, rows, 0, columns, cv2.BORDER_CONSTANT, value=(fill,) * 3)


def _finest(long_side: int, sight: Sight, settings: Settings) -> tuple[float, int]:
    """The scale of the finest level, and the largest tile in that level's pixels."""
    size = sight.tile if sight.fixed else settings.size
    if settings.tile == "off":
        size = size or sight.size
        return size / long_side, size
    if settings.tile != "auto":
        size = size or settings.tile
        return size / min(settings.tile, long_side if sight.fixed else math.inf), size
    if not sight.fixed:
        return max(1, (size or sight.smallest) / long_side), size or sight.tile
    if long_side <= sight.tile:
        return sight.tile / long_side, sight.tile
    return min(max(_TILES_ACROSS * sight.tile / long_side, 1), sight.zoom), sight.tile


def _level(width: int, height: int, scale: float, tile: int, sight: Sight, smallest: int) -> Level:
    size = max(round(width * scale), 1), max(round(height * scale), 1)
    overlap = min(sight.overlap, tile // 4)
    (lefts, across), (tops, down) = (spans(side, tile, overlap, sight.fixed) for side in size)
    windows = np.array([(x, y, x + across, y + down) for y in tops for x in lefts])
    shape = (tile, tile) if sight.fixed else (_round_up(across), _round_up(down))
    steps = (int(np.diff(starts).max(initial=0)) for starts in (lefts, tops))
    spare = across - next(steps) - overlap, down - next(steps) - overlap
    return Level(scale, size, windows, shape, overlap, smallest, spare)


def spans(length: int, tile: int, overlap: int, fixed: bool) -> tuple[list[int], int]:
    """The starts and the common length of the fewest windows that cover `length`."""
    if length <= tile:
        return [0], length
    count = math.ceil((length - overlap) / (tile - overlap))
    side = tile if fixed else min(_round_up((length + (count - 1) * overlap) / count), tile)
    return np.linspace(0, length - side, count).round().astype(int).tolist(), side


def _round_up(length: float) -> int:
    return math.ceil(length / _GRID) * _GRID
