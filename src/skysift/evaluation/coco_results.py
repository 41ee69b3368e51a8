"""Predictions in COCO's forms: a list of results, or a dataset whose annotations have scores."""

from collections.abc import Callable
from itertools import chain
from pathlib import Path

import numpy as np
from pydantic import FiniteFloat, TypeAdapter
from typing_extensions import TypedDict

from skysift.datasets.build import corners
from skysift.datasets.coco import Bbox, read_coco
from skysift.datasets.documents import read_pieces, reject, where
from skysift.errors import UsageError
from skysift.evaluation.collector import Collector
from skysift.media.photos import PHOTO_SUFFIXES


class _Result(TypedDict):
    image_id: int | str
    category_id: int | str
    bbox: Bbox
    score: FiniteFloat


_RESULTS = TypeAdapter(list[_Result])


class _Column:
    """A column of ids, as indices into its distinct values, each of which is looked up once."""

    def __init__(self) -> None:
        self.indices: dict[int | str, int] = {}
        self._pieces: list[np.ndarray] = []

    def extend(self, ids: list[int | str]) -> None:
        for key in dict.fromkeys(ids):
            self.indices.setdefault(key, len(self.indices))
        self._pieces.append(np.fromiter(map(self.indices.__getitem__, ids), np.intp, len(ids)))

    def translate(self, path: Path, look_up: Callable[[int | str], int]) -> np.ndarray:
        rows, table = np.concatenate(self._pieces), []
        for key, index in self.indices.items():
            try:
                table.append(look_up(key))
            except UsageError as error:  # Finding a row's line is slow, so only an error does.
                place = where(path, [int((rows == index).argmax())])
                raise type(error)(f"{place}{error}") from error
        return np.array(table, dtype=np.intp)[rows]


def collect_list(path: Path, collector: Collector) -> None:
    """Ids are the dataset's own. Where it has none, an image id is the file's name or stem."""
    image_ids, category_ids, bboxes, score_pieces = _Column(), _Column(), [], []
    for rows in read_pieces(path, _RESULTS):
        image_ids.extend([row["image_id"] for row in rows])
        category_ids.extend([row["category_id"] for row in rows])
        bboxes.append(np.fromiter(chain.from_iterable([row["bbox"] for row in rows]), float))
        score_pieces.append(np.array([row["score"] for row in rows]))
    samples = collector.dataset.samples
    by_id = {str(sample.id): index for index, sample in enumerate(samples) if sample.id is not None}
    numbered = {str(int(s.path.stem)): s.path.stem for s in samples if s.path.stem.isdecimal()}
    names = _class_names(path, collector, set(map(str, category_ids.indices)))

    def image(key: int | str) -> int:
        if str(key) in by_id:
            return by_id[str(key)]
        if by_id and isinstance(key, int):
            raise collector.unknown(f"the image id {key}", "")
        name = numbered.get(str(key), str(key))
        return collector.image(name, "", by_stem=Path(name).suffix.lower() not in PHOTO_SUFFIXES)

    def label(key: int | str) -> int:
        if str(key) not in names and str(key).isdecimal():
            known = ", ".join(f"{key} {name}" for key, name in names.items())
            raise UsageError(f": no class has the id {key}; the dataset has {known or 'no ids'}")
        return collector.label(names.get(str(key), str(key)), "")

    images, labels = image_ids.translate(path, image), category_ids.translate(path, label)
    boxes, scores = corners(np.concatenate(bboxes).reshape(-1, 4)), np.concatenate(score_pieces)
    order = np.argsort(images, kind="stable")
    starts = np.searchsorted(images[order], range(1, len(samples)))
    for index, own in enumerate(np.split(order, starts)):
        if len(own):
            collector.add(index, boxes[own], scores[own], labels[own], str(path))


def collect_dataset(path: Path, collector: Collector) -> None:
    """Pictures match by file name and classes by name, since the ids are this file's own."""
    content, rows_of = read_coco(path)
    names = {str(category["id"]): category["name"] for category in content["categories"]}
    for index, row in enumerate(content["annotations"]):
        if row.get("score") is None:
            reject(path, ("annotations", index), "'score' is missing")
    for index, entry in enumerate(content["images"]):
        place = f"{path}, images[{index}]"
        image = collector.image(entry["file_name"], place)
        collector.check_size(image, (entry.get("width"), entry.get("height")), place)
        rows = [content["annotations"][row] for row in rows_of[str(entry["id"])]]
        boxes = corners(np.array([row["bbox"] for row in rows]).reshape(-1, 4))
        labels = collector.labels((names[str(row["category_id"])] for row in rows), place)
        collector.add(image, boxes, np.array([row["score"] for row in rows]), labels, place)


def _class_names(path: Path, collector: Collector, used: set[str]) -> dict[str, str]:
    names = {str(key): name for key, name in collector.dataset.class_ids.items()}
    if collector.dataset.format != "yolo":
        return names
    # Some YOLO tools add one to each class number when they write COCO results, and some do not.
    shifted = {str(int(key) + 1): name for key, name in names.items()}
    if used and used <= names.keys() and used <= shifted.keys():
        raise UsageError(
            f"{path}: the category ids could count from 0 or from 1; "
            "write each class's name as its category_id"
        )
    return shifted if used <= shifted.keys() else names
