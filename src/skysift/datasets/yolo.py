"""YOLO labels: one text file per photo, with a class and a normalised box or outline per row."""

import math
import os
from functools import cache, partial
from pathlib import Path

import numpy as np

from skysift.datasets.build import make_sample, measure
from skysift.datasets.dataset import Dataset, Flaws, Sample
from skysift.datasets.folders import (
    PhotoFinder,
    Splits,
    by_stem,
    child,
    files_in,
    files_under,
    fold,
)
from skysift.datasets.text import Table, read_lines, read_table
from skysift.datasets.yolo_layout import NAME_FILES, Layout, find_layout
from skysift.errors import UsageError
from skysift.media.photos import PHOTO_SUFFIXES

_COLUMNS = ("class", "x", "y", "width", "height")
_OVERSHOOT = 0.5  # Of the picture's side. Anything further out was never normalised.


def find(path: Path) -> Splits:
    layout = find_layout(path)
    return {split: partial(_read, layout, split) for split in layout.splits} if layout else {}


def read_rows(file: Path, ids: list[int], keypoints: bool = False) -> tuple[Table, np.ndarray]:
    """A file's rows, and their boxes as corners from 0 to 1."""
    table = read_table(file, _COLUMNS, least=5, most=math.inf)
    values, lengths = table.values, table.lengths
    table.require(
        np.isin(values[:, 0], ids),
        f"the class must be one of the {len(ids)} that are named",
    )
    half = values[:, 3:5] / 2
    boxes = np.hstack([values[:, 1:3] - half, values[:, 1:3] + half])
    outline = (lengths > 6) & (not keypoints)
    table.require(~outline | (lengths % 2 == 1), "an outline needs both x and y for each point")
    table.require(outline | (half >= 0).all(axis=1), "a size cannot be negative")
    if outline.any():
        x, y = values[outline, 1::2], values[outline, 2::2]
        ends = [end(axis, axis=1) for end in (np.nanmin, np.nanmax) for axis in (x, y)]
        boxes[outline] = np.column_stack(ends)
    table.require(
        (np.abs(boxes - 0.5) <= 0.5 + _OVERSHOOT).all(axis=1),
        "coordinates must be shares of the picture's size from 0 to 1, not pixels",
    )
    return table, boxes


def in_pixels(shares: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Rounded, so that a corner that was a whole pixel before it was normalised is one again."""
    return (shares * (size * 2)).round(2)


def label_files(folder: Path) -> dict[str, Path]:
    files = files_in(folder, [".txt"])
    return by_stem(file for file in files if not file.name.lower().endswith(NAME_FILES))


def _read(layout: Layout, split: str) -> Dataset:
    flaws = Flaws()
    photos: list[Path] = []
    labels_for = cache(_labels_for)
    for places in layout.splits[split]:
        place = next(filter(os.path.exists, places), None)
        if place is None:
            tried = ", ".join(map(str, places))
            raise UsageError(f"cannot find the {split} images; tried {tried}")
        if place.is_file():
            photos += _listed(place, layout.root, flaws)
            continue
        found = list(files_under(place, PHOTO_SUFFIXES))
        photos += found
        for folder in sorted({photo.parent for photo in found} or {place}):
            stems = by_stem(files_in(folder, PHOTO_SUFFIXES))
            strays = [file for stem, file in labels_for(folder).items() if stem not in stems]
            flaws.missing_photos += [f"{file.stem} is not in {folder}" for file in strays]
    classes = tuple(dict.fromkeys(layout.names.values()))
    samples = [
        _sample(photo, labels_for(photo.parent).get(fold(photo.stem)), layout, classes, flaws)
        for photo in sorted(set(photos))
    ]
    if samples and len(flaws.missing_labels) == len(samples):
        folder = _label_folder(samples[0].path.parent)
        raise UsageError(f"no {split} image has a label file; looked in {folder}")
    ids: dict[int | str, str] = {**layout.names}  # type: ignore[dict-item]
    return Dataset(layout.root.resolve().name, classes, {}, samples, "yolo", split, ids, flaws)


def _listed(file: Path, root: Path, flaws: Flaws) -> list[Path]:
    finder, photos = PhotoFinder([file.parent, root]), []
    for number, line in read_lines(file):
        if line.startswith("#"):
            continue
        if photo := finder.find(line.strip('"')):
            photos.append(photo)
        else:
            flaws.missing_photos.append(f"{file}, line {number}: {finder.failure(line)}")
    return photos


def _label_folder(photos: Path) -> Path:
    """The last `images` in the path becomes `labels`; without that, labels lie beside photos."""
    parts = Path(os.path.abspath(photos)).parts  # noqa: PTH100 (resolving would follow links)
    for index in reversed(range(len(parts))):
        if parts[index].lower() == "images":
            folder = child(Path(*parts[:index]), "labels").joinpath(*parts[index + 1 :])
            return folder if folder.is_dir() or not label_files(photos) else photos
    labels = child(photos, "labels")
    return labels if labels.is_dir() else photos


def _labels_for(photos: Path) -> dict[str, Path]:
    return label_files(_label_folder(photos))


def _sample(
    photo: Path, labels: Path | None, layout: Layout, classes: tuple[str, ...], flaws: Flaws
) -> Sample:
    size = measure(photo)
    if labels is None:  # By the format's convention, a picture of nothing.
        flaws.missing_labels.append(str(photo))
        return make_sample(photo, size, np.zeros((0, 4)), np.zeros(0), flaws=flaws, place=str)
    table, boxes = read_rows(labels, list(layout.names), layout.keypoints)
    if table.values.shape[1] > 5:
        table.require(
            (table.lengths != 6) | (table.values[:, 5] % 1 == 0),
            "a sixth value must be a whole track number; with scores these are predictions",
        )
    indices = np.array([classes.index(layout.names[key]) for key in table.values[:, 0].tolist()])
    return make_sample(photo, size, in_pixels(boxes, size), indices, flaws=flaws, place=table.place)
