"""The pixels behind a run's pictures and boxes, read from the sources as they are asked for."""

import math
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

import cv2
import numpy as np
import simplejpeg

from skysift.media.bands import Stretch
from skysift.media.headers import read_header
from skysift.media.photos import naming, read_photo
from skysift.review.run import Run, Sheet

if TYPE_CHECKING:
    from skysift.media.raster import Raster, Window

_CROP = 224
_LONGEST = {"block": 4096, "photo": 12_000}  # Sides, as sent to the browser.


class Pixels:
    def __init__(self, run: Run) -> None:
        self._run = run
        self._decoded = lru_cache(maxsize=3)(self._decode)
        self.crop = lru_cache(maxsize=1000)(self._crop)
        # A gallery asks for many crops at once, and each may decode a large photo.
        self._few = threading.Semaphore(2)

    def original(self, picture: int) -> Path | None:
        """The photo's own file, if a browser shows it exactly as the detector saw it."""
        sheet = self._sheet(picture)
        if {"frame", "window"} & sheet.line.keys():
            return None
        with self._reading(sheet) as path:
            header = read_header(path)
            with path.open("rb") as file:
                plain = file.read(2) == b"\xff\xd8" and header.orientation == 1
        return path if plain and max(header.size) <= _LONGEST["photo"] else None

    def for_screen(self, picture: int) -> bytes:
        sheet, window = self._sheet(picture), self._run.pictures[picture].window
        size = np.subtract(window[2:], window[:2])
        longest = _LONGEST["block" if "window" in sheet.line else "photo"]
        return _jpeg(self._read(sheet, window, size * min(longest / size.max(), 1)))

    def for_model(self, picture: int, needed: float | None = None) -> np.ndarray:
        """At the scale at which `detect` searches, which for a map is not its own."""
        sheet, window = self._sheet(picture), self._run.pictures[picture].window
        size = np.subtract(window[2:], window[:2])
        if "window" in sheet.line:
            from skysift.pipeline.blocks import working_scale

            with self._open_map(sheet) as raster:
                wanted = self._run.reading.resolution
                size = size * working_scale(raster.resolution(), wanted, needed)
        return self._read(sheet, window, size)

    def _crop(self, picture: int, box: tuple[float, ...]) -> bytes:
        """A square around the box, with enough of its surroundings to judge it by."""
        sheet, corners = self._sheet(picture), np.array(box)
        size = np.array([sheet.line["width"], sheet.line["height"]])
        corners = corners.clip(0, np.tile(size, 2))
        side = math.ceil(max(1.5 * (corners[2:] - corners[:2]).max(), 40))
        span = np.minimum(side, size)
        low = ((corners[:2] + corners[2:] - span) / 2).clip(0, size - span).astype(int)
        zoom = _CROP / side
        part = self._read(sheet, (*low.tolist(), *(low + span).tolist()), span * zoom)
        square = np.zeros((_CROP, _CROP, 3), np.uint8)
        left, top = (_CROP - part.shape[1]) // 2, (_CROP - part.shape[0]) // 2
        square[top : top + part.shape[0], left : left + part.shape[1]] = part
        x1, y1, x2, y2 = ((corners - np.tile(low, 2)) * zoom + [left, top] * 2).astype(int).tolist()
        for ink, gap in (((60, 60, 60), 3), ((255, 255, 255), 2), ((255, 255, 255), 1)):
            cv2.rectangle(square, (x1 - gap, y1 - gap), (x2 + gap, y2 + gap), ink)
        return _jpeg(square)

    def _read(self, sheet: Sheet, window: "Window", size: np.ndarray) -> np.ndarray:
        width, height = np.maximum(size.round(), 1).astype(int).tolist()
        with self._few:
            if "window" in sheet.line:
                stretch = Stretch(*sheet.line["stretch"]) if "stretch" in sheet.line else None
                with self._open_map(sheet) as raster:
                    read = raster.read(window, (width, height), stretch)
                return read[0] if read else np.zeros((height, width, 3), np.uint8)
            part = self._decoded(sheet)[window[1] : window[3], window[0] : window[2]]
        if part.shape[:2] == (height, width):
            return part
        method = cv2.INTER_AREA if width < part.shape[1] else cv2.INTER_CUBIC
        return cv2.resize(part, (width, height), interpolation=method)

    def _decode(self, sheet: Sheet) -> np.ndarray:
        with self._reading(sheet) as path:
            if "frame" not in sheet.line:
                return read_photo(path).pixels
            from skysift.media.video import Mark, read_frames

            start = Mark(sheet.line["frame"], sheet.line["time"])
            with closing(read_frames(path, start=start)) as frames:  # type: ignore[type-var]
                return next(frames).pixels

    def _sheet(self, picture: int) -> Sheet:
        return self._run.sheets[self._run.pictures[picture].sheet]

    @contextmanager
    def _open_map(self, sheet: Sheet) -> Iterator["Raster"]:
        from skysift.media.raster import open_map

        options = self._run.reading
        with self._reading(sheet) as path, open_map(path, options.nodata, options.bands) as raster:
            yield raster

    @contextmanager
    def _reading(self, sheet: Sheet) -> Iterator[Path]:
        path = self._run.sources.path(sheet.source)
        with naming(path):
            yield path


def _jpeg(pixels: np.ndarray) -> bytes:
    return simplejpeg.encode_jpeg(np.ascontiguousarray(pixels), 90)
