"""The fully checked pictures as a COCO dataset, for `skysift adapt`."""

import shutil
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from skysift.boxes import area, common
from skysift.detections import Detections
from skysift.errors import UsageError
from skysift.files import replacing_folder
from skysift.outputs.coco import write_coco
from skysift.outputs.draw import save_picture
from skysift.outputs.records import Picture
from skysift.review.pixels import Pixels
from skysift.review.run import ACCEPTED
from skysift.review.state import Filter, Review

_SLIVER = 0.2  # Of a box that a block's edge cuts. Less than this teaches nothing.


def write_dataset(
    target: Path, review: Review, view: Filter, progress: Callable[[int, int], None]
) -> str:
    """Only accepted boxes, and only where a person has said that there are no others."""
    run, pixels = review.run, Pixels(review.run)
    with review.current():
        labels, numbers = review.labels(view), review.fully_checked(view)
        partly = len(review.checked) - len(numbers)
        chosen = {number: review.in_picture(number) for number in numbers}
        classes = np.array([labels.index(name) if name in labels else -1 for name in run.labels])
    left_out = (
        f" Pictures left out, since they were not checked for every label in view: {partly:,}."
        if partly
        else ""
    )
    if not numbers or not labels:
        raise UsageError(
            f"no picture is marked as fully checked, so there is no dataset.{left_out}"
        )
    sheets = {number: run.sheets[run.pictures[number].sheet] for number in numbers}
    written = 0

    def pictures(folder: Path) -> Iterator[Picture]:
        nonlocal written
        for done, (number, boxes) in enumerate(chosen.items()):
            progress(done, len(chosen))
            line, window = sheets[number].line, np.array(run.pictures[number].window)
            source = run.sources.path(line["source"])
            stem = "".join(c if c.isalnum() or c == "-" else "_" for c in source.stem)[:60]
            path, size = folder / f"{number + 1:05d}_{stem}.jpg", window[2:] - window[:2]
            if {"frame", "window"} & line.keys():
                image = pixels.for_model(number)
                save_picture(path, image)
                size = np.array(image.shape[1::-1])
            else:
                path = shutil.copyfile(source, path.with_suffix(source.suffix))
            boxes = boxes[(boxes["state"] == ACCEPTED) & (classes[boxes["label"]] >= 0)]
            inside = common(boxes["box"], window)
            zoom = np.tile(size / (window[2:] - window[:2]), 2)
            corners = ((inside - np.tile(window[:2], 2)) * zoom).round(2)
            found = Detections(corners, np.ones(len(boxes)), classes[boxes["label"]], (*labels,))
            found = found[area(inside) >= _SLIVER * area(boxes["box"])]
            written += len(found)
            yield Picture(path.stem, path, None, int(size[0]), int(size[1]), found)

    with replacing_folder(target) as new:
        (new / "images").mkdir()
        write_coco(new / "annotations.json", pictures(new / "images"), labels)
    return f"Pictures: {len(numbers):,}. Boxes: {written:,}.{left_out}"
