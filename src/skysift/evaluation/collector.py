"""Attaching predictions to a dataset's pictures and classes, or saying why they do not fit."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import PurePosixPath

import numpy as np

from skysift.datasets.dataset import Dataset
from skysift.datasets.folders import fold, parts_of
from skysift.detections import Detections
from skysift.errors import UsageError
from skysift.evaluation.tables import class_index


class UnknownImage(UsageError):
    """A prediction is for a picture that is not in the dataset's split."""


@dataclass(frozen=True, eq=False)
class Predictions:
    found: list[Detections]
    """One for each sample of the dataset, in order."""
    unmentioned: list[str]
    """Pictures that the file says nothing about. They are scored as having no detections."""
    failed: list[str]
    """Pictures that could not be searched, with the cause. Scored likewise."""


class Collector:
    """Gathers a file's predictions. `place` is always where in that file they stand."""

    def __init__(self, dataset: Dataset) -> None:
        self.dataset = dataset
        self._names = {name: index for index, name in enumerate(dataset.classes)}
        self._parts: dict[int, list[Detections]] = defaultdict(list)
        self._places: dict[int, str] = {}
        self._failed: dict[int, str] = {}
        self._labels: dict[str, int] = {}
        self._endings: dict[tuple[int, bool], dict[tuple[str, ...], list[int]]] = {}

    def image(self, written: str, place: str, *, by_stem: bool = False) -> int:
        """The picture with this file name; folders tell apart those that share one."""
        parts = [fold(part) for part in parts_of(written)]
        # Every UAVDT sequence has an img000001.jpg, even those that are not in this split.
        start = 2 if len(parts) > 1 and re.fullmatch(r"m\d{4}", parts[-2]) else 1
        start = start if self.dataset.format == "uavdt" else 1
        rivals: list[int] = []
        for depth in range(start, len(parts) + 1):
            fitting = self._by_ending(depth, by_stem).get(tuple(parts[-depth:]), [])
            if len(fitting) == 1:
                return fitting[0]
            if not fitting:
                break
            rivals = fitting
        if rivals:
            first, second = (self.dataset.samples[index].path for index in rivals[:2])
            raise UsageError(f"{place}: {written} could be {first} or {second}; give its folder")
        raise self.unknown(written, place)

    def unknown(self, written: str, place: str) -> UnknownImage:
        example = self.dataset.samples[0].path.name
        return UnknownImage(
            f"{place}: {written} is not among the {len(self.dataset.samples):,} labelled images "
            f"of {self.dataset.title}, such as {example}"
        )

    def label(self, label: str, place: str) -> int:
        """The index that stands for a label in `add`."""
        if label not in self._labels:
            try:
                index = class_index(self.dataset, label)
            except UsageError as error:
                raise UsageError(f"{place}: {error}") from error
            name = self.dataset.classes[index] if index >= 0 else label
            self._labels[label] = self._names.setdefault(name, len(self._names))
        return self._labels[label]

    def labels(self, labels: Iterable[str], place: str) -> np.ndarray:
        known = self._labels
        indices = [known[name] if name in known else self.label(name, place) for name in labels]
        return np.array(indices, dtype=np.intp)

    def add(
        self,
        image: int,
        boxes: np.ndarray,
        scores: np.ndarray,
        labels: np.ndarray,
        place: str,
        *,
        more: bool = False,
    ) -> None:
        """Record a picture's detections. A second set is an error unless `more` is expected."""
        if image in self._places and not more:
            path = self.dataset.samples[image].path
            raise UsageError(
                f"{place}: {path.name} already has predictions at {self._places[image]}"
            )
        self._places[image] = place
        self._parts[image].append(Detections(boxes, scores, labels, ()))

    def check_size(self, image: int, size: tuple[int | None, int | None], place: str) -> None:
        sample = self.dataset.samples[image]
        if all(size) and sample.has_photo and size != (sample.width, sample.height):
            raise UsageError(
                f"{place}: the predictions are for a picture of {size[0]}x{size[1]}, "
                f"but {sample.path} is {sample.width}x{sample.height}"
            )

    def fail(self, image: int, cause: str) -> None:
        self._failed[image] = f"{self.dataset.samples[image].path}: {cause}"

    def finish(self) -> Predictions:
        names, samples = tuple(self._names), self.dataset.samples
        nothing = Detections.from_records([], names)

        def join(parts: list[Detections]) -> Detections:
            columns = zip(*((p.boxes, p.scores, p.classes) for p in [nothing, *parts]), strict=True)
            boxes, scores, classes = map(np.concatenate, columns)
            return Detections(boxes, scores, classes, names)

        silent = [index for index in range(len(samples)) if index not in self._places]
        return Predictions(
            [join(self._parts.pop(index, [])) for index in range(len(samples))],
            [str(samples[index].path) for index in silent if index not in self._failed],
            [
                cause + (" (the part that was searched counts)" if index in self._places else "")
                for index, cause in sorted(self._failed.items())
            ],
        )

    def _by_ending(self, depth: int, by_stem: bool) -> dict[tuple[str, ...], list[int]]:
        if (depth, by_stem) not in self._endings:
            table = self._endings[depth, by_stem] = defaultdict(list)
            for index, sample in enumerate(self.dataset.samples):
                path = PurePosixPath(fold(sample.path.absolute().as_posix()))
                table[(*path.parts[:-1], path.stem if by_stem else path.name)[-depth:]].append(
                    index
                )
        return self._endings[depth, by_stem]
