"""The official protocols of VisDrone-DET and UAVDT. Rule numbers are those of the manual."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from skysift.boxes import area
from skysift.datasets.build import extents
from skysift.datasets.dataset import Dataset
from skysift.datasets.uavdt import UNREAD_IGNORE_FILES
from skysift.detections import Detections
from skysift.evaluation import precision
from skysift.evaluation.matching import IOUS, Matches, match
from skysift.evaluation.precision import Rules
from skysift.evaluation.score import ClassScore, Score, check_cap, require_targets
from skysift.evaluation.tables import (
    UNSCORED,
    Found,
    Rows,
    found_of,
    in_order,
    positions,
    truths_of,
)

VEHICLE = "vehicle"
_VISDRONE = Rules(
    IOUS, list(range(len(IOUS))), all_points=True, crowds_count=True, image_weighted=True
)
_UAVDT = Rules(np.array([0.5, 0.7, 0.75]), headline=[1], all_points=True)


def score_visdrone(
    dataset: Dataset, predictions: Sequence[Detections], max_detections: int = 500
) -> Score:
    """VisDrone's toolkit: the first `max_detections` of each picture count, in the order given."""
    check_cap(max_detections)
    dataset, predictions = in_order(dataset, predictions)
    truths, found = truths_of(dataset), found_of(dataset, predictions)
    hidden_truths, hidden = _masked(dataset, truths, found)
    truths, found = truths[~hidden_truths], found[~hidden]
    place = positions(found.images)
    caps = [cap for cap in (1, 10, 100) if cap < max_detections] + [max_detections]
    scored = found.classes != UNSCORED
    by_cap: dict[int | None, Matches] = {
        cap: match(truths, found[scored & (place < cap)], IOUS) for cap in caps
    }
    score = _summarise("visdrone", dataset, _VISDRONE, by_cap)
    return replace(score, warnings=_unsorted(found, place < max_detections))


def score_uavdt(
    dataset: Dataset, predictions: Sequence[Detections], max_detections: int | None = None
) -> Score:
    """UAVDT's toolkit: every class is one vehicle class, matched at IoU 0.7 without a cap."""
    check_cap(max_detections)
    dataset, predictions = in_order(dataset, predictions)
    truths, found = truths_of(dataset), found_of(with_vehicle(dataset), predictions)
    found = found[(found.classes != UNSCORED) & ~_inside_a_region(dataset, found)]
    if max_detections:
        found = found[np.lexsort((-found.scores, found.images))]
        found = found[positions(found.images) < max_detections]
    matches = match(
        replace(truths, classes=np.zeros_like(truths.classes)),
        replace(found, classes=np.zeros_like(found.classes)),
        _UAVDT.ious,
    )
    merged = replace(dataset, classes=(VEHICLE,), prompts={VEHICLE: VEHICLE})
    score = _summarise("uavdt", merged, _UAVDT, {max_detections: matches})
    if not (lost := int(_inside_a_region(dataset, truths).sum())):
        return score
    warning = (
        f"{lost:,} true boxes lie inside ignored regions, where this protocol removes detections "
        f"but keeps the truth, so a perfect copy of the truth scores {1 - lost / len(truths):.5f}"
    )
    return replace(score, warnings=(warning,))


def with_vehicle(dataset: Dataset) -> Dataset:
    """Predictions for UAVDT's protocol may use the merged class as well as the dataset's own."""
    return replace(dataset, classes=tuple(dict.fromkeys([*dataset.classes, VEHICLE])))


def _whole_pixels(boxes: np.ndarray) -> np.ndarray:
    """Left, top, width and height rounded half up and raised to 1, as corners again."""
    rows = np.maximum(np.floor(extents(boxes) + 0.5), 1)
    rows[:, 2:] += rows[:, :2]
    return rows


