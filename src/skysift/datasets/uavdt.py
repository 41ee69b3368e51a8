"""UAVDT in its native layout: `GT/SEQ_gt_whole.txt` and `UAV-benchmark-M/SEQ/img000001.jpg`."""

import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from skysift.datasets.build import NO_BOXES, corners, make_sample, measure
from skysift.datasets.dataset import Dataset, Flaws, Sample
from skysift.datasets.folders import Splits, child, files_in, subfolders
from skysift.datasets.text import Table, read_table
from skysift.errors import UsageError
from skysift.media.photos import PHOTO_SUFFIXES

CLASSES = ("car", "truck", "bus")
TRUTH_ENDING = "_gt_whole.txt"
BOX_COLUMNS = ("frame", "track", "left", "top", "width", "height")
_TEST_FRAMES = {
    "M0203": 1007, "M0205": 646, "M0208": 265, "M0209": 1576, "M0403": 514,
    "M0601": 372, "M0602": 480, "M0606": 1374, "M0701": 1308, "M0801": 298,
    "M0802": 1101, "M1001": 1859, "M1004": 269, "M1007": 659, "M1009": 604,
    "M1101": 864, "M1301": 1182, "M1302": 719, "M1303": 445, "M1401": 1050,
}  # fmt: skip
UNREAD_IGNORE_FILES = ("M0209", "M0801")
"""The sequences whose ignored regions the official toolkit never opens."""
_LAST_FRAME = 99_999  # The longest sequence has about 2,000.
_FRAME_NAME = re.compile(r"img(\d{6})", re.IGNORECASE)


def find(path: Path) -> Splits:
    places = (path, child(path, "GT"), child(child(path, "UAV-benchmark-MOTD_v1.0"), "GT"))
    files = next(filter(None, (files_in(place, [TRUTH_ENDING]) for place in places)), [])
    splits = {
        "train": [file for file in files if sequence_of(file) not in _TEST_FRAMES],
        "test": [file for file in files if sequence_of(file) in _TEST_FRAMES],
        "all": files,
    }
    return {name: partial(_read, path, group, name) for name, group in splits.items() if group}


def sequence_of(file: Path) -> str:
    return file.stem.partition("_")[0].upper()


def frame_name(sequence: str, frame: int) -> str:
    return f"{sequence}/img{frame:06d}.jpg"


def read_frames(
    file: Path, more: tuple[str, ...], least: int
) -> tuple[Table, dict[int, np.ndarray]]:
    """A file of boxes whose last columns are `more`, and the rows of each frame."""
    table = read_table(file, BOX_COLUMNS + more, least=least, most=10)
    frames = table.values[:, 0]
    table.require(
        (frames >= 1) & (frames <= _LAST_FRAME) & (frames % 1 == 0),
        f"frames are counted from 1 to {_LAST_FRAME:,}",
    )
    table.require(table.values[:, 4:6].min(axis=1) >= 0, "a size cannot be negative")
    order = np.argsort(frames, kind="stable")
    numbers, starts = np.unique(frames[order].astype(int), return_index=True)
    return table, dict(zip(numbers.tolist(), np.split(order, starts)[1:], strict=True))


def read_truth(file: Path) -> tuple[Table, dict[int, np.ndarray]]:
    table, rows_of = read_frames(file, ("view", "occlusion", "category"), least=9)
    table.require(np.isin(table.values[:, 8], (1, 2, 3)), "the category must be 1, 2 or 3")
    return table, rows_of


def _read(root: Path, files: list[Path], split: str) -> Dataset:
    truth = files[0].parent
    homes = [root, truth.resolve().parent, truth.resolve().parent.parent]
    homes = [child(home, "UAV-benchmark-M") for home in homes] + [root]
    home = next((home for home in homes if any(map(_is_sequence, subfolders(home)))), homes[0])
    flaws = Flaws()
    # The whole benchmark has known lengths. An excerpt ends with its last row or frame.
    lengths = _TEST_FRAMES if _TEST_FRAMES.keys() <= set(map(sequence_of, files)) else {}
    samples = [
        sample
        for file in files
        for sample in _sequence(file, home, lengths.get(sequence_of(file), 0), flaws)
        # A frame without rows is scored as empty, as the toolkit does, but is not proven to be.
        if split != "train" or len(sample.boxes)
    ]
    ids: dict[int | str, str] = dict(enumerate(CLASSES, 1))
    return Dataset("UAVDT", CLASSES, {}, samples, "uavdt", split, ids, flaws)


def _is_sequence(folder: Path) -> bool:
    return bool(re.fullmatch(r"M\d{4}", folder.name.upper()))


def _sequence(file: Path, home: Path, length: int, flaws: Flaws) -> Iterator[Sample]:
    name = sequence_of(file)
    table, rows_of = read_truth(file)
    boxes, regions = corners(table.values[:, 2:6]), _regions(file.parent, name)
    folder = child(home, name)
    photos = {
        int(number[1]): photo
        for photo in files_in(folder, PHOTO_SUFFIXES)
        if (number := _FRAME_NAME.fullmatch(photo.stem))
    }
    # The frames of one video share a size, which the truth files do not state.
    size = measure(min(photos.values())) if photos else (960 if name == "M0901" else 1024, 540)
    for frame in range(1, max([length, *rows_of, *regions, *photos]) + 1):
        photo = photos.get(frame) or home / frame_name(name, frame)
        rows = rows_of.get(frame, np.zeros(0, dtype=np.intp))
        if not len(rows):
            flaws.missing_labels.append(f"{file} has no row for frame {frame}")
        if frame not in photos:
            flaws.missing_photos.append(f"{photo.name} is not in {folder}")
        yield make_sample(
            photo,
            size,
            boxes[rows],
            table.values[rows, 8] - 1,
            ignored=regions.get(frame, NO_BOXES),
            flaws=flaws,
            place=partial(lambda rows, index: table.place(rows[index]), rows),
            sequence=name,
            has_photo=frame in photos,
        )


def _regions(folder: Path, name: str) -> dict[int, np.ndarray]:
    file = child(folder, f"{name}_gt_ignore.txt")
    if not file.exists():
        if name in UNREAD_IGNORE_FILES:
            return {}
        raise UsageError(f"{file} is missing; it is empty for a sequence with no ignored regions")
    table, rows_of = read_frames(file, (), least=6)
    return {frame: corners(table.values[rows, 2:6]) for frame, rows in rows_of.items()}
