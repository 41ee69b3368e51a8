"""A training picture, assembled from parts of labelled pictures."""

import cv2
import numpy as np

from skysift import boxes as box_math
from skysift.datasets.dataset import Sample

_GREY = 114
_SHORTEST_SIDE = 2
_LONGEST_ASPECT = 100


class Canvas:
    """Pixels, the objects on them, and the regions that the loss leaves out."""

    def __init__(self, size: int, visible: float) -> None:
        self.pixels = np.full((size, size, 3), _GREY, np.uint8)
        self.boxes = np.empty((0, 4))
        self.classes = np.empty(0, np.int64)
        self.ignored = np.empty((0, 4))
        self._visible = visible

    def paste(
        self, sample: Sample, pixels: np.ndarray, scale: float, origin: np.ndarray, cell: np.ndarray
    ) -> None:
        """Lay a picture down at `scale` with its top left corner at `origin`, cut to `cell`."""
        size = np.array([sample.width, sample.height] * 2)
        origin = np.tile(origin, 2)
        target = box_math.common(cell, origin + size * [0, 0, scale, scale]).round().astype(int)
        source = ((target - origin) / scale).round().astype(int).clip(0, size)
        if not box_math.area(target) or not box_math.area(source):
            return
        part = pixels[source[1] : source[3], source[0] : source[2]]
        extent = target[2:] - target[:2]
        method = cv2.INTER_AREA if scale < 0.5 else cv2.INTER_LINEAR
        resized = cv2.resize(part, extent.tolist(), interpolation=method)
        self.pixels[target[1] : target[3], target[0] : target[2]] = resized

        # Rounding to whole pixels changed the scale a little; the labels follow the pixels.
        exact = np.tile(extent / (source[2:] - source[:2]), 2)
        whole = np.concatenate([sample.boxes, sample.ignored])
        whole = (whole - np.tile(source[:2], 2)) * exact + np.tile(target[:2], 2)
        cut = box_math.common(whole, target)
        sides = np.sort(cut[:, 2:] - cut[:, :2])
        wanted = (
            np.concatenate([~sample.crowd, np.zeros(len(sample.ignored), bool)])
            & (sides[:, 0] >= _SHORTEST_SIDE)
            & (sides[:, 1] <= _LONGEST_ASPECT * sides[:, 0])
            & (box_math.area(cut) >= self._visible * box_math.area(whole))
        )
        self.boxes = np.concatenate([self.boxes, cut[wanted]])
        self.classes = np.concatenate([self.classes, sample.classes[wanted[: len(sample.boxes)]]])
        self.ignored = np.concatenate([self.ignored, cut[~wanted & (sides[:, 0] > 0)]])

    def mirror(self) -> None:
        """Swap left and right."""
        size = len(self.pixels)
        self.pixels = cv2.flip(self.pixels, 1)
        self._move([2, 1, 0, 3], [-1, 1, -1, 1], [size, 0, size, 0])

    def turn(self) -> None:
        """A quarter turn clockwise."""
        size = len(self.pixels)
        self.pixels = cv2.rotate(self.pixels, cv2.ROTATE_90_CLOCKWISE)
        self._move([3, 0, 1, 2], [-1, 1, -1, 1], [size, 0, size, 0])

    def _move(self, columns: list[int], signs: list[int], shift: list[int]) -> None:
        self.boxes = self.boxes[:, columns] * signs + shift
        self.ignored = self.ignored[:, columns] * signs + shift
