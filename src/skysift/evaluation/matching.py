"""Pairing detections with true boxes: greedily by score, for all pictures at once."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from skysift.boxes import area, common
from skysift.evaluation.tables import Found, Rows, Truths

FALSE, ABSORBED = -1, -2
IOUS = np.linspace(0.5, 0.95, 10)
_ROWS_AT_ONCE = 20_000
_PAIRS_AT_ONCE = 50_000
_COLUMNS = 1 << 24  # Room for every pixel column of one picture and class in a sort key.


class Pairs(NamedTuple):
    """Detections and true boxes of one picture and class that overlap by half or more."""

    found: np.ndarray
    truth: np.ndarray
    overlap: np.ndarray


@dataclass(frozen=True, eq=False)
class Matches:
    """What became of each detection, at each IoU threshold."""

    truths: Truths
    found: Found
    """By class, then by falling score."""
    ious: np.ndarray
    claims: np.ndarray
    """(thresholds, detections) the row of `truths` claimed, `FALSE`, or `ABSORBED` by a crowd."""


def match(truths: Truths, found: Found, ious: np.ndarray) -> Matches:
    """Each detection in turn claims the free true box that it overlaps most. `ious` start at 0.5.

    Failing that, a crowd absorbs any detection that it covers by as much as the threshold.
    Both tables must be in order of picture.
    """
    order = np.lexsort((-found.scores, found.classes))
    ranks = np.empty_like(order)
    ranks[order] = np.arange(len(order))
    claims = np.full((len(ious), len(found)), FALSE, dtype=np.int32)
    # A few pictures at a time, so that the work stays in the processor's cache.
    firsts = [*np.unique(found.images[::_ROWS_AT_ONCE]).tolist(), found.images.max(initial=0) + 1]
    for images in pairwise(firsts):
        rows, own = (slice(*np.searchsorted(table.images, images)) for table in (found, truths))
        best_first = rows.start + np.argsort(ranks[rows])
        places = ranks[best_first]
        for row, local in zip(claims, _match(truths[own], found[best_first], ious), strict=True):
            settled = np.flatnonzero(local != FALSE)
            row[places[settled]] = local[settled] + own.start * (local[settled] >= 0)
    return Matches(truths, found[order], ious, claims)


def _match(truths: Truths, found: Found, ious: np.ndarray) -> Iterator[np.ndarray]:
    """The claims at each threshold, of detections that are listed in their turn."""
    targets = np.flatnonzero(~truths.crowd)
    pairs = _overlapping(found, truths[targets])
    # Each detection's best box first; of equals the last, as the reference toolkits have it.
    order = np.lexsort((-pairs.truth, -pairs.overlap, pairs.found))
    pairs = Pairs(pairs.found[order], targets[pairs.truth[order]], pairs.overlap[order])
    covered = _covered(found, truths[truths.crowd])
    for iou in ious:
        claims, close = np.where(covered >= iou, ABSORBED, FALSE), pairs.overlap >= iou
        _claim(pairs.found[close], pairs.truth[close], len(truths), claims)
        yield claims


def _claim(found: np.ndarray, truth: np.ndarray, truths: int, claims: np.ndarray) -> None:
    """In rounds: a detection gets its best free box once no higher one may still want that box."""
    taken, keenest = np.zeros(truths, dtype=bool), np.zeros(truths, dtype=np.intp)
    while len(found):
        keenest[truth] = len(claims)
        np.minimum.at(keenest, truth, found)
        settled = (np.diff(found, prepend=-1) != 0) & (keenest[truth] == found)
        claims[found[settled]] = truth[settled]
        taken[truth[settled]] = True
        still_open = (claims[found] < 0) & ~taken[truth]
        found, truth = found[still_open], truth[still_open]


def _overlapping(found: Rows, truths: Rows) -> Pairs:
    parts = [Pairs(np.zeros(0, dtype=np.intp), np.zeros(0, dtype=np.intp), np.zeros(0))]
    for outer, inner in _holding_centre(found, truths):
        shared = area(common(found.boxes[outer], truths.boxes[inner]))
        union = found.areas[outer] + area(truths.boxes[inner]) - shared
        overlap = shared / np.maximum(union, 1e-12)
        close = overlap >= 0.5
        parts.append(Pairs(outer[close], inner[close], overlap[close]))
    return Pairs(*map(np.concatenate, zip(*parts, strict=True)))


def _covered(found: Rows, crowds: Rows) -> np.ndarray:
    """The largest share of each detection that one crowd covers, where that is half or more."""
    covered = np.zeros(len(found))
    for outer, inner in _holding_centre(crowds, found):
        shared = area(common(crowds.boxes[outer], found.boxes[inner]))
        np.maximum.at(covered, inner, shared / np.maximum(found.areas[inner], 1e-12))
    return covered


def _holding_centre(outer: Rows, inner: Rows) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Pairs of one picture and class in which the outer box holds the inner one's centre.

    A box cannot cover half of another without holding its centre, so no other pair can match. A
    sweep along x finds these without trying every detection against every true box.
    """
    if not len(outer) or not len(inner):
        return
    classes = max(outer.classes.max(), inner.classes.max()) + 2

    def key(rows: Rows, x: np.ndarray) -> np.ndarray:
        column = np.clip(x + _COLUMNS // 2, 0, _COLUMNS - 1).astype(np.int64)
        return (rows.images * classes + rows.classes) * _COLUMNS + column

    centre_x, centre_y = ((inner.boxes[:, :2] + inner.boxes[:, 2:]) / 2).T
    keys = key(inner, centre_x)
    order = np.argsort(keys)
    keys = keys[order]
    first = np.searchsorted(keys, key(outer, outer.boxes[:, 0] - 1e-6), "left")
    counts = np.searchsorted(keys, key(outer, outer.boxes[:, 2] + 1e-6), "right") - first
    counts = np.maximum(counts, 0)
    ends = np.cumsum(counts)
    cuts = np.searchsorted(ends, np.arange(_PAIRS_AT_ONCE, ends[-1], _PAIRS_AT_ONCE))
    for start, stop in pairwise([0, *cuts.tolist(), len(outer)]):
        own = counts[start:stop]
        rows = np.repeat(np.arange(start, stop), own)
        skipped = np.repeat(first[start:stop] - (np.cumsum(own) - own), own)
        others = order[np.arange(len(rows)) + skipped]
        y = centre_y[others]
        held = (outer.boxes[rows, 1] - 1e-6 <= y) & (y <= outer.boxes[rows, 3] + 1e-6)
        yield rows[held], others[held]
