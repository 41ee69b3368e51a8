"""Non-maximum suppression that compares only the boxes that are near each other."""

from collections.abc import Callable, Iterator

import numpy as np

from skysift.boxes import iou

_PAIRS_AT_ONCE = 1 << 18
# Different labels must overlap at least this much to be one object: a rider is not the bicycle.
_RIVAL_IOU = 0.7
_ON_DEVICE = range(256, 8192)  # Boxes. Fewer are not worth the trip, and more take much memory.

FindPairs = Callable[[np.ndarray, np.ndarray, float], Iterator[tuple[np.ndarray, np.ndarray]]]


def near_pairs(
    boxes: np.ndarray, groups: np.ndarray, least_iou: float
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Batches of index pairs: among them, once, every pair of a group with a larger IoU."""
    if not len(boxes):
        return
    # Groups are laid side by side and swept from the left. A box can match only the boxes that
    # start early enough to cover `least_iou` of its width.
    shift = groups * (float(np.ptp(boxes[:, ::2])) + 1)
    order = np.argsort(boxes[:, 0] + shift, kind="stable")
    left, top, right, bottom = np.ascontiguousarray(boxes[order].T)
    reach = right - least_iou * (right - left) + shift[order]
    rows = np.arange(len(boxes))
    counts = np.maximum(np.searchsorted(left + shift[order], reach) - rows - 1, 0)
    breaks = np.flatnonzero(np.diff(np.cumsum(counts) // _PAIRS_AT_ONCE)) + 1
    for part, repeats in zip(np.split(rows, breaks), np.split(counts, breaks), strict=True):
        first = np.repeat(part, repeats)
        second = np.arange(len(first)) + np.repeat(part + 1 + repeats - repeats.cumsum(), repeats)
        below, above = np.repeat(bottom[part], repeats), np.repeat(top[part], repeats)
        meeting = np.flatnonzero((top.take(second) < below) & (above < bottom.take(second)))
        yield order[first[meeting]], order[second[meeting]]


def suppress(
    boxes: np.ndarray,
    scores: np.ndarray,
    classes: np.ndarray,
    limit: float,
    rivals: np.ndarray,
    on_device: FindPairs | None = None,
) -> np.ndarray:
    """The rows that greedy suppression keeps, best first.

    A box gives way to a better one of its class that overlaps it by more than `limit`, or of a
    class that the square matrix `rivals` marks. `on_device` is a GPU's `near_pairs`.
    """
    order = np.lexsort((classes, -scores))
    boxes, classes = boxes[order], classes[order]
    groups = np.zeros_like(classes) if rivals.any() else classes
    edges = [np.empty((2, 0), np.intp)]
    find = on_device if on_device and len(boxes) in _ON_DEVICE else near_pairs
    for first, second in find(boxes, groups, limit):
        overlap = iou(boxes.take(first, 0), boxes.take(second, 0))
        over = np.flatnonzero(overlap > limit)
        first, second = first[over], second[over]
        one, other = classes[first], classes[second]
        clash = (one == other) | (rivals[one, other] & (overlap[over] > _RIVAL_IOU))
        edges.append(np.stack([np.minimum(first, second)[clash], np.maximum(first, second)[clash]]))
    better, worse = np.concatenate(edges, axis=1)

    # Each round, the boxes that nothing threatens any more remove the boxes that they threaten.
    alive = np.ones(len(order), bool)
    while len(better):
        threatened = np.zeros(len(order), bool)
        threatened[worse] = True
        alive[worse[~threatened[better]]] = False
        standing = alive[better] & alive[worse]
        better, worse = better[standing], worse[standing]
    return order[alive]
