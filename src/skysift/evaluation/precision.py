"""From matches to precision, recall and their average."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from skysift.evaluation.matching import ABSORBED, FALSE, Matches
from skysift.evaluation.tables import Truths

RECALLS = np.linspace(0, 1, 101)
SIZES = {"small": (0, 32**2), "medium": (32**2, 96**2), "large": (96**2, 1e10)}
"""COCO's ranges of area in square pixels, both ends included."""


@dataclass(frozen=True, eq=False)
class Rules:
    """How a protocol turns matches into one figure."""

    ious: np.ndarray
    """The thresholds matched at, 0.5 and 0.75 among them."""
    headline: list[int]
    """Which of those the headline AP is the mean of."""
    all_points: bool
    """The exact area under the curve, rather than the mean of 101 samples."""
    crowds_count: bool = False
    """Crowds count among the boxes to be recalled, though nothing can recall them."""
    image_weighted: bool = False
    """A class weighs as much as the number of pictures that hold it."""

    def figures(self, by_iou: np.ndarray) -> tuple[float, float, float]:
        """AP, AP50 and AP75 from the AP at each threshold."""
        ap50, ap75 = (float(by_iou[np.abs(self.ious - iou).argmin()]) for iou in (0.5, 0.75))
        return float(by_iou[self.headline].mean()), ap50, ap75


class Ranking(NamedTuple):
    """The detections of one class at one threshold, by their place in order of score."""

    hits: np.ndarray
    left_out: np.ndarray

    def precision(self) -> np.ndarray:
        """The best precision at each hit or later."""
        tried = self.hits + 1 - np.searchsorted(self.left_out, self.hits)
        return envelope(np.arange(1, len(tried) + 1) / tried)


def envelope(precision: np.ndarray) -> np.ndarray:
    return np.maximum.accumulate(precision[::-1], axis=0)[::-1]


def class_rows(matches: Matches, index: int) -> slice:
    return slice(*np.searchsorted(matches.found.classes, [index, index + 1]).tolist())


def ranking(claims: np.ndarray) -> Ranking:
    return Ranking(np.flatnonzero(claims >= 0), np.flatnonzero(claims == ABSORBED))


def wanted(truths: Truths, rules: Rules, images: int, classes: int) -> np.ndarray:
    """(images, classes) the number of boxes that recall is a share of."""
    truths = truths if rules.crowds_count else truths[~truths.crowd]
    counts = np.bincount(truths.images * classes + truths.classes, minlength=images * classes)
    return counts.reshape(images, classes)


def class_weights(counts: np.ndarray, rules: Rules) -> np.ndarray:
    """From `wanted`. A class without a true box weighs nothing."""
    present = (counts > 0).sum(axis=0)
    return present if rules.image_weighted else np.minimum(present, 1)


def areas_under(claims: np.ndarray, total: int) -> np.ndarray:
    """The all-point AP of one class at each threshold: every hit adds 1 / total of recall."""
    return np.array([ranking(row).precision().sum() / max(total, 1) for row in claims])


def sampled(claims: np.ndarray, total: int) -> np.ndarray:
    """One class's precision at each of `RECALLS`."""
    precision = ranking(claims).precision()
    recall = np.arange(1, len(precision) + 1) / max(total, 1)
    return np.append(precision, 0)[np.searchsorted(recall, RECALLS)]


def area_by_size(matches: Matches, rules: Rules, index: int, size: str, total: int) -> float:
    """One class's headline AP over the objects of one size, and the false alarms of that size."""
    rows = class_rows(matches, index)
    fits = is_of_size(matches.found.areas[rows], size)
    fitting_so_far, area = fits.cumsum(), 0.0
    for threshold in rules.headline:
        settled = np.flatnonzero(matches.claims[threshold, rows] != FALSE)
        claims = matches.claims[threshold, rows][settled]
        false_alarms = fitting_so_far[settled] - fits[settled].cumsum()
        hits = np.flatnonzero(claims >= 0)
        hits = hits[is_of_size(matches.truths.areas[claims[hits]], size)]
        right = np.arange(1, len(hits) + 1)
        area += envelope(right / (right + false_alarms[hits])).sum()
    return area / max(total, 1) / len(rules.headline)


def is_of_size(areas: np.ndarray, size: str) -> np.ndarray:
    low, high = SIZES[size]
    return (areas >= low) & (areas <= high)
