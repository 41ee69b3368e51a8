"""Telling a gain from noise: a paired bootstrap on the difference in AP."""

from dataclasses import dataclass

import numpy as np

from skysift.errors import UsageError
from skysift.evaluation import precision
from skysift.evaluation.score import Score

_FEWEST_SEQUENCES = 10  # With fewer, a bootstrap has too few distinct draws to give an interval.
_CELLS_AT_ONCE = 2_000_000


@dataclass(frozen=True)
class Difference:
    """How much higher the second AP is than the first, with a percentile interval."""

    ap: float
    low: float
    high: float
    confidence: float
    resamples: int
    resampled: str
    """"sequences", or "images" where each is its own sequence or there are under ten sequences."""
    units: int

    @property
    def clear(self) -> bool:
        """Whether the interval leaves out zero. A handful of pictures can show nothing."""
        return self.units >= _FEWEST_SEQUENCES and (self.low > 0 or self.high < 0)


def compare(
    first: Score, second: Score, *, resamples: int = 1000, confidence: float = 0.95, seed: int = 0
) -> Difference:
    """Score both on the same random redraws of the dataset.

    Whole sequences are drawn, because frames of one flight succeed and fail together.
    """
    if _setting(first) != _setting(second):
        raise UsageError("only scores of the same images, classes, protocol and cap compare")
    if resamples < 1 or not 0 < confidence < 1:
        raise UsageError("resamples must be 1 or more, and confidence between 0 and 1")
    samples = first.dataset.samples
    sequences, unit_of = np.unique([sample.sequence for sample in samples], return_inverse=True)
    by_sequence = _FEWEST_SEQUENCES <= len(sequences) < len(samples)
    units = len(sequences) if by_sequence else len(samples)
    unit_of = unit_of if by_sequence else np.arange(units)
    random = np.random.default_rng(seed)
    step = max(1, _CELLS_AT_ONCE // max(len(samples), *(_largest(s) for s in (first, second))))
    scorers, gains = [Rescorer(first), Rescorer(second)], []
    for done in range(0, resamples, step):
        draws = random.multinomial(units, np.full(units, 1 / units), min(step, resamples - done))
        before, after = (scorer.ap(draws[:, unit_of]) for scorer in scorers)
        gains.append(after - before)
    tail = (1 - confidence) / 2
    low, high = np.nanquantile(np.concatenate(gains), [tail, 1 - tail]).tolist()
    resampled = "sequences" if by_sequence else "images"
    return Difference(second.ap - first.ap, low, high, confidence, resamples, resampled, units)


def _setting(score: Score) -> tuple[object, ...]:
    pictures = [sample.path.name for sample in score.dataset.samples]
    return score.protocol, score.max_detections, score.dataset.classes, pictures


def _largest(score: Score) -> int:
    return int(np.bincount(score.matches.found.classes).max(initial=0))


class Rescorer:
    """A score's headline AP with each picture counted any number of times, without rematching."""

    def __init__(self, score: Score) -> None:
        matches, self.rules = score.matches, score.rules
        images, classes = len(score.dataset.samples), len(score.dataset.classes)
        self.counts = precision.wanted(matches.truths, self.rules, images, classes)
        self.classes = {}
        for index in np.flatnonzero(self.counts.any(axis=0)).tolist():
            rows = precision.class_rows(matches, index)
            rankings = list(map(precision.ranking, matches.claims[self.rules.headline, rows]))
            last = max((own.hits.max(initial=-1) for own in rankings), default=-1)
            # What ranks below the last hit changes nothing.
            self.classes[index] = matches.found.images[rows][: last + 1], rankings

    def ap(self, copies: np.ndarray) -> np.ndarray:
        """From (draws, pictures) to (draws,); NaN for a draw without a true box."""
        totals = copies @ self.counts.astype(float)
        weights = copies @ (self.counts > 0).astype(float)
        weights = weights if self.rules.image_weighted else np.minimum(weights, 1)
        by_class, copies = np.zeros(totals.shape), np.ascontiguousarray(copies.T, dtype=np.int32)
        for index, (images, rankings) in self.classes.items():
            counted = copies[images]
            tried = counted.cumsum(axis=0, dtype=np.int32)
            total = np.maximum(totals[:, index], 1)
            for ranking in rankings:
                by_class[:, index] += self._area(ranking, counted, tried, total) / len(rankings)
        with np.errstate(invalid="ignore"):
            return (by_class * weights).sum(axis=1) / weights.sum(axis=1)

    def _area(
        self, ranking: precision.Ranking, counted: np.ndarray, tried: np.ndarray, total: np.ndarray
    ) -> np.ndarray:
        hits, left_out = ranking.hits, ranking.left_out[ranking.left_out < len(counted)]
        if not len(hits):
            return np.zeros(len(total))
        own, tried = counted[hits], tried[hits]
        right = own.cumsum(axis=0, dtype=np.int32)
        if len(left_out):
            skipped = np.pad(counted[left_out].cumsum(axis=0, dtype=np.int32), ((1, 0), (0, 0)))
            tried -= skipped[np.searchsorted(left_out, hits)]
        best = precision.envelope(right / np.maximum(tried, 1))
        if self.rules.all_points:
            return np.einsum("hd,hd->d", best, own) / total
        area = np.empty(len(total))
        for draw, recall in enumerate((right / total).T):
            reached = np.searchsorted(recall, precision.RECALLS)
            area[draw] = best[reached[reached < len(hits)], draw].sum()
        return area / len(precision.RECALLS)
