"""A whole dataset's boxes as flat arrays, which is how every protocol works on them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Self

import numpy as np

from skysift.datasets import visdrone
from skysift.datasets.build import extents
from skysift.datasets.dataset import Dataset
from skysift.datasets.prompts import class_for
from skysift.detections import Detections
from skysift.errors import UsageError

UNSCORED = -1


@dataclass(frozen=True, eq=False)
class Rows:
    """Boxes, each with its picture and class. Indexing by a mask or index array selects rows."""

    images: np.ndarray
    classes: np.ndarray
    boxes: np.ndarray
    areas: np.ndarray

    def __len__(self) -> int:
        return len(self.images)

    def __getitem__(self, rows: np.ndarray | slice) -> Self:
        if isinstance(rows, np.ndarray) and rows.dtype == bool and rows.all():
            return self
        return type(self)(*(column[rows] for column in vars(self).values()))

    def starts(self, images: int) -> np.ndarray:
        """For rows in order of picture: picture `i` has `starts[i]` to `starts[i + 1]`."""
        return np.searchsorted(self.images, np.arange(images + 1))


@dataclass(frozen=True, eq=False)
class Truths(Rows):
    crowd: np.ndarray


@dataclass(frozen=True, eq=False)
class Found(Rows):
    scores: np.ndarray


def class_index(dataset: Dataset, label: str) -> int:
    """The class that a predicted label means, or `UNSCORED` for VisDrone's categories 0 and 11."""
    unscored = (visdrone.CATEGORIES[0], visdrone.CATEGORIES[-1])
    if dataset.format == "visdrone" and label in unscored:
        return UNSCORED
    prompts = {name: dataset.prompts.get(name, name) for name in dataset.classes}
    return dataset.classes.index(class_for(label, prompts))


def in_order(
    dataset: Dataset, predictions: Sequence[Detections]
) -> tuple[Dataset, list[Detections]]:
    """Both sorted by picture, so that tied scores rank alike however the pictures were listed."""
    if len(predictions) != len(dataset.samples) or not predictions:
        raise UsageError(
            f"there are {len(dataset.samples)} images but predictions for {len(predictions)}"
        )
    pairs = sorted(zip(dataset.samples, predictions, strict=True), key=lambda pair: pair[0].rank())
    return replace(dataset, samples=[pair[0] for pair in pairs]), [pair[1] for pair in pairs]


def truths_of(dataset: Dataset) -> Truths:
    truths = [sample.truth for sample in dataset.samples]
    boxes, classes, crowd, areas = (np.concatenate(column) for column in zip(*truths, strict=True))
    images = np.repeat(np.arange(len(truths)), [len(truth.boxes) for truth in truths])
    return Truths(images, classes.astype(np.intp), boxes.astype(float), areas, crowd.astype(bool))


def found_of(dataset: Dataset, predictions: Sequence[Detections]) -> Found:
    @cache
    def table(names: tuple[str, ...]) -> np.ndarray:
        return np.full(len(names), -2, dtype=np.intp)

    def classes_of(found: Detections) -> np.ndarray:
        # A label is looked up once it has a box, so asking for more than is labelled is no error.
        known = table(tuple(found.names))
        own = found.classes.astype(np.intp, copy=False)
        for index in set(own[known[own] == -2].tolist()):
            known[index] = class_index(dataset, found.names[index])
        return known[own]

    images = np.repeat(np.arange(len(predictions)), [len(found) for found in predictions])
    boxes = np.concatenate([found.boxes for found in predictions], dtype=float)
    scores = np.concatenate([found.scores for found in predictions], dtype=float)
    if not (np.isfinite(boxes).all() and np.isfinite(scores).all()):
        image = images[(np.isfinite(boxes).all(axis=1) & np.isfinite(scores)).argmin()]
        raise UsageError(f"a prediction for {dataset.samples[image].path} is not a finite number")
    areas = np.concatenate([extents(found.boxes)[:, 2:].prod(axis=1) for found in predictions])
    classes = np.concatenate([classes_of(found) for found in predictions])
    return Found(images, classes, boxes, areas, scores)


def positions(groups: np.ndarray) -> np.ndarray:
    """Each row's place within its run of equal values, from 0."""
    rows = np.arange(len(groups))
    return rows - np.maximum.accumulate(np.where(np.diff(groups, prepend=-1) != 0, rows, 0))
