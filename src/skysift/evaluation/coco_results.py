"""Predictions in COCO's forms: a list of results, or a dataset whose annotations have scores."""

from collections.abc import Callable, Hashable, Sequence
from itertools import chain
from pathlib import Path
from typing import NotRequired, TypeVar

import numpy as np
from pydantic import FiniteFloat, TypeAdapter
from typing_extensions import TypedDict

from skysift.datasets.build import corners
from skysift.datasets.coco import Bbox, read_coco
from skysift.datasets.documents import read_document, reject, where
from skysift.errors import UsageError
from skysift.evaluation.collector import Collector
from skysift.media.photos import PHOTO_SUFFIXES

Key = TypeVar("Key", bound=Hashable)


class _Result(TypedDict):
    image_id: int | str
    category_id: int | str
    bbox: Bbox
    score: FiniteFloat
    file_name: NotRequired[str]


_RESULTS = TypeAdapter(list[_Result])


def collect_list(path: Path, collector: Collector) -> None:
    """Ids are the dataset's own. Where it has none, an image id is the file's name or stem."""
    rows, samples = read_document(path, _RESULTS), collector.dataset.samples
    by_id = {str(sample.id): index for index, sample in enumerate(samples) if sample.id is not None}
    stems = [sample.path.stem for sample in samples]
    numbered = {str(int(stem)): stem for stem in stems if stem.isdecimal()}
    categories = [row["category_id"] for row in rows]
    names = _class_names(path, collector, set(map(str, set(categories))))

    def image(key: int | str, row: int) -> int:
        if str(key) in by_id:
            return by_id[str(key)]
        if "file_name" in rows[row]:
            return collector.image(rows[row]["file_name"], "")
        if by_id and isinstance(key, int):
            raise collector.unknown(f"the image id {key}", "")
        name = numbered.get(str(key), str(key))
        return collector.image(name, "", by_stem=Path(name).suffix.lower() not in PHOTO_SUFFIXES)

    def label(key: int | str, row: int) -> int:
        if str(key) not in names and str(key).isdecimal():
            known = ", ".join(f"{key} {name}" for key, name in names.items())
            raise UsageError(f": no class has the id {key}; the dataset has {known or 'no ids'}")
        return collector.label(names.get(str(key), str(key)), "")

    images = _translate(path, [row["image_id"] for row in rows], image)
    labels = _translate(path, categories, label)
    boxes = np.fromiter(chain.from_iterable(row["bbox"] for row in rows), float, 4 * len(rows))
    boxes, scores = corners(boxes.reshape(-1, 4)), np.array([row["score"] for row in rows])
    order = np.argsort(images, kind="stable")
    for index, own in enumerate(
        np.split(order, np.searchsorted(images[order], range(1, len(samples))))
    ):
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


def _translate(path: Path, keys: Sequence[Key], look_up: Callable[[Key, int], int]) -> np.ndarray:
    """Look each distinct key up once. Finding a row's line is slow, so only an error does that."""
    known: dict[Key, int] = {}
    for row, key in enumerate(keys):
        if key not in known:
            try:
                known[key] = look_up(key, row)
            except UsageError as error:
                raise type(error)(f"{where(path, [row])}{error}") from error
    return np.fromiter(map(known.__getitem__, keys), np.intp, len(keys))
