"""Arithmetic on boxes: arrays whose last axis is x1, y1, x2, y2 in pixels. All of it broadcasts."""

import numpy as np


def area(boxes: np.ndarray) -> np.ndarray:
    """Zero for a box that is inside out."""
    width = np.maximum(boxes[..., 2] - boxes[..., 0], 0)
    return width * np.maximum(boxes[..., 3] - boxes[..., 1], 0)


def common(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The part that two boxes share; inside out where they do not meet."""
    low = np.maximum(first[..., :2], second[..., :2])
    return np.concatenate([low, np.minimum(first[..., 2:], second[..., 2:])], axis=-1)


def iou(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Intersection over union, pair by pair. For a matrix, pass `a[:, None]` and `b[None]`."""
    # Axis by axis: NumPy is slow on rows of two.
    width, height = (
        np.minimum(first[..., n + 2], second[..., n + 2])
        - np.maximum(first[..., n], second[..., n])
        for n in (0, 1)
    )
    shared = np.maximum(width, 0) * np.maximum(height, 0)
    return shared / np.maximum(area(first) + area(second) - shared, 1e-12)
