"""Drawing sources from their lines, which needs no model and can be done at any time later."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from pathlib import Path

import numpy as np

from skysift.detections import Detections
from skysift.errors import InputError
from skysift.files import replacing
from skysift.jobs.lines import Line
from skysift.jobs.reading import ReadOptions
from skysift.media.bands import Stretch
from skysift.media.photos import read_photo
from skysift.outputs.draw import draw, save_picture

_OVERVIEW = 4096  # The longest side of a drawn map.

log = logging.getLogger(__name__)


def draw_source(
    path: Path, target: Path, lines: Iterator[Line], labels: Sequence[str], options: ReadOptions
) -> None:
    """Save the source at `path`, with the boxes of its lines, as `target`."""
    first = next(lines, None)
    if first is None:
        return
    lines = chain([first], lines)
    try:
        if "frame" in first:
            _draw_video(path, target, lines, labels, options.stride)
            return
        found = Detections.from_records((r for line in lines for r in line["detections"]), labels)
        pixels = _overview(path, first, options) if "window" in first else read_photo(path).pixels
    except InputError as error:
        log.warning("%s is not drawn: %s", path, error)
        return
    zoom = np.tile([pixels.shape[1] / first["width"], pixels.shape[0] / first["height"]], 2)
    save_picture(target, draw(pixels, replace(found, boxes=found.boxes * zoom)))


def draw_frame(pixels: np.ndarray, line: Line, labels: Sequence[str]) -> np.ndarray:
    """A frame with its boxes, captioned by track."""
    records = line["detections"]
    captions = [f"#{record['track']}" if record["track"] else "" for record in records]
    return draw(pixels, Detections.from_records(records, labels), captions)


def _draw_video(
    path: Path, target: Path, lines: Iterable[Line], labels: Sequence[str], stride: int
) -> None:
    from skysift.media.video import read_frames
    from skysift.outputs.video import write_video

    # A damaged video has its error line already, and is drawn as far as it goes.
    with replacing(target) as scratch, write_video(scratch) as add, suppress(InputError):
        for line, frame in zip(lines, read_frames(path, stride), strict=False):
            add(draw_frame(frame.pixels, line, labels), frame.time)


def _overview(path: Path, line: Line, options: ReadOptions) -> np.ndarray:
    from skysift.media.raster import open_map

    stretch = Stretch(*line["stretch"]) if "stretch" in line else None
    with open_map(path, options.nodata, options.bands) as raster:
        return raster.overview(_OVERVIEW, stretch)
