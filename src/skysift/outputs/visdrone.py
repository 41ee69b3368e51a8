"""Result files for VisDrone's toolkit and evaluation server."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from skysift.datasets.build import extents
from skysift.datasets.prompts import class_for, prompts_for
from skysift.datasets.visdrone import CATEGORIES, CLASSES
from skysift.detections import Detections
from skysift.errors import UsageError
from skysift.files import write_text


def categories_of(labels: Sequence[str]) -> np.ndarray:
    """VisDrone's number for each label, by class name or prompt."""
    prompts = prompts_for(CLASSES, {})
    try:
        names = [label if label in CATEGORIES else class_for(label, prompts) for label in labels]
    except UsageError as error:
        raise UsageError(f"VisDrone's format has fixed classes: {error}") from error
    return np.array([CATEGORIES.index(name) for name in names], dtype=int)


def write_visdrone(folder: Path, results: Iterable[tuple[str, Detections]]) -> None:
    """One file for each (name, detections), even if empty, best first since only 500 count."""
    for name, found in results:
        found = found[np.argsort(-found.scores, kind="stable")]
        categories = categories_of(found.names)[found.classes]
        rows = zip(extents(found.boxes).tolist(), found.scores.tolist(), categories, strict=True)
        lines = (
            f"{x:.8g},{y:.8g},{width:.8g},{height:.8g},{score:.8g},{category},-1,-1\n"
            for (x, y, width, height), score, category in rows
            if 0 < category <= len(CLASSES)
        )
        write_text(folder / f"{name}.txt", "".join(lines))
