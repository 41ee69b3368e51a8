"""What a detector gets wrong at one working point: each class at its best threshold."""

from dataclasses import dataclass, replace

import numpy as np

from skysift.evaluation.matching import ABSORBED, FALSE, match
from skysift.evaluation.score import Score
from skysift.evaluation.tables import Found, Truths
from skysift.evaluation.thresholds import fit_thresholds


@dataclass(frozen=True, eq=False)
class Mistakes:
    thresholds: dict[str, float]
    hits: Found
    false_alarms: Found
    missed: Truths
    confusion: np.ndarray
    """Counts by (true class, predicted class). The last row and column stand for nothing."""

    def per_image(self, images: int) -> np.ndarray:
        wrong = np.concatenate([self.false_alarms.images, self.missed.images])
        return np.bincount(wrong, minlength=images)


def find_mistakes(score: Score) -> Mistakes:
    """Sort detections into hits and false alarms, and name what the false alarms really are."""
    matches, thresholds, names = score.matches, fit_thresholds(score), score.dataset.classes
    claims, truths = matches.claims[score.rules.headline[0]], matches.truths
    # A class that is never found has no best threshold, yet can take the objects of others.
    usual = float(np.median(list(thresholds.values()))) if thresholds else np.inf
    limits = np.array([thresholds.get(name, usual) for name in names])
    kept = (matches.found.scores >= limits[matches.found.classes]) & (claims != ABSORBED)
    found, claims = matches.found[kept], claims[kept]
    unclaimed = ~truths.crowd
    unclaimed[claims[claims >= 0]] = False
    hits, false_alarms, missed = found[claims >= 0], found[claims == FALSE], truths[unclaimed]

    # A false alarm on a missed object of another class is that object under the wrong name.
    listed = false_alarms[np.argsort(false_alarms.images, kind="stable")]
    ranked = listed[np.argsort(-listed.scores, kind="stable")]
    (renamed,) = match(
        replace(missed, classes=np.zeros_like(missed.classes)),
        replace(listed, classes=np.zeros_like(listed.classes)),
        np.array([score.loosest_iou]),
    ).claims
    nothing = len(names)
    confusion = np.zeros((nothing + 1, nothing + 1), dtype=int)
    np.add.at(confusion, (hits.classes, hits.classes), 1)
    np.add.at(confusion, (np.append(missed.classes, nothing)[renamed], ranked.classes), 1)
    np.add.at(confusion[:, nothing], np.delete(missed.classes, renamed[renamed >= 0]), 1)
    return Mistakes(thresholds, hits, false_alarms, missed, confusion)
