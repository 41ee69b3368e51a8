"""VisDrone-DET in its native layout: `images/NAME.jpg` and `annotations/NAME.txt`."""

from pathlib import Path

import numpy as np

from skysift.datasets.build import corners, make_sample, measure
from skysift.datasets.dataset import Dataset, Flaws, Sample
from skysift.datasets.folders import (
    Splits,
    by_stem,
    child,
    files_in,
    fold,
    split_named,
    splits_from,
    subfolders,
)
from skysift.datasets.text import Table, read_table
from skysift.media.photos import PHOTO_SUFFIXES

CLASSES = (
    *("pedestrian", "people", "bicycle", "car", "van"),
    *("truck", "tricycle", "awning-tricycle", "bus", "motor"),
)
CATEGORIES = ("ignored region", *CLASSES, "others")
"""By their number in the files. No protocol scores the first or the last."""
_COLUMNS = ("left", "top", "width", "height", "score", "category", "truncation", "occlusion")


def find(path: Path) -> Splits:
    folders = [path] if _is_split(path) else filter(_is_split, subfolders(path))
    return splits_from(((split_named(folder.resolve().name), folder) for folder in folders), _read)


def read_rows(file: Path) -> Table:
    """One picture's annotations or results, which share a format."""
    table = read_table(file, _COLUMNS, least=6)
    category = table.values[:, 5]
    table.require(
        (category >= 0) & (category < len(CATEGORIES)) & (category % 1 == 0),
        "the category must be a whole number from 0 to 11",
    )
    table.require(table.values[:, 2:4].min(axis=1) >= 0, "a size cannot be negative")
    return table


def _is_split(folder: Path) -> bool:
    annotations = child(folder, "annotations")
    stems = {fold(file.stem) for file in files_in(annotations, [".txt"])}
    if stems and files_in(annotations, [".json", ".xml"]):  # The text may be only notes on those.
        photos = files_in(child(folder, "images"), PHOTO_SUFFIXES)
        return any(fold(photo.stem) in stems for photo in photos)
    return bool(stems)


def _read(folder: Path) -> Dataset:
    images = child(folder, "images")
    photos = by_stem(files_in(images, PHOTO_SUFFIXES))
    labels = by_stem(files_in(child(folder, "annotations"), [".txt"]))
    flaws = Flaws(
        [f"{file.stem} is not in {images}" for stem, file in labels.items() if stem not in photos],
        [str(file) for stem, file in photos.items() if stem not in labels],
    )
    samples = [_sample(photos[stem], labels[stem], flaws) for stem in photos if stem in labels]
    ids: dict[int | str, str] = dict(enumerate(CLASSES, 1))
    return Dataset(folder.resolve().name, CLASSES, {}, samples, "visdrone", "all", ids, flaws)


def _sample(photo: Path, labels: Path, flaws: Flaws) -> Sample:
    table = read_rows(labels)
    boxes, score, category = corners(table.values), table.values[:, 4], table.values[:, 5]
    table.require((score == 0) | (score == 1), "the score of a true box must be 0 or 1")
    rows = np.flatnonzero((category >= 1) & (category <= len(CLASSES)))
    return make_sample(
        photo,
        measure(photo),
        boxes[rows],
        category[rows] - 1,
        crowd=score[rows] == 0,
        ignored=boxes[category == 0],
        flaws=flaws,
        place=lambda index: table.place(rows[index]),
    )
