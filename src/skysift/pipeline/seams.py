"""Making whole objects of boxes that the edge of a tile cut short."""

from typing import NamedTuple, Self

import numpy as np

from skysift.boxes import common, iou
from skysift.pipeline.suppression import near_pairs
from skysift.pipeline.tiling import Level

_SAME = 0.5  # The IoU at which two views, cut to what both can see, show one object.
_CREDIBLE = 0.25  # A box completes another only with this share of the other's score.


class Sightings(NamedTuple):
    """Boxes from the views of one picture, in that picture's pixels."""

    boxes: np.ndarray
    scores: np.ndarray
    classes: np.ndarray
    windows: np.ndarray  # (n, 4): the view that each box came from.
    cut: np.ndarray  # Whether the box ends at a seam.

    def take(self, rows: np.ndarray) -> Self:
        return type(self)(*(column[rows] for column in self))

    @classmethod
    def join(cls, parts: list[Self]) -> Self:
        return cls._make(np.concatenate(column) for column in zip(*parts, strict=True))


def classify(boxes: np.ndarray, window: np.ndarray, level: Level) -> tuple[np.ndarray, np.ndarray]:
    """Which of a window's boxes end at a seam, and which are better left to another view."""
    slack = level.overlap / 16
    at_seam = (np.abs(boxes - window) <= slack) & (window != [0, 0, *level.size])
    sides = boxes[:, 2:] - boxes[:, :2]
    # A piece narrower than the overlap lies wholly inside the next tile, with the rest of it.
    sliver = (at_seam & np.tile(sides - level.spare < level.overlap - 2 * slack, 2)).any(1)
    return at_seam.any(1), sliver | (sides.max(1) < level.smallest)


def mend(found: Sightings) -> Sightings:
    """Replace each cut box by a view of the whole object, or else join it to its other pieces.

    Only cut boxes ever go, so a small object inside a large one is safe.
    """
    if not found.cut.any():
        return found
    boxes, scores = found.boxes.copy(), found.scores.copy()
    piece, other = _neighbours(found)
    credible = scores[other] >= _CREDIBLE * scores[piece]

    covers = iou(boxes[piece], common(boxes[other], found.windows[piece])) > _SAME
    whole = np.flatnonzero(credible & covers & ~found.cut[other])
    whole = whole[np.argsort(-scores[other[whole]], kind="stable")]
    replaced, best = np.unique(piece[whole], return_index=True)
    np.maximum.at(scores, other[whole[best]], scores[replaced])
    alive = np.ones(len(boxes), bool)
    alive[replaced] = False

    shared = common(found.windows[piece], found.windows[other])
    same = iou(common(boxes[piece], shared), common(boxes[other], shared)) > _SAME
    same &= found.cut[other] & alive[piece]
    alive[other[same & ~credible]] = False  # A faint piece of an object that is seen clearly.
    joined = same & alive[piece] & alive[other]
    roots = _components(len(boxes), piece[joined], other[joined])
    np.minimum.at(boxes[:, :2], roots, found.boxes[:, :2])
    np.maximum.at(boxes[:, 2:], roots, found.boxes[:, 2:])
    np.maximum.at(scores, roots, found.scores)
    return found._replace(boxes=boxes, scores=scores).take(alive & (roots == np.arange(len(roots))))


def _neighbours(found: Sightings) -> tuple[np.ndarray, np.ndarray]:
    """Each cut box with each box of its class, from another view, that it touches."""
    pairs = []
    for first, second in near_pairs(found.boxes, found.classes, 0):
        for piece, other in ((first, second), (second, first)):
            piece, other = piece[found.cut[piece]], other[found.cut[piece]]
            apart = (found.windows[piece] != found.windows[other]).any(1)
            pairs.append(np.stack([piece[apart], other[apart]]))
    piece, other = np.concatenate(pairs, axis=1)
    return piece, other


def _components(count: int, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """For each of `count` nodes, the lowest node that the edges connect it to."""
    roots = np.arange(count)
    while (roots[first] != roots[second]).any():
        np.minimum.at(roots, first, roots[second])
        np.minimum.at(roots, second, roots[first])
    return roots
