"""VisDrone-DET in its native layout: `images/NAME.jpg` and `annotations/NAME.txt`."""

from functools import partial
from pathlib import Path

import numpy as np

from skysift.datasets.build import corners, make_sample, measure
from skysift.datasets.dataset import Dataset, Flaws, Sample
from skysift.datasets.folders import Splits, by_stem, child, files_in, split_named, subfolders
from skysift.datasets.text import read_table
from skysift.media.photos import PHOTO_SUFFIXES

COLUMNS = "left,top,width,height,score,category,truncation,occlusion"
CLASSES = (
    *("pedestrian", "people", "bicycle", "car", "van"),
    *("truck", "tricycle", "awning-tricycle", "bus", "motor"),
)
_IGNORED, _OTHERS = 0, 11


def find(path: Path) -> Splits:
    folders = [path] if _is_split(path) else [sub for sub in subfolders(path) if _is_split(sub)]
    return {split_named(folder.resolve().name): partial(_read, folder) for folder in folders}


def _is_split(folder: Path) -> bool:
    return bool(files_in(child(folder, "annotations"), [".txt"]))


def _read(folder: Path) -> Dataset:
    photos = by_stem(files_in(child(folder, "images"), PHOTO_SUFFIXES))
    labels = by_stem(files_in(child(folder, "annotations"), [".txt"]))
    flaws = Flaws(
        missing_photos=[str(file) for stem, file in labels.items() if stem not in photos],
        missing_labels=[str(file) for stem, file in photos.items() if stem not in labels],
    )
    samples = [
        _sample(file, labels[stem], flaws) for stem, file in photos.items() if stem in labels
    ]
    ids: dict[int | str, str] = dict(enumerate(CLASSES, 1))
    return Dataset(folder.resolve().name, CLASSES, {}, samples, "visdrone", ids, flaws)


def _sample(photo: Path, labels: Path, flaws: Flaws) -> Sample:
    table = read_table(labels, COLUMNS, needed=6)
    boxes, score, category = corners(table.values), table.values[:, 4], table.values[:, 5]
    table.require((score == 0) | (score == 1), "the score of a true box must be 0 or 1")
    table.require(np.isin(category, range(12)), "the category must be from 0 to 11")
    # "Others" is never matched by any protocol, so it is background like the rest of the picture.
    rows = np.flatnonzero((category != _IGNORED) & (category != _OTHERS))
    return make_sample(
        photo,
        measure(photo),
        boxes[rows],
        category[rows] - 1,
        crowd=score[rows] == 0,
        ignored=boxes[category == _IGNORED],
        flaws=flaws,
        place=lambda index: table.place(rows[index]),
    )
