"""Detections as a YOLO dataset, ready to be corrected or trained on."""

import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import yaml

from skysift.outputs.records import Picture


def write_yolo(folder: Path, pictures: Iterable[Picture], labels: Sequence[str]) -> None:
    """Fill a new folder. Scores are kept apart, since YOLO tools refuse a sixth column."""
    for part in ("images", "labels", "scores"):
        (folder / part).mkdir(parents=True)
    for picture in pictures:
        found = picture.found
        shares = found.boxes / ((picture.width, picture.height) * 2)
        boxes = np.hstack([(shares[:, :2] + shares[:, 2:]) / 2, shares[:, 2:] - shares[:, :2]])
        rows = [
            f"{index} {x:.9f} {y:.9f} {width:.9f} {height:.9f}"
            for index, (x, y, width, height) in zip(found.classes, boxes.tolist(), strict=True)
        ]
        _write(folder / "labels" / f"{picture.name}.txt", rows)
        _write(folder / "scores" / f"{picture.name}.txt", map(str, found.scores.tolist()))
        source = picture.source
        if picture.frame is None and source.is_file():
            _link(source, folder / "images" / f"{picture.name}{source.suffix}")
    _write(folder / "classes.txt", (" ".join(label.splitlines()) for label in labels))
    layout = {"train": "images", "val": "images", "names": dict(enumerate(labels))}
    _write(
        folder / "data.yaml", [yaml.safe_dump(layout, allow_unicode=True, sort_keys=False).strip()]
    )


def _write(path: Path, lines: Iterable[str]) -> None:
    path.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")


def _link(photo: Path, link: Path) -> None:
    try:
        link.symlink_to(photo.resolve())
    except OSError:  # Windows without the privilege, or a memory card.
        shutil.copyfile(photo, link)
