"""A small picture of each object, from the source that shows it best."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import simplejpeg

from skysift.errors import InputError
from skysift.files import writing
from skysift.geo.objects import GroundObject
from skysift.media.photos import read_photo

_LONGEST_SIDE = 320
_SEEK_AFTER = 1.0  # seconds of video beyond which a jump is quicker than decoding on
_NAME = re.compile(r"object-\d+\.jpg")

Crops = Iterator[tuple[GroundObject, np.ndarray]]
_Reader = Callable[[Path, list[GroundObject]], Crops]


def write_crops(
    folder: Path,
    objects: Sequence[GroundObject],
    directory: Path,
    kinds: Mapping[str, str],
    reading: Mapping[str, Any],
    progress: Callable[[int, int], None],
) -> None:
    """Fill `folder/crops` and set each object's `crop`, reading each source once.

    `reading` is the job's, as `run.json` records it.
    """
    from_map = partial(_from_map, nodata=reading.get("nodata"), bands=reading.get("bands"))
    readers: dict[str, _Reader] = {"photo": _from_photo, "map": from_map, "video": _from_video}
    by_source = defaultdict(list)
    for found in objects:
        by_source[found.sources[0]].append(found)
    for done, (source, shown) in enumerate(by_source.items(), 1):
        (folder / "crops").mkdir(exist_ok=True)
        with suppress(InputError):  # the position still stands without its picture
            for found, pixels in readers[kinds[source]](directory / source, shown):
                if pixels.size:
                    found.crop = f"crops/object-{found.id}.jpg"
                    with writing(folder / found.crop):
                        (folder / found.crop).write_bytes(_encode(pixels))
        progress(done, len(by_source))


def remove_old_crops(folder: Path, objects: Sequence[GroundObject]) -> None:
    """Delete the crops of an earlier pass that no object names any more."""
    current = {found.crop for found in objects}
    for path in (folder / "crops").glob("*.jpg"):
        if _NAME.fullmatch(path.name) and f"crops/{path.name}" not in current:
            path.unlink()


def _fitted(width: int, height: int) -> tuple[int, int]:
    scale = _LONGEST_SIDE / max(width, height, _LONGEST_SIDE)
    return max(1, round(width * scale)), max(1, round(height * scale))


def _encode(pixels: np.ndarray) -> bytes:
    pixels = cv2.resize(pixels, _fitted(*pixels.shape[1::-1]), interpolation=cv2.INTER_AREA)
    return simplejpeg.encode_jpeg(np.ascontiguousarray(pixels), 88)


def _around(box: Sequence[float], shape: tuple[int, ...]) -> tuple[slice, slice]:
    """Rows and columns of the box with enough of its surroundings to judge it by."""
    x1, y1, x2, y2 = box
    margin = max(0.25 * max(x2 - x1, y2 - y1), 16)
    top, bottom = np.clip([y1 - margin, y2 + margin], 0, shape[0]).astype(int).tolist()
    left, right = np.clip([x1 - margin, x2 + margin], 0, shape[1]).astype(int).tolist()
    return slice(top, bottom), slice(left, right)


def _from_photo(path: Path, objects: list[GroundObject]) -> Crops:
    pixels = read_photo(path).pixels
    for found in objects:
        yield found, pixels[_around(found.box, pixels.shape)]


def _from_map(
    path: Path, objects: list[GroundObject], nodata: float | None, bands: Sequence[int] | None
) -> Crops:
    from skysift.media.raster import open_map

    with open_map(path, nodata, bands) as raster:
        stretch = raster.stretch()
        for found in sorted(objects, key=lambda found: found.box[1]):
            rows, columns = _around(found.box, raster.size[::-1])
            window = columns.start, rows.start, columns.stop, rows.stop
            size = _fitted(columns.stop - columns.start, rows.stop - rows.start)
            if read := raster.read(window, size, stretch):
                yield found, read[0]


def _from_video(path: Path, objects: list[GroundObject]) -> Crops:
    from skysift.media.video import Mark, read_frames

    waiting = sorted(((found.time or 0, found) for found in objects), key=lambda pair: -pair[0])
    while waiting:
        before, jumped = len(waiting), False
        for frame in read_frames(path, start=Mark(0, waiting[-1][0])):
            while waiting and waiting[-1][0] <= frame.time:
                _, found = waiting.pop()
                yield found, frame.pixels[_around(found.box, frame.pixels.shape)]
            # A file that cannot be entered midway, such as an AVI, has started from its beginning.
            jumped = len(waiting) < before if frame.number == 0 else jumped
            if not waiting or (jumped and waiting[-1][0] > frame.time + _SEEK_AFTER):
                break
        if len(waiting) == before:
            return
