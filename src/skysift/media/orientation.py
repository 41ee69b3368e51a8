"""EXIF orientation: between pixels as the sensor stored them and as a viewer shows them."""

import numpy as np

# For each value of the tag: swap the axes, then mirror left to right, then top to bottom.
_STEPS = {
    2: (False, True, False),
    3: (False, True, True),
    4: (False, False, True),
    5: (True, False, False),
    6: (True, True, False),
    7: (True, True, True),
    8: (True, False, True),
}
_AS_STORED = (False, False, False)


def shown_size(stored: tuple[int, int], orientation: int) -> tuple[int, int]:
    """The width and height on screen."""
    swap, _, _ = _STEPS.get(orientation, _AS_STORED)
    return (stored[1], stored[0]) if swap else stored


def orientation_of(a: float, b: float, c: float, d: float) -> int:
    """The value for a video's display matrix, which takes x, y to a x + c y, b x + d y."""
    steps = (True, c < 0, b < 0) if abs(b) > abs(a) else (False, a < 0, d < 0)
    return next((value for value, own in _STEPS.items() if own == steps), 1)


def show(pixels: np.ndarray, orientation: int) -> np.ndarray:
    """Stored pixels turned as a viewer turns them."""
    if orientation not in _STEPS:
        return pixels
    import cv2  # several times as fast as NumPy at this, but most photos never need it

    swap, across, down = _STEPS[orientation]
    if swap:
        pixels = cv2.transpose(pixels)
    if across or down:
        pixels = cv2.flip(pixels, -1 if across and down else int(across))
    return pixels


def to_stored(points: np.ndarray, stored: tuple[int, int], orientation: int) -> np.ndarray:
    """Where (..., 2) points of the shown picture lie on the sensor."""
    swap, across, down = _STEPS.get(orientation, _AS_STORED)
    points = np.where([across, down], np.array(shown_size(stored, orientation)) - points, points)
    return points[..., ::-1] if swap else points
