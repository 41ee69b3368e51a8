"""How the camera's movement shifted the picture from one frame to the next."""

import cv2
import numpy as np

_SIDE = 384  # Of a thumbnail. Flow is accurate to a fraction of its pixels.
_FEWEST_POINTS = 8


def thumbnail(pixels: np.ndarray) -> np.ndarray:
    """The small grey copy of an RGB frame that `camera_motion` compares."""
    scale = min(2 * _SIDE / max(pixels.shape[:2]), 1)
    size = [max(32, 2 * round(side * scale / 2)) for side in pixels.shape[1::-1]]
    return cv2.pyrDown(cv2.cvtColor(cv2.resize(pixels, size), cv2.COLOR_RGB2GRAY))


def camera_motion(before: np.ndarray, after: np.ndarray, width: int) -> list[float] | None:
    """`a, b, x, y`: a still point `p`, as a complex number, goes to `(a + bi) p + (x + yi)`.

    It takes thumbnails, and answers in pixels of a frame that is `width` wide. None if the two
    have too little in common to tell.
    """
    if before.shape != after.shape:
        return None
    corners = cv2.goodFeaturesToTrack(before, 100, 0.01, max(before.shape) / 24)
    if corners is None or len(corners) < _FEWEST_POINTS:
        return None
    matrix, support = _follow(before, after, corners, (0, 0))
    if support < len(corners) / 2:  # Too far for flow alone, as after a long stride.
        # At a quarter of the size, where a little turning or zooming does not blur the answer.
        small = [cv2.pyrDown(cv2.pyrDown(grey)).astype(np.float32) for grey in (before, after)]
        fade = cv2.createHanningWindow(small[0].shape[::-1], cv2.CV_32F)
        (x, y), _ = cv2.phaseCorrelate(*(grey - grey.mean() for grey in small), fade)
        second = _follow(before, after, corners, (4 * x, 4 * y))
        matrix, support = max((matrix, support), second, key=lambda fit: fit[1])
    if matrix is None or support < _FEWEST_POINTS or not 0.5 < np.hypot(*matrix[:, 0]) < 2:
        return None
    shift = matrix[:, 2] * width / before.shape[1]
    return [*matrix[:, 0].round(6).tolist(), *shift.round(2).tolist()]


def _follow(
    before: np.ndarray, after: np.ndarray, corners: np.ndarray, shift: tuple[float, float]
) -> tuple[np.ndarray | None, int]:
    """The similarity that most corners agree on, and how many do. Traffic is outvoted."""
    guess = corners + np.array(shift, np.float32)
    moved, found, _ = cv2.calcOpticalFlowPyrLK(
        before, after, corners, guess, winSize=(15, 15), flags=cv2.OPTFLOW_USE_INITIAL_FLOW
    )
    found = found.ravel() > 0
    if found.sum() < _FEWEST_POINTS:
        return None, 0
    matrix, agree = cv2.estimateAffinePartial2D(
        corners[found], moved[found], ransacReprojThreshold=1.5
    )
    return matrix, int(agree.sum())
