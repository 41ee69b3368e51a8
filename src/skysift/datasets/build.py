"""What every reader does with the boxes it has parsed."""

import re
from collections.abc import Callable
from pathlib import Path

import numpy as np

from skysift.boxes import area
from skysift.datasets.dataset import Flaws, Sample, Truth
from skysift.errors import InputError, UsageError
from skysift.media.headers import photo_size

NO_BOXES = np.zeros((0, 4))
_SLACK = 0.01  # Pixels. Normalised coordinates overshoot by this much from rounding alone.
# VisDrone's flights and UAVDT's videos, which keep their names when converted to other formats.
_SEQUENCE = re.compile(
    r"\d{7}(?=_\d{5}_d_\d{7})|M\d{4}(?=[_/]img\d{6})"
    r"|(?<![^/])[^/]+_(?i:mp4|mov|avi|mkv)(?=-\d+_jpg)"  # A video that Roboflow cut into frames.
)


def corners(rows: np.ndarray) -> np.ndarray:
    """Left, top, width, height as x1, y1, x2, y2."""
    return np.concatenate([rows[:, :2], rows[:, :2] + rows[:, 2:4]], axis=1)


def extents(boxes: np.ndarray) -> np.ndarray:
    """The reverse of `corners`. Rounding undoes its error, so that a side of 32 is 32 again."""
    boxes = boxes.astype(float, copy=False)
    return np.concatenate([boxes[:, :2], (boxes[:, 2:] - boxes[:, :2]).round(10)], axis=1)


def enclose(boxes: np.ndarray, degrees: np.ndarray) -> np.ndarray:
    """The upright boxes around boxes that CVAT has turned about their centres."""
    cos, sin = np.abs([np.cos(np.radians(degrees)), np.sin(np.radians(degrees))])[..., None]
    centre, half = (boxes[:, :2] + boxes[:, 2:]) / 2, (boxes[:, 2:] - boxes[:, :2]) / 2
    half = half * cos + half[:, ::-1] * sin
    return np.where(degrees[:, None] == 0, boxes, np.hstack([centre - half, centre + half]))


def measure(photo: Path, declared: tuple[int, int] | None = None) -> tuple[int, int]:
    """A photo's size as a viewer shows it, checked against the size that its labels declare."""
    try:
        size = photo_size(photo)
    except InputError as error:
        raise UsageError(f"{photo}: {error}") from error
    if declared and all(declared) and declared != size:
        turned = declared == size[::-1]
        cause = "without its EXIF rotation" if turned else "on a copy of another size"
        raise UsageError(
            f"{photo} is {size[0]}x{size[1]} but its labels say {declared[0]}x{declared[1]}: "
            f"they were drawn {cause}; use the pictures that were labelled"
        )
    return size


def make_sample(
    photo: Path,
    size: tuple[int, int],
    boxes: np.ndarray,
    classes: np.ndarray,
    *,
    flaws: Flaws,
    place: Callable[[int], str],
    crowd: np.ndarray | None = None,
    areas: np.ndarray | None = None,
    ignored: np.ndarray = NO_BOXES,
    sequence: str | None = None,
    id: int | str | None = None,
    has_photo: bool = True,
) -> Sample:
    """Clip boxes to the picture and drop those with no area; `place` names a box's line."""
    classes = classes.astype(np.intp)
    crowd = np.zeros(len(boxes), dtype=bool) if crowd is None else crowd
    inside = np.clip(boxes, 0, size * 2)
    kept = area(inside) > 0
    stated = None
    if areas is not None or not kept.all() or (inside != boxes).any():
        stated = Truth(boxes, classes, crowd, area(boxes) if areas is None else areas)
        clipped = kept & (np.abs(inside - boxes) > _SLACK).any(axis=1)
        flaws.dropped_boxes += map(place, np.flatnonzero(~kept).tolist())
        flaws.clipped_boxes += map(place, np.flatnonzero(clipped).tolist())
    labels = inside[kept], classes[kept], crowd[kept], ignored
    return Sample(photo, *size, *labels, sequence or _sequence(photo), stated, id, has_photo)


def _sequence(photo: Path) -> str:
    known = _SEQUENCE.search("/".join(photo.parts[-2:]))
    # Roboflow's augmented copies of one photo differ only after ".rf.".
    return known[0] if known else photo.stem.partition(".rf.")[0]
