"""Tiles in which nothing stands out: calm water, fog, snow, sky, a map's margin."""

import cv2
import numpy as np

_CONTRAST = 10  # Of 255. Half that of the faintest object that `starter` found in VisDrone.
_SURROUNDINGS = 15  # At half size, so over twice a person of 12 px.
_GLANCE = 64


def is_plain(pixels: np.ndarray) -> bool:
    """Whether no spot differs from its surroundings by more than noise, in any colour."""
    # Most tiles are busy everywhere, which one corner shows.
    return all(_contrast(part) < _CONTRAST for part in (pixels[:_GLANCE, :_GLANCE], pixels))


def _contrast(pixels: np.ndarray) -> int:
    height, width = (max(side // 2, 1) for side in pixels.shape[:2])
    calm = cv2.resize(
        pixels[: 2 * height, : 2 * width], (width, height), None, 0, 0, cv2.INTER_AREA
    )
    return int(cv2.absdiff(calm, cv2.blur(calm, (_SURROUNDINGS,) * 2)).max())
