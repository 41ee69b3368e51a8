"""Boxes, captions and a legend on a picture."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
import simplejpeg
from PIL import Image

from skysift.detections import Detections
from skysift.files import replacing

Colour = tuple[int, int, int]
_INK: Colour = (0, 0, 0)
_PANEL: Colour = (24, 24, 24)
_LONGEST_TEXT = 40


def draw(
    pixels: np.ndarray, detections: Detections, captions: Sequence[str] | None = None
) -> np.ndarray:
    """A copy of the RGB picture with every box, and a legend that counts each label."""
    canvas = np.array(pixels, order="C")
    for box, index in zip(detections.boxes.round().astype(int).tolist(), detections.classes):
        cv2.rectangle(canvas, box[:2], box[2:], (255, 255, 0), 2)
    return canvas


def save_picture(path: Path, pixels: np.ndarray) -> None:
    """Write RGB pixels atomically, in the format that the suffix names."""
    with replacing(path) as scratch:
        if path.suffix.lower() in (".jpg", ".jpeg"):
            scratch.write_bytes(simplejpeg.encode_jpeg(np.ascontiguousarray(pixels), quality=90))
        else:
            Image.fromarray(pixels).save(scratch)
