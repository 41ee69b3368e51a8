"""A map too large for memory as overlapping blocks, and their boxes put together again."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from skysift.detections import Detections
from skysift.errors import InputError
from skysift.pipeline.seams import Sightings, classify, mend
from skysift.pipeline.suppression import near_pairs, suppress
from skysift.pipeline.tiling import Level, spans

# Metres a pixel. In this range a car is 45 to 110 pixels long, as the models know it.
FINEST, COARSEST = 0.04, 0.10
_USEFUL_ZOOM = 2  # Enlarging further costs time and shows nothing new.
_MOST_ZOOM = 32  # In or out.
# In the pixels that the model sees. A block is one tile of a convolutional model.
_SIDE, _LEAST_SIDE, _OVERLAP = 2048, 512, 128


def working_scale(
    resolution: tuple[float, float] | None, wanted: float | None, needed: float | None = None
) -> np.ndarray:
    """The zoom, across and down, that gives square pixels of a size that suits the models.

    `needed` is the metres a pixel that a model asks for, if one does.
    """
    if resolution is None:
        return np.ones(2)
    finest = min(resolution)
    suited = max(min(max(finest, min(needed or FINEST, FINEST)), COARSEST), finest / _USEFUL_ZOOM)
    scale = np.array(resolution) / (wanted or min(suited, finest * _MOST_ZOOM))
    if not 1 / _MOST_ZOOM <= scale.min() <= scale.max() <= _MOST_ZOOM:
        raise InputError(
            f"its pixels of {resolution[0]:.3g} x {resolution[1]:.3g} m would have to be resized "
            f"more than {_MOST_ZOOM} times: choose a resolution nearer to theirs"
        )
    # Resampling blurs, so a map that is nearly right is left as it is.
    return np.ones(2) if np.abs(scale - 1).max() < 0.05 else scale


@dataclass(frozen=True)
class Grid:
    """Blocks of one size, numbered row by row. Lengths are in the map's pixels."""

    size: tuple[int, int]
    lefts: list[int]
    tops: list[int]
    block: tuple[int, int]
    shown: tuple[int, int]
    """The width and height that a block is resized to for the model."""
    overlap: int

    @classmethod
    def plan(cls, size: tuple[int, int], scale: np.ndarray, tallest: int) -> Self:
        """`tallest` is the height of block, in the map's pixels, that is cheap to read."""
        sides = np.array([_SIDE, np.clip(tallest * scale[1], _LEAST_SIDE, _SIDE)]) / scale
        overlaps = [math.ceil(_OVERLAP / zoom) for zoom in scale]
        (lefts, across), (tops, down) = (
            spans(length, max(int(side), 2 * overlap), overlap, fixed=False)
            for length, side, overlap in zip(size, sides, overlaps, strict=True)
        )
        shown = max(round(across * scale[0]), 1), max(round(down * scale[1]), 1)
        return cls(size, lefts, tops, (across, down), shown, min(overlaps))

    def __len__(self) -> int:
        return len(self.lefts) * len(self.tops)

    def window(self, index: int) -> tuple[int, int, int, int]:
        row, column = divmod(index, len(self.lefts))
        left, top = self.lefts[column], self.tops[row]
        return left, top, left + self.block[0], top + self.block[1]

    def last_to_see(self, boxes: np.ndarray) -> np.ndarray:
        """The index of the last block that each box reaches into."""
        column = np.searchsorted(self.lefts, boxes[:, 2], side="right") - 1
        row = np.searchsorted(self.tops, boxes[:, 3], side="right") - 1
        return row * len(self.lefts) + column


class Stitcher:
    """Takes each block's boxes in order, and holds back only those that a later block can see."""

    def __init__(self, grid: Grid, nms_iou: float, rivals: np.ndarray) -> None:
        self._grid, self._nms_iou, self._rivals = grid, nms_iou, rivals
        self._level = Level(1, grid.size, np.empty((0, 4)), grid.block, grid.overlap, 0)
        self._held: list[Sightings] = []

    def add(self, index: int, found: Detections) -> Detections:
        """The objects that are settled once this block is known, each once and whole."""
        window = np.array(self._grid.window(index))
        at_seam, redundant = classify(found.boxes, window, self._level)
        windows = np.broadcast_to(window, found.boxes.shape)
        new = Sightings(found.boxes, found.scores, found.classes, windows, at_seam)
        seen = Sightings.join([*self._held, new.take(~redundant)])

        # What touches a box that must wait may be the same object, and so waits too.
        waiting = _spread(seen, self._grid.last_to_see(seen.boxes) > index)
        self._held = [seen.take(waiting)]
        done = mend(seen.take(~waiting))
        done = done.take(
            suppress(done.boxes, done.scores, done.classes, self._nms_iou, self._rivals)
        )
        return Detections(done.boxes, done.scores, done.classes, found.names)


def _spread(seen: Sightings, marked: np.ndarray) -> np.ndarray:
    """`marked`, and every box that is linked to one by overlaps between different blocks."""
    nearby = near_pairs(seen.boxes, np.zeros_like(seen.classes), 0)
    pairs = np.hstack([np.empty((2, 0), int), *map(np.stack, nearby)])
    first, second = pairs[:, (seen.windows[pairs[0]] != seen.windows[pairs[1]]).any(1)]
    while (across := marked[first] != marked[second]).any():
        marked[first[across]] = marked[second[across]] = True
    return marked
