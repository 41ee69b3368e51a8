"""COCO-style average precision, from hotcoco."""

from collections.abc import Sequence
from typing import Any

import hotcoco
import numpy as np

from skysift.datasets.build import extents
from skysift.datasets.dataset import Dataset
from skysift.detections import Detections
from skysift.evaluation.matching import IOUS, match
from skysift.evaluation.precision import RECALLS, Rules
from skysift.evaluation.score import ClassScore, Score, check_cap, require_targets
from skysift.evaluation.tables import (
    UNSCORED,
    Found,
    Truths,
    found_of,
    in_order,
    positions,
    truths_of,
)

RULES = Rules(IOUS, headline=list(range(len(IOUS))), all_points=False)


def score_coco(
    dataset: Dataset, predictions: Sequence[Detections], max_detections: int = 500
) -> Score:
    """Score one `Detections` per sample, of which each class's best `max_detections` count.

    Labels match classes by name or prompt. Ignored regions play no part.
    """
    check_cap(max_detections)
    dataset, predictions = in_order(dataset, predictions)
    truths, found = truths_of(dataset), found_of(dataset, predictions)
    targets = np.bincount(truths.classes[~truths.crowd], minlength=len(dataset.classes))
    require_targets(dataset, targets)
    found = _best(found[found.classes != UNSCORED], len(dataset.classes), max_detections)
    caps = [cap for cap in (1, 10, 100) if cap < max_detections] + [max_detections]
    precision, recall = _run(dataset, truths, found, caps)
    whole, present = precision[..., 0, -1], np.flatnonzero(targets)
    classes = {
        dataset.classes[index]: ClassScore(
            int(targets[index]),
            *RULES.figures(whole[:, :, index].mean(axis=1)),
            float(recall[:, index, 0, -1].mean()),
            whole[0, :, index],
        )
        for index in present
    }
    small, medium, large = (_mean(precision[..., size, -1]) for size in (1, 2, 3))
    return Score(
        "coco",
        max_detections,
        *RULES.figures(whole[:, :, present].mean(axis=(1, 2))),
        small,
        medium,
        large,
        {cap: float(recall[:, present, 0, index].mean()) for index, cap in enumerate(caps)},
        classes,
        dataset,
        RULES,
        lambda: match(truths, found, IOUS),
    )


def _best(found: Found, classes: int, cap: int) -> Found:
    groups = found.images * classes + found.classes
    if not len(found) or np.bincount(groups).max() <= cap:
        return found
    order = np.lexsort((-found.scores, groups))
    return found[np.sort(order[positions(groups[order]) < cap])]


def _run(
    dataset: Dataset, truths: Truths, found: Found, caps: list[int]
) -> tuple[np.ndarray, np.ndarray]:
    """Precision by (IoU, recall, class, size, cap) and recall by (IoU, class, size, cap)."""
    classes, sizes = len(dataset.classes), 4
    precision = np.full((len(IOUS), len(RECALLS), classes, sizes, len(caps)), -1.0)
    recall = np.full((len(IOUS), classes, sizes, len(caps)), -1.0)
    # Classes are independent, and hotcoco needs about 600 bytes for each detection that it holds.
    for index in np.unique(truths.classes).tolist():
        own = truths[truths.classes == index], found[found.classes == index]
        tables = _run_class(*own, index, caps)
        precision[:, :, index] = np.asarray(tables["precision"])[:, :, 0]
        recall[:, index] = np.asarray(tables["recall"])[:, 0]
    return precision, recall


def _run_class(truths: Truths, found: Found, index: int, caps: list[int]) -> dict[str, Any]:
    images = np.union1d(truths.images, found.images).tolist()
    truth = hotcoco.COCO.from_arrays(
        [{"id": image, "width": 1, "height": 1} for image in images],  # Boxes need no size.
        [{"id": index, "name": str(index)}],
        truths.images,
        truths.classes,
        extents(truths.boxes),
        area=truths.areas,
        iscrowd=truths.crowd,
    )
    rows = np.column_stack([found.images, extents(found.boxes), found.scores, found.classes])
    run = hotcoco.COCOeval(truth, truth.load_res(rows), "bbox")
    run.params.max_dets = caps  # The whole list: a change to one item is silently lost.
    run.evaluate()
    run.accumulate()
    return run.eval or {}


def _mean(precision: np.ndarray) -> float | None:
    """Without the -1 that stands for a class with no true box of that size."""
    known = precision[precision >= 0]
    return float(known.mean()) if known.size else None
