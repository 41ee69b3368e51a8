"""COCO-style average precision."""

from collections.abc import Sequence
from dataclasses import dataclass

import hotcoco
import numpy as np

from skysift.datasets.build import extents
from skysift.datasets.dataset import Dataset
from skysift.detections import Detections


@dataclass
class Score:
    ap: float
    ap50: float
    ap75: float
    ap_small: float | None
    class_ap: dict[str, float]


def score_coco(
    dataset: Dataset, predictions: Sequence[Detections], max_detections: int = 500
) -> Score:
    """Score one `Detections` per sample."""
    truths = [sample.truth for sample in dataset.samples]
    boxes, classes, crowd, areas = (np.concatenate(column) for column in zip(*truths, strict=True))
    images = np.repeat(np.arange(len(truths)), [len(truth.boxes) for truth in truths])
    truth = hotcoco.COCO.from_arrays(
        [{"id": i, "width": s.width, "height": s.height} for i, s in enumerate(dataset.samples)],
        [{"id": i, "name": name} for i, name in enumerate(dataset.classes)],
        images,
        classes,
        extents(boxes),
        area=areas,
        iscrowd=crowd,
    )
    rows = []
    for index, found in enumerate(predictions):
        table = np.array([dataset.classes.index(name) for name in found.names])
        columns = [np.full(len(found), index), extents(found.boxes), found.scores]
        rows.append(np.column_stack([*columns, table[found.classes]]))
    run = hotcoco.COCOeval(truth, truth.load_res(np.concatenate(rows)), "bbox")
    run.params.max_dets = [max_detections]
    run.evaluate()
    run.accumulate()
    assert run.eval is not None
    precision = np.asarray(run.eval["precision"])[..., 0]
    present = precision[0, 0, :, 0] >= 0
    whole, small = precision[:, :, present, 0], precision[..., 1]
    names = np.array(dataset.classes)[present].tolist()
    return Score(
        float(whole.mean()),
        float(whole[0].mean()),
        float(whole[5].mean()),
        float(small[small >= 0].mean()) if (small >= 0).any() else None,
        dict(zip(names, whole.mean(axis=(0, 1)).tolist(), strict=True)),
    )
