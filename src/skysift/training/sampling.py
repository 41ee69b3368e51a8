"""Drawing training pictures from a dataset. Each depends only on the seed and its number."""

from functools import lru_cache

import numpy as np

from skysift.datasets.dataset import Dataset
from skysift.training.canvas import Canvas
from skysift.training.colour import recolour
from skysift.training.pictures import Pictures
from skysift.training.recipe import Augment

# For each cell of a mosaic, the corner of its picture that touches the mosaic's centre.
_INNER_CORNERS = np.array([[1, 1], [0, 1], [1, 0], [0, 0]])


class Sampler:
    """Makes augmented pictures: whole ones as in the paper, or crops around objects."""

    def __init__(self, dataset: Dataset, augment: Augment, seed: int) -> None:
        self._samples, self._augment, self._seed = dataset.samples, augment, seed
        self._pictures = Pictures()
        samples = dataset.samples
        self._owners = np.repeat(np.arange(len(samples)), [(~s.crowd).sum() for s in samples])
        self._objects = np.concatenate([s.boxes[~s.crowd] for s in samples])
        classes = np.concatenate([s.classes[~s.crowd] for s in samples])
        self._odds = np.cumsum(np.bincount(classes)[classes] ** -float(augment.balance))

    def draw(self, number: int, progress: float) -> Canvas:
        """Picture `number` of the run, of which the share `progress` is done."""
        augment = self._augment
        random = np.random.default_rng([self._seed, 0, number])
        canvas = Canvas(augment.size, augment.visible)
        mosaic = random.random() < augment.mosaic and progress < augment.mosaic_until
        if augment.crops:
            centre = augment.size * random.uniform(0.35, 0.65, 2)
            for cell in self._cells(centre if mosaic else None):
                self._paste_crop(canvas, cell, random)
        else:
            self._paste_whole(canvas, number, mosaic, random)
        if random.random() < augment.flip:
            canvas.mirror()
        for _ in range(random.integers(1, 4) if random.random() < augment.turn else 0):
            canvas.turn()
        canvas.pixels = recolour(canvas.pixels, augment, random)
        return canvas

    def _cells(self, centre: np.ndarray | None) -> np.ndarray:
        """The whole canvas, or its four parts around `centre`."""
        size = self._augment.size
        if centre is None:
            return np.array([[0, 0, size, size]])
        x, y = centre.round().clip(0, size)
        return np.array([[0, 0, x, y], [x, 0, size, y], [0, y, x, size], [x, y, size, size]])

    def _paste_crop(self, canvas: Canvas, cell: np.ndarray, random: np.random.Generator) -> None:
        augment, extent = self._augment, cell[2:] - cell[:2]
        scale = float(np.exp(random.uniform(*np.log(augment.scale))))
        if random.random() < augment.close_ups:
            scale *= 3 ** random.random()
        if random.random() < augment.background:
            sample = self._samples[random.integers(len(self._samples))]
            point = random.random(2) * [sample.width, sample.height]
            play = np.zeros(2)
        else:
            index = np.searchsorted(self._odds, random.random() * self._odds[-1])
            sample, box = self._samples[self._owners[index]], self._objects[index]
            point, sides = (box[:2] + box[2:]) / 2, np.maximum(box[2:] - box[:2], 1)
            scale = min(scale, *(extent / sides))  # The chosen object is always seen whole.
            play = extent - sides * scale
        origin = cell[:2] + extent / 2 + random.uniform(-0.5, 0.5, 2) * play - point * scale
        # Slide the picture so that it covers the cell where it can.
        flush = cell[2:] - np.array([sample.width, sample.height]) * scale
        origin = origin.clip(np.minimum(flush, cell[:2]), np.maximum(flush, cell[:2]))
        canvas.paste(sample, self._pictures[sample], scale, origin, cell)

    def _paste_whole(
        self, canvas: Canvas, number: int, mosaic: bool, random: np.random.Generator
    ) -> None:
        augment, count = self._augment, len(self._samples)
        zoom = random.uniform(*augment.scale)
        centre = augment.size * (0.5 + random.uniform(-1, 1, 2) * augment.translate)
        chosen = [_shuffled(self._seed, number // count, count)[number % count]]
        corners = np.array([[0.5, 0.5]])
        if mosaic:
            centre += augment.size * zoom * random.uniform(-0.5, 0.5, 2)
            chosen = random.permutation([*chosen, *random.integers(count, size=3)]).tolist()
            corners = _INNER_CORNERS
        cells = self._cells(centre if mosaic else None)
        for index, corner, cell in zip(chosen, corners, cells, strict=True):
            sample = self._samples[index]
            size = np.array([sample.width, sample.height])
            scale = zoom * augment.size / size.max()
            origin = centre.round() - corner * size * scale
            canvas.paste(sample, self._pictures[sample], scale, origin, cell)


@lru_cache(maxsize=2)
def _shuffled(seed: int, epoch: int, count: int) -> np.ndarray:
    return np.random.default_rng([seed, 1, epoch]).permutation(count)