def _masked(dataset: Dataset, *tables: Rows) -> list[np.ndarray]:
    """Rules 1 and 2: the boxes that ignored regions, taken together, cover by half or more.

    The mask is painted on the grid that the regions' edges make, not pixel by pixel.
    """
    starts = [table.starts(len(dataset.samples)) for table in tables]
    hidden = [np.zeros(len(table), dtype=bool) for table in tables]
    for index, sample in enumerate(dataset.samples):
        if not len(sample.ignored):
            continue
        regions = _whole_pixels(sample.ignored)
        regions[:, :2] -= 1  # The toolkit counts from 1 and fills both ends.
        regions = np.minimum(regions, (sample.width, sample.height) * 2)
        x, y = np.unique(regions[:, 0::2]), np.unique(regions[:, 1::2])
        columns, lines = np.searchsorted(x, regions[:, 0::2]), np.searchsorted(y, regions[:, 1::2])
        mask = np.zeros((len(y) - 1, len(x) - 1))
        for (left, right), (top, bottom) in zip(columns.tolist(), lines.tolist(), strict=True):
            mask[top:bottom, left:right] = 1
        for table, start, gone in zip(tables, starts, hidden, strict=True):
            rows = slice(start[index], start[index + 1])
            boxes = _whole_pixels(table.boxes[rows])
            across = np.diff(np.clip(x, boxes[:, 0:1], boxes[:, 2:3]))
            down = np.diff(np.clip(y, boxes[:, 1:2], boxes[:, 3:4]))
            gone[rows] = 2 * np.einsum("nx,nx->n", down @ mask, across) >= area(boxes)
    return hidden


def _inside_a_region(dataset: Dataset, table: Rows) -> np.ndarray:
    inside, starts = np.zeros(len(table), dtype=bool), table.starts(len(dataset.samples))
    for index, sample in enumerate(dataset.samples):
        if len(sample.ignored) and sample.sequence not in UNREAD_IGNORE_FILES:
            rows = slice(starts[index], starts[index + 1])
            x1, y1, x2, y2 = table.boxes[rows].T
            left, top, right, bottom = sample.ignored.T[..., None]
            inside[rows] = ((x1 > left) & (y1 > top) & (x2 < right) & (y2 < bottom)).any(axis=0)
    return inside


def _unsorted(found: Found, kept: np.ndarray) -> tuple[str, ...]:
    """A warning where rule 3 cut a detection that outranks one it kept."""
    lowest = np.full(found.images.max(initial=0) + 1, np.inf)
    np.minimum.at(lowest, found.images[kept], found.scores[kept])
    images = np.unique(found.images[~kept & (found.scores > lowest[found.images])])
    message = (
        f"in {len(images)} images the cap cut detections that outrank some it kept: "
        "this protocol takes the first ones as listed, so sort them by falling score"
    )
    return (message,) if len(images) else ()


def _by_class(matches: Matches, totals: np.ndarray) -> np.ndarray:
    """(classes, thresholds) all-point AP."""
    claims = (matches.claims[:, precision.class_rows(matches, i)] for i in range(len(totals)))
    return np.array(list(map(precision.areas_under, claims, totals)))


def _recall(matches: Matches, rules: Rules, totals: np.ndarray) -> np.ndarray:
    hits = np.zeros(len(totals))
    for threshold in rules.headline:
        hits += np.bincount(
            matches.found.classes[matches.claims[threshold] >= 0], None, len(totals)
        )
    return hits / len(rules.headline) / np.maximum(totals, 1)


def _summarise(
    protocol: str, dataset: Dataset, rules: Rules, by_cap: dict[int | None, Matches]
) -> Score:
    cap, matches = list(by_cap.items())[-1]
    shape = len(dataset.samples), len(dataset.classes)
    counts = precision.wanted(matches.truths, rules, *shape)
    totals, weights = counts.sum(axis=0), precision.class_weights(counts, rules)
    require_targets(dataset, totals)
    by_class = _by_class(matches, totals)
    recalls = {limit: _recall(own, rules, totals) for limit, own in by_cap.items()}

    def ap_of(size: str) -> float | None:
        sized = matches.truths[precision.is_of_size(matches.truths.areas, size)]
        own = precision.wanted(sized, rules, *shape)
        if not own.any():
            return None
        areas = [
            precision.area_by_size(matches, rules, index, size, total)
            for index, total in enumerate(own.sum(axis=0).tolist())
        ]
        return float(np.average(areas, 0, precision.class_weights(own, rules)))

    loosest = matches.claims[rules.headline[0]]
    classes = {
        dataset.classes[index]: ClassScore(
            int(totals[index]),
            *rules.figures(by_class[index]),
            float(recalls[cap][index]),
            precision.sampled(loosest[precision.class_rows(matches, index)], totals[index]),
        )
        for index in np.flatnonzero(totals).tolist()
    }
    return Score(
        protocol,
        cap,
        *rules.figures(np.average(by_class, 0, weights)),
        ap_of("small"),
        ap_of("medium"),
        ap_of("large"),
        {limit: float(np.average(own, 0, weights)) for limit, own in recalls.items()},
        classes,
        dataset,
        rules,
        lambda: matches,
    )
