"""Boxes, captions and a legend on a picture."""

import colorsys
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np
import simplejpeg
from PIL import Image

from skysift.detections import Detections
from skysift.errors import UsageError
from skysift.files import replacing

Colour = tuple[int, int, int]
Box = Sequence[int]

# Bright enough for black text, and unlike grass, asphalt and each other.
_COLOURS = (
    *((255, 225, 25), (0, 229, 255), (255, 92, 205), (255, 140, 26), (110, 255, 60)),
    *((255, 75, 75), (90, 150, 255), (255, 255, 255), (190, 130, 255), (150, 255, 205)),
)
_FONT = cv2.FONT_HERSHEY_SIMPLEX  # a Unicode outline font since OpenCV 5
_LONGEST_TEXT = 40
_CAPTION_SHARE = 0.03  # of the picture's area: past this, captions hide what they describe


def draw(
    pixels: np.ndarray, detections: Detections, captions: Sequence[str] | None = None
) -> np.ndarray:
    """A copy of the RGB picture with every box, and a legend that counts each label.

    A caption (by default the label and score) is drawn only where it hides no box and no other
    caption, best score first. The colour tells the label of the rest.
    """
    if captions is not None and len(captions) != len(detections):
        raise UsageError(f"got {len(captions)} captions for {len(detections)} boxes")
    canvas = np.array(pixels, order="C")
    height, width = canvas.shape[:2]
    side = (width * height) ** 0.5
    line, size = max(1, round(side / 650)), max(13, round(side / 65))
    boxes = detections.boxes.round().clip(0, [width, height] * 2).astype(int).tolist()
    colours = [colour(index) for index in detections.classes.tolist()]
    best_first = np.argsort(-detections.scores, kind="stable").tolist()

    taken = np.zeros((height, width), np.uint8)
    _legend(canvas, taken, detections, round(size * 1.2))
    for row in reversed(best_first):
        x1, y1, x2, y2 = boxes[row]
        short = min(x2 - x1, y2 - y1)
        # Outside the box, and thinner on a tiny one, so that the object stays visible.
        for ring in range(min(line, max(1, short // 8))):
            cv2.rectangle(
                canvas, (x1 - ring, y1 - ring), (x2 + ring - 1, y2 + ring - 1), colours[row]
            )
        # A large box leaves its inside free for the captions of what it holds.
        cv2.rectangle(taken, (x1, y1), (x2 - 1, y2 - 1), 1, 1 if short > 6 * size else cv2.FILLED)

    room = _CAPTION_SHARE * width * height
    for row in best_first:
        if captions is None:
            name = _shorten(detections.names[detections.classes[row]])
            text = f"{name} {detections.scores[row]:.2f}"
        elif not (text := _shorten(captions[row])):
            continue
        tag = _tag(text, size, (0, 0, 0), colours[row])
        if place := _free_place(taken, boxes[row], tag.shape[1], tag.shape[0], line - 1):
            canvas[place], taken[place] = tag, 1
            room -= tag.shape[0] * tag.shape[1]
            if room < 0:
                break
    return canvas


def save_picture(path: Path, pixels: np.ndarray) -> None:
    """Write RGB pixels atomically, in the format that the suffix names."""
    with replacing(path) as scratch:
        if path.suffix.lower() in (".jpg", ".jpeg"):
            # Colour at full resolution, or one-pixel lines lose theirs.
            data = simplejpeg.encode_jpeg(np.ascontiguousarray(pixels), 88, colorsubsampling="444")
            scratch.write_bytes(data)
        else:
            Image.fromarray(pixels).save(scratch)


@lru_cache(maxsize=1024)
def colour(index: int) -> Colour:
    """The RGB colour of the label at this place in the user's list."""
    if index < len(_COLOURS):
        return _COLOURS[index]
    red, green, blue = colorsys.hsv_to_rgb(index * 0.618034 % 1, 0.4 + 0.15 * (index % 3), 255)
    return round(red), round(green), round(blue)


def _shorten(text: str) -> str:
    text = "".join(letter if letter.isprintable() else " " for letter in text)
    return text if len(text) <= _LONGEST_TEXT else text[: _LONGEST_TEXT - 3] + "..."


@lru_cache(maxsize=1024)
def _tag(text: str, size: int, ink: Colour, paper: Colour) -> np.ndarray:
    """One line of text, `size` pixels high. Cached, as video repeats its captions."""
    scale, weight, margin = size / 36, max(1, size // 16), size // 5
    (width, _), _ = cv2.getTextSize(text, _FONT, scale, weight)
    tag = np.full((size, width + 2 * margin, 3), paper, np.uint8)
    cv2.putText(tag, text, (margin, round(size * 0.76)), _FONT, scale, ink, weight, cv2.LINE_AA)
    return tag


def _free_place(
    taken: np.ndarray, box: Box, width: int, height: int, gap: int
) -> tuple[slice, slice] | None:
    """Room for a caption above, below or just inside its box."""
    x1, y1, x2, y2 = box
    last = taken.shape[1] - width
    for top, inset in ((y1 - gap - height, -gap), (y2 + gap, -gap), (y1 + 1, 1)):
        for left in (min(max(x1 + inset, 0), last), x2 - inset - width):
            place = np.s_[top : top + height, left : left + width]
            if 0 <= top <= len(taken) - height and 0 <= left <= last and not taken[place].any():
                return place
    return None


def _legend(canvas: np.ndarray, taken: np.ndarray, detections: Detections, size: int) -> None:
    """A translucent panel at the top left. Boxes are drawn over it, so it hides none."""
    counts = list(enumerate(detections.counts().items()))
    most = len(canvas) // (3 * size)
    if len(counts) > most:
        counts = sorted((row for row in counts if row[1][1]), key=lambda row: -row[1][1])
    lines = [(f"{_shorten(name)}: {count:,}", colour(index)) for index, (name, count) in counts]
    if len(lines) > most > 1:
        lines[most - 1 :] = [(f"and {len(lines) - most + 1} more", (200, 200, 200))]
    tags = [_tag(text, size, ink, (0, 0, 0)) for text, ink in lines[:most]]
    width = max((tag.shape[1] for tag in tags), default=0)
    if not 0 < width <= canvas.shape[1]:
        return
    panel = np.s_[: size * len(tags), :width]
    canvas[panel] //= 4
    taken[panel] = 1
    for row, tag in enumerate(tags):
        behind = canvas[row * size : (row + 1) * size, : tag.shape[1]]
        np.maximum(behind, tag, out=behind)
